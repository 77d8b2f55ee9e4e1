"""The index's folder: the manifest that lists its segments, and the lock on reading them."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import xapian

from notifyidx.model.errors import IndexDamaged

# Raise the first number when documents get other terms. Xapian's series break words differently.
FORMAT = f"notifyidx index 1, Xapian {xapian.major_version()}.{xapian.minor_version()}"

_SEGMENT_PREFIX = "segment-"
_UNSYNCED_PREFIX = "unsynced-in-boot-"
_ERASED_MARK = "erased"


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


class IndexFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "manifest"
        self._identity = path / "identity"
        self._synced = path / "synced"

    def segment(self, name: str) -> bytes:
        return bytes(self.path / name)

    @staticmethod
    def new_segment_name() -> str:
        return _SEGMENT_PREFIX + secrets.token_hex(6)

    def segment_names(self) -> list[str]:
        with open(self._manifest, "rb", buffering=0) as manifest:
            written_as, *names = manifest.read().decode(errors="replace").split("\n")
        if written_as != FORMAT or names[-1:] != ["end"]:
            raise IndexDamaged(f"the index is not a whole one in the format of {FORMAT!r}")
        return names[:-1]

    def publish(self, names: list[str]) -> None:
        draft = self._manifest.with_suffix(".draft")
        draft.write_text("\n".join([FORMAT, *names, "end"]))
        draft.replace(self._manifest)

    def delete_segment(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)

    def delete_segments_except(self, names: list[str]) -> None:
        for segment in self.path.glob(f"{_SEGMENT_PREFIX}*"):
            if segment.name not in names:
                self.delete_segment(segment.name)

    def segment_size(self, name: str) -> int:
        return sum(file.stat().st_size for file in (self.path / name).iterdir())

    def mark_erased(self, name: str) -> None:
        """A deleted document's words stay in a segment's free blocks until it is rewritten."""
        if self.erased_since(name) is None:
            (self.path / name / _ERASED_MARK).touch()

    def erased_since(self, name: str) -> float | None:
        try:
            return (self.path / name / _ERASED_MARK).stat().st_mtime
        except FileNotFoundError:
            return None

    def start_empty(self, identity: str) -> None:
        with self.committing():
            shutil.rmtree(self.path, ignore_errors=True)
            self.path.mkdir(exist_ok=True)
            self._identity.write_text(identity)
            self.publish([])

    def verify(self, identity: str | None) -> None:
        """Before it is opened: refuse an index that is another catalog's, or may be broken."""
        if self._identity.read_bytes() != str(identity).encode():
            raise IndexDamaged("the index was not built from this catalog")
        marks = {mark.name for mark in self.path.glob(f"{_UNSYNCED_PREFIX}*")}
        if marks - {_UNSYNCED_PREFIX + _boot_id()}:
            raise IndexDamaged("the machine went down while the index was being written")
        if marks or not self._synced.exists():
            return
        for name in self.segment_names():
            files = [self.path / name, *(self.path / name).iterdir()]
            if max(file.stat().st_ctime_ns for file in files) > self._synced.stat().st_mtime_ns:
                self.check_segment(name)

    def check_segment(self, name: str) -> None:
        if errors := xapian.Database.check(self.segment(name)):
            raise IndexDamaged(f"the index is damaged: Xapian finds {errors} errors in {name}")

    def mark_unsynced(self) -> None:
        """Commits do not wait for the disk. That survives any crash but the machine's own."""
        (self.path / (_UNSYNCED_PREFIX + _boot_id())).touch()
        _sync(self.path)

    def mark_synced(self) -> None:
        for name in self.segment_names():
            for path in (*(self.path / name).iterdir(), self.path / name):
                _sync(path)
        self._synced.touch()
        for path in (self._manifest, self._identity, self.path):
            _sync(path)
        (self.path / (_UNSYNCED_PREFIX + _boot_id())).unlink(missing_ok=True)

    @cached_property
    def _locks(self) -> tuple[int, int]:
        # Beside the folder, so that they stay the same files when it is deleted and rebuilt.
        turnstile, room = (
            os.open(self.path.with_suffix(suffix), os.O_RDONLY | os.O_CREAT, 0o600)
            for suffix in (".turnstile", ".lock")
        )
        return turnstile, room

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A reader that is two commits behind fails, so commits wait for readers."""
        turnstile, room = self._locks
        with _locked(turnstile, fcntl.LOCK_EX):
            fcntl.flock(room, fcntl.LOCK_SH)
        try:
            yield
        finally:
            fcntl.flock(room, fcntl.LOCK_UN)

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Holding the turnstile keeps new readers out while the present ones finish."""
        turnstile, room = self._locks
        with _locked(turnstile, fcntl.LOCK_EX), _locked(room, fcntl.LOCK_EX):
            yield


@contextmanager
def _locked(fd: int, mode: int) -> Iterator[None]:
    fcntl.flock(fd, mode)
    try:
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)
