"""Prefixes as folders, and objects as documents."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from notifyidx.model import Accessor, Child, Descriptor, Facts, ItemGone, Kind
from notifyidx_handlers.protocols.s3.bucket import Bucket
from notifyidx_handlers.protocols.s3.download import Download
from notifyidx_handlers.protocols.s3.listings import RecentListings
from notifyidx_handlers.protocols.s3.objects import Entry, ObjectState
from notifyidx_handlers.protocols.s3.readers import Readers, nobody


class Store(NamedTuple):
    """What all of one source's accessors share."""

    bucket: Bucket
    readers: Readers
    property_fields: tuple[str, ...]
    listings: RecentListings
    spool_folder: Path | None

    @property
    def is_listing_enough(self) -> bool:
        """Whether nothing is wanted of an object that a listing does not say."""
        return not self.readers.are_per_object and not self.property_fields


class Folder(Accessor):
    """A folder to work in. It may be empty, and fails only where the bucket does."""

    def __init__(self, store: Store, prefix: str, *, is_unconfirmed: bool = False) -> None:
        self._store = store
        self._prefix = prefix
        self._is_unconfirmed = is_unconfirmed

    def facts(self) -> Facts:
        # An outage then takes the source offline as a whole, and fails no single document.
        if not self._store.bucket.connection.is_answering:
            self._store.bucket.has_anything_under(self._prefix)
        return Facts(Kind.FOLDER, is_unconfirmed=self._is_unconfirmed)

    def children(self) -> Iterator[Child]:
        store = self._store
        entries: Iterator[Entry] = (each for each in store.bucket.entries(self._prefix) if each[0])
        if store.is_listing_enough:
            entries = store.listings.record(self._prefix, entries)
        for name, state in entries:
            yield Child(name, Kind.FOLDER if state is None else Kind.DOCUMENT)

    def child(self, name: str) -> Accessor:
        store, key = self._store, self._prefix + name
        listed = store.listings.take(self._prefix, name)
        if not name.endswith("/"):
            return Document(store, key, listed[1] if listed else None)
        if listed:
            return Folder(store, key)
        if store.bucket.has_anything_under(key):
            return Folder(store, key)
        # MinIO lists nothing under `a/` while there is an object `a`, and yet serves it all.
        if name != "/" and store.bucket.has_object(key.removesuffix("/")):
            return Folder(store, key, is_unconfirmed=True)
        raise ItemGone("no key has this prefix")


class Document(Accessor):
    """Its descriptor and its content are those of the version that it first saw, or none."""

    def __init__(self, store: Store, key: str, listed: ObjectState | None) -> None:
        self._store = store
        self._key = key
        self._first = self._latest = listed
        self._download: Download | None = None

    def _first_state(self) -> ObjectState:
        if self._first is None:
            self._first = self._store.bucket.head(self._key)
        return self._first

    def facts(self) -> Facts:
        state = self._latest or self._first_state()
        return Facts(
            Kind.DOCUMENT,
            state.size,
            state.modified,
            version=state.etag,
            # A listing does not give it, but the content comes with it.
            media_type=self._download.media_type if self._download else None,
            properties={
                name: [state.metadata[name]]
                for name in self._store.property_fields
                if name in state.metadata
            },
        )

    def descriptor(self) -> Descriptor:
        bucket, readers = self._store.bucket, self._store.readers
        if not readers.are_per_object:
            return readers.of(self._key, {})
        first = self._first_state()
        if readers.field and self._download is None:
            return readers.of(self._key, first.metadata)
        # Tags come without an ETag, so only a HEAD after them shows whose they were.
        tags = bucket.tags(self._key) if readers.tag else None
        self._latest = bucket.head(self._key)
        if self._latest.etag != first.etag:
            return nobody("it was replaced while it was being looked at")
        return readers.of(self._key, self._latest.metadata if tags is None else tags)

    def open(self) -> BinaryIO:
        store = self._store
        self._download = Download(store.bucket, self._key, self._first_state(), store.spool_folder)
        return cast(BinaryIO, self._download)
