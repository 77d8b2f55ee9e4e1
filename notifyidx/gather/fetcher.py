"""Reads documents, has new content filtered, and stores the result."""

import anyio
from anyio import to_thread

from notifyidx.catalog.contents import Content
from notifyidx.catalog.documents import Document, Outcome, encode_properties
from notifyidx.catalog.journal import Lane
from notifyidx.gather.daemon import filter_reference
from notifyidx.gather.extraction import Job
from notifyidx.gather.plan import Plan
from notifyidx.gather.routing import Route
from notifyidx.gather.sightings import (
    Failed,
    Gone,
    Postponed,
    Read,
    Reading,
    Seen,
    Stranded,
    Target,
)
from notifyidx.gather.tasks import Place, Task
from notifyidx.model.protocols import Facts, Kind
from notifyidx.model.security import NOBODY
from notifyidx.model.urls import name_bytes
from notifyidx.workers.wire import OpenFile

HOT_TEXT_SIZE = 256 << 10
"""More text than this in one live batch goes to a builder, so that revocations need not wait."""
HOT_LENGTH = 200
"""So do live changes while the writer has this many waiting."""

_READS_PER_BATCH = 256


class Fetcher:
    """One lane of a source's reads: the live one or the crawl's."""

    def __init__(self, plan: Plan, *, is_live: bool) -> None:
        self._plan = plan
        self._context = plan.context
        self._catalog = plan.context.catalog
        self._backlog = plan.backlog
        self._is_live = is_live
        self._slots = plan.context.daemon.slots[is_live]
        self._batch_length = _READS_PER_BATCH

    async def run(self) -> None:
        queue = self._backlog.reads if self._is_live else self._backlog.crawl_reads
        async with anyio.create_task_group() as batches:
            while True:
                await self._backlog.to_read.until(lambda: queue)
                await self._slots.acquire()
                try:
                    batch = await self._read_batch()
                except BaseException:
                    self._slots.release()
                    raise
                batches.start_soon(self._finish_batch, batch)

    async def _read_batch(self) -> list[tuple[Task, Reading]]:
        taken = self._backlog.take_reads(self._batch_length, is_live=self._is_live)
        sites = self._plan.sites(taken)
        tasks, targets = [], []
        for task in taken:
            folder, name = task.place
            if (site := sites[folder]) is None:
                self._plan.shape.doubt(folder)
                self._backlog.finish_read(task)
            elif (
                task.is_live or self._plan.rules.depend_on_place(site.path)
            ) and self._plan.rules.reason_to_leave((*site.path, name), Kind.DOCUMENT):
                self._pass_on(task)
            else:
                tasks.append(task)
                targets.append(Target(site, name))
        if not targets:
            return []
        readings = await to_thread.run_sync(
            lambda: self._plan.looker.read(targets, is_live=self._is_live), abandon_on_cancel=True
        )
        self._context.totals.counters.accessor_runs += len(readings)
        self._backlog.put_back(tasks[len(readings) :], is_live=self._is_live)
        self._batch_length = min(2 * len(readings) + 8, _READS_PER_BATCH)
        return list(zip(tasks, readings, strict=False))

    def _pass_on(self, task: Task) -> None:
        """It is not a document to index. If it was or is something else, that is for a look."""
        folder, name = task.place
        if name in folder.children or self._plan.document_at(task.place):
            self._backlog.look(task.place, task.ticket)
        self._backlog.finish_read(task)

    async def _finish_batch(self, batch: list[tuple[Task, Reading]]) -> None:
        reads = [reading for _, reading in batch if isinstance(reading, Read)]
        try:
            if not self._plan.handler.is_local:
                # A folder may have been closed just before this was put in it, and no second
                # check would catch a hit that got there first.
                folders = {task.place.folder for task, _ in batch}
                await self._context.committed.until(
                    lambda: not self._backlog.has_look_above(folders)
                )
            contents = await self._contents_of([read for read in reads if not read.skipped])
        finally:
            self._slots.release()
            for read in reads:
                read.copy.close()
        is_small = sum(content.text_size for content in contents.values()) <= HOT_TEXT_SIZE
        is_small = is_small and not self._catalog.journal.is_longer_than(HOT_LENGTH, Lane.HOT)
        for task, reading in batch:
            lane = Lane.BULK if not task.is_live else Lane.HOT if is_small else Lane.SOON
            content = (
                contents.get(reading.copy.digest)
                if isinstance(reading, Read) and not reading.skipped
                else None
            )
            self._take(task, reading, content, lane)
        self._plan.commit()

    async def _contents_of(self, reads: list[Read]) -> dict[bytes, Content]:
        context = self._context
        distinct = {read.copy.digest: read for read in reads}
        await context.committed.until(lambda: context.being_filtered.isdisjoint(distinct))
        new = {
            digest: read
            for digest, read in distinct.items()
            if not self._catalog.contents.find(digest)
        }
        context.being_filtered |= new.keys()
        try:
            jobs = [job_for(read) for read in new.values()]
            extracts = dict(
                zip(new, await context.daemon.extract(jobs, is_live=self._is_live), strict=True)
            )
        finally:
            context.being_filtered -= new.keys()
            context.committed.fire()
        context.totals.counters.filter_runs += len(new)
        context.totals.filtered_bytes += sum(read.facts.size for read in new.values())
        context.totals.filter_failures += sum(bool(each.failure) for each in extracts.values())
        contents = {
            digest: self._catalog.contents.add(digest, extract)
            for digest, extract in extracts.items()
        }
        # The janitor may have deleted one of the others meanwhile.
        for digest in distinct.keys() - new.keys():
            if content := self._catalog.contents.find(digest):
                contents[digest] = content
        return contents

    def _take(self, task: Task, reading: Reading, content: Content | None, lane: Lane) -> None:
        backlog, (folder, name) = self._backlog, task.place
        is_stored = again = False
        if isinstance(reading, Stranded) or folder.lineage()[0].expires is not None:
            self._plan.shape.strand(folder, task.ticket)
        elif isinstance(reading, Postponed):
            backlog.put_back([task], is_live=False)
            return
        elif backlog.being_read[task.place]:
            again = True
        elif isinstance(reading, Gone):
            self._pass_on(task)
            return
        elif isinstance(reading, Seen) or name in folder.children:
            backlog.look(task.place, task.ticket)
            again = not isinstance(reading, Seen)
        elif isinstance(reading, Failed):
            self._store_failure(task.place, reading, lane)
        elif content is None and not reading.skipped:
            again = True
        else:
            self._store(task, reading, content, lane)
            is_stored, again = True, reading.is_unsettled
        if content is not None and isinstance(reading, Read) and not is_stored:
            self._catalog.documents.keep_content(self._document(task.place, reading, content))
        backlog.finish_read(task, again=again)

    def _store(self, task: Task, read: Read, content: Content | None, lane: Lane) -> None:
        cell = self._catalog.cells.id_of(task.place.folder.id, read.descriptor)
        document = self._document(task.place, read, content)._replace(cell=cell)
        old = self._plan.document_at(task.place)
        self._put(task.place, document, old, lane, content.text_size if content else 0)
        if task.is_live and content is not None:
            self._plan.note_live_read(task.place, read.facts.size)
        if old is not None and old.key != document.key:
            self._plan.look_at_links(old.key, None, task.place, task.ticket)
        state = document.content, document.cell, document.version
        if read.facts.is_linked and (old is None or (old.content, old.cell, old.version) != state):
            self._plan.look_at_links(document.key, read.facts.revision, task.place, task.ticket)

    def _store_failure(self, place: Place, failure: Failed, lane: Lane) -> None:
        self._plan.note_failure(place, failure)
        old = self._plan.document_at(place)
        if old is not None and old.content is not None and failure.may_pass:
            # Its text cannot be vouched for now, but may well be wanted again.
            document, descriptor = old, NOBODY
        else:
            # Those who may read it find it by name.
            descriptor = NOBODY if failure.descriptor is None else failure.descriptor
            route = Route(None, self._context.router.type_by_name(place.name), None, "")
            document = self._document(
                place, Read(failure.facts or Facts(Kind.DOCUMENT), descriptor, route), None
            )
        cell = self._catalog.cells.id_of(place.folder.id, descriptor)
        document = document._replace(cell=cell, outcome=Outcome.UNREADABLE, cause=failure.cause)
        self._put(place, document, old, Lane.BULK if document.content else lane, 0)

    def _put(
        self, place: Place, document: Document, old: Document | None, lane: Lane, text_size: int
    ) -> None:
        id = self._catalog.documents.put(document, old, lane, text_size)
        if old is None or id != old.id:
            self._plan.newsdesk.consider(document._replace(id=id), old, is_live=self._is_live)
        if place in self._backlog.being_surveyed:
            self._backlog.being_surveyed[place] = True

    def _document(self, place: Place, read: Read, content: Content | None) -> Document:
        facts, route = read.facts, read.route
        cause = content.failure if content else read.skipped
        outcome = Outcome.FAILED if cause else Outcome.FILTERED
        return Document(
            id=0,
            folder=place.folder.id,
            encoded_name=name_bytes(place.name),
            cell=0,
            content=content.id if content else None,
            size=facts.size,
            modified=facts.modified,
            version=facts.version,
            revision=None if facts.is_provisional else facts.revision,
            key=facts.key,
            media_type=route.media_type,
            filter=route.filter,
            policy=self._plan.policy(place.name, facts.size, route.media_type, route.filter),
            outcome=outcome if content else Outcome.SKIPPED,
            cause=cause,
            properties=encode_properties(facts.properties),
        )


def job_for(read: Read) -> Job:
    spool = None if read.copy.spool is None else OpenFile(read.copy.spool.fileno())
    return Job(
        filter_reference(read.route.filter or ""), read.route.charset, read.copy.content, spool
    )
