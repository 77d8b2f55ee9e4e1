"""Opens the SQLite file, and knows its format."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from notifyidx.model.errors import StorageError

FORMAT_VERSION = 1

Connection = sqlite3.Connection
DatabaseError = sqlite3.DatabaseError

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Matches the ids that `id_list` encodes, however many they are."""


def id_list(ids: Iterable[int]) -> tuple[str]:
    return (json.dumps(list(ids)),)


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path}: {error}") from error


def connect(path: Path, *, writable: bool) -> Connection:
    with storage_errors(path):
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={'rwc' if writable else 'rw'}", uri=True
        )
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{path} has format {version}, from a newer notifyidx; "
                f"this one reads up to format {FORMAT_VERSION}"
            )
        if not writable:
            connection.execute("PRAGMA query_only = ON")
        elif version == 0:
            _create(connection)
        # A crash loses nothing. A power cut loses the last commits, which a crawl finds again.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 33554432")
        connection.execute("PRAGMA temp_store = MEMORY")
        return connection


def _create(connection: Connection) -> None:
    schema = Path(__file__).with_name("schema.sql").read_text()
    connection.executescript(
        f"PRAGMA journal_mode = WAL;BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
    )
