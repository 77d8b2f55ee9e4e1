"""Puts one source's changes in its backlog, and times them until they are searchable."""

import logging
import time

import anyio

from notifyidx.catalog.journal import Wanted
from notifyidx.gather.crawls import Crawls
from notifyidx.gather.plan import Plan
from notifyidx.gather.tasks import Place
from notifyidx.gather.tickets import Signal
from notifyidx.model.protocols import Change, Hint

PATIENCE_SECONDS = 5
"""A document that is still being written is read this often, and once a tenth as long is quiet."""
PATIENCE_PER_BYTE = 1e-6
LONGEST_PATIENCE = 600

_TICK_SECONDS = 0.1

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, plan: Plan, crawls: Crawls) -> None:
        self._plan = plan
        self._crawls = crawls
        self._backlog = plan.backlog
        self._shape = plan.shape
        self._arrived = Signal()
        self._untimed_since: float | None = None
        self._waiting_since: float | None = None

    def notify(self, change: Change) -> None:
        if not self._backlog.ledger:
            self._shape.has_changes_by_path = False
        self._shape.has_changes_by_path |= change.within is None and bool(change.path)
        self.suspect(change)

    def suspect(self, change: Change) -> None:
        """Take a change that no correctness rests on, since a watcher or a crawl reports it too."""
        if self._untimed_since is None:
            self._untimed_since = time.monotonic()
            self._arrived.fire()
        ticket = self._backlog.ledger.current()
        start = self._shape.root if change.within is None else self._shape.by_key.get(change.within)
        if start is None:
            if change.within is None:
                self._backlog.look_at_root(ticket)
        elif change.path:
            folder, unknown = start.descend(change.path[:-1])
            # A change below a folder that is new to the catalog is covered by its listing.
            place = Place(folder, unknown[0] if unknown else change.path[-1])
            self._queue(place, Hint.ITEM if unknown else change.hint)
            for each in folder.lineage() if change.within is None else ():
                # That look may be finding the folder gone, while this change is in its successor.
                if (
                    each.parent
                    and (above := Place(each.parent, each.name)) in self._backlog.being_surveyed
                ):
                    self._backlog.look(above, ticket)
        elif change.hint is not Hint.SUBTREE:
            self._shape.look_at(start, ticket)
        elif change.within is not None:
            self._shape.doubt_subtree(start, ticket)
        elif self._plan.settings.is_pushed:
            self._crawls.begin()
        else:
            if not self._crawls.is_announced:
                log.warning(
                    "%s: changes were lost, so it is crawled again", self._plan.settings.name
                )
            self._plan.context.totals.overflows += 1
            self._crawls.begin()

    def _queue(self, place: Place, hint: Hint) -> None:
        backlog, ticket = self._backlog, self._backlog.ledger.current()
        subfolder = place.folder.children.get(place.name)
        if subfolder is None and backlog.is_flooded:
            backlog.scan(place.folder, ticket, is_live=False)
        elif hint in (Hint.CONTENT, Hint.SUBTREE) and subfolder is not None:
            self._shape.doubt_subtree(subfolder, ticket)
        elif hint is Hint.CONTENT and not self._plan.is_restless(place):
            backlog.read(place, ticket)
        elif hint in (Hint.CONTENT, Hint.WRITING):
            backlog.hold_back(place, ticket, self._patience_with(place))
        elif subfolder or not backlog.will_read(place) or self._plan.document_at(place):
            backlog.look(place, ticket, is_thorough=hint is Hint.SUBTREE)
        elif place in backlog.being_read:
            backlog.being_read[place] = True

    def _patience_with(self, place: Place) -> float:
        """The more a reading costs, the less often it is repeated."""
        size = self._plan.recent_large_reads.get(place, (0, 0))[0]
        return min(PATIENCE_SECONDS + size * PATIENCE_PER_BYTE, LONGEST_PATIENCE)

    async def release_held(self) -> None:
        while True:
            await self._backlog.holding.until(lambda: self._backlog.held)
            await anyio.sleep(_TICK_SECONDS)
            self._backlog.release_held(due_by=time.monotonic())

    @property
    def lag(self) -> float:
        """How long the oldest change that is not yet searchable has waited."""
        since = self._waiting_since or self._untimed_since
        return 0 if since is None else time.monotonic() - since

    async def time_changes(self) -> None:
        """One change at a time is followed, and stands for those that come meanwhile."""
        while True:
            await self._arrived.until(lambda: self._untimed_since)
            self._waiting_since, self._untimed_since = self._untimed_since, None
            await self._backlog.ledger.settled(only_revoking=True)
            await self._plan.context.indexer.caught_up(Wanted.LIVE)
            self._plan.context.totals.record_lag(self.lag)
            self._waiting_since = None
