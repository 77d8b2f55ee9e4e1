"""One connection to the catalog, with all of its tables."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec

from notifyidx.catalog import database
from notifyidx.catalog.alerts import Alerts, Outbox
from notifyidx.catalog.cells import Cells, Descriptors
from notifyidx.catalog.contents import Contents, Properties
from notifyidx.catalog.documents import Document, Documents
from notifyidx.catalog.feeds import Feeds
from notifyidx.catalog.folders import FolderTree
from notifyidx.catalog.journal import Journal
from notifyidx.catalog.news import News
from notifyidx.catalog.pushed import Pushed
from notifyidx.catalog.sources import Sources
from notifyidx.model.errors import CatalogLost, StorageError

INDEX_NOTE = "index"
"""Names the one index that was built from this catalog."""


class Catalog:
    """The gatherer is the only writer. Its changes are seen, together, when it commits."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._path = path
        self._unsynced_folders = [path.parent]
        self._connection = database.connect(path, writable=writable)
        self._is_writable = writable
        self._inode = path.stat().st_ino
        self.sources = Sources(self._connection)
        self.descriptors = Descriptors(self._connection)
        self.cells = Cells(self._connection, self.descriptors)
        self.contents = Contents(self._connection)
        self.pushed = Pushed(self._connection)
        self.feeds = Feeds(self._connection)
        self.journal = Journal(self._connection)
        self.news = News(self._connection)
        self.alerts = Alerts(self._connection)
        self.outbox = Outbox(self._connection)
        self.documents = Documents(self._connection, self.journal, self.news)

    @cached_property
    def folders(self) -> FolderTree:
        return FolderTree(self._connection, self.descriptors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with ExitStack() as readers:
            if self._is_writable:
                # The last to close deletes the log's files, unless it is a reader. On a full disk
                # they could not be made again, and nothing could be searched.
                with suppress(StorageError, database.DatabaseError):
                    self._connection.rollback()
                    self.empty_log()
                    readers.enter_context(Catalog(self._path))
            self._connection.close()

    def confirm_presence(self) -> None:
        """An open file outlives its name, and would take changes that no reader sees."""
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            raise CatalogLost(f"{self._path} has been deleted or replaced: restart the service")

    def commit(self) -> None:
        self._connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Have all reads see the state that the first of them sees."""
        with database.storage_errors(self._path):
            self._connection.execute("BEGIN")
            try:
                yield
            finally:
                self._connection.rollback()

    def properties_of(self, document: Document) -> Properties:
        own = self.contents.properties(document.content)
        # Only a store may say where a click leads, and not whoever wrote the document.
        own.pop("link", None)
        if document.properties is None:
            return own
        return own | msgspec.json.decode(document.properties, type=Properties)

    def sync_to_disk(self) -> None:
        """Put the commits so far on the disk. It does not use the connection, so any thread may."""
        for path in (Path(f"{self._path}-wal"), *self._unsynced_folders):
            fd = os.open(path, os.O_RDONLY)
            try:
                os.fdatasync(fd)
            except OSError as error:
                raise StorageError(f"{path}: {error.strerror}") from error
            finally:
                os.close(fd)
        self._unsynced_folders = []

    def empty_log(self) -> bool:
        """Put every commit on the disk, and erase the old pages that the write-ahead log holds.

        Return False, without waiting, if a reader stands in the way.
        """
        self._connection.execute("PRAGMA busy_timeout = 0")
        try:
            return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._connection.execute("PRAGMA busy_timeout = 5000")

    def damage(self) -> str | None:
        (verdict,) = self._connection.execute("PRAGMA quick_check(1)").fetchone()
        return None if verdict == "ok" else " ".join(verdict.split())

    def set_aside(self, *, until_after: float) -> list[tuple[int, str, float]]:
        """Return (source, former path, expiry) for the detached folders that are kept so long."""
        rows = self._connection.execute(
            "SELECT source, name, expires FROM folders WHERE expires > ?", (until_after,)
        )
        return [(source, name.decode(errors="replace"), expires) for source, name, expires in rows]

    def has_troubled_folders(self) -> bool:
        """Answer without loading the tree."""
        return bool(
            self._connection.execute("SELECT 1 FROM folders WHERE problem IS NOT NULL").fetchone()
        )

    def note(self, name: str) -> Any:
        row = self._connection.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def set_note(self, name: str, value: str | bytes | int | None) -> None:
        self._connection.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))
