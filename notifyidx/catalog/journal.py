"""What the index has yet to learn. An entry may be applied twice, so recovery is a replay."""

from collections.abc import Iterable
from enum import Enum, IntEnum
from typing import NamedTuple

from notifyidx.catalog.database import IN_LIST, Connection, id_list

DOCUMENT_WEIGHT = 200
"""What indexing a document costs beyond its text, in bytes of text."""


class Lane(IntEnum):
    HOT = 0
    """Applied at once, by the writer."""
    SOON = 1
    """A live change that is too large for the writer: the next free builder takes it."""
    BULK = 2


class Wanted(Enum):
    """Kinds of entry to wait for."""

    ALL = "WHERE"
    LIVE = f"INDEXED BY journal_by_lane WHERE lane IN ({Lane.HOT:d}, {Lane.SOON:d}) AND"
    REVOKING = "INDEXED BY journal_touches WHERE touched IS NOT NULL AND"


class Entry(NamedTuple):
    number: int
    added: int | None
    """A document to index."""
    touched: int | None
    """A document that has another cell now, or is retired. Applied together with `added`."""
    weight: int


class Journal:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def add(self, lane: Lane, document: int, text_size: int, replaces: int | None) -> None:
        self._sql(
            "INSERT INTO journal (lane, added, touched, weight) VALUES (?, ?, ?, ?)",
            (lane, document, replaces, text_size + DOCUMENT_WEIGHT),
        )

    def touch(self, document: int) -> None:
        self._sql("INSERT INTO journal VALUES (NULL, ?, NULL, ?, 0)", (Lane.HOT, document))
        self.hurry_replacement(document)

    def hurry_replacement(self, document: int) -> None:
        """Hide the version that stands in for this document until a builder has indexed it."""
        self._sql(
            "INSERT INTO journal SELECT NULL, ?, NULL, touched, 0 FROM journal"
            " WHERE added = ? AND touched IS NOT NULL",
            (Lane.HOT, document),
        )

    def waits_in_bulk(self, document: int) -> bool:
        rows = self._sql("SELECT lane FROM journal WHERE added = ?", (document,))
        return (Lane.BULK,) in rows

    def add_everything(self) -> None:
        self._sql("DELETE FROM journal")
        self._sql(
            "INSERT INTO journal SELECT NULL, ?, documents.id, NULL, ifnull(text_size, 0) + ?"
            " FROM documents LEFT JOIN contents ON contents.id = content WHERE retired IS NULL",
            (Lane.BULK, DOCUMENT_WEIGHT),
        )

    def entries(self, lane: Lane, after: int, max_count: int, max_weight: int) -> list[Entry]:
        """Return the oldest entries, up to the one that reaches either limit."""
        entries = []
        for row in self._sql(
            "SELECT number, added, touched, weight FROM journal WHERE lane = ? AND number > ?"
            " ORDER BY number LIMIT ?",
            (lane, after, max_count),
        ):
            entries.append(Entry(*row))
            max_weight -= row[3]
            if max_weight <= 0:
                break
        return entries

    def remove(self, entries: Iterable[Entry]) -> None:
        self._sql(f"DELETE FROM journal WHERE number {IN_LIST}", id_list(e.number for e in entries))

    def newest(self) -> int:
        return int(self._sql("SELECT ifnull(max(number), 0) FROM journal").fetchone()[0])

    def has_entries(self, wanted: Wanted, *, up_to: int) -> bool:
        query = f"SELECT 1 FROM journal {wanted.value} number <= ? LIMIT 1"
        return bool(self._sql(query, (up_to,)).fetchone())

    def is_longer_than(self, length: int, lane: Lane) -> bool:
        query = "SELECT 1 FROM journal WHERE lane = ? LIMIT 1 OFFSET ?"
        return bool(self._sql(query, (lane, length)).fetchone())

    def documents(self) -> set[int]:
        return {id for ids in self._sql("SELECT added, touched FROM journal") for id in ids}

    def length(self) -> int:
        return int(self._sql("SELECT count(*) FROM journal").fetchone()[0])
