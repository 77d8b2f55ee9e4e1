"""The one process that changes what searchers see."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import xapian

from notifyidx.catalog.documents import Document
from notifyidx.catalog.store import INDEX_NOTE, Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.index.fields import CELL_SLOT, ID_SLOT, Terms, encode_number, id_term, xapian_errors
from notifyidx.index.folder import IndexFolder
from notifyidx.model.errors import IndexDamaged

HOT_TERM_LIMIT = 100_000
"""A commit slows as the hot segment grows, so past this many words a new one is begun."""


class SegmentFacts(NamedTuple):
    name: str
    size: int
    erased_since: float | None
    """When a document was first deleted from it."""
    is_hot: bool


class _Segment:
    def __init__(self, folder: IndexFolder, name: str, action: int = xapian.DB_OPEN) -> None:
        self.name = name
        self.database = xapian.WritableDatabase(folder.segment(name), action | xapian.DB_NO_SYNC)
        self.lowest = int.from_bytes(self.database.get_value_lower_bound(ID_SLOT))
        self.highest = int.from_bytes(self.database.get_value_upper_bound(ID_SLOT))
        self.merged_as: str | None = None
        """The name that a running merge knows it by."""
        self.is_changed = False

    def docid(self, document: int) -> int | None:
        if not self.lowest <= document <= self.highest:
            return None
        return next((item.docid for item in self.database.postlist(id_term(document))), None)

    def change(self) -> xapian.WritableDatabase:
        if not self.is_changed:
            # Outside a transaction Xapian commits when it sees fit, under a reader's feet.
            self.database.begin_transaction()
            self.is_changed = True
        return self.database


class Writer:
    """Each method makes the index agree with the catalog about some documents, in one step."""

    def __init__(self, data_path: bytes) -> None:
        data = DataFolder(data_path)
        self._catalog = Catalog(data.catalog)
        self._folder = IndexFolder(data.index)
        self._terms = Terms()
        self._segments: list[_Segment] = []
        self._published: list[str] = []
        self._hot: _Segment | None = None
        self._is_marked_unsynced = False

    def open(self) -> None:
        with xapian_errors(), self._catalog.snapshot():
            self._folder.verify(self._catalog.note(INDEX_NOTE))
            self._published = self._folder.segment_names()
            self._folder.delete_segments_except(self._published)
            self._segments = [_Segment(self._folder, name) for name in self._published]
            # Either of the two may have been put back from an older copy.
            shown = sum(segment.database.get_value_freq(CELL_SLOT) for segment in self._segments)
            newest = max((segment.highest for segment in self._segments), default=0)
            if newest > self._catalog.documents.newest_id() or (
                not self._catalog.journal.newest() and shown != self._catalog.documents.count()
            ):
                raise IndexDamaged("the index does not hold the catalog's documents")

    def start_empty(self, identity: str) -> None:
        with xapian_errors():
            self._folder.start_empty(identity)

    def confirm_presence(self) -> None:
        """Open files outlive their names, so nothing else notices a deletion at once."""
        with xapian_errors():
            for name in self._folder.segment_names():
                xapian.Database(self._folder.segment(name)).close()

    def mark_synced(self) -> None:
        with xapian_errors():
            self._folder.mark_synced()
        self._is_marked_unsynced = False

    def absent(self, ids: list[int]) -> list[int]:
        with xapian_errors():
            return [id for id in ids if self._locate(id) is None]

    def apply(self, added: list[int], touched: list[int]) -> bool:
        """Return whether the list of segments has changed."""
        before = self._published
        with self._step():
            self._touch(touched)
            for document in self._catalog.documents.by_id(self.absent(added)).values():
                if document.retired is None:
                    self._add(document)
        if self._hot and self._hot.database.get_total_length() > HOT_TERM_LIMIT:
            self._hot = None
            return True
        return self._published is not before

    def adopt(self, name: str, merged: list[str], touched: list[int]) -> None:
        """Take in a new segment. `touched` holds all that has changed since it was begun."""
        with self._step():
            for replaced in [segment for segment in self._segments if segment.merged_as in merged]:
                self._drop(replaced)
            self._segments.append(_Segment(self._folder, name))
            self._touch(touched)
        for input_name in merged:
            self._folder.delete_segment(input_name)

    def purge(self, ids: list[int]) -> None:
        with self._step():
            for id in ids:
                if place := self._locate(id):
                    self._delete(*place)

    def describe_segments(self) -> list[SegmentFacts]:
        folder = self._folder
        with xapian_errors():
            return [
                SegmentFacts(
                    each.name,
                    folder.segment_size(each.name),
                    folder.erased_since(each.name),
                    each is self._hot,
                )
                for each in self._segments
            ]

    def freeze(self, names: list[str]) -> None:
        """Leave these segments' files alone until a merge of them is adopted."""
        for segment in self._segments:
            if segment.name in names:
                segment.merged_as = segment.name
                if segment is self._hot:
                    self._hot = None

    def _locate(self, document: int) -> tuple[_Segment, int] | None:
        for segment in self._segments:
            if (docid := segment.docid(document)) is not None:
                return segment, docid
        return None

    def _touch(self, ids: list[int]) -> None:
        documents = self._catalog.documents.by_id(ids) if ids else {}
        for id in ids:
            if (place := self._locate(id)) is None:
                continue
            if (document := documents.get(id)) is None:
                self._delete(*place)
                continue
            database = self._thawed(place[0]).change()
            # Deleting costs 200 times as much as changing a value, so the janitor does that later.
            stored = database.get_document(place[1])
            stored.add_value(
                CELL_SLOT, b"" if document.retired is not None else encode_number(document.cell)
            )
            database.replace_document(place[1], stored)

    def _delete(self, segment: _Segment, docid: int) -> None:
        segment = self._thawed(segment)
        self._folder.mark_erased(segment.name)
        segment.change().delete_document(docid)

    def _add(self, document: Document) -> None:
        if self._hot is None:
            self._hot = _Segment(self._folder, self._folder.new_segment_name(), xapian.DB_CREATE)
            self._hot.lowest = document.id
            self._segments.append(self._hot)
        self._hot.change().add_document(self._terms.of_document(self._catalog, document))
        self._hot.lowest = min(self._hot.lowest, document.id)
        self._hot.highest = max(self._hot.highest, document.id)

    def _thawed(self, segment: _Segment) -> _Segment:
        """A merge fails if its input changes, so carry on in a copy of a frozen segment."""
        if segment.merged_as != segment.name:
            return segment
        name = self._folder.new_segment_name()
        shutil.copytree(self._folder.path / segment.name, self._folder.path / name)
        copy = _Segment(self._folder, name)
        copy.merged_as = segment.name
        self._drop(segment)
        self._segments.append(copy)
        return copy

    def _drop(self, segment: _Segment) -> None:
        self._segments.remove(segment)
        segment.database.close()
        if segment is self._hot:
            self._hot = None

    @contextmanager
    def _step(self) -> Iterator[None]:
        with xapian_errors(), self._catalog.snapshot():
            if not self._is_marked_unsynced:
                self._folder.mark_unsynced()
                self._is_marked_unsynced = True
            yield
            changed = [segment for segment in self._segments if segment.is_changed]
            with self._folder.committing():
                # The hot segment goes last: a crash must not leave two versions of a document.
                for segment in sorted(changed, key=lambda segment: segment is self._hot):
                    segment.database.commit_transaction()
                    segment.is_changed = False
                unlisted = self._publish()
            for name in unlisted:
                self._folder.delete_segment(name)

    def _publish(self) -> set[str]:
        """Return the segments that nothing needs any more."""
        before = {*self._published, *(segment.name for segment in self._segments)}
        for segment in list(self._segments):
            is_in_use = segment is self._hot or segment.merged_as is not None
            if not is_in_use and not segment.database.get_value_freq(CELL_SLOT):
                self._drop(segment)
        names = [segment.name for segment in self._segments]
        if names != self._published:
            self._folder.publish(names)
            self._published = names
        return before.difference(names, (segment.merged_as for segment in self._segments))
