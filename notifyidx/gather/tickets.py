"""Lets a task wait for the work that was begun before it, and not for any that comes after."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import anyio


class Signal:
    """Wakes the tasks that wait for some condition, so that they test it again."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def fire(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        if self._event is None:
            self._event = anyio.Event()
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


class Ticket(NamedTuple):
    """Held by each piece of unfinished work, and passed on to the work that it leads to."""

    epoch: int
    may_revoke: bool
    """Whether it may take away something that is indexed. A new folder's crawl cannot,
    and a routine crawl is not expected to."""


class Ledger:
    def __init__(self) -> None:
        self._epoch = 0
        self._open: Counter[Ticket] = Counter()
        self._closed = Signal()

    def __bool__(self) -> bool:
        return bool(self._open)

    def current(self, *, may_revoke: bool = True) -> Ticket:
        return Ticket(self._epoch, may_revoke)

    def revoking_count(self) -> int:
        return sum(count for ticket, count in self._open.items() if ticket.may_revoke)

    def hold(self, ticket: Ticket, count: int = 1) -> Ticket:
        if count:
            self._open[ticket] += count
        return ticket

    def release(self, ticket: Ticket, count: int = 1) -> None:
        self._open[ticket] -= count
        if not self._open[ticket]:
            del self._open[ticket]
            self._closed.fire()

    def merge(self, held: Ticket | None, other: Ticket) -> Ticket:
        """Hold one ticket that stands for both, in place of `held`."""
        if held is None:
            return self.hold(other)
        merged = Ticket(min(held.epoch, other.epoch), held.may_revoke or other.may_revoke)
        if merged != held:
            self.hold(merged)
            self.release(held)
        return merged

    def abandon(self) -> None:
        self._open.clear()
        self._closed.fire()

    async def settled(self, *, only_revoking: bool = False) -> None:
        epoch = self._epoch
        self._epoch += 1
        await self._closed.until(
            lambda: (
                not any(
                    ticket.epoch <= epoch and (ticket.may_revoke or not only_revoking)
                    for ticket in self._open
                )
            )
        )
