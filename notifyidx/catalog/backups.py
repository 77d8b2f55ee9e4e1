"""A backup is a copy of the catalog: the index can be rebuilt from it."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from notifyidx.catalog.database import connect, format_of, storage_errors
from notifyidx.catalog.store import INDEX_NOTE, Catalog
from notifyidx.model.errors import StorageError, UsageError

DEFAULT_NAME = "notifyidx-backup.sqlite"


def back_up(catalog: Path, target: Path) -> Path:
    """Copy one consistent state, while the gatherer goes on writing."""
    target = _file_at(target)
    if target.resolve().is_relative_to(catalog.parent.resolve()):
        raise UsageError("a backup must not be in the data folder, which `purge` keeps clean")
    if target.exists() and target.stat().st_size:
        try:
            _open_backup(target).close()
        except StorageError:
            raise UsageError(f"{target} exists, and is not an earlier backup") from None
    with closing(connect(catalog, writable=False)) as source, _draft_of(target) as draft:
        _copy(source, draft, target)
    return target


def restore(backup: Path, catalog: Path) -> None:
    """Nothing is replaced until the backup has been found whole. The index is then out of date."""
    backup = _file_at(backup)
    with closing(_open_backup(backup)) as source, _draft_of(catalog) as draft:
        _copy(source, draft, backup)
        with storage_errors(backup), Catalog(draft, writable=True) as restored:
            if damage := restored.damage():
                raise StorageError(f"{backup} is damaged: {damage}")
            restored.set_note(INDEX_NOTE, None)
            restored.news.start_afresh()
            for stored in restored.sources.all():
                if stored.settings.is_pushed:
                    state = restored.feeds.state(stored.id)
                    state.loss = "It was restored from a backup, which lacks the events since then."
                    restored.feeds.save(stored.id, state)
            restored.commit()
        for suffix in ("-wal", "-shm"):
            Path(f"{catalog}{suffix}").unlink(missing_ok=True)


def _file_at(path: Path) -> Path:
    return (path / DEFAULT_NAME if path.is_dir() else path).absolute()


def _open_backup(path: Path) -> sqlite3.Connection:
    # Opened plainly first, since SQLite does not say why it cannot open a file.
    path.open("rb").close()
    with storage_errors(path):
        connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
        if not format_of(connection, path):
            raise StorageError(f"{path} is empty")
        return connection


def _copy(source: sqlite3.Connection, draft: Path, name: Path) -> None:
    with storage_errors(name), closing(sqlite3.connect(draft)) as copy:
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Yield a private file that takes the path's place if all goes well."""
    with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
