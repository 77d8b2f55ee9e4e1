"""Opens an `s3` source, and turns its bucket's notifications into changes."""

from functools import cached_property
from typing import TYPE_CHECKING

from notifyidx.model import Accessor, Change, Hint, ItemPath, ProtocolHandler
from notifyidx_handlers.protocols.s3.listings import RecentListings
from notifyidx_handlers.protocols.s3.location import Location
from notifyidx_handlers.protocols.s3.notifications import changed_keys
from notifyidx_handlers.protocols.s3.options import S3Options, metadata_field
from notifyidx_handlers.protocols.s3.readers import Readers

if TYPE_CHECKING:
    from notifyidx_handlers.protocols.s3.accessors import Store


class S3Handler(ProtocolHandler):
    """Every command loads the configuration, so the HTTP client is imported only on first use."""

    options_type = S3Options
    connection_options = ("username", "password_file", "region", "ca_file", "timeout")
    marks_folders = True

    def __init__(self, url: str, options: S3Options) -> None:
        super().__init__(url, options)
        self._location = Location.of(url)
        options.check()
        self._readers = Readers(options, self._location.prefix)
        self._property_fields = tuple(map(metadata_field, options.metadata_properties))
        self._listings = RecentListings()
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
        return [self._change_at(path) for path in paths]

    def _change_at(self, path: ItemPath) -> Change:
        prefix = self._location.prefix
        for name in path:
            self._listings.forget(prefix, name)
            prefix += name
        return Change(Hint.ITEM, path)
