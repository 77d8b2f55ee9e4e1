"""Feeds the journal to the index: commit when idle, batch when busy."""

import logging
import math
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import anyio

from notifyidx.catalog.documents import Document
from notifyidx.catalog.journal import Entry, Lane, Wanted
from notifyidx.catalog.store import INDEX_NOTE, Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.gather.daemon import BULK_NICENESS
from notifyidx.gather.tickets import Signal
from notifyidx.index.builder import Builder
from notifyidx.index.merging import MAX_INPUT_SIZE, choose_merge
from notifyidx.index.writer import SegmentFacts, Writer
from notifyidx.model.errors import IndexDamaged
from notifyidx.workers.pool import Pool

SEGMENT_WEIGHT = 1 << 20
"""Xapian indexes fastest into segments that hold about this much text."""

_HOT_WEIGHT = 256 << 10
_HOT_ENTRIES = 1000
_SEGMENT_ENTRIES = 5000
_FILL_SECONDS = 0.25

log = logging.getLogger(__name__)


class Indexer:
    def __init__(self, data: DataFolder, catalog: Catalog, workers: int) -> None:
        self.stirred = Signal()
        """Fired whenever the index is written."""
        self._data = data
        self._catalog = catalog
        self._journal = catalog.journal
        self._writer = Pool(Writer, bytes(data), is_replaceable=False)
        # One more than may build at a time, for merges.
        self._builders = Pool(Builder, bytes(data), size=workers + 1, niceness=BULK_NICENESS)
        self._build_slots = anyio.Semaphore(workers, fast_acquire=True)
        self._writing = anyio.Lock(fast_acquire=True)
        self._merging = anyio.Lock(fast_acquire=True)
        self._journalled = Signal()
        self._segments_changed = Signal()
        self._may_merge = True
        self._is_idle = False
        self._hurried_up_to = 0
        self._taken = dict.fromkeys(Lane, 0)
        self._replay_up_to = self._journal.newest()
        self._touched_during_jobs: dict[object, set[int]] = {}

    @asynccontextmanager
    async def opened(self, *, rebuild: bool) -> AsyncIterator[None]:
        with self._writer, self._builders:
            try:
                if not rebuild:
                    await self._writer.call(None, Writer.open)
            except IndexDamaged as error:
                if self._catalog.documents.newest_id():
                    log.warning("%s; it is being rebuilt from the catalog", error)
                rebuild = True
            if rebuild:
                # With its new name the catalog disowns the old index, even if a crash leaves it.
                self._catalog.set_note(INDEX_NOTE, identity := secrets.token_hex(8))
                self._journal.add_everything()
                self._catalog.commit()
                await self._writer.call(None, Writer.start_empty, identity)
                await self._writer.call(None, Writer.open)
            yield

    async def run(self) -> None:
        async with anyio.create_task_group() as jobs:
            jobs.start_soon(self._apply_hot_entries)
            jobs.start_soon(self._merge_segments)
            while True:
                await self._build_slots.acquire()
                jobs.start_soon(self._build, await self._take_bulk_entries())

    def wake(self) -> None:
        self._journalled.fire()

    async def caught_up(self, wanted: Wanted = Wanted.ALL) -> None:
        """Wait until the index has those of the journal's present entries."""
        newest = self._journal.newest()
        if wanted is not Wanted.LIVE:
            self._hurried_up_to = newest
            self._journalled.fire()
        await self.stirred.until(lambda: not self._journal.has_entries(wanted, up_to=newest))

    def rest(self) -> None:
        """Nothing has changed for a while: merge more eagerly, and then let the builders go."""
        self._is_idle = True
        self._consider_merging()

    async def merged(self) -> None:
        await self._segments_changed.until(
            lambda: not self._may_merge and not self._merging.locked()
        )

    async def confirm_presence(self) -> None:
        async with self._alone():
            await self._writer.call(None, Writer.confirm_presence)

    async def make_durable(self) -> None:
        """Spare the index a rebuild, should the power fail before it is written again."""
        async with self._alone():
            # The index must not hold ids that the catalog would give out again.
            if self._catalog.empty_log():
                await self._writer.call(None, Writer.mark_synced)

    async def purge(self, documents: list[Document]) -> None:
        """Delete retired documents from the index and the catalog."""
        ids = [document.id for document in documents]
        async with self._step(ids):
            await self._writer.call(None, Writer.purge, ids)
            self._catalog.documents.delete(ids)
            self._catalog.contents.delete_unused({d.content for d in documents if d.content})

    async def unerased_since(self) -> float:
        async with self._alone():
            segments = await self._writer.call(None, Writer.describe_segments)
        return min((each.erased_since or math.inf for each in segments), default=math.inf)

    async def rewrite_erased(self, unless_large_and_after: float = math.inf) -> None:
        """Rewrite each segment that documents have been deleted from so far."""
        # A job that began earlier may bring a deleted document back, for its adoption to delete.
        earlier_jobs = set(self._touched_during_jobs)
        await self.stirred.until(lambda: earlier_jobs.isdisjoint(self._touched_during_jobs))
        async with self._merging:
            async with self._alone():
                segments = await self._writer.call(None, Writer.describe_segments)
            for each in segments:
                if each.erased_since and (
                    each.size <= MAX_INPUT_SIZE or each.erased_since <= unless_large_and_after
                ):
                    await self._merge(partial(_if_present, each.name))
        self._segments_changed.fire()

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        async with self._writing:
            # Cancelling a call would kill the writer, which a clean stop still needs.
            with anyio.CancelScope(shield=True):
                yield

    @asynccontextmanager
    async def _step(self, touched: list[int]) -> AsyncIterator[None]:
        async with self._alone():
            for touched_during_job in self._touched_during_jobs.values():
                touched_during_job.update(touched)
            yield
            self._catalog.commit()
            self.stirred.fire()

    @contextmanager
    def _job(self) -> Iterator[set[int]]:
        """Collect the documents that change while a builder works from an earlier state."""
        job = object()
        try:
            yield self._touched_during_jobs.setdefault(job, set())
        finally:
            del self._touched_during_jobs[job]

    async def _apply_hot_entries(self) -> None:
        while True:
            while not (entries := self._journal.entries(Lane.HOT, 0, _HOT_ENTRIES, _HOT_WEIGHT)):
                await self._journalled.wait()
            added, touched = _ids(entries)
            self._is_idle = False
            async with self._step(touched):
                if await self._writer.call(None, Writer.apply, added, touched):
                    self._consider_merging()
                self._journal.remove(entries)

    async def _take_bulk_entries(self) -> list[Entry]:
        """Wait for a segment's worth, unless someone is waiting or no more seems to come."""
        deadline = math.inf
        entries: list[Entry] = []
        weight = 0
        while True:
            if soon := self._journal.entries(
                Lane.SOON, self._taken[Lane.SOON], _SEGMENT_ENTRIES, SEGMENT_WEIGHT
            ):
                self._taken[Lane.SOON] = soon[-1].number
                return soon
            after = entries[-1].number if entries else self._taken[Lane.BULK]
            more = self._journal.entries(
                Lane.BULK, after, _SEGMENT_ENTRIES - len(entries), SEGMENT_WEIGHT - weight
            )
            entries += more
            weight += sum(entry.weight for entry in more)
            if entries and (
                len(entries) == _SEGMENT_ENTRIES
                or weight >= SEGMENT_WEIGHT
                or entries[0].number <= self._hurried_up_to
                or anyio.current_time() >= deadline
            ):
                self._taken[Lane.BULK] = entries[-1].number
                return entries
            if entries:
                deadline = min(deadline, anyio.current_time() + _FILL_SECONDS)
            with anyio.CancelScope(deadline=deadline):
                await self._journalled.wait()

    async def _build(self, entries: list[Entry]) -> None:
        added, replaced = _ids(entries)
        self._is_idle = False
        if entries[0].number <= self._replay_up_to:
            async with self._alone():
                added = await self._writer.call(None, Writer.absent, added)
        with self._job() as touched:
            name = await self._builders.call(None, Builder.build, added)
            self._build_slots.release()
            async with self._step(replaced):
                changed = [*touched.intersection(added), *replaced]
                await self._writer.call(None, Writer.adopt, name, [], changed)
                self._journal.remove(entries)
                self._consider_merging()

    def _consider_merging(self) -> None:
        self._may_merge = True
        self._segments_changed.fire()

    async def _merge_segments(self) -> None:
        def choose(segments: list[SegmentFacts]) -> list[str]:
            return choose_merge(segments, self._data.free_space(), is_idle=self._is_idle)

        while True:
            await self._segments_changed.until(lambda: self._may_merge)
            async with self._merging:
                self._may_merge = False
                if await self._merge(choose):
                    self._may_merge = True
                elif self._is_idle:
                    self._builders.shrink(keep=0)
            self._segments_changed.fire()

    async def _merge(self, choose: Callable[[list[SegmentFacts]], list[str]]) -> bool:
        async with self._alone():
            if not (names := choose(await self._writer.call(None, Writer.describe_segments))):
                return False
            await self._writer.call(None, Writer.freeze, names)
        with self._job() as touched:
            name = await self._builders.call(None, Builder.merge, names)
            async with self._step([]):
                await self._writer.call(None, Writer.adopt, name, names, list(touched))
        return True


def _if_present(name: str, segments: list[SegmentFacts]) -> list[str]:
    return [segment.name for segment in segments if segment.name == name]


def _ids(entries: list[Entry]) -> tuple[list[int], list[int]]:
    added = [entry.added for entry in entries if entry.added is not None]
    return added, list({entry.touched for entry in entries if entry.touched is not None})
