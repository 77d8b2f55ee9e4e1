"""What gathering would do, with nothing stored."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from notifyidx.catalog.contents import Extract, Properties, decompress_block
from notifyidx.config.settings import Config, Source
from notifyidx.gather.daemon import FilterDaemon
from notifyidx.gather.fetcher import job_for
from notifyidx.gather.looking import Looker
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import Failed, Read
from notifyidx.gather.walking import walk
from notifyidx.model.errors import ItemUnreadable, NotifyidxError
from notifyidx.model.protocols import ItemPath, Kind
from notifyidx.model.urls import display_path, item_url, readable, to_url


class Decision(msgspec.Struct):
    url: str
    path: str | None
    is_folder: bool
    taken: bool
    reason: str | None


class Extraction(msgspec.Struct):
    path: str
    content_type: str
    filter: str | None
    properties: Properties
    text: str
    skipped: str | None
    failure: str | None


def preview_crawl(
    source: Source, rules: Rules, router: Router, data_folder: Path
) -> Iterator[Decision]:
    """Yield each document that would be taken, and each document or folder that would be left."""
    looker = Looker(source, router, data_folder)

    def decide(path: ItemPath, kind: Kind, reason: str | None, *, taken: bool = False) -> Decision:
        url = item_url(source.url, path)
        return Decision(url, display_path(url), kind is Kind.FOLDER, taken, reason)

    try:
        for visit in walk(looker, rules):
            if visit.problem is not None:
                yield decide(visit.site.path, Kind.FOLDER, visit.problem)
            for name, facts, reason in visit.items:
                path = (*visit.site.path, name)
                if reason is not None:
                    yield decide(path, facts.kind, reason)
                elif facts.kind is Kind.DOCUMENT:
                    note = "by name only: over max_size" if facts.size > source.max_size else None
                    yield decide(path, facts.kind, note, taken=True)
    except ItemUnreadable as error:
        raise NotifyidxError(f"{source.url} cannot be opened: {error}") from error


async def extract_file(path: str, config: Config) -> Extraction:
    folder, name = os.path.split(os.path.realpath(path))
    source = Source(name="extract", url=to_url(folder))
    looker = Looker(source, Router(config.filters), None)
    try:
        with looker.handler.access((name,)) as item:
            # The name that was given picks the filter, as it would in a crawl.
            read = looker.read_one(item, os.path.basename(path))
    except NotifyidxError as error:
        raise NotifyidxError(f"{path}: {error}") from error
    if not isinstance(read, Read):
        raise NotifyidxError(
            f"{path}: {read.cause if isinstance(read, Failed) else 'not a regular file'}"
        )
    extract = Extract()
    if not read.skipped:
        with FilterDaemon(config) as daemon:
            (extract,) = await daemon.extract([job_for(read)], is_live=True)
    text = b"".join(map(decompress_block, extract.blocks)).decode()
    route = read.route
    return Extraction(
        readable(path),
        route.media_type,
        route.filter,
        extract.properties,
        text,
        read.skipped,
        extract.failure,
    )
