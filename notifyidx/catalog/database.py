"""Opens the SQLite file, and knows its format."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from notifyidx.model.errors import StorageError

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
"""Format N is what the first N make of an empty file. A released one is never edited."""

_APPLICATION_ID = int.from_bytes(b"nidx")

Connection = sqlite3.Connection
DatabaseError = sqlite3.DatabaseError

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Matches the ids that `id_list` encodes, however many they are."""


def id_list(ids: Iterable[int]) -> tuple[str]:
    return (json.dumps(list(ids)),)


def describe_error(error: sqlite3.DatabaseError, path: Path) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
        return f"the disk that holds {path.parent} is full"
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return f"{path} is damaged ({error}): restore a backup, or delete it to start afresh"
    return f"{path}: {error}"


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise StorageError(describe_error(error, path)) from error


def format_of(connection: Connection, path: Path) -> int:
    """Return the format version, or refuse a file that this version cannot use."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    if (
        application != _APPLICATION_ID
        and connection.execute("SELECT 1 FROM sqlite_master").fetchone()
    ):
        raise StorageError(f"{path} is not a notifyidx catalog")
    if version > len(MIGRATIONS):
        raise StorageError(
            f"{path} has format {version}, from a newer notifyidx; "
            f"this one reads up to format {len(MIGRATIONS)}"
        )
    return version


def connect(path: Path, *, writable: bool) -> Connection:
    with storage_errors(path):
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={'rwc' if writable else 'ro'}", uri=True
        )
        version = format_of(connection, path)
        # A crash loses nothing. A power cut loses the last commits, which a crawl finds again.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 33554432")
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("PRAGMA secure_delete = ON")
        if writable:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA cache_size = -16384")
            # Each checkpoint waits for the disk twice, on the event loop.
            connection.execute("PRAGMA wal_autocheckpoint = 4000")
            _migrate(connection, version)
        elif version < len(MIGRATIONS):
            raise StorageError(
                f"{path} has the older format {version}: `notifyidx serve` or `index` upgrades it"
            )
        return connection


def _migrate(connection: Connection, version: int) -> None:
    """Each step is one transaction, so an interrupted upgrade resumes."""
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {number};"
        try:
            connection.executescript(f"BEGIN; {script.read_text()}\n{marks} COMMIT;")
        finally:
            connection.rollback()
