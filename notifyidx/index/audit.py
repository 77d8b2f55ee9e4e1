"""Compares the index with the catalog. It runs in a worker, since damage can crash Xapian."""

from contextlib import suppress

import xapian

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.index.fields import CELL_SLOT, ID_SLOT, xapian_errors
from notifyidx.index.folder import IndexFolder
from notifyidx.model.errors import StorageError

_TWICE = -1


class Auditor:
    def __init__(self, data_path: bytes) -> None:
        data = DataFolder(data_path)
        self._catalog = Catalog(data.catalog)
        self._folder = IndexFolder(data.index)

    def differences(self) -> dict[int, str]:
        """Return what is wrong, by document. A change during the call can show as one too."""
        shown = self._shown_cells()
        differences = {}
        with self._catalog.snapshot():
            for document, cell in self._catalog.documents.cells():
                indexed_cell = shown.pop(document, None)
                if indexed_cell is None:
                    differences[document] = "missing from the index"
                elif indexed_cell == _TWICE:
                    differences[document] = "in the index twice"
                elif indexed_cell != cell:
                    differences[document] = "the index has other permissions for it"
            differences |= dict.fromkeys(shown, "in the index, but not in the catalog")
            waiting = self._catalog.journal.documents()
        return {id: problem for id, problem in differences.items() if id not in waiting}

    def _shown_cells(self) -> dict[int, int]:
        segments: dict[str, list[tuple[int, int]]] = {}
        with xapian_errors():
            while unread := set(names := self._folder.segment_names()) - segments.keys():
                name = unread.pop()
                # A commit can make a sound segment look broken. Holding it up is a last resort.
                with suppress(StorageError), xapian_errors():
                    segments[name] = self._read(name)
                with self._folder.reading():
                    if name not in segments and name in self._folder.segment_names():
                        segments[name] = self._read(name)
        shown: dict[int, int] = {}
        for name in names:
            for document, cell in segments[name]:
                shown[document] = _TWICE if document in shown else cell
        return shown

    def _read(self, name: str) -> list[tuple[int, int]]:
        self._folder.check_segment(name)
        segment = xapian.Database(self._folder.segment(name))
        try:
            ids = {item.docid: int.from_bytes(item.value) for item in segment.valuestream(ID_SLOT)}
            return [
                (ids[item.docid], int.from_bytes(item.value))
                for item in segment.valuestream(CELL_SLOT)
            ]
        finally:
            segment.close()
