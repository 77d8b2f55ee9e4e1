"""The status report. `Status` is what the HTTP call returns."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date
from enum import StrEnum
from itertools import islice

import msgspec

from notifyidx.catalog.documents import Outcome, Tally
from notifyidx.catalog.sources import Origin, State, StoredSource, merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.janitor import GRACE_SECONDS
from notifyidx.gather.source import Progress
from notifyidx.gather.totals import Counters, Totals
from notifyidx.model.protocols import ItemPath
from notifyidx.model.urls import display_path, item_url, readable
from notifyidx.notify import sequences

MAX_FAILURES = 10_000
WORRYING_LAG_SECONDS = 900
_EVENT_EXCERPT_SIZE = 16384
COUNTERS_NOTE = "counters"


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    CRITICAL = "critical"


class SourceStatus(msgspec.Struct):
    name: str
    url: str
    state: State
    origin: Origin
    documents: int
    pending: int
    failed: int
    dead_letters: int
    lag_seconds: float
    notes: list[str]


class Failure(msgspec.Struct, omit_defaults=True):
    url: str
    path: str | None
    source: str
    outcome: str
    cause: str
    event: str | None = None
    """The beginning of a dead letter."""


class Status(msgspec.Struct, omit_defaults=True):
    documents: int
    pending: int
    failed: int
    counters: Counters
    sources: list[SourceStatus]
    removed_sources: list[SourceStatus]
    running: bool
    health: Health
    trouble: str | None
    """Why indexing has stopped."""
    notes: list[str]
    data: str
    config: str | None
    failures: list[Failure] | None = None


class Live(msgspec.Struct):
    """What only a running service knows."""

    totals: Totals
    progress: Mapping[int, Progress]
    trouble: str | None
    config_trouble: str | None
    plugin_troubles: list[str]

    @property
    def warnings(self) -> list[str]:
        return [readable(each) for each in (self.config_trouble, *self.plugin_troubles) if each]


def report_status(
    data: DataFolder,
    config: Config,
    config_path: str | None,
    live: Live | None,
    *,
    with_failures: bool,
) -> Status:
    with Catalog(data.catalog) as catalog, catalog.snapshot():
        stored = catalog.sources.all()
        if live is None:
            stored = merge_sources(stored, config.source)
        sources = list(_source_statuses(catalog, stored, live))
        active = [source for source in sources if source.origin is not Origin.REMOVED]
        last_counters = msgspec.json.decode(catalog.note(COUNTERS_NOTE) or "{}", type=Counters)
        return Status(
            documents=sum(source.documents for source in active),
            pending=sum(source.pending for source in active) + catalog.journal.length(),
            failed=sum(source.failed for source in active),
            counters=live.totals.counters if live else last_counters,
            sources=active,
            removed_sources=[source for source in sources if source.origin is Origin.REMOVED],
            running=live is not None,
            health=_health(active, live),
            trouble=live.trouble if live else None,
            notes=live.warnings if live else [],
            data=readable(str(data.path)),
            config=config_path and readable(os.path.abspath(config_path)),
            failures=list(islice(_failures(catalog, stored), MAX_FAILURES))
            if with_failures
            else None,
        )


def _source_statuses(
    catalog: Catalog, stored: list[StoredSource], live: Live | None
) -> Iterator[SourceStatus]:
    tallies = catalog.documents.tallies()
    failed_folders = Counter(source for source, _, _ in _folder_problems(catalog))
    dead_letters = catalog.feeds.dead_letter_counts()
    advice = catalog.descriptors.advice()
    set_aside = catalog.set_aside(until_after=time.time() + GRACE_SECONDS)
    for source in stored:
        name, tally = source.settings.name, tallies.get(source.id, Tally())
        state, progress = _condition(source, live)
        notes = [
            f"Only root finds {count:,} files or folders, and what is in them. {text}"
            for id, text, count in advice
            if id == source.id
        ]
        if source.settings.is_pushed and (
            losses := sequences.losses(catalog.feeds.state(source.id))
        ):
            notes += [*losses, "It cannot be crawled: have its publisher resend everything."]
        if notes and state in (State.WATCHING, State.POLLING):
            state = State.DEGRADED
        notes += [
            f"What {path or 'its root'} held before it was replaced is hidden, and kept until "
            f"{date.fromtimestamp(expires)}. `notifyidx adopt` deletes it now."
            for id, path, expires in set_aside
            if id == source.id
        ]
        if rejected := dead_letters.get(source.id, 0):
            notes.append(f"Events kept as dead letters: {rejected:,}. See `status --failures`.")
        yield SourceStatus(
            name,
            source.settings.url,
            state,
            source.origin,
            tally.documents,
            progress.pending,
            tally.failed + failed_folders[source.id] + rejected,
            rejected,
            progress.lag,
            progress.notes + notes,
        )


def _condition(source: StoredSource, live: Live | None) -> tuple[State, Progress]:
    if live is None or not source.is_active:
        return State.OFFLINE, Progress()
    if live.trouble is not None:
        return State.DEGRADED, Progress(
            notes=[f"Indexing has stopped, and resumes by itself: {live.trouble}."]
        )
    if source.id in live.progress:
        return source.state, live.progress[source.id]
    return State.CRAWLING, Progress()


def _health(sources: list[SourceStatus], live: Live | None) -> Health:
    states = {source.state for source in sources}
    if live is None or live.trouble or State.OFFLINE in states:
        return Health.CRITICAL
    is_lagging = any(source.lag_seconds > WORRYING_LAG_SECONDS for source in sources)
    return Health.WARNING if is_lagging or live.warnings or State.DEGRADED in states else Health.OK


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

    for letter in catalog.feeds.dead_letters(_EVENT_EXCERPT_SIZE):
        if letter.source in sources:
            names = tuple((letter.path or "").split("/")[:-1])
            rejection = failure(letter.source, names, "rejected", letter.cause)
            rejection.event = letter.payload.decode(errors="replace")
            yield rejection
    for source, path, problem in _folder_problems(catalog):
        if source in sources:
            yield failure(source, path, Outcome.UNREADABLE, problem)
    for document in catalog.documents.troubled():
        folder = catalog.folders.by_id[document.folder]
        if folder.source in sources and (above := folder.path()) is not None:
            yield failure(
                folder.source, (*above, document.name), document.outcome, document.cause or ""
            )
