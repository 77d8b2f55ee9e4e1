"""Tries again, ever less often, what failed for a reason that may pass."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import anyio

from notifyidx.gather.tickets import Signal

FIRST_SECONDS = 1
LONGEST_SECONDS = 3600
MAX_ITEMS = 10_000
"""Further failures wait for the next crawl."""

Item = TypeVar("Item")


@dataclass
class _Attempt:
    pause: float
    due: float
    is_under_way: bool = False


class Retries(Generic[Item]):
    def __init__(self) -> None:
        self._attempts: dict[Item, _Attempt] = {}
        self._added = Signal()

    def failed(self, item: Item) -> None:
        last = self._attempts.get(item)
        if last.is_under_way if last else len(self._attempts) < MAX_ITEMS:
            pause = min(2 * last.pause, LONGEST_SECONDS) if last else FIRST_SECONDS
            self._attempts[item] = _Attempt(pause, time.monotonic() + pause)
            self._added.fire()

    async def run(self, retry: Callable[[Item], None]) -> None:
        while True:
            now = time.monotonic()
            for item, attempt in list(self._attempts.items()):
                if attempt.due <= now and attempt.is_under_way:
                    # It has not failed again.
                    del self._attempts[item]
                elif attempt.due <= now:
                    attempt.is_under_way, attempt.due = True, now + max(attempt.pause, 60)
                    retry(item)
            due = min((attempt.due for attempt in self._attempts.values()), default=math.inf)
            with anyio.move_on_after(due - now):
                await self._added.wait()
                # Many fail together, and one pass serves them all.
                await anyio.sleep(FIRST_SECONDS / 2)
