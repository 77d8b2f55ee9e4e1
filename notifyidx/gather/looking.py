"""Every call to an accessor. These functions block, so they run in threads and touch no state."""

import hashlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from notifyidx.gather.routing import Route, Router
from notifyidx.model.errors import (
    ItemForbidden,
    ItemGone,
    NotifyidxError,
    StorageError,
    Unwatchable,
)
from notifyidx.model.filters import HEAD_SIZE
from notifyidx.model.protocols import (
    Accessor,
    Child,
    Facts,
    ItemPath,
    Kind,
    ProtocolHandler,
    Watcher,
)
from notifyidx.model.security import Descriptor, intersect
from notifyidx.model.urls import readable

BATCH_BYTES = 2 << 20
BATCH_SECONDS = 0.02
SPOOL_SIZE = 4 << 20
"""Larger content goes to a filter as a file instead of as bytes."""

_COPY_SIZE = 1 << 20


class Site(NamedTuple):
    """A folder, as the catalog has it."""

    path: ItemPath
    key: str | None


class Target(NamedTuple):
    site: Site
    name: str
    revision: str | None = None
    """If the document still has this revision, its descriptor is not wanted."""


class Stranded(NamedTuple):
    """The folder is not where the catalog has it, so nothing is known about its items."""


class Gone(NamedTuple):
    pass


class Failed(NamedTuple):
    cause: str
    facts: Facts | None = None
    descriptor: Descriptor | None = None
    """Known where only the content could not be read."""
    may_pass: bool = True


class Seen(NamedTuple):
    facts: Facts
    descriptor: Descriptor | None


class Listing(NamedTuple):
    children: list[Child]
    unwatchable: str | None


class Postponed(NamedTuple):
    """Too large to read while live changes wait."""


@dataclass
class Read:
    facts: Facts
    descriptor: Descriptor
    route: Route
    skipped: str | None = None
    """Why there is nothing to filter."""
    digest: bytes = b""
    content: bytes = b""
    spool: IO[bytes] | None = None
    is_unsettled: bool = False
    """Whether its descriptor changed while it was being read."""


Sighting = Stranded | Gone | Failed | Seen
Reading = Sighting | Postponed | Read


def _trouble(error: Exception) -> Gone | Failed:
    if isinstance(error, StorageError):
        raise error
    return Gone() if isinstance(error, ItemGone) else _failure(error)


def _failure(error: Exception) -> Failed:
    cause = str(error) if isinstance(error, NotifyidxError | OSError) else repr(error)
    return Failed(readable(cause), may_pass=not isinstance(error, ItemForbidden))


class Looker:
    def __init__(
        self, handler: ProtocolHandler, router: Router, max_size: int, spool_folder: Path | None
    ) -> None:
        self._handler = handler
        self._router = router
        self._max_size = max_size
        self._spool_folder = spool_folder

    @contextmanager
    def _folder(self, site: Site) -> Iterator[Accessor | None]:
        accessor, is_there = None, False
        try:
            accessor = self._handler.access(site.path)
            facts = accessor.facts()
            is_there = facts.kind is Kind.FOLDER and facts.key == site.key
        except Exception:  # The look at the folder itself, which follows, reports the cause.
            pass
        try:
            yield accessor if is_there else None
        finally:
            if accessor is not None:
                accessor.close()

    def _in_folders(self, targets: Sequence[Target]) -> Iterator[tuple[Accessor | None, Target]]:
        for site, neighbours in groupby(targets, key=lambda target: target.site):
            with self._folder(site) as folder:
                for target in neighbours:
                    yield folder, target

    def root(self) -> Seen | Failed:
        try:
            with self._handler.root() as root:
                return Seen(root.facts(), root.descriptor())
        except Exception as error:
            return _failure(error)

    def is_root_empty(self) -> bool:
        try:
            with self._handler.root() as root:
                return not any(root.children())
        except Exception:  # Its listing reports the cause.
            return True

    def survey(self, targets: Sequence[Target]) -> list[Sighting]:
        """Look at items without reading them."""
        return [
            Stranded() if folder is None else self._sight(folder, target)
            for folder, target in self._in_folders(targets)
        ]

    def _sight(self, folder: Accessor, target: Target) -> Sighting:
        try:
            with folder.child(target.name) as item:
                facts = item.facts()
                is_same = target.revision is not None and facts.revision == target.revision
                if is_same or facts.kind is Kind.OTHER:
                    return Seen(facts, None)
                # The facts come last: a write that went before a grant then shows in them.
                descriptor = item.descriptor()
                return Seen(item.facts(), descriptor)
        except Exception as error:
            return _trouble(error)

    def listings(
        self, sites: Sequence[Site], watcher: Watcher | None
    ) -> list[Listing | Stranded | Failed]:
        """List folders, or as many of the first as a batch has time for."""
        deadline = time.monotonic() + BATCH_SECONDS
        listings = []
        for site in sites:
            with self._folder(site) as folder:
                listings.append(Stranded() if folder is None else self._list(folder, watcher))
            if time.monotonic() > deadline:
                break
        return listings

    def _list(self, folder: Accessor, watcher: Watcher | None) -> Listing | Stranded | Failed:
        unwatchable = None
        try:
            try:
                # Watch first and list second, or a change between the two would be missed.
                if watcher is not None:
                    watcher.watch(folder)
            except Unwatchable as error:
                unwatchable = str(error)
            return Listing(list(folder.children()), unwatchable)
        except Exception as error:
            return Stranded() if isinstance(error, ItemGone) else _failure(error)

    def read(self, targets: Sequence[Target], *, is_live: bool) -> list[Reading]:
        """Read documents, or as many of the first as make a batch."""
        deadline = time.monotonic() + BATCH_SECONDS
        readings: list[Reading] = []
        size = 0
        for folder, target in self._in_folders(targets):
            try:
                if folder is None:
                    readings.append(Stranded())
                    continue
                with folder.child(target.name) as item:
                    reading = self.read_one(item, target.name, is_live=is_live)
            except Exception as error:
                reading = _trouble(error)
            readings.append(reading)
            if isinstance(reading, Read):
                size += BATCH_BYTES if reading.spool else len(reading.content)
            if size >= BATCH_BYTES or time.monotonic() > deadline:
                break
        return readings

    def read_one(self, item: Accessor, name: str, *, is_live: bool = False) -> Reading:
        facts = item.facts()
        if facts.kind is not Kind.DOCUMENT:
            return Seen(facts, None)
        descriptor = item.descriptor()
        try:
            with item.open() as stream:
                head = _read_up_to(stream, HEAD_SIZE)
                read = Read(facts, descriptor, self._router.route(name, facts.media_type, head))
                if not head:
                    read.skipped = "empty: it has no content"
                elif read.route.filter is None:
                    read.skipped = f"no filter reads {read.route.media_type}"
                elif facts.size > self._max_size:
                    read.skipped = self._too_large()
                elif is_live and facts.size > SPOOL_SIZE:
                    return Postponed()
                else:
                    self._take_content(read, head, stream)
        except (ItemGone, StorageError):
            raise
        except Exception as error:
            return _failure(error)._replace(facts=facts, descriptor=descriptor)
        # Neither descriptor alone is safe for text that was read between the two.
        if (
            facts.is_provisional
            or facts.revision is None
            or item.facts().revision != facts.revision
        ):
            read.descriptor = intersect(descriptor, afterwards := item.descriptor())
            read.is_unsettled = afterwards != descriptor
        return read

    def _too_large(self) -> str:
        return f"too large: over the source's max_size of {self._max_size:,} bytes"

    def _take_content(self, read: Read, head: bytes, stream: BinaryIO) -> None:
        """The filter gets a copy, so that the digest is of the very bytes that it sees."""
        filter = read.route.filter or ""
        digest = hashlib.sha256(
            f"{filter} {self._router.versions[filter]} {read.route.charset}\n".encode()
        )
        if len(head) == HEAD_SIZE:
            head += _read_up_to(
                stream, min(max(read.facts.size, _COPY_SIZE), SPOOL_SIZE) + 1 - len(head)
            )
        digest.update(head)
        if len(head) < HEAD_SIZE or not (piece := stream.read(_COPY_SIZE)):
            read.content, read.digest = head, digest.digest()
            return
        with _spool_errors():
            read.spool = tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115
            read.spool.write(head)
        while piece and read.spool.tell() <= self._max_size:
            digest.update(piece)
            with _spool_errors():
                read.spool.write(piece)
                read.spool.flush()
            piece = stream.read(_COPY_SIZE)
        if read.spool.tell() > self._max_size:
            read.skipped = self._too_large()
        read.digest = digest.digest()


def _read_up_to(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    while len(data) < size and (more := stream.read(size - len(data))):
        data += more
    return data


@contextmanager
def _spool_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"the data folder cannot be written: {error.strerror}") from error
