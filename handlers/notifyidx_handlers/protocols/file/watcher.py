"""Turns the kernel's events into changes.

watchdog's recursive observer tracks paths, and goes blind when folders move. Here each watch
stands for one folder's key instead, which a move does not alter.
"""

import os
import select
import threading
from collections.abc import Callable, Iterator
from pathlib import PurePath

import anyio

from notifyidx.model import Accessor, Change, Hint, Unwatchable, Watcher
from notifyidx_handlers.protocols.file.accessor import FileAccessor
from notifyidx_handlers.protocols.file.inotify import Inotify, InotifyEvent
from notifyidx_handlers.protocols.file.inotify import InotifyConstants as Bits
from notifyidx_handlers.protocols.file.mounts import MountTable
from notifyidx_handlers.protocols.file.root import RootAccessor

_FLAGS = Bits.IN_ONLYDIR | Bits.IN_EXCL_UNLINK | Bits.IN_MASK_ADD
_ABOVE_ROOT = _FLAGS | Bits.IN_ATTRIB | Bits.IN_CREATE | Bits.IN_DELETE | Bits.IN_MOVE
_INSIDE = _ABOVE_ROOT | Bits.IN_MODIFY | Bits.IN_CLOSE_WRITE


class FileWatcher(Watcher):
    def __init__(self, notify: Callable[[Change], None]) -> None:
        self._notify = notify
        self._inotify = Inotify()
        self._mount_table = MountTable()
        self._mounts = self._mount_table.read()
        self._signals = select.epoll()
        self._signals.register(self._inotify, select.EPOLLIN)
        # The table is always readable, and a change is a new edge.
        self._signals.register(self._mount_table, select.EPOLLIN | select.EPOLLET)
        # Held from adding a watch until it is on record, or its first events would find no folder.
        self._lock = threading.Lock()
        self._keys: dict[int, set[str]] = {}
        self._watches: dict[str, int] = {}
        self._watches_above: set[int | None] = set()
        self._names_above: set[bytes] = set()
        self._root: PurePath | None = None

    def watch(self, folder: Accessor) -> None:
        assert isinstance(folder, FileAccessor)
        if isinstance(folder, RootAccessor):
            self._watch_above(folder)
        key = folder.facts().key or ""
        with self._lock:
            if (watch := self._inotify.add(folder.pinned_path, _INSIDE)) is not None:
                self._keys.setdefault(watch, set()).add(key)
                self._watches[key] = watch
        if not folder.volume.mount.reports_changes:
            raise Unwatchable(f"a {folder.volume.mount.type} mount hides other machines' changes")

    def _watch_above(self, root: RootAccessor) -> None:
        """A chmod or rename up there changes who may read, or where the source's URL leads."""
        self._root = PurePath(root.real_path())
        names = ("", *PurePath(root.path).parts, *self._root.parts)
        self._names_above = set(map(os.fsencode, names))
        with self._lock:
            for path in root.folders_above():
                self._watches_above.add(self._inotify.add(path, _ABOVE_ROOT))

    def unwatch(self, key: str) -> None:
        with self._lock:
            if (watch := self._watches.pop(key, None)) is None:
                return
            keys = self._keys.get(watch, set())
            keys.discard(key)
            if not keys and watch not in self._watches_above:
                self._drop(watch)

    def _drop(self, watch: int) -> set[str]:
        self._watches_above.discard(watch)
        self._inotify.remove(watch)
        return self._keys.pop(watch, set())

    async def follow(self) -> None:
        while True:
            await anyio.wait_readable(self._signals.fileno())
            await self.flush()

    async def flush(self) -> None:
        ready = dict(self._signals.poll(0))
        changes = list(self._mount_changes()) if self._mount_table.fileno() in ready else []
        if self._inotify.fileno() in ready:
            with self._lock:
                for event in self._inotify.read_all():
                    changes += self._changes(event)
        for change in changes:
            self._notify(change)

    def _mount_changes(self) -> Iterator[Change]:
        before, self._mounts = self._mounts, self._mount_table.read()
        for _, mount in before.items() ^ self._mounts.items():
            point = PurePath(mount.point)
            if self._root is None or self._root.is_relative_to(point):
                yield Change(Hint.ITEM)
            elif point.is_relative_to(self._root):
                yield Change(Hint.ITEM, point.relative_to(self._root).parts)

    def _changes(self, event: InotifyEvent) -> Iterator[Change]:
        if event.is_queue_overflow:
            yield Change(Hint.SUBTREE)
            return
        if event.wd in self._watches_above and event.name in self._names_above:
            yield Change(Hint.ITEM)
        if event.is_ignored:
            # A new folder may already have the deleted one's inode number, and so its key.
            yield from (Change(Hint.SUBTREE, (), key) for key in self._drop(event.wd))
            return
        path = (os.fsdecode(event.name),) if event.name else ()
        for key in self._keys.get(event.wd, ()):
            yield Change(_hint(event), path, key)

    def close(self) -> None:
        self._signals.close()
        self._mount_table.close()
        self._inotify.close()


def _hint(event: InotifyEvent) -> Hint:
    if event.is_directory:
        return Hint.ITEM
    if event.mask & (Bits.IN_CLOSE_WRITE | Bits.IN_MOVED_TO):
        return Hint.CONTENT
    return Hint.WRITING if event.mask & (Bits.IN_CREATE | Bits.IN_MODIFY) else Hint.ITEM
