"""Opens an `s3` source, and turns its bucket's notifications into changes."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from notifyidx.model import Accessor, Change, Hint, ItemPath, ProtocolHandler
from notifyidx_handlers.protocols.s3.listings import RecentListings
from notifyidx_handlers.protocols.s3.location import Location
from notifyidx_handlers.protocols.s3.notifications import changed_keys
from notifyidx_handlers.protocols.s3.options import S3Options, metadata_field
from notifyidx_handlers.protocols.s3.readers import Readers
from notifyidx_handlers.protocols.s3.vanishing import VanishingFolders

if TYPE_CHECKING:
    from notifyidx_handlers.protocols.s3.accessors import Store


class S3Handler(ProtocolHandler):
    """Every command loads the configuration, so the HTTP client is imported only on first use."""

    options_type = S3Options
    marks_folders = True

    def __init__(self, url: str, options: S3Options) -> None:
        super().__init__(url, options)
        self._location = Location.of(url)
        options.check()
        self._readers = Readers(options, self._location.prefix)
        self._property_fields = tuple(map(metadata_field, options.metadata_properties))
        self._listings = RecentListings()
        self._vanishing = VanishingFolders()
        self.has_descriptors = self._readers.are_configured

    @cached_property
    def _store(self) -> "Store":
        from notifyidx_handlers.protocols.s3.accessors import Store
        from notifyidx_handlers.protocols.s3.bucket import Bucket

        return Store(
            Bucket(self._location.bucket, self.options),
            self._readers,
            self._property_fields,
            self._listings,
            self._vanishing,
            self.data_folder,
        )

    def root(self) -> Accessor:
        # Only to fail where the bucket does: a prefix with nothing under it is an empty source.
        self._store.bucket.has_anything_under(self._location.prefix)
        return self.access(())

    def access(self, path: ItemPath) -> Accessor:
        from notifyidx_handlers.protocols.s3.accessors import Document, Folder

        key = self._location.key_of(path)
        if path and not key.endswith("/"):
            return Document(self._store, key, None)
        return Folder(self._store, key)

    def changes_in(self, payload: bytes) -> list[Change] | None:
        keys = changed_keys(payload, self._location.bucket)
        if keys is None:
            # It may be a hint in another format, about any object.
            self._listings.forget_all()
            return None
        paths = filter(None, map(self._location.path_of, keys))
        return [change for path in paths for change in self._changes_at(path)]

    def _changes_at(self, path: ItemPath) -> Iterator[Change]:
        prefix = self._location.prefix
        for depth, name in enumerate(path, start=1):
            self._listings.forget(prefix, name)
            prefix += name
            if self._vanishing.remove(prefix) or depth == len(path):
                yield Change(Hint.ITEM, path[:depth])
