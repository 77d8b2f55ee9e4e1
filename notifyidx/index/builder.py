"""Makes new segments, which nobody sees until the writer adopts them."""

from collections.abc import Iterator
from contextlib import contextmanager

import xapian

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.index.fields import Terms, xapian_errors
from notifyidx.index.folder import IndexFolder

# A half-built segment is thrown away, so it may be written in place.
_UNGUARDED = xapian.DB_NO_SYNC | xapian.DB_DANGEROUS


class Builder:
    def __init__(self, data_path: bytes) -> None:
        data = DataFolder(data_path)
        self._catalog = Catalog(data.catalog)
        self._folder = IndexFolder(data.index)
        self._terms = Terms()

    def build(self, ids: list[int]) -> str:
        with self._new_segment() as name, self._catalog.snapshot():
            path = self._folder.segment(name)
            segment = xapian.WritableDatabase(path, xapian.DB_CREATE | _UNGUARDED)
            for document in self._catalog.documents.by_id(ids).values():
                if document.retired is None:
                    segment.add_document(self._terms.of_document(self._catalog, document))
            segment.commit()
            segment.close()
            return name

    def merge(self, names: list[str]) -> str:
        with self._new_segment() as name:
            inputs = xapian.Database()
            for input_name in names:
                inputs.add_database(xapian.Database(self._folder.segment(input_name)))
            inputs.compact(self._folder.segment(name))
            inputs.close()
            return name

    @contextmanager
    def _new_segment(self) -> Iterator[str]:
        name = self._folder.new_segment_name()
        with xapian_errors():
            try:
                yield name
            except BaseException:
                self._folder.delete_segment(name)
                raise
