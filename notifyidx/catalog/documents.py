"""The documents. Other text, name or properties make a new row, so an id's words never change.

The old row is retired, not deleted. It keeps its content for a while, which is why a document
that turns up elsewhere is not filtered again.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from notifyidx.catalog.database import IN_LIST, Connection, id_list
from notifyidx.catalog.journal import Journal, Lane
from notifyidx.catalog.news import News
from notifyidx.model.urls import bytes_name, name_bytes


class Outcome(StrEnum):
    FILTERED = "filtered"
    SKIPPED = "skipped"
    """There was nothing to filter, or nothing to filter it with."""
    FAILED = "failed"
    """The filter refused it, and would again."""
    UNREADABLE = "unreadable"
    """The accessor failed, and may not next time."""


class Document(NamedTuple):
    id: int
    folder: int
    encoded_name: bytes
    cell: int
    content: int | None
    size: int
    modified: float | None
    version: str | None
    revision: str | None
    """As it was when the content was read, or None if that proves nothing."""
    key: str | None
    media_type: str
    filter: str | None
    policy: int
    """A checksum of the settings that decided how it was read."""
    outcome: str
    cause: str | None
    properties: bytes | None = None
    """Its store's, as `encode_properties` has them."""
    retired: float | None = None

    @property
    def name(self) -> str:
        return bytes_name(self.encoded_name)


def encode_properties(properties: Mapping[str, Sequence[str]]) -> bytes | None:
    return msgspec.json.encode(dict(properties), order="sorted") if properties else None


class Tally(NamedTuple):
    documents: int = 0
    failed: int = 0


_SELECT = "SELECT * FROM documents WHERE"
_VALUES = f"VALUES ({', '.join('?' * len(Document._fields))})"
_UPDATE = "UPDATE documents SET " + ", ".join(f"{name} = ?" for name in Document._fields[3:])
_DETACHED_FOLDERS = """WITH RECURSIVE detached (id) AS (
    SELECT id FROM folders WHERE expires IS NOT NULL
    UNION ALL SELECT folders.id FROM folders JOIN detached ON parent = detached.id)"""


class Documents:
    def __init__(self, connection: Connection, journal: Journal, news: News) -> None:
        self._sql = connection.execute
        self._journal = journal
        self._news = news

    def _select(self, condition: str, *values: object) -> Iterator[Document]:
        return map(Document._make, self._sql(f"{_SELECT} {condition}", values))

    def find(self, folder: int, name: str) -> Document | None:
        found = self._select(
            "folder = ? AND name = ? AND retired IS NULL", folder, name_bytes(name)
        )
        return next(found, None)

    def by_id(self, ids: Iterable[int]) -> dict[int, Document]:
        return {document.id: document for document in self._select(f"id {IN_LIST}", *id_list(ids))}

    def with_key(self, key: str) -> list[Document]:
        return list(self._select("key = ? AND retired IS NULL", key))

    def relatives(self, document: Document) -> list[Document]:
        """Return others with its key, place or content, retired ones too. The newest come first.

        A file may have any number of copies, so only the first and last few are looked at.
        """
        some = "SELECT * FROM (SELECT id FROM documents WHERE {} LIMIT 16)".format
        found = self._select(
            f"""id IN ({some("key = ?1 ORDER BY id DESC")}
                UNION ALL {some("folder = ?2 AND name = ?3 ORDER BY retired DESC")}
                UNION ALL {some("content = ?4 ORDER BY id")}
                UNION ALL {some("content = ?4 ORDER BY id DESC")}
            ) AND id != ?5 AND cell != 0 ORDER BY id DESC""",
            document.key,
            document.folder,
            document.encoded_name,
            document.content,
            document.id,
        )
        return list(found)

    def names_in(self, folder: int) -> set[str]:
        rows = self._sql(
            "SELECT name FROM documents WHERE folder = ? AND retired IS NULL", (folder,)
        )
        return {bytes_name(name) for (name,) in rows}

    def troubled(self) -> Iterator[Document]:
        """Those that failed come before those that were skipped."""
        for outcome in (Outcome.UNREADABLE, Outcome.FAILED, Outcome.SKIPPED):
            yield from self._select(
                "cause IS NOT NULL AND retired IS NULL AND outcome = ?", outcome
            )

    def newest_id(self) -> int:
        row = self._sql("SELECT seq FROM sqlite_sequence WHERE name = 'documents'").fetchone()
        return int(row[0]) if row else 0

    def count(self) -> int:
        """Count all that are not retired, in detached folders too."""
        return int(self._sql("SELECT count(*) FROM documents WHERE retired IS NULL").fetchone()[0])

    def cells(self) -> Iterable[tuple[int, int]]:
        return self._sql("SELECT id, cell FROM documents WHERE retired IS NULL")

    def count_copies(self, contents: Iterable[int]) -> int:
        query = f"SELECT count(*) FROM documents WHERE content {IN_LIST}"
        return int(self._sql(query, id_list(contents)).fetchone()[0])

    def doubt_failures(self, beginning: str = "") -> None:
        """Have the next crawl filter again whatever has failed with a cause that begins so."""
        pattern = (f"{beginning}%",)
        self._sql("UPDATE contents SET digest = randomblob(16) WHERE failure LIKE ?", pattern)
        self._sql(
            "UPDATE documents SET version = NULL WHERE outcome = 'failed' AND cause LIKE ?", pattern
        )

    def tallies(self) -> dict[int, Tally]:
        """Count each source's documents."""
        attached = "retired IS NULL AND folder NOT IN detached"
        counts, failures = (
            dict(
                self._sql(
                    f"""{_DETACHED_FOLDERS} SELECT source, sum(count) FROM (
                        SELECT folder, count(*) AS count FROM documents {which} GROUP BY folder
                    ) JOIN folders ON folders.id = folder GROUP BY source"""
                )
            )
            for which in (
                f"WHERE {attached}",
                "INDEXED BY troubled_documents WHERE cause IS NOT NULL"
                f" AND outcome IN ('failed', 'unreadable') AND {attached}",
            )
        )
        return {source: Tally(count, failures.get(source, 0)) for source, count in counts.items()}

    def put(self, document: Document, old: Document | None, lane: Lane, text_size: int) -> int:
        """Store a document in place of the one that has its name. Return the id that it gets."""
        # A crawl may have read a live change first. As a new row, it overtakes the crawl.
        if (
            old is not None
            and (old.content, old.properties) == (document.content, document.properties)
            and (lane is Lane.BULK or not self._journal.waits_in_bulk(old.id))
        ):
            self.update(document._replace(id=old.id), old)
            return old.id
        id = self._insert(document)
        if old is not None:
            self._news.pass_on(old.id, id)
        if old is not None and old.cell == document.cell:
            # The old text stays searchable until the new text is.
            self._mark_retired(old)
            self._journal.hurry_replacement(old.id)
            self._journal.add(lane, id, text_size, replaces=old.id)
            return id
        if old is not None:
            self.retire(old)
        self._journal.add(lane, id, text_size, replaces=None)
        return id

    def update(self, document: Document, old: Document) -> None:
        if document != old:
            self._sql(f"{_UPDATE} WHERE id = ? AND retired IS NULL", (*document[3:], old.id))
        if document.cell != old.cell:
            self._journal.touch(old.id)

    def keep_content(self, document: Document) -> None:
        """Store a document as already retired, so that its content is kept as long as any."""
        self._insert(document._replace(retired=time.time()))

    def _insert(self, document: Document) -> int:
        return self._sql(f"INSERT INTO documents {_VALUES}", (None, *document[1:])).lastrowid or 0

    def retire(self, document: Document) -> None:
        self._mark_retired(document)
        self._journal.touch(document.id)

    def _mark_retired(self, document: Document) -> None:
        self._sql("UPDATE documents SET retired = ? WHERE id = ?", (time.time(), document.id))

    def unexpired_in(self, folder: int, limit: int) -> list[Document]:
        return list(self._select("folder = ? AND retired IS NOT 0 LIMIT ?", folder, limit))

    def expire(self, document: Document) -> None:
        """Retire a document with no time of grace."""
        self._sql("UPDATE documents SET retired = 0 WHERE id = ?", (document.id,))
        self._journal.touch(document.id)

    def oldest_retirement(self) -> float | None:
        row = self._sql("SELECT min(retired) FROM documents WHERE retired IS NOT NULL").fetchone()
        return None if row[0] is None else float(row[0])

    def retired(self, *, before: float, limit: int) -> list[Document]:
        return list(self._select("retired IS NOT NULL AND retired < ? LIMIT ?", before, limit))

    def any_in(self, folder: int) -> bool:
        return bool(
            self._sql("SELECT 1 FROM documents WHERE folder = ? LIMIT 1", (folder,)).fetchone()
        )

    def delete(self, ids: Iterable[int]) -> None:
        self._sql(f"DELETE FROM documents WHERE id {IN_LIST}", id_list(ids))
