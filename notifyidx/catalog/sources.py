"""The sources that the catalog holds data for. A source is known by its URL."""

import os
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from itertools import count

import msgspec
from msgspec.structs import replace

from notifyidx.catalog.database import Connection
from notifyidx.config.settings import Source
from notifyidx.model.urls import display_path, printable, resolved_url


class Origin(StrEnum):
    CONFIGURATION = "configuration"
    COMMAND_LINE = "command line"
    REMOVED = "removed"
    """Taken out of the configuration: hidden, and kept until it is forgotten."""


class State(StrEnum):
    CRAWLING = "crawling"
    WATCHING = "watching"
    POLLING = "polling"
    DEGRADED = "degraded"
    OFFLINE = "offline"


class StoredSource(msgspec.Struct, frozen=True):
    id: int
    settings: Source
    origin: Origin
    root: int | None = None
    state: State = State.CRAWLING
    is_behind: bool = False

    @property
    def is_active(self) -> bool:
        return self.origin is not Origin.REMOVED


@lru_cache(maxsize=1024)
def _decode(
    id: int, settings: bytes, origin: str, root: int | None, state: str, is_behind: int
) -> StoredSource:
    source = msgspec.json.decode(settings, type=Source)
    return StoredSource(id, source, Origin(origin), root, State(state), bool(is_behind))


def merge_sources(
    stored: list[StoredSource], configured: Iterable[Source], folder_urls: Iterable[str] = ()
) -> list[StoredSource]:
    """Return the sources as a configuration and a command line make them. New ones have id 0."""
    sources = {source.settings.url: replace(source, origin=Origin.REMOVED) for source in stored}
    names: set[str] = set()
    places: set[str] = set()

    def define(settings: Source, origin: Origin) -> None:
        settings = replace(settings, resolved=resolved_url(settings.url))
        # One folder under two names is one source, or every hit would come twice.
        if settings.resolved not in places:
            places.add(settings.resolved)
            names.add(settings.name.lower())
            known = sources.get(settings.url) or StoredSource(0, settings, origin)
            sources[settings.url] = replace(known, settings=settings, origin=origin)

    for settings in configured:
        define(settings, Origin.CONFIGURATION)
    remembered = {
        s.settings.url: s.settings.name for s in stored if s.origin is Origin.COMMAND_LINE
    }
    for url in (*remembered, *folder_urls):
        wanted = remembered.get(url) or _name_for(url)
        candidates = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        name = next(name for name in candidates if name.lower() not in names)
        define(Source(name=name, url=url), Origin.COMMAND_LINE)
    return list(sources.values())


def has_other_access_rules(stored: Iterable[StoredSource], source: StoredSource) -> bool:
    """Whether its descriptors were read under other options, and so cannot be believed."""
    return source.is_active and any(
        old.id == source.id and old.settings.access_rules != source.settings.access_rules
        for old in stored
    )


def _name_for(url: str) -> str:
    return printable(os.path.basename(display_path(url) or "")).strip() or "root"


class Sources:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def all(self) -> list[StoredSource]:
        rows = self._sql("SELECT id, settings, origin, root, state, is_behind FROM sources")
        return [_decode(*row) for row in rows]

    def id_of(self, url: str) -> int:
        """Return 0 for a source that is not stored."""
        row = self._sql("SELECT id FROM sources WHERE url = ?", (url,)).fetchone()
        return int(row[0]) if row else 0

    def define(self, source: StoredSource) -> None:
        self._sql(
            "INSERT INTO sources (url, settings, origin, state) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (url)"
            " DO UPDATE SET settings = excluded.settings, origin = excluded.origin",
            (
                source.settings.url,
                msgspec.json.encode(source.settings),
                source.origin,
                source.state,
            ),
        )

    def set_root(self, source: int, root: int | None) -> None:
        self._sql("UPDATE sources SET root = ? WHERE id = ?", (root, source))

    def set_state(self, source: int, state: State, *, is_behind: bool) -> None:
        self._sql(
            "UPDATE sources SET state = ?, is_behind = ? WHERE id = ?", (state, is_behind, source)
        )

    def delete(self, source: int) -> None:
        self._sql("DELETE FROM sources WHERE id = ?", (source,))
