"""Every call to an accessor. These functions block, so they run in threads and touch no state."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from notifyidx.config.settings import Source
from notifyidx.gather.copies import SPOOL_SIZE, copy_content, read_up_to
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import (
    Failed,
    Gone,
    Listing,
    Postponed,
    Read,
    Reading,
    Seen,
    Sighting,
    Site,
    Stranded,
    Target,
)
from notifyidx.gather.tasks import PackedNames
from notifyidx.model.errors import (
    ItemForbidden,
    ItemGone,
    NotifyidxError,
    Unwatchable,
)
from notifyidx.model.filters import HEAD_SIZE
from notifyidx.model.protocols import (
    Accessor,
    Kind,
    Watcher,
)
from notifyidx.model.security import NOBODY, UNSTATED, Descriptor, intersect
from notifyidx.model.urls import readable

BATCH_BYTES = 2 << 20
BATCH_SECONDS = 0.02


def _trouble(error: Exception) -> Gone | Failed:
    return Gone() if isinstance(error, ItemGone) else _failure(error)


def _failure(error: Exception) -> Failed:
    cause = str(error) if isinstance(error, NotifyidxError | OSError) else repr(error)
    return Failed(readable(cause), may_pass=not isinstance(error, ItemForbidden))


class Looker:
    def __init__(self, source: Source, router: Router, data_folder: Path | None) -> None:
        self.handler = source.open(data_folder)
        self._router = router
        self._max_size = source.max_size
        self._spool_folder = data_folder
        self._if_unstated = NOBODY if source.readers is None else ()

    def _descriptor_of(self, item: Accessor) -> Descriptor:
        descriptor = item.descriptor()
        return self._if_unstated if descriptor == UNSTATED else descriptor

    @contextmanager
    def _folder(self, site: Site) -> Iterator[Accessor | None]:
        accessor, is_there = None, False
        try:
            accessor = self.handler.access(site.path)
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
            with self.handler.root() as root:
                return Seen(root.facts(), root.descriptor())
        except Exception as error:
            return _failure(error)

    def is_root_empty(self, rules: Rules) -> bool:
        try:
            with self.handler.root() as root:
                return all(rules.reason_to_leave((name,), kind) for name, kind in root.children())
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
                descriptor = self._descriptor_of(item)
                return Seen(item.facts(), descriptor)
        except Exception as error:
            return _trouble(error)

    def listings(
        self, sites: Sequence[Site], rules: Rules, watcher: Watcher | None
    ) -> list[Listing | Stranded | Failed]:
        """List folders, or as many of the first as a batch has time for."""
        deadline = time.monotonic() + BATCH_SECONDS
        listings = []
        for site in sites:
            with self._folder(site) as folder:
                listings.append(
                    Stranded() if folder is None else self._list(folder, site, rules, watcher)
                )
            if time.monotonic() > deadline:
                break
        return listings

    def all_names(self, site: Site) -> list[str] | Stranded | Gone | Failed:
        with self._folder(site) as folder:
            try:
                return Stranded() if folder is None else [child.name for child in folder.children()]
            except Exception as error:
                return _trouble(error)

    def _list(
        self, folder: Accessor, site: Site, rules: Rules, watcher: Watcher | None
    ) -> Listing | Stranded | Failed:
        unwatchable = None
        try:
            try:
                # Watch first and list second, or a change between the two would be missed.
                if watcher is not None:
                    watcher.watch(folder)
            except Unwatchable as error:
                unwatchable = str(error)
            listing = Listing([], PackedNames(), unwatchable)
            for name, kind in folder.children():
                if not rules.reason_to_leave((*site.path, name), kind):
                    (listing.folders if kind is Kind.FOLDER else listing.documents).append(name)
            return listing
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
                size += BATCH_BYTES if reading.copy.spool else len(reading.copy.content)
            if size >= BATCH_BYTES or time.monotonic() > deadline:
                break
        return readings

    def read_one(self, item: Accessor, name: str, *, is_live: bool = False) -> Reading:
        facts = item.facts()
        if facts.kind is not Kind.DOCUMENT:
            return Seen(facts, None)
        descriptor = self._descriptor_of(item)
        try:
            with item.open() as stream:
                head = read_up_to(stream, HEAD_SIZE)
                declared = facts.media_type
                if declared is None and facts.revision is None:
                    declared = item.facts().media_type
                read = Read(facts, descriptor, self._router.route(name, declared, head))
                if is_live and read.route.filter and SPOOL_SIZE < facts.size <= self._max_size:
                    return Postponed()
                self._take_content(read, head, stream)
        except ItemGone:
            raise
        except Exception as error:
            return _failure(error)._replace(facts=facts, descriptor=descriptor)
        # Neither descriptor alone is safe for text that was read between the two.
        if (
            facts.is_provisional
            or facts.revision is None
            or item.facts().revision != facts.revision
        ):
            read.descriptor = intersect(descriptor, afterwards := self._descriptor_of(item))
            read.is_unsettled = afterwards != descriptor
        return read

    def _take_content(self, read: Read, head: bytes, rest: BinaryIO) -> None:
        filter, media_type, charset, _ = read.route
        if not head:
            read.skipped = "empty: it has no content"
        elif filter is None:
            read.skipped = f"no filter reads {media_type}"
        elif read.facts.size <= self._max_size and (
            copy := copy_content(
                f"{filter} {self._router.versions[filter]} {charset}",
                head,
                rest,
                self._max_size,
                self._spool_folder,
            )
        ):
            read.copy = copy
        else:
            read.skipped = f"too large: over the source's max_size of {self._max_size:,} bytes"
