"""When one source is compared with its store: on demand, on a schedule, and by polling."""

import time

import anyio

from notifyidx.config.schedules import Schedule
from notifyidx.gather.plan import Plan
from notifyidx.gather.tickets import Signal

SHORTEST_POLL_SECONDS = 5
POLL_PAUSE_FACTOR = 20
"""Unless it is configured, the pause between polls is this many times what the last one took."""
OFFLINE_RETRY_SECONDS = 2


class Crawls:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._backlog = plan.backlog
        self._shape = plan.shape
        self._begun = self._ended = self._last_announced = self._last_full = 0
        self._changed = Signal()
        self.poll_interval = plan.settings.poll_interval or SHORTEST_POLL_SECONDS

    @property
    def is_announced(self) -> bool:
        """Whether a crawl is under way because the catalog is known to be behind."""
        return self._last_announced > self._ended

    def begin(self, *, full: bool = False, is_routine: bool = False) -> None:
        """A routine crawl expects to find nothing, so it holds up no grant."""
        self._begun += 1
        if not is_routine:
            self._last_announced = self._begun
        if full:
            self._last_full = self._begun
            self._plan.is_rereading = True
        if self._shape.root is not None:
            self._shape.unlisted.update(self._shape.root.subtree())
        # A detached folder may return changed, or a new one may have its key.
        self._shape.unlisted.update(self._shape.by_key.values())
        self._backlog.look_at_root(self._backlog.ledger.current(may_revoke=not is_routine))
        self._changed.fire()

    def announce(self) -> None:
        """Work that amounts to a crawl has been queued by other means."""
        self._last_announced = self._begun = self._begun + 1
        self._changed.fire()

    async def settled(self) -> None:
        """Wait until all that is queued now is searchable."""
        begun = self._begun
        await self._backlog.ledger.settled()
        await self._plan.context.indexer.caught_up()
        await self._changed.until(lambda: self._ended >= begun)

    def abandon(self) -> None:
        self._ended = self._begun
        self._changed.fire()

    async def end_in_turn(self) -> None:
        while True:
            await self._changed.until(lambda: self._ended < self._begun)
            begun = self._begun
            await self._backlog.ledger.settled()
            await self._plan.context.indexer.caught_up()
            self._ended = begun
            if not self.is_announced:
                self._plan.newsdesk.crawl_ended()
            self._plan.is_rereading = self._last_full > begun
            self._plan.commit()
            self._changed.fire()

    async def keep_to(self, schedule: Schedule) -> None:
        while True:
            await anyio.sleep(schedule.seconds_until_next())
            self.begin(full=schedule.full, is_routine=True)
            await self.settled()

    def poll(self) -> None:
        """Look for the changes that nothing will report."""
        ticket = self._backlog.ledger.current(may_revoke=False)
        if self._plan.watcher is None and self._plan.is_polled and self._begun == self._ended:
            self.begin(is_routine=True)
        for folder in self._plan.unwatched:
            self._shape.strand(folder, ticket)
        self.look_for_volumes()

    def look_for_volumes(self) -> None:
        ticket = self._backlog.ledger.current(may_revoke=False)
        self._backlog.look_at_root(ticket)
        for folder in self._shape.offline:
            if folder is not None:
                self._shape.look_at(folder, ticket)

    async def keep_polling(self) -> None:
        plan = self._plan
        while True:
            await plan.context.committed.until(lambda: plan.is_polled)
            await anyio.sleep(self.poll_interval)
            await self.settled()
            started = time.monotonic()
            self.poll()
            await self._backlog.ledger.settled()
            pause = max(SHORTEST_POLL_SECONDS, POLL_PAUSE_FACTOR * (time.monotonic() - started))
            self.poll_interval = plan.settings.poll_interval or round(pause)

    async def keep_looking_for_volumes(self) -> None:
        while True:
            await self._plan.context.committed.until(lambda: self._shape.offline)
            await anyio.sleep(OFFLINE_RETRY_SECONDS)
            self.look_for_volumes()
