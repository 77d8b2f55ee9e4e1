"""The parts of one source that its surveyor and its fetcher both work with."""

import zlib
from collections.abc import Callable
from functools import lru_cache

from notifyidx.catalog.documents import Document
from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource
from notifyidx.gather.backlog import Backlog, Place, Task
from notifyidx.gather.context import Context
from notifyidx.gather.grants import Grants
from notifyidx.gather.looking import Looker, Site
from notifyidx.gather.rules import Rules
from notifyidx.gather.shape import Shape
from notifyidx.gather.tickets import Ticket
from notifyidx.model.protocols import Facts, Watcher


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
        self.handler = source.settings.open()
        self.watcher: Watcher | None = None
        self.looker = Looker(
            self.handler, context.router, self.settings.max_size, context.data.path
        )
        self.backlog = Backlog()
        self.grants = Grants(context, self.backlog, self.flush)
        self.shape = Shape(context, source, rules, self.backlog, self.grants)
        self._settings_checksum = _checksum(context.router.fingerprint, repr(self.settings.options))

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

    def look_at_links(self, facts: Facts, changed: Place, ticket: Ticket) -> None:
        """A change through one hard link raises no event for the others, in any source."""
        if not facts.is_linked or facts.key is None:
            return
        for link in self.context.catalog.documents.with_key(facts.key):
            place = Place(self.context.catalog.folders.by_id[link.folder], link.name)
            backlog = self.context.backlogs.get(place.folder.source)
            if backlog is not None and place != changed and link.revision != facts.revision:
                own = ticket if backlog is self.backlog else backlog.ledger.current()
                backlog.look(place, own._replace(may_revoke=True), is_thorough=True)
