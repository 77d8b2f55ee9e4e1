"""The log: one line for each event on standard error, with a priority where journald reads it."""

import logging
import os
import sys

from notifyidx.model.urls import printable

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


class _Formatter(logging.Formatter):
    def __init__(self, *, is_journal: bool) -> None:
        super().__init__()
        self._is_journal = is_journal

    def format(self, record: logging.LogRecord) -> str:
        if self._is_journal:
            prefix = f"<{_PRIORITIES.get(record.levelno, 2)}>"
        else:
            level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
            prefix = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}"
        trace = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        # A file's name must not be able to forge a line.
        return "\n".join(prefix + printable(line) for line in (record.getMessage(), *trace))


def _is_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


def error_prefix() -> str:
    return f"<{_PRIORITIES[logging.ERROR]}>" if _is_journal() else ""


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(is_journal=_is_journal()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("notifyidx").setLevel(logging.INFO)
