"""What the plug-ins have yet to see, and the facts that decide whether a document is news."""

import time
from collections.abc import Collection
from typing import NamedTuple

from notifyidx.catalog.database import Connection

STAMPS_PER_SECOND = 1_000_000


class Baseline(NamedTuple):
    since: float
    crawled_rules: str | None
    """The rules under which the source was last crawled to the end."""


class Queued(NamedTuple):
    stamp: int
    document: int
    is_news: bool


class News:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute
        self._last_stamp: int | None = None

    def stamp(self) -> int:
        """Return the time, later than any stamp before, even if the clock has been set back.

        Users see stamps. Gaps in a serial number would count the matches that are hidden from them.
        """
        if self._last_stamp is None:
            self._last_stamp = self._sql(
                """SELECT ifnull(max(stamp), 0) FROM (
                       SELECT max(stamp) AS stamp FROM plugin_queue
                       UNION ALL SELECT created FROM alerts
                       UNION ALL SELECT (SELECT max(stamp) FROM matches WHERE alert = number)
                                 FROM alerts)"""
            ).fetchone()[0]
        self._last_stamp = max(time.time_ns() // 1000, self._last_stamp + 1)
        return self._last_stamp

    def baseline(self, source: int) -> Baseline | None:
        query = "SELECT since, crawled_rules FROM baselines WHERE source = ?"
        row = self._sql(query, (source,)).fetchone()
        return Baseline(*row) if row else None

    def set_baseline(self, source: int, baseline: Baseline) -> None:
        self._sql("REPLACE INTO baselines VALUES (?, ?, ?)", (source, *baseline))

    def start_afresh(self) -> None:
        """For a restored backup: what was waiting then, or has changed since, is old news."""
        self._sql("DELETE FROM baselines")
        self._sql("DELETE FROM outbox")
        self._sql("UPDATE plugin_queue SET is_news = 0")

    def enqueue(self, plugin: str, document: int, *, is_news: bool) -> None:
        self._sql(
            f"INSERT OR {'REPLACE' if is_news else 'IGNORE'} INTO plugin_queue VALUES (?, ?, ?, ?)",
            (plugin, self.stamp(), document, is_news),
        )

    def pass_on(self, old: int, new: int) -> None:
        """A document has another id now. Its matches and its turn in each queue go with it."""
        self._sql("UPDATE OR IGNORE plugin_queue SET document = ? WHERE document = ?", (new, old))
        self._sql(
            "INSERT INTO matches SELECT ?, alert, stamp FROM matches WHERE document = ?"
            " ON CONFLICT DO UPDATE SET stamp = max(stamp, excluded.stamp)",
            (new, old),
        )

    def waiting(self, plugin: str, limit: int) -> list[Queued]:
        """Return the oldest entries, up to the first whose document is not yet searchable."""
        entries = []
        for stamp, document, is_news, is_unindexed in self._sql(
            "SELECT stamp, document, is_news, EXISTS (SELECT 1 FROM journal WHERE added = document)"
            " FROM plugin_queue WHERE plugin = ? ORDER BY stamp LIMIT ?",
            (plugin, limit),
        ):
            if is_unindexed:
                break
            entries.append(Queued(stamp, document, bool(is_news)))
        return entries

    def has_entries(self, plugin: str, *, up_to: int) -> bool:
        query = "SELECT 1 FROM plugin_queue WHERE plugin = ? AND stamp <= ? LIMIT 1"
        return bool(self._sql(query, (plugin, up_to)).fetchone())

    def finish(self, plugin: str, stamp: int) -> int | None:
        """Remove an entry. Return its document's present id, unless a later change replaced it."""
        query = "DELETE FROM plugin_queue WHERE plugin = ? AND stamp = ? RETURNING document"
        row = self._sql(query, (plugin, stamp)).fetchone()
        return int(row[0]) if row else None

    def put_last(self, plugin: str, stamp: int) -> None:
        query = "UPDATE plugin_queue SET stamp = ? WHERE plugin = ? AND stamp = ?"
        self._sql(query, (self.stamp(), plugin, stamp))

    def keep_only(self, plugins: Collection[str]) -> None:
        marks = ", ".join("?" * len(plugins))
        self._sql(f"DELETE FROM plugin_queue WHERE plugin NOT IN ({marks})", tuple(plugins))
