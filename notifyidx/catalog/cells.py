"""Descriptors, each stored once, and cells: the documents that share a folder and a descriptor."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from notifyidx.catalog.database import Connection
from notifyidx.model.security import Descriptor

_CACHED = 8192


class Descriptors:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute
        self.id_of = lru_cache(_CACHED)(self._id_of)
        self.get = lru_cache(_CACHED)(self._get)

    def _id_of(self, descriptor: Descriptor) -> int:
        lists = msgspec.msgpack.encode(descriptor)
        advice = next((part.advice for part in descriptor if part.advice), None)
        row = (
            self._sql("SELECT id FROM descriptors WHERE lists = ?", (lists,)).fetchone()
            or self._sql(
                "INSERT INTO descriptors (lists, advice) VALUES (?, ?) RETURNING id",
                (lists, advice),
            ).fetchone()
        )
        return int(row[0])

    def _get(self, descriptor: int) -> Descriptor:
        (lists,) = self._sql("SELECT lists FROM descriptors WHERE id = ?", (descriptor,)).fetchone()
        return msgspec.msgpack.decode(lists, type=Descriptor)

    def advice(self) -> list[tuple[int, str, int]]:
        """Return (source, advice, count) for the items whose permissions could not be learnt."""
        if not self._sql("SELECT 1 FROM descriptors WHERE advice IS NOT NULL").fetchone():
            return []
        return self._sql(
            """SELECT source, advice, count(*) FROM (
                   SELECT source, descriptor FROM folders WHERE expires IS NULL
                   UNION ALL
                   SELECT source, cells.descriptor FROM documents
                   JOIN cells ON cells.id = cell JOIN folders ON folders.id = documents.folder
                   WHERE retired IS NULL AND expires IS NULL
               ) JOIN descriptors ON descriptors.id = descriptor
               WHERE advice IS NOT NULL GROUP BY source, advice"""
        ).fetchall()


class Cells:
    def __init__(self, connection: Connection, descriptors: Descriptors) -> None:
        self._sql = connection.execute
        self._descriptors = descriptors
        self.id_of = lru_cache(_CACHED)(self._id_of)
        self.descriptor = lru_cache(_CACHED)(self._descriptor)

    def _id_of(self, folder: int, descriptor: Descriptor) -> int:
        cell = folder, self._descriptors.id_of(descriptor)
        row = (
            self._sql("SELECT id FROM cells WHERE folder = ? AND descriptor = ?", cell).fetchone()
            or self._sql(
                "INSERT INTO cells (folder, descriptor) VALUES (?, ?) RETURNING id", cell
            ).fetchone()
        )
        return int(row[0])

    def _descriptor(self, cell: int) -> Descriptor:
        (descriptor,) = self._sql("SELECT descriptor FROM cells WHERE id = ?", (cell,)).fetchone()
        return self._descriptors.get(descriptor)

    def after(self, cell: int) -> Iterable[tuple[int, int, int]]:
        """Return (cell, folder, descriptor) for the newer cells. A cell never changes."""
        return self._sql(
            "SELECT id, folder, descriptor FROM cells WHERE id > ? ORDER BY id", (cell,)
        )
