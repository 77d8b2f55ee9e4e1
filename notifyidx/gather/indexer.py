"""Feeds the journal to the index: commit when idle, batch when busy."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio

from notifyidx.catalog.documents import Document
from notifyidx.catalog.journal import Entry, Lane
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.gather.daemon import BULK_NICENESS
from notifyidx.gather.tickets import Signal
from notifyidx.index.builder import Builder
from notifyidx.index.merging import choose_merge
from notifyidx.index.writer import Writer
from notifyidx.model.errors import IndexDamaged
from notifyidx.workers.pool import Pool

SEGMENT_WEIGHT = 1 << 20
"""Xapian indexes fastest into segments that hold about this much text."""

_HOT_WEIGHT = 256 << 10
_MAX_ENTRIES = 5000
_FILL_SECONDS = 0.25

log = logging.getLogger(__name__)


class Indexer:
    def __init__(self, data: DataFolder, catalog: Catalog, workers: int) -> None:
        self._data = data
        self._catalog = catalog
        self._journal = catalog.journal
        self._writer = Pool(Writer, bytes(data), is_replaceable=False)
        self._builders = Pool(Builder, bytes(data), size=workers + 1, niceness=BULK_NICENESS)
        self._build_slots = anyio.Semaphore(workers, fast_acquire=True)
        self._writing = anyio.Lock(fast_acquire=True)
        self._journalled = Signal()
        self._applied = Signal()
        self._segments_changed = Signal()
        self._may_merge = True
        self._is_idle = False
        self._is_merging = False
        self._hurried_up_to = 0
        self._taken = dict.fromkeys(Lane, 0)
        self._replay_up_to = self._journal.newest()
        self._touched_during_jobs: list[set[int]] = []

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
                # The journal comes first, so that a crash in between loses nothing.
                self._journal.add_everything()
                self._catalog.commit()
                self._catalog.make_durable()
                await self._writer.call(None, Writer.start_empty)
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
        self._is_idle = False
        self._journalled.fire()

    async def caught_up(self, *, only_touches: bool = False) -> None:
        """Wait until the index has all that the catalog has now, or all that hides something."""
        newest = self._hurried_up_to = self._journal.newest()
        self._journalled.fire()
        await self._applied.until(
            lambda: not self._journal.has_entries(up_to=newest, only_touches=only_touches)
        )

    def rest(self) -> None:
        """Nothing has changed for a while: merge more eagerly, and then let the builders go."""
        self._is_idle = self._may_merge = True
        self._segments_changed.fire()

    async def merged(self) -> None:
        await self._segments_changed.until(lambda: not self._may_merge and not self._is_merging)

    async def make_durable(self) -> None:
        """Only for the end: the index must not be written after it."""
        async with self._writing:
            # After a power cut, the index must not hold ids that the catalog would give out again.
            if self._catalog.make_durable():
                await self._writer.call(None, Writer.mark_synced)

    async def purge(self, documents: list[Document]) -> None:
        """Delete retired documents from the index and the catalog."""
        ids = [document.id for document in documents]
        async with self._step(ids):
            await self._writer.call(None, Writer.purge, ids)
            self._catalog.documents.delete(ids)
            self._catalog.contents.delete_unused({d.content for d in documents if d.content})

    @asynccontextmanager
    async def _step(self, touched: list[int]) -> AsyncIterator[None]:
        async with self._writing:
            for touched_during_job in self._touched_during_jobs:
                touched_during_job.update(touched)
            # Cancelling a call would kill the writer, which a clean stop still needs.
            with anyio.CancelScope(shield=True):
                yield
            self._catalog.commit()
        self._applied.fire()

    @contextmanager
    def _job(self) -> Iterator[set[int]]:
        """Collect the documents that change while a builder works from an earlier state."""
        touched: set[int] = set()
        self._touched_during_jobs.append(touched)
        try:
            yield touched
        finally:
            self._touched_during_jobs = [
                other for other in self._touched_during_jobs if other is not touched
            ]

    async def _apply_hot_entries(self) -> None:
        while True:
            while not (
                entries := self._journal.entries(Lane.HOT, 0, _MAX_ENTRIES // 5, _HOT_WEIGHT)
            ):
                await self._journalled.wait()
            added, touched = _ids(entries)
            async with self._step(touched):
                if await self._writer.call(None, Writer.apply, added, touched):
                    self._consider_merging()
                self._journal.remove(entries)

    async def _take_bulk_entries(self) -> list[Entry]:
        """Wait for a segment's worth, unless someone is waiting or no more seems to come."""
        deadline = None
        while True:
            lane, entries = Lane.SOON, self._waiting_entries(Lane.SOON)
            if not entries:
                lane, entries = Lane.BULK, self._waiting_entries(Lane.BULK)
            if entries and (
                lane is Lane.SOON
                or len(entries) == _MAX_ENTRIES
                or sum(entry.weight for entry in entries) >= SEGMENT_WEIGHT
                or entries[0].number <= self._hurried_up_to
                or (deadline is not None and anyio.current_time() >= deadline)
            ):
                self._taken[lane] = entries[-1].number
                return entries
            if entries and deadline is None:
                deadline = anyio.current_time() + _FILL_SECONDS
            with anyio.move_on_after(None if deadline is None else deadline - anyio.current_time()):
                await self._journalled.wait()

    def _waiting_entries(self, lane: Lane) -> list[Entry]:
        return self._journal.entries(lane, self._taken[lane], _MAX_ENTRIES, SEGMENT_WEIGHT)

    async def _build(self, entries: list[Entry]) -> None:
        added, replaced = _ids(entries)
        if entries[0].number <= self._replay_up_to:
            added = await self._writer.call(None, Writer.absent, added)
        with self._job() as touched:
            name = await self._builders.call(None, Builder.build, added)
            self._build_slots.release()
            async with self._step(replaced):
                await self._writer.call(
                    None, Writer.adopt, name, [], [*touched.intersection(added), *replaced]
                )
                self._journal.remove(entries)
                self._consider_merging()

    def _consider_merging(self) -> None:
        self._may_merge = True
        self._segments_changed.fire()

    async def _merge_segments(self) -> None:
        while True:
            await self._segments_changed.until(lambda: self._may_merge)
            self._may_merge, self._is_merging = False, True
            with self._job() as touched:
                async with self._step([]):
                    names = choose_merge(
                        await self._writer.call(None, Writer.mergeable), is_idle=self._is_idle
                    )
                    if names:
                        await self._writer.call(None, Writer.freeze, names)
                if names:
                    name = await self._builders.call(None, Builder.merge, names)
                    async with self._step([]):
                        await self._writer.call(None, Writer.adopt, name, names, list(touched))
                    self._may_merge = True
                elif self._is_idle:
                    self._builders.shrink(keep=0)
            self._is_merging = False
            self._segments_changed.fire()


def _ids(entries: list[Entry]) -> tuple[list[int], list[int]]:
    added = [entry.added for entry in entries if entry.added is not None]
    return added, list({entry.touched for entry in entries if entry.touched is not None})
