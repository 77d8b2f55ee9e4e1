"""Keeps a watch on each folder of a tree, and turns the watcher's changes into paths.

A watcher names a folder by its key. A folder that is no longer where this tree has it is dropped,
and listed again wherever it turns up.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from notifyidx.model import events
from notifyidx.model.errors import ItemGone, ItemUnreadable, Unwatchable
from notifyidx.model.protocols import (
    Accessor,
    Change,
    Hint,
    ItemPath,
    Kind,
    ProtocolHandler,
    Watcher,
)
from notifyidx.model.urls import printable, readable

Finding = tuple[str, ItemPath]
"""An event's type, and its subject."""

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class _Folder:
    key: str
    path: ItemPath
    parent: "_Folder | None"
    children: dict[str, "_Folder"] = field(default_factory=dict)


class WatchedTree:
    """Its methods block, and are called from one thread at a time."""

    def __init__(self, handler: ProtocolHandler, watcher: Watcher) -> None:
        self._handler = handler
        self._watcher = watcher
        self._root: _Folder | None = None
        self._by_key: dict[str, _Folder] = {}
        self._reasons_told: set[str] = set()

    def findings(self, changes: Iterable[Change]) -> list[Finding]:
        return list(dict.fromkeys(found for change in changes for found in self._findings(change)))

    def _findings(self, change: Change) -> Iterator[Finding]:
        start = self._root if change.within is None else self._by_key.get(change.within)
        if start is None:
            # A folder that was dropped is covered by the finding that dropped it.
            if change.within is None:
                yield from self._look(None, ())
        elif not change.path:
            if change.hint is Hint.SUBTREE:
                self._drop(start)
            yield from self._look(start.parent, start.path)
        else:
            names = list(change.path)
            while names[1:] and names[0] in start.children:
                start = start.children[names.pop(0)]
            yield from self._look(start, (*start.path, names[0]), change.hint)

    def _look(
        self, parent: _Folder | None, path: ItemPath, hint: Hint = Hint.ITEM
    ) -> Iterator[Finding]:
        while parent is not None and not self._is_in_place(parent):
            # It may be back before its own event is read, and then this change would be lost.
            self._drop(parent)
            path = parent.path
            parent = parent.parent
        known = self._root if parent is None else parent.children.get(path[-1])
        try:
            with self._handler.access(path) as item:
                facts = item.facts()
                if known is not None and known.key == facts.key:
                    yield events.SECURED, path
                    return
                if known is not None:
                    self._drop(known)
                if facts.kind is Kind.FOLDER:
                    self._add(item, parent, path)
                is_same = hint is Hint.ITEM and known is None and facts.kind is not Kind.FOLDER
                yield events.SECURED if is_same else events.CHANGED, path
        except (ItemGone, ItemUnreadable) as error:
            if known is not None:
                self._drop(known)
            yield events.DELETED if isinstance(error, ItemGone) else events.CHANGED, path

    def _is_in_place(self, folder: _Folder) -> bool:
        try:
            with self._handler.access(folder.path) as item:
                return item.facts().key == folder.key
        except (ItemGone, ItemUnreadable):
            return False

    def _add(self, top: Accessor, parent: _Folder | None, path: ItemPath) -> None:
        """Go by open folders, not by paths, so that a move meanwhile hides none of them."""
        stack = [self._enter(top, parent, path)]
        while stack:
            accessor, folder, names = stack[-1]
            if folder is None or not names:
                if stack.pop()[0] is not top:
                    accessor.close()
                continue
            path = (*folder.path, names.pop())
            try:
                stack.append(self._enter(accessor.child(path[-1]), folder, path))
            except ItemGone:
                continue
            except ItemUnreadable as error:
                self._tell(path, error)

    def _enter(
        self, accessor: Accessor, parent: _Folder | None, path: ItemPath
    ) -> tuple[Accessor, _Folder | None, list[str]]:
        """Watch a folder, and then list the folders in it."""
        folder = None
        try:
            facts = accessor.facts()
            if facts.kind is not Kind.FOLDER or facts.key is None:
                return accessor, None, []
            if (elsewhere := self._by_key.get(facts.key)) is not None:
                self._drop(elsewhere)
            folder = self._by_key[facts.key] = _Folder(facts.key, path, parent)
            if parent is None:
                self._root = folder
            else:
                parent.children[path[-1]] = folder
            try:
                self._watcher.watch(accessor)
            except Unwatchable as error:
                self._tell(path, error)
            return accessor, folder, [c.name for c in accessor.children() if c.kind is Kind.FOLDER]
        except (ItemGone, ItemUnreadable, OSError) as error:
            if not isinstance(error, ItemGone):
                self._tell(path, error)
            # Unknown, it is tried again when its permissions change.
            if folder is not None:
                self._drop(folder)
            return accessor, None, []

    def _drop(self, top: _Folder) -> None:
        if top.parent is None:
            self._root = None
        else:
            top.parent.children.pop(top.path[-1], None)
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            waiting += folder.children.values()
            if self._by_key.get(folder.key) is folder:
                del self._by_key[folder.key]
                self._watcher.unwatch(folder.key)

    def _tell(self, path: ItemPath, error: Exception) -> None:
        if str(error) not in self._reasons_told:
            self._reasons_told.add(str(error))
            place = printable(readable("/".join(path))) or "the folder"
            log.warning("changes may be missed in %s, and others like it: %s", place, error)
