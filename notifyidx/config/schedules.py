"""When a source is compared with its store, whatever its watcher has reported."""

import re
import time
from datetime import datetime

from msgspec import Struct

from notifyidx.model.errors import ConfigError

_INTERVAL = re.compile(
    r"(\d+(?:\.\d+)?) *(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)", re.IGNORECASE
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


class Schedule(Struct, frozen=True, kw_only=True):
    every: str | None = None
    cron: str | None = None
    full: bool = False
    """Whether to read every document, and not only those whose times have moved."""

    def seconds_until_next(self) -> float:
        if self.every is not None and self.cron is None:
            return _interval_seconds(self.every)
        if self.cron is not None and self.every is None:
            return _seconds_until(self.cron)
        raise ConfigError("a schedule has either `every` or `cron`")


def _interval_seconds(text: str) -> float:
    match = _INTERVAL.fullmatch(text.strip())
    if match is None or not float(match[1]):
        raise ConfigError(f'the schedule {text!r} is not an interval such as "30m" or "6h"')
    return float(match[1]) * _SECONDS[match[2][0].lower()]


def _seconds_until(expression: str) -> float:
    from cronsim import CronSim, CronSimError

    try:
        times = CronSim(_CRON_NAMES.get(expression, expression), datetime.now())
        # An hour repeats when the clocks go back.
        return next(wait for due in times if (wait := due.timestamp() - time.time()) > 0)
    except (CronSimError, StopIteration) as error:
        raise ConfigError(
            f'the schedule {expression!r} is not a cron expression such as "0 3 * * *": {error}'
        ) from error
