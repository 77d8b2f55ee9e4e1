"""The `notifyidx` command. Each subcommand imports only what it needs, to start quickly."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from notifyidx.cli import commands
from notifyidx.cli.arguments import parse_arguments
from notifyidx.cli.output import complain
from notifyidx.model.errors import NotifyidxError, UsageError


def main(argv: Sequence[str] | None = None) -> int:
    if sys.getfilesystemencoding() != "utf-8" and argv is None:
        # Names and patterns must mean the same bytes whatever the locale.
        os.execv(
            sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "notifyidx", *sys.argv[1:]]
        )
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = parse_arguments(argv)
    try:
        status: int | None = getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has had enough, as `head` does.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    except (NotifyidxError, OSError) as error:
        if arguments.command == "serve":
            from notifyidx.service.logs import error_prefix

            print(error_prefix(), end="", file=sys.stderr)
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status or 0
