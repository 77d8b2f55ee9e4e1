import sys

from notifyidx.cli import main

sys.exit(main())
