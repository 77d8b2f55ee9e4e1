"""Waits for a condition, and sums up samples."""

import math
import time
from collections.abc import Callable

from . import BenchmarkError

POLL_SECONDS = 0.001
PATIENCE_SECONDS = 60


def milliseconds_until(condition: Callable[[], bool], what: str) -> float:
    """Poll until the condition holds. The time includes the poll that saw it."""
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > PATIENCE_SECONDS:
            raise BenchmarkError(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        time.sleep(POLL_SECONDS)
    return (time.perf_counter() - start) * 1000


def percentile(samples: list[float], percent: int) -> float:
    """By nearest rank, so the result is a time that was really seen."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]
