"""Which cells an identity may see. Views are cached, and patched as the catalog changes."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.store import Catalog
from notifyidx.index.reader import CellSet
from notifyidx.model.security import Identity, grants

MAX_VIEWS = 32
_MAX_UNSEEN_CHANGES = 50_000

_Cells = dict[int, list[tuple[int, int]]]
"""For each folder, its cells with their descriptors."""


class Viewpoint(NamedTuple):
    identity: Identity | None
    roots: frozenset[int]
    """The root folders of the sources whose readers the user is among."""
    scopes: frozenset[int]
    """The folders to search beneath."""
    last_known: frozenset[int]
    """The sources that are searched even while they are offline."""
    closed: frozenset[int]
    """Folders that the store denies, whatever the catalog says."""


class _Reach(Enum):
    CLOSED = auto()
    ON_THE_WAY = auto()
    IN_SCOPE = auto()


class View:
    def __init__(self, viewpoint: Viewpoint, catalog: Catalog, cells: _Cells) -> None:
        self.cells = CellSet()
        self.unseen: set[int] = set()
        """Folders that have changed, or have new cells, since the view was last used."""
        self._viewpoint = viewpoint
        self._catalog = catalog
        self._all_cells = cells
        self._verdicts: dict[int, bool] = {}
        self._reach: dict[int, _Reach] = {}
        self.unseen |= viewpoint.roots

    def catch_up(self) -> None:
        """Look again at the changed folders, and beneath only those whose reach has changed."""
        folders = self._catalog.folders.by_id
        for deleted in self.unseen - folders.keys():
            self._reach.pop(deleted, None)
        waiting = [folders[id] for id in self.unseen & folders.keys()]
        self.unseen.clear()
        while waiting:
            folder = waiting.pop()
            before, now = self._reach.get(folder.id, _Reach.CLOSED), self._reach_of(folder)
            if now is not before:
                self._reach[folder.id] = now
                waiting += folder.children.values()
            if now is _Reach.IN_SCOPE:
                for cell, descriptor in self._all_cells.get(folder.id, ()):
                    if self.passes(descriptor):
                        self.cells.add(cell)
            elif before is _Reach.IN_SCOPE:
                for cell, _ in self._all_cells.get(folder.id, ()):
                    self.cells.discard(cell)

    def _reach_of(self, folder: Folder) -> _Reach:
        if folder.parent is not None:
            above = self._reach.get(folder.parent.id, _Reach.CLOSED)
        else:
            above = _Reach.ON_THE_WAY if folder.id in self._viewpoint.roots else _Reach.CLOSED
        if (
            above is _Reach.CLOSED
            or folder.id in self._viewpoint.closed
            or not self.passes(folder.descriptor_id)
        ):
            return _Reach.CLOSED
        if folder.is_offline and folder.source not in self._viewpoint.last_known:
            return _Reach.CLOSED
        return _Reach.IN_SCOPE if folder.id in self._viewpoint.scopes else above

    def passes(self, descriptor: int) -> bool:
        if (verdict := self._verdicts.get(descriptor)) is None:
            identity = self._viewpoint.identity
            verdict = identity is None or grants(
                self._catalog.descriptors.get(descriptor), identity
            )
            self._verdicts[descriptor] = verdict
        return verdict


class Views:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._views: dict[Viewpoint, View] = {}
        self._cells: _Cells = defaultdict(list)
        self._newest_cell = 0

    def refresh(self) -> None:
        """Catch up with the catalog's present snapshot."""
        changed = self._catalog.folders.refresh()
        if changed is None:
            self._views.clear()
            changed = set(self._cells)
        for deleted in changed - self._catalog.folders.by_id.keys():
            self._cells.pop(deleted, None)
        for cell, folder, descriptor in self._catalog.cells.after(self._newest_cell):
            self._newest_cell = cell
            self._cells[folder].append((cell, descriptor))
            changed.add(folder)
        if changed:
            self._announce(changed)

    def _announce(self, changed: Iterable[int]) -> None:
        for viewpoint, view in list(self._views.items()):
            view.unseen.update(changed)
            if len(view.unseen) > _MAX_UNSEEN_CHANGES:
                del self._views[viewpoint]

    def view(self, viewpoint: Viewpoint) -> View:
        view = self._views.pop(viewpoint, None) or View(viewpoint, self._catalog, self._cells)
        if len(self._views) >= MAX_VIEWS:
            del self._views[next(iter(self._views))]
        if view.unseen:
            view.catch_up()
        self._views[viewpoint] = view
        return view
