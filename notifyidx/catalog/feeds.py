"""Each source's events: which have come, which have not, and which were wrong."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from notifyidx.catalog.database import Connection
from notifyidx.model.protocols import ItemPath

EVENTS_REMEMBERED = 100_000
"""More than the 65,535 that a broker can have in flight, and so deliver again."""
DEAD_LETTERS_KEPT = 1000
DEAD_LETTER_SIZE = 1 << 20

_EVENTS_PER_TRIM = 10_000


class Numbering(msgspec.Struct):
    highest: int
    gaps: list[tuple[int, int]]


class Resend(msgspec.Struct):
    name: str
    received: int = 0
    sequence: int | None = None
    """The number of the event that began it."""


class FeedState(msgspec.Struct):
    topic: str | None = None
    """What it last subscribed to."""
    publishers: dict[str, Numbering] = {}
    loss: str | None = None
    """Why events may be missing, apart from the publishers' gaps."""
    resends: int = 0
    resend: Resend | None = None
    """The one that has begun and not ended."""


class DeadLetter(NamedTuple):
    source: int
    received: float
    path: str | None
    cause: str
    payload: bytes


class Feeds:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sql = connection.execute

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """After an error, leave nothing of the block's writes for another task to commit."""
        if not self._connection.in_transaction:
            self._sql("BEGIN")
        self._sql("SAVEPOINT events")
        try:
            yield
        except BaseException:
            # Some errors have rolled the whole transaction back already.
            if self._connection.in_transaction:
                self._sql("ROLLBACK TO events")
            raise
        finally:
            if self._connection.in_transaction:
                self._sql("RELEASE events")

    def state(self, source: int) -> FeedState:
        row = self._sql("SELECT state FROM feeds WHERE source = ?", (source,)).fetchone()
        return msgspec.json.decode(row[0], type=FeedState) if row else FeedState()

    def save(self, source: int, state: FeedState) -> None:
        self._sql("REPLACE INTO feeds VALUES (?, ?)", (source, msgspec.json.encode(state)))

    def is_new(self, source: int, digest: bytes) -> bool:
        """Remember an event, and return whether this is its first coming."""
        cursor = self._sql(
            "INSERT OR IGNORE INTO seen_events VALUES (NULL, ?, ?)", (source, digest)
        )
        # By chance, since sources share the numbers, and one of them might never draw a round one.
        if cursor.rowcount and random.randrange(_EVENTS_PER_TRIM) == 0:
            self._trim("seen_events", source, EVENTS_REMEMBERED)
        return bool(cursor.rowcount)

    def has_come(self, source: int, digest: bytes) -> bool:
        query = "SELECT 1 FROM seen_events WHERE source = ? AND digest = ?"
        return bool(self._sql(query, (source, digest)).fetchone())

    def _trim(self, table: str, source: int, keep: int) -> None:
        self._sql(
            f"""DELETE FROM {table} WHERE source = :source AND number <= (
                SELECT number FROM {table} WHERE source = :source
                ORDER BY number DESC LIMIT 1 OFFSET :keep)""",
            {"source": source, "keep": keep},
        )

    def add_dead_letter(
        self, source: int, path: ItemPath | None, cause: str, payload: bytes
    ) -> None:
        place = None if path is None else "".join(f"{name}/" for name in path)
        values = source, time.time(), place, cause, payload[:DEAD_LETTER_SIZE]
        self._sql("INSERT INTO dead_letters VALUES (NULL, ?, ?, ?, ?, ?)", values)
        self._trim("dead_letters", source, DEAD_LETTERS_KEPT)

    def dead_letters(self, payload_size: int) -> Iterator[DeadLetter]:
        query = """SELECT source, received, path, cause, ifnull(substr(payload, 1, ?), x'')
                   FROM dead_letters ORDER BY number DESC"""
        return map(DeadLetter._make, self._sql(query, (payload_size,)))

    def dead_letter_counts(self) -> dict[int, int]:
        return dict(self._sql("SELECT source, count(*) FROM dead_letters GROUP BY source"))

    def erase_dead_letters(self, source: int, path: ItemPath = ()) -> None:
        """Those whose subject could not be read might be about the path too."""
        prefix = "".join(f"{name}/" for name in path)
        self._sql(
            "DELETE FROM dead_letters WHERE source = ? AND ifnull(substr(path, 1, ?) = ?, TRUE)",
            (source, len(prefix), prefix),
        )

    def forget(self, source: int) -> None:
        for table in ("feeds", "seen_events", "dead_letters"):
            self._sql(f"DELETE FROM {table} WHERE source = ?", (source,))
