"""Turns an alert's matches into hits for one identity. The searcher decides what is shown."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import asdict

from notifyidx.alerts.definitions import time_of
from notifyidx.catalog.alerts import Alert, Alerts, MatchRow
from notifyidx.model.security import Identity
from notifyidx.search.messages import MAX_LIMIT, Answer, Hit, SearchRequest

STAMPS_PER_SEARCH = 100
LAST_STAMP = (1 << 63) - 1

Search = Callable[[SearchRequest], Awaitable[Answer]]


class MatchHit(Hit):
    cursor: str
    matched: str


class Trimmed(NamedTuple):
    hits: dict[int, MatchHit]
    """By stamp, the oldest first."""
    is_incomplete: bool


class MatchReader:
    def __init__(self, alerts: Alerts, search: Search, alert: Alert, identity: Identity) -> None:
        self._alerts = alerts
        self._search = search
        self._alert = alert
        self._identity = identity

    async def after(self, stamp: int, limit: int) -> list[MatchHit]:
        """Return the next that may be read, the oldest first."""
        hits: list[MatchHit] = []
        while len(hits) < limit and (
            stamps := self._alerts.stamps(self._alert.id, stamp, STAMPS_PER_SEARCH)
        ):
            rows = self._alerts.rows(self._alert.id, stamps)
            # A cursor must not pass a match only because its document is being indexed again.
            end = min((row.stamp for row in rows if row.is_unindexed), default=None)
            trimmed = await self.trim([row for row in rows if end is None or row.stamp < end])
            hits += trimmed.hits.values()
            if end is not None:
                break
            stamp = stamps[-1]
        return hits[:limit]

    async def latest(self, limit: int) -> list[MatchHit]:
        """Return the last that may be read, the newest first."""
        hits: list[MatchHit] = []
        stamp = LAST_STAMP
        while len(hits) < limit and (
            stamps := self._alerts.stamps_backwards(self._alert.id, stamp, STAMPS_PER_SEARCH)
        ):
            trimmed = await self.trim(self._alerts.rows(self._alert.id, stamps))
            hits += reversed(trimmed.hits.values())
            stamp = stamps[-1]
        return hits[:limit]

    async def trim(self, rows: list[MatchRow]) -> Trimmed:
        found: dict[int, Hit] = {}
        is_incomplete = any(row.is_unindexed for row in rows)
        for start in range(0, len(rows), MAX_LIMIT):
            stamp_of = {row.document: row.stamp for row in rows[start : start + MAX_LIMIT]}
            # The query is run again, since a document may have lost the words that matched.
            answer = await self._search(
                SearchRequest(
                    self._alert.query, self._identity, len(stamp_of), documents=tuple(stamp_of)
                )
            )
            is_incomplete |= bool(answer.results.incomplete)
            for document, hit in zip(answer.documents, answer.results.hits, strict=True):
                found.setdefault(stamp_of[document], hit)
        hits = {
            stamp: MatchHit(**asdict(found[stamp]), cursor=str(stamp), matched=time_of(stamp))
            for stamp in sorted(found)
        }
        return Trimmed(hits, is_incomplete)
