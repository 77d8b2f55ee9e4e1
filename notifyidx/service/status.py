"""The status report. `Status` is what the HTTP call returns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import msgspec

from notifyidx.catalog.documents import Outcome, Tally
from notifyidx.catalog.sources import Origin, State, StoredSource, merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.context import Counters
from notifyidx.gather.source import Progress
from notifyidx.model.protocols import ItemPath
from notifyidx.model.urls import display_path, item_url

MAX_FAILURES = 10_000
COUNTERS_NOTE = "counters"


class SourceStatus(msgspec.Struct):
    name: str
    url: str
    state: State
    origin: Origin
    documents: int
    pending: int
    failed: int
    notes: list[str]


class Failure(msgspec.Struct):
    url: str
    path: str | None
    source: str
    outcome: str
    cause: str


class Status(msgspec.Struct, omit_defaults=True):
    documents: int
    pending: int
    failed: int
    counters: Counters
    sources: list[SourceStatus]
    removed_sources: list[SourceStatus]
    running: bool
    failures: list[Failure] | None = None


class Live(msgspec.Struct):
    """What only a running service knows."""

    counters: Counters
    progress: Mapping[int, Progress]
    trouble: str | None
    """Why nothing is being gathered."""


def report_status(
    data: DataFolder, config: Config, live: Live | None, *, with_failures: bool
) -> Status:
    with Catalog(data.catalog) as catalog, catalog.snapshot():
        stored = (
            catalog.sources.all() if live else merge_sources(catalog.sources.all(), config.source)
        )
        tallies = catalog.documents.tallies()
        failed_folders = Counter(source for source, _, _ in _folder_problems(catalog))
        advice = catalog.descriptors.advice()
        sources = []
        for source in stored:
            tally = tallies.get(source.id, Tally())
            state, progress = _condition(source, live)
            hidden = [
                f"Only root finds {count:,} files or folders, and what is in them. {text}"
                for id, text, count in advice
                if id == source.id
            ]
            sources.append(
                SourceStatus(
                    source.settings.name,
                    source.settings.url,
                    State.DEGRADED
                    if hidden and state in (State.WATCHING, State.POLLING)
                    else state,
                    source.origin,
                    tally.documents,
                    progress.pending,
                    tally.failed + failed_folders[source.id],
                    progress.notes + hidden,
                )
            )
        active = [source for source in sources if source.origin is not Origin.REMOVED]
        return Status(
            documents=sum(source.documents for source in active),
            pending=sum(source.pending for source in active) + catalog.journal.length(),
            failed=sum(source.failed for source in active),
            counters=live.counters
            if live
            else msgspec.json.decode(catalog.note(COUNTERS_NOTE) or "{}", type=Counters),
            sources=active,
            removed_sources=[source for source in sources if source.origin is Origin.REMOVED],
            running=live is not None,
            failures=list(islice(_failures(catalog, stored), MAX_FAILURES))
            if with_failures
            else None,
        )


def _condition(source: StoredSource, live: Live | None) -> tuple[State, Progress]:
    if live is not None and live.trouble is not None and source.is_active:
        return State.DEGRADED, Progress(
            0, [f"Indexing has stopped, and resumes by itself: {live.trouble}"]
        )
    if live is not None and source.id in live.progress:
        return source.state, live.progress[source.id]
    return State.CRAWLING if live and source.is_active else State.OFFLINE, Progress(0, [])


def _folder_problems(catalog: Catalog) -> Iterator[tuple[int, ItemPath, str]]:
    if catalog.has_troubled_folders():
        for folder in catalog.folders.by_id.values():
            if folder.problem is not None and (path := folder.path()) is not None:
                yield folder.source, path, folder.problem


def _failures(catalog: Catalog, stored: list[StoredSource]) -> Iterator[Failure]:
    sources = {source.id: source.settings for source in stored if source.is_active}

    def failure(source: int, path: ItemPath, outcome: str, cause: str) -> Failure:
        url = item_url(sources[source].url, path)
        return Failure(url, display_path(url), sources[source].name, outcome, cause)

    for source, path, problem in _folder_problems(catalog):
        if source in sources:
            yield failure(source, path, Outcome.UNREADABLE, problem)
    for document in catalog.documents.troubled():
        folder = catalog.folders.by_id[document.folder]
        if folder.source in sources and (above := folder.path()) is not None:
            yield failure(
                folder.source, (*above, document.name), document.outcome, document.cause or ""
            )
