"""The parts of one source that its surveyor and its fetcher both work with."""

import time
import zlib
from collections.abc import Callable
from functools import lru_cache

from notifyidx.catalog.documents import Document
from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource
from notifyidx.gather.backlog import Backlog
from notifyidx.gather.context import Context
from notifyidx.gather.grants import Grants
from notifyidx.gather.looking import Looker
from notifyidx.gather.newsdesk import Newsdesk
from notifyidx.gather.retries import Retries
from notifyidx.gather.rules import Rules
from notifyidx.gather.shape import Shape
from notifyidx.gather.sightings import Failed, Site
from notifyidx.gather.tasks import Place, Task
from notifyidx.gather.tickets import Ticket
from notifyidx.model.protocols import Watcher

LARGE_SIZE = 1 << 20
_LARGE_READS_KEPT = 1000


@lru_cache(maxsize=1024)
def _checksum(*settings: object) -> int:
    return zlib.crc32(repr(settings).encode())


class Plan:
    def __init__(
        self,
        context: Context,
        source: StoredSource,
        rules: Rules,
        before_commit: Callable[[], None],
    ) -> None:
        self._before_commit = before_commit
        self.context = context
        self.settings = source.settings
        self.rules = rules
        self.watcher: Watcher | None = None
        self.looker = Looker(source.settings, context.router, context.data.path)
        self.handler = self.looker.handler
        self.has_hints = False
        """Whether a broker is passing on the store's events."""
        self.backlog = Backlog()
        self.grants = Grants(context, self.backlog, self.flush)
        self.shape = Shape(context, source, self.handler, rules, self.backlog, self.grants)
        self.newsdesk = Newsdesk(context, source, self.shape)
        self.retries: Retries[Place | Folder] = Retries()
        self.unwatched: dict[Folder, str] = {}
        """The folders that have to be polled, each with the reason."""
        self.is_rereading = False
        """During a full crawl, no revision is believed."""
        self.recent_large_reads: dict[Place, tuple[int, float]] = {}
        """The size of each, and when it was read."""
        self._settings_checksum = _checksum(context.router.fingerprint, self.settings.access_rules)

    @property
    def is_polled(self) -> bool:
        if self.watcher is None:
            return not self.has_hints
        return any(folder.path() is not None for folder in self.unwatched)

    def commit(self) -> None:
        self._before_commit()
        self.context.commit()

    async def flush(self) -> None:
        """Queue every change that has been made so far, with none held back."""
        if self.watcher is not None:
            await self.watcher.flush()
        self.backlog.release_held()

    def policy(self, name: str, size: int, media_type: str, filter: str | None) -> int:
        """Return a checksum of the settings that decide how a document is read."""
        router = self.context.router
        return _checksum(
            self._settings_checksum,
            router.override(name, media_type),
            router.versions.get(filter or ""),
            size > self.settings.max_size,
        )

    def sites(self, tasks: list[Task]) -> dict[Folder, Site | None]:
        """Return where the tasks' folders are now, or None for a detached one."""
        return {folder: self.shape.site(folder) for folder in {task.place.folder for task in tasks}}

    def document_at(self, place: Place) -> Document | None:
        return self.context.catalog.documents.find(place.folder.id, place.name)

    def note_failure(self, item: Place | Folder, failure: Failed) -> None:
        self.context.totals.accessor_failures += 1
        if failure.may_pass:
            self.retries.failed(item)

    def retry(self, item: Place | Folder) -> None:
        ticket = self.backlog.ledger.current(may_revoke=False)
        if isinstance(item, Folder):
            self.shape.strand(item, ticket)
        else:
            self.backlog.look(item, ticket, is_thorough=True)

    def note_live_read(self, place: Place, size: int) -> None:
        self.recent_large_reads.pop(place, None)
        if size > LARGE_SIZE:
            self.recent_large_reads[place] = size, time.monotonic()
            if len(self.recent_large_reads) > _LARGE_READS_KEPT:
                del self.recent_large_reads[next(iter(self.recent_large_reads))]

    def is_restless(self, place: Place) -> bool:
        """Whether a large document, such as a log, changes again as soon as it has been read."""
        if place not in self.recent_large_reads:
            return False
        size, when = self.recent_large_reads[place]
        return place in self.backlog.being_read or time.monotonic() - when < size / LARGE_SIZE / 10

    def look_at_links(
        self, key: str | None, revision: str | None, changed: Place, ticket: Ticket
    ) -> None:
        """A change through one hard link raises no event for the others, in any source."""
        for link in self.context.catalog.documents.with_key(key) if key else ():
            place = Place(self.context.catalog.folders.by_id[link.folder], link.name)
            backlog = self.context.backlogs.get(place.folder.source)
            if (
                backlog is not None
                and place != changed
                and (revision is None or link.revision != revision)
            ):
                own = ticket if backlog is self.backlog else backlog.ledger.current()
                backlog.look(place, own._replace(may_revoke=True), is_thorough=True)
