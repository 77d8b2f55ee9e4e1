"""Gathers one source: takes in its changes, crawls it, and knows how it is doing."""

import logging
import time

import anyio
import msgspec

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import State, StoredSource
from notifyidx.gather.backlog import QUIET_SECONDS, Place
from notifyidx.gather.context import Context
from notifyidx.gather.fetcher import Fetcher
from notifyidx.gather.plan import Plan
from notifyidx.gather.rules import Rules
from notifyidx.gather.surveyor import Surveyor
from notifyidx.gather.tickets import Signal
from notifyidx.model.errors import Unwatchable
from notifyidx.model.protocols import Change, Hint

MAX_WAITING_CHANGES = 20_000
"""Past this, a change only marks its folder for listing."""
BEHIND_AT = 1000
OFFLINE_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """What only a running gatherer knows about a source."""

    pending: int
    notes: list[str]


class SourceGatherer:
    def __init__(
        self, context: Context, source: StoredSource, rules: Rules, *, follow: bool
    ) -> None:
        self.source = source
        self.name = source.settings.name
        self.rules = rules
        self.state = State.CRAWLING
        self._context = context
        self._plan = Plan(context, source, rules, self._publish_state)
        self._backlog = self._plan.backlog
        self._shape = self._plan.shape
        self._surveyor = Surveyor(self._plan)
        self._published: tuple[State, bool] | None = None
        self._crawls_begun = self._crawls_ended = 0
        self._state_changed = Signal()
        self._scope = anyio.CancelScope()
        self._stopped = anyio.Event()
        self._follow = follow
        self._why_polled: str | None = "its protocol handler reports no changes"
        if follow:
            try:
                self._plan.watcher = self._plan.handler.watcher(self.notify)
            except Unwatchable as error:
                self._why_polled = str(error)
        context.backlogs[source.id] = self._backlog
        self.crawl()

    async def run(self) -> None:
        plan = self._plan
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    if plan.watcher is not None:
                        tasks.start_soon(plan.watcher.follow)
                    if self._follow:
                        tasks.start_soon(self._poll)
                    tasks.start_soon(self._surveyor.run)
                    tasks.start_soon(Fetcher(plan, is_live=True).run)
                    tasks.start_soon(Fetcher(plan, is_live=False).run)
                    tasks.start_soon(plan.grants.run)
                    tasks.start_soon(self._release_held)
                    tasks.start_soon(self._end_crawls)
        finally:
            del self._context.backlogs[self.source.id]
            self._backlog.ledger.abandon()
            self._crawls_ended = self._crawls_begun
            self._state_changed.fire()
            if plan.watcher is not None:
                plan.watcher.close()
            self._stopped.set()

    async def stop(self) -> None:
        self._scope.cancel()
        await self._stopped.wait()

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    @property
    def offline_cause(self) -> str | None:
        return self._surveyor.offline_cause

    def notify(self, change: Change) -> None:
        ticket = self._backlog.ledger.current()
        start = self._shape.root if change.within is None else self._shape.by_key.get(change.within)
        if start is None:
            if change.within is None:
                self._backlog.look_at_root(ticket)
            return
        if not change.path:
            if change.hint is not Hint.SUBTREE:
                self._shape.look_at(start, ticket)
            elif change.within is None:
                log.warning("%s: changes were lost, so it is crawled again", self.name)
                self.crawl()
            else:
                self._shape.doubt_subtree(start, ticket)
            return
        folder, unknown = start.descend(change.path[:-1])
        # A change below a folder that is new to the catalog is covered by that folder's listing.
        place = Place(folder, unknown[0] if unknown else change.path[-1])
        self._queue(place, Hint.ITEM if unknown else change.hint)

    def _queue(self, place: Place, hint: Hint) -> None:
        backlog, ticket = self._backlog, self._backlog.ledger.current()
        folder, name = place
        subfolder = folder.children.get(name)
        if (
            len(backlog.looks) + len(backlog.reads) + len(backlog.held) > MAX_WAITING_CHANGES
            and not subfolder
        ):
            backlog.scan(folder, ticket, is_live=False)
        elif hint is Hint.CONTENT:
            backlog.read(place, ticket)
        elif hint is Hint.WRITING:
            backlog.hold_back(place, ticket)
        elif hint is Hint.SUBTREE and subfolder is not None:
            self._shape.doubt_subtree(subfolder, ticket)
        elif subfolder or not backlog.will_read(place) or self._plan.document_at(place):
            backlog.look(place, ticket, is_thorough=hint is Hint.SUBTREE)
        elif place in backlog.being_read:
            backlog.being_read[place] = True

    def crawl(self) -> None:
        """Compare everything with the store."""
        self._crawls_begun += 1
        self._reconcile()
        self._publish_state()

    def _reconcile(self) -> None:
        if self._shape.root is not None:
            self._shape.unlisted.update(self._shape.root.subtree())
        self._backlog.look_at_root(self._backlog.ledger.current())

    async def sync(self) -> None:
        """Wait until running crawls, and the changes made so far, are searchable."""
        # A change above the root raises no event where the service may not read that folder.
        self._backlog.look_at_root(self._backlog.ledger.current())
        await self._plan.flush()
        crawls = self._crawls_begun
        await self._settled()
        await self._state_changed.until(lambda: self._crawls_ended >= crawls)

    async def _settled(self) -> None:
        await self._backlog.ledger.settled()
        await self._context.indexer.caught_up()

    async def _end_crawls(self) -> None:
        while True:
            await self._state_changed.until(lambda: self._crawls_ended < self._crawls_begun)
            crawls = self._crawls_begun
            await self._settled()
            self._crawls_ended = crawls
            self._plan.commit()
            self._state_changed.fire()

    async def _release_held(self) -> None:
        backlog = self._backlog
        while True:
            await backlog.holding.until(lambda: backlog.held)
            await anyio.sleep(QUIET_SECONDS / 4)
            backlog.release_held(due_by=time.monotonic())

    async def _poll(self) -> None:
        """Look for the changes that nothing will report."""
        while True:
            await self._state_changed.until(lambda: self.offline_cause or self._polling_reasons())
            if self.offline_cause:
                await anyio.sleep(OFFLINE_RETRY_SECONDS)
                self._backlog.look_at_root(self._backlog.ledger.current())
                continue
            await anyio.sleep(self.source.settings.poll_interval)
            if self._plan.watcher is None:
                self._reconcile()
            for folder in self._surveyor.unwatched:
                self._shape.strand(folder, self._backlog.ledger.current())
            await self._backlog.ledger.settled()

    def _polling_reasons(self) -> set[str | None]:
        return set(self._surveyor.unwatched.values()) if self._plan.watcher else {self._why_polled}

    def _publish_state(self) -> None:
        """Searchers learn it from the catalog, at the next commit."""
        if self.offline_cause is not None:
            self.state = State.OFFLINE
        elif self._crawls_ended < self._crawls_begun:
            self.state = State.CRAWLING
        else:
            is_polled = self._plan.watcher is None or self._surveyor.unwatched
            self.state = State.POLLING if is_polled else State.WATCHING
        published = self.state, self.state is not State.CRAWLING and len(self._backlog) > BEHIND_AT
        if published != self._published:
            if self.state is State.OFFLINE and self._follow:
                log.warning("%s is offline: %s", self.name, self.offline_cause)
            self._published = published
            self._context.catalog.sources.set_state(
                self.source.id, self.state, is_behind=published[1]
            )
            self._state_changed.fire()

    def progress(self) -> Progress:
        notes = []
        if self.offline_cause is not None:
            notes.append(
                f"It cannot be opened: {self.offline_cause}. Its documents are hidden, and kept."
            )
        elif self._follow:
            interval = self.source.settings.poll_interval
            notes += [
                f"Polled every {interval:g} s, because {reason}."
                for reason in self._polling_reasons()
            ]
        return Progress(len(self._backlog), notes)

    @property
    def is_catching_up(self) -> bool:
        return self.state is State.CRAWLING or len(self._backlog) > BEHIND_AT

    @property
    def is_busy(self) -> bool:
        return bool(self._backlog.ledger)

    def forget_folder(self, folder: Folder) -> None:
        if self._plan.watcher is not None and self._shape.by_key.get(folder.key or "") is folder:
            self._plan.watcher.unwatch(folder.key or "")
        self._surveyor.unwatched.pop(folder, None)
        self._shape.forget(folder)
