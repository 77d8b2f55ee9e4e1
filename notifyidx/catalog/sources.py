"""The sources that the catalog holds data for. A source is known by its URL."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from itertools import count

import msgspec

from notifyidx.catalog.database import Connection
from notifyidx.config.settings import Source
from notifyidx.model.urls import display_path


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
    stored: Iterable[StoredSource], configured: Iterable[Source], folder_urls: Iterable[str] = ()
) -> list[StoredSource]:
    """Return the sources as a configuration and a command line make them. New ones have id 0."""
    replace = msgspec.structs.replace
    sources = {
        source.settings.url: source
        if source.origin is Origin.COMMAND_LINE
        else replace(source, origin=Origin.REMOVED)
        for source in stored
    }

    def define(settings: Source, origin: Origin) -> None:
        known = sources.get(settings.url) or StoredSource(0, settings, origin)
        sources[settings.url] = replace(known, settings=settings, origin=origin)

    for settings in configured:
        define(settings, Origin.CONFIGURATION)
    taken = {s.settings.name.lower() for s in sources.values() if s.origin is Origin.CONFIGURATION}
    remembered = [url for url, source in sources.items() if source.origin is Origin.COMMAND_LINE]
    for url in dict.fromkeys([*remembered, *folder_urls]):
        if url not in sources or sources[url].origin is not Origin.CONFIGURATION:
            wanted = sources[url].settings.name if url in remembered else _name_for(url)
            names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
            name = next(name for name in names if name.lower() not in taken)
            taken.add(name.lower())
            define(Source(name=name, url=url), Origin.COMMAND_LINE)
    return list(sources.values())


def _name_for(url: str) -> str:
    return (
        re.sub(r"[^\w .-]+", "-", os.path.basename(display_path(url) or "")).strip(" .-") or "root"
    )


class Sources:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def all(self) -> list[StoredSource]:
        rows = self._sql("SELECT id, settings, origin, root, state, is_behind FROM sources")
        return [_decode(*row) for row in rows]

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
