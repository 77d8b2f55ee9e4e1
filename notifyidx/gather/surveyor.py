"""Looks at items and lists folders, one batch at a time, without reading any content.

Removals, moves and revocations are done here, so they never wait for a filter.
"""

from collections import OrderedDict
from collections.abc import Callable
from itertools import islice

from anyio import to_thread

from notifyidx.catalog.documents import Document, Outcome, encode_properties
from notifyidx.catalog.folders import Folder
from notifyidx.catalog.journal import Lane
from notifyidx.gather.plan import Plan
from notifyidx.gather.sightings import Failed, Gone, Listing, Seen, Sighting, Site, Stranded, Target
from notifyidx.gather.tasks import Place, Task
from notifyidx.gather.tickets import Ticket
from notifyidx.model.protocols import Facts, Kind, Replacement
from notifyidx.model.security import NOBODY, Descriptor, intersect

_LOOKS_PER_BATCH = 256
_SCANS_PER_BATCH = 32
_OTHER = (Replacement.OTHER_FOLDER, Replacement.OTHER_VOLUME)


class Surveyor:
    def __init__(self, plan: Plan, on_return: Callable[[], None]) -> None:
        self._plan = plan
        self._backlog = plan.backlog
        self._shape = plan.shape
        self._catalog = plan.context.catalog
        self._on_return = on_return

    async def run(self) -> None:
        backlog = self._backlog
        while True:
            if backlog.root_look is not None:
                ticket, backlog.root_look = backlog.root_look, None
                backlog.is_root_being_surveyed = True
                await self._look_at_root(ticket)
                backlog.is_root_being_surveyed = False
            elif backlog.live_scans and not backlog.looks:
                await self._scan(backlog.live_scans)
            elif tasks := backlog.take_looks(_LOOKS_PER_BATCH):
                await self._look(tasks)
            elif backlog.crawl_scans:
                await self._scan(backlog.crawl_scans)
            elif backlog.second_scans and backlog.has_room_to_crawl:
                await self._scan(backlog.second_scans)
            else:
                await backlog.to_survey.wait()
                continue
            self._plan.commit()

    async def _look_at_root(self, ticket: Ticket) -> None:
        looker, shape = self._plan.looker, self._shape
        sighting = await to_thread.run_sync(looker.root, abandon_on_cancel=True)
        if isinstance(sighting, Failed):
            shape.go_offline(shape.root, sighting.cause)
        elif (
            shape.root is not None
            and shape.replacement(shape.root, sighting.facts.key) in _OTHER
            and shape.would_abandon(shape.root, sighting.facts.key)
            and await to_thread.run_sync(
                looker.is_root_empty, self._plan.rules, abandon_on_cancel=True
            )
        ):
            shape.go_offline(
                shape.root, f"an empty folder has taken its place. {shape.adoption_advice}"
            )
        else:
            shape.place(None, "", sighting.facts, sighting.descriptor or (), ticket, is_live=False)
        self._backlog.ledger.release(ticket)

    async def _scan(self, queue: OrderedDict[Folder, Ticket]) -> None:
        backlog = self._backlog
        scans: list[tuple[Folder, Site, Ticket]] = []
        for folder in list(islice(queue, _SCANS_PER_BATCH)):
            ticket = queue.pop(folder)
            if queue is backlog.second_scans:
                del backlog.left_for_later[folder]
            if site := self._shape.site(folder):
                scans.append((folder, site, ticket))
            else:
                self._shape.doubt(folder)
                backlog.ledger.release(ticket)
        sites = [site for _, site, _ in scans]
        listings = await to_thread.run_sync(
            self._plan.looker.listings,
            sites,
            self._plan.rules,
            self._plan.watcher,
            abandon_on_cancel=True,
        )
        for number, (folder, _, ticket) in enumerate(scans):
            listing = listings[number] if number < len(listings) else None
            if listing is None:
                backlog.scan(folder, ticket, is_live=queue is backlog.live_scans)
            elif isinstance(listing, Listing):
                self._take_listing(folder, listing, ticket, is_live=queue is backlog.live_scans)
            elif not isinstance(listing, Failed):
                self._shape.strand(folder, ticket)
            elif folder is self._shape.root:
                self._shape.go_offline(folder, listing.cause)
            else:
                self._shape.close_off(folder, listing.cause, ticket)
                self._plan.note_failure(folder, listing)
            backlog.ledger.release(ticket)

    def _take_listing(
        self, folder: Folder, listing: Listing, ticket: Ticket, *, is_live: bool
    ) -> None:
        backlog = self._backlog
        self._shape.set_problem(folder, None)
        if self._shape.come_online(folder):
            self._on_return()
        self._plan.unwatched.pop(folder, None)
        if listing.unwatchable:
            self._plan.unwatched[folder] = listing.unwatchable
        # A look finds out what has become of each known name, listed or not.
        backlog.look_found(
            folder, list({*folder.children, *listing.folders}), ticket, is_live=is_live
        )
        known = self._catalog.documents.names_in(folder.id)
        # One that is with its filter now would be stored after this, even if it has gone.
        known.update(place.name for place in backlog.being_read if place.folder is folder)
        count = max(len(known), len(listing.documents))
        if count and not backlog.has_room_to_crawl and not (is_live and count <= _SCANS_PER_BATCH):
            backlog.scan_later(folder, ticket, count)
            return
        backlog.look_found(folder, list(known), ticket, is_live=is_live)
        for names in listing.documents.batches():
            new = [name for name in names if name not in known and name not in folder.children]
            backlog.read_found(folder, new, ticket._replace(may_revoke=False), is_live=is_live)

    async def _look(self, tasks: list[Task]) -> None:
        sites = self._plan.sites(tasks)
        looks: dict[Place, tuple[Task, Document | None, Target]] = {}
        for task in tasks:
            if (site := sites[task.place.folder]) is None:
                self._shape.doubt(task.place.folder)
            elif task.place in looks:
                self._backlog.look(task.place, task.ticket, is_thorough=True)
            else:
                known = self._plan.document_at(task.place)
                revision = known.revision if known and self._is_current(known) else None
                # An event may be for a change in the same tick of the clock as the last.
                looks[task.place] = (
                    task,
                    known,
                    Target(site, task.place.name, revision if task.is_thorough else None),
                )
        self._backlog.being_surveyed = dict.fromkeys(looks, False)
        targets = [target for _, _, target in looks.values()]
        sightings = await to_thread.run_sync(
            self._plan.looker.survey, targets, abandon_on_cancel=True
        )
        if self._plan.watcher is not None and self._plan.handler.is_local:
            # A write that went before a chmod must be in the backlog before the chmod is judged.
            await self._plan.watcher.flush()
        self._plan.context.totals.counters.accessor_runs += len(targets)
        overtaken, self._backlog.being_surveyed = self._backlog.being_surveyed, {}
        for (task, known, target), sighting in zip(looks.values(), sightings, strict=True):
            folder = task.place.folder
            if overtaken[task.place]:
                self._backlog.look(task.place, task.ticket, is_thorough=task.is_thorough)
            elif isinstance(sighting, Stranded) or self._has_moved(folder, target.site, sighting):
                self._shape.strand(folder, task.ticket)
            else:
                self._take_sighting(task, known, target, sighting)
        for task in tasks:
            self._backlog.ledger.release(task.ticket)

    def _has_moved(self, folder: Folder, site: Site, sighting: Sighting) -> bool:
        """Whether an earlier look in this batch has moved the folder that a folder would go in."""
        return (
            isinstance(sighting, Seen)
            and sighting.facts.kind is Kind.FOLDER
            and self._shape.site(folder) != site
        )

    def _is_current(self, known: Document) -> bool:
        policy = self._plan.policy(known.name, known.size, known.media_type, known.filter)
        return known.outcome != Outcome.UNREADABLE and known.policy == policy

    def _take_sighting(
        self, task: Task, known: Document | None, target: Target, sighting: Gone | Failed | Seen
    ) -> None:
        folder, name = place = task.place
        if place in self._backlog.being_read:
            self._backlog.being_read[place] = True
        subfolder = folder.children.get(name)
        if isinstance(sighting, Failed):
            self._shape.doubt(folder)
            self._shape.set_problem(folder, sighting.cause)
            self._plan.note_failure(folder, sighting)
            if subfolder is not None:
                self._shape.close_off(subfolder, sighting.cause, task.ticket)
            if known is not None:
                hidden = known._replace(outcome=Outcome.UNREADABLE, cause=sighting.cause)
                self._set_descriptor(hidden, known, NOBODY)
            return
        kind = sighting.facts.kind if isinstance(sighting, Seen) else Kind.OTHER
        if self._plan.rules.reason_to_leave((*target.site.path, name), kind):
            kind = Kind.OTHER
        if known is not None and kind is not Kind.DOCUMENT:
            self._catalog.documents.retire(known)
            self._plan.look_at_links(known.key, None, place, task.ticket)
        if subfolder is not None and kind is not Kind.FOLDER:
            was_volume = self._shape.holds_another_volume(subfolder)
            self._shape.detach(subfolder, set_aside=was_volume and isinstance(sighting, Gone))
        if isinstance(sighting, Seen) and kind is Kind.FOLDER:
            if subfolder is None and sighting.facts.is_unconfirmed:
                return
            self._shape.place(
                folder,
                name,
                sighting.facts,
                sighting.descriptor or (),
                task.ticket,
                is_live=task.is_live,
            )
        elif isinstance(sighting, Seen) and kind is Kind.DOCUMENT:
            self._compare(task, known, *sighting)

    def _compare(
        self, task: Task, known: Document | None, facts: Facts, descriptor: Descriptor | None
    ) -> None:
        place = task.place
        is_coming = self._backlog.will_read(place) or place in self._backlog.being_read
        is_rewritten = known is None or facts.version is None or facts.version != known.version
        may_differ = is_rewritten or not (known and self._is_current(known))
        if task.is_thorough and known is not None:
            may_differ |= self._plan.is_rereading or facts.revision not in (None, known.revision)
        if known is not None and descriptor is not None:
            if may_differ or is_coming:
                # Revoke now. Any grant comes with the new text.
                descriptor = intersect(self._catalog.cells.descriptor(known.cell), descriptor)
            document = known
            if not may_differ and not is_coming:
                document = known._replace(
                    modified=facts.modified, properties=encode_properties(facts.properties)
                )
            if self._set_descriptor(document, known, descriptor) and facts.is_linked:
                self._plan.look_at_links(facts.key, facts.revision, place, task.ticket)
        ticket = task.ticket if known else task.ticket._replace(may_revoke=False)
        if not self._backlog.join_read(place, ticket) and may_differ:
            self._backlog.read_found(place.folder, [place.name], ticket, is_live=task.is_live)

    def _set_descriptor(self, document: Document, old: Document, descriptor: Descriptor) -> bool:
        """Return whether it has changed."""
        cell = self._catalog.cells.id_of(document.folder, descriptor)
        if document.properties == old.properties:
            self._catalog.documents.update(document._replace(cell=cell), old)
        elif self._catalog.documents.find(old.folder, old.name):
            self._catalog.documents.put(document._replace(cell=cell), old, Lane.SOON, old.size)
        return cell != old.cell
