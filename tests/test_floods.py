"""More changes than the backlog holds are all taken in, a folder at a time."""

import sys

from harness import eventually, frozen

SMALL_BACKLOG = """
import sys
from notifyidx.cli import main
from notifyidx.gather import backlog
backlog.MAX_LIVE_CHANGES = backlog.MAX_CRAWL_READS = 20
sys.exit(main())
"""


def test_a_flood_is_counted_while_it_waits_and_then_taken_in(site):
    for folder in range(80):
        site.write(f"{folder}/old.txt", "walrus")
    site.start(command=(sys.executable, "-c", SMALL_BACKLOG))
    site.write("wake.txt", "a worker")
    site.sync()
    filters = [pid for pid, role in site.workers().items() if role == "FilterWorker"]
    with frozen(*filters):
        with frozen(site.process.pid):
            for folder in range(80):
                site.write(f"{folder}/old.txt", f"narwhal {folder}")
                for number in range(25):
                    site.write(f"{folder}/{number}.txt", f"narwhal {folder} {number}")
        eventually(lambda: site.status()["pending"] > 1000, "the flood's count")
    site.sync()
    assert site.search("narwhal", limit=0)["total"] == 80 * 26
    assert site.find("walrus") == []
    assert site.status()["pending"] == 0
