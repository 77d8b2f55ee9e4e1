"""Answers a search for one identity. No other code returns documents."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from notifyidx.catalog.documents import Document
from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import State, StoredSource
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Source
from notifyidx.index.reader import EXACT_TOTAL_LIMIT, IndexReader, Match
from notifyidx.model.security import Identity, grants
from notifyidx.model.urls import display_path, item_url, name_bytes, readable
from notifyidx.query.keywords import parse_keywords
from notifyidx.query.tree import Query, wanted_phrases
from notifyidx.search import checker
from notifyidx.search.checker import Claim, Finding, Verdict
from notifyidx.search.messages import Answer, Hit, Results, SearchRequest, StaleItem
from notifyidx.search.scopes import active_sources, may_see_source, viewpoint_of
from notifyidx.search.snippets import Highlighter
from notifyidx.search.views import Views

_LAST_DATE = 253402300799


class _Candidate(NamedTuple):
    match: Match
    document: Document
    lineage: list[Folder]
    source: StoredSource

    @property
    def path(self) -> tuple[str, ...]:
        return (*(folder.name for folder in self.lineage[1:]), self.document.name)

    @property
    def claim(self) -> Claim:
        return Claim(tuple(map(name_bytes, self.path)), self.document.version)


@dataclass
class _Findings:
    """What the second check has found so far in one search."""

    confirmed: set[int] = field(default_factory=set)
    excluded: set[int] = field(default_factory=set)
    closed: set[int] = field(default_factory=set)
    unreachable: set[int] = field(default_factory=set)
    stale: set[StaleItem] = field(default_factory=set)
    shown: list[int] = field(default_factory=list)

    def record(self, candidate: _Candidate, verdict: Verdict) -> None:
        id = candidate.document.id
        if verdict.finding is not Finding.READABLE:
            self.stale.add(StaleItem(candidate.source.id, candidate.claim.path[: verdict.depth]))
        if verdict.finding is Finding.UNREACHABLE:
            self.unreachable.add(candidate.source.id)
            if candidate.source.settings.offline == "last-known":
                self.confirmed.add(id)
                return
        if verdict.depth < len(candidate.lineage):
            self.closed.add(candidate.lineage[verdict.depth].id)
        # Old text is safe to show, unless it may have been redacted for a folder's new readers.
        elif verdict.finding is Finding.READABLE or (
            verdict.finding is Finding.CHANGED
            and all(folder.opened_after < id for folder in candidate.lineage)
        ):
            self.confirmed.add(id)
        else:
            self.excluded.add(id)


class Searcher:
    def __init__(self, data_path: bytes, configured: tuple[Source, ...] | None) -> None:
        """Without a service to apply the configuration and to check hits, pass its sources."""
        data = DataFolder(data_path)
        self._catalog = Catalog(data.catalog)
        self._index = IndexReader(data.index)
        self._views = Views(self._catalog)
        self._configured = configured
        self._gathering = str(data.gathering)
        self._check: checker.Check = checker.check_here
        if configured is None:
            self._check = partial(checker.check_there, str(data.checker_socket))

    def search(self, request: SearchRequest) -> Answer:
        query = parse_keywords(request.query, match_any=request.match_any)
        findings = _Findings()
        # After a mismatch, look further ahead each time: the next matches may be as stale.
        lookahead = 0
        while (results := self._attempt(request, query, findings, lookahead)) is None:
            lookahead = 2 * lookahead + request.limit
        return Answer(results, findings.stale, findings.shown)

    def _attempt(
        self, request: SearchRequest, query: Query, findings: _Findings, lookahead: int
    ) -> Results | None:
        with ExitStack() as snapshot:
            with self._index.latest():
                # Taken while the index stands still, the snapshot is never behind it, and holds
                # no grant whose earlier changes the index lacks.
                snapshot.enter_context(self._catalog.snapshot())
                self._views.refresh()
                active = active_sources(self._catalog, self._configured)
                sources = {
                    s.id: s for s in active if may_see_source(self._catalog, s, request.identity)
                }
                view = self._views.view(
                    viewpoint_of(self._catalog, request, active, sources.values(), findings.closed)
                )
                total, matches = self._index.match(
                    query,
                    view.cells,
                    findings.excluded,
                    request.offset,
                    request.limit + lookahead,
                    request.documents,
                )
            candidates = self._check_with_catalog(matches, sources, request.identity, findings)
            with self._checking_with_store(candidates, request.identity, findings):
                highlighter = Highlighter(wanted_phrases(query))
                hits = [self._hit(each, highlighter) for each in candidates[: request.limit]]
            if any(match.document not in findings.confirmed for match in matches):
                return None
            findings.shown = [each.document.id for each in candidates[: request.limit]]
            is_stalled = self._configured is None and not os.path.exists(self._gathering)
            return Results(
                total=min(total, EXACT_TOTAL_LIMIT),
                total_is_exact=total <= EXACT_TOTAL_LIMIT,
                incomplete=[
                    source.settings.name
                    for source in sources.values()
                    if source.state in (State.CRAWLING, State.OFFLINE)
                    or source.is_behind
                    or is_stalled
                    or source.id in findings.unreachable
                ],
                hits=hits,
            )

    def _check_with_catalog(
        self,
        matches: list[Match],
        sources: dict[int, StoredSource],
        identity: Identity | None,
        findings: _Findings,
    ) -> list[_Candidate]:
        """The index may be a moment behind on a document's own descriptor."""
        documents = self._catalog.documents.by_id(match.document for match in matches)
        candidates = []
        for match in matches:
            document = documents.get(match.document)
            if document and (
                identity is None or grants(self._catalog.cells.descriptor(document.cell), identity)
            ):
                folder = self._catalog.folders.by_id[document.folder]
                candidates.append(
                    _Candidate(match, document, folder.lineage(), sources[folder.source])
                )
            else:
                findings.excluded.add(match.document)
                findings.confirmed.discard(match.document)
        return candidates

    @contextmanager
    def _checking_with_store(
        self, candidates: list[_Candidate], identity: Identity | None, findings: _Findings
    ) -> Iterator[None]:
        by_source = defaultdict(list)
        for candidate in candidates:
            is_offline = any(folder.is_offline for folder in candidate.lineage)
            if is_offline or not candidate.source.settings.handler_type.is_local:
                findings.confirmed.add(candidate.document.id)
            elif candidate.document.id not in findings.confirmed:
                by_source[candidate.source.id].append(candidate)
        checks = [
            (group, self._check(group[0].source.settings, identity, [each.claim for each in group]))
            for group in by_source.values()
        ]
        yield
        for group, verdicts in checks:
            for candidate, verdict in zip(group, verdicts(), strict=True):
                findings.record(candidate, verdict)

    def _hit(self, candidate: _Candidate, highlighter: Highlighter) -> Hit:
        document, contents = candidate.document, self._catalog.contents
        url = item_url(candidate.source.settings.url, candidate.path)
        properties = self._catalog.properties_of(document)
        content = document.content
        snippet = highlighter.snippet(
            ((number, contents.block(content, number)) for number in candidate.match.blocks)
            if content
            else ()
        )
        return Hit(
            url=url,
            path=display_path(url),
            link=next(iter(properties.get("link", ())), None),
            source=candidate.source.settings.name,
            title=properties.get("title", [readable(document.name)])[0],
            author="; ".join(properties.get("author", ())) or None,
            modified=_timestamp(document.modified),
            size=document.size,
            content_type=document.media_type,
            snippet=snippet.text,
            highlights=snippet.highlights,
        )


def _timestamp(seconds: float | None) -> str | None:
    if seconds is None or not -_LAST_DATE / 10 < seconds < _LAST_DATE:
        return None
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
