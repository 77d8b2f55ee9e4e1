"""The plug-in interface for stores: a protocol handler, its accessors and its watcher."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self

from notifyidx.model.security import Descriptor

ItemPath = tuple[str, ...]
"""The names that lead from a source's root to an item. Bytes that are not UTF-8 are escaped as
surrogates, as `os.fsdecode` does."""


class Kind(Enum):
    DOCUMENT = auto()
    FOLDER = auto()
    OTHER = auto()
    """Neither read nor followed: a symbolic link, a FIFO, a device."""


class Facts(NamedTuple):
    """What a store can tell about an item without reading it."""

    kind: Kind
    size: int = 0
    modified: float | None = None
    """Seconds since 1970."""
    version: str | None = None
    """Differs when the content may: an ETag, say. With None, the content is always read."""
    revision: str | None = None
    """Differs when anything may, the descriptor included. With None, a crawl asks for the
    descriptor each time."""
    key: str | None = None
    """Stays with the item when it is moved. No two folders have the same key at one time."""
    media_type: str | None = None
    """As the store declares it, with any charset. It outranks signature and extension. With
    neither it nor a revision, it is asked for again once the content is open."""
    is_linked: bool = False
    """Whether other paths lead to the same document, under the same key."""
    is_provisional: bool = False
    """Whether the item could still change without a new version or revision."""
    properties: Mapping[str, Sequence[str]] = MappingProxyType({})
    """What the store knows about a document, by lower-case name. They outrank the filter's, and a
    change to them alone reads nothing. `link` is shown in hits, for people to click."""
    is_unconfirmed: bool = False
    """Whether the store cannot say if this folder exists: it is kept if known, but not added."""


class Child(NamedTuple):
    name: str
    kind: Kind


class Accessor(ABC):
    """One item of a store. Its methods may block, and are called from one thread at a time.

    Each may raise `ItemGone`, which removes the item from the index. Any other error hides the
    item, keeps what is stored about it, and has it tried again later.
    """

    @abstractmethod
    def facts(self) -> Facts: ...

    def descriptor(self) -> Descriptor:
        """Return who may read this document, or see into this folder."""
        return ()

    def children(self) -> Iterable[Child]:
        """List a folder."""
        raise NotImplementedError

    def child(self, name: str) -> "Accessor":
        """Return the accessor of one item in a folder. It must outlive the folder's."""
        raise NotImplementedError

    def open(self) -> BinaryIO:
        """Open a document's content. The caller closes it."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release what the accessor holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Hint(Enum):
    ITEM = auto()
    """The item may have gone, or have other permissions, or be a folder that came."""
    CONTENT = auto()
    """A document came or was written: read it, whatever its version says."""
    WRITING = auto()
    """A document is being written: read it once that is over."""
    SUBTREE = auto()
    """Anything at or below the path may differ."""


class Change(NamedTuple):
    """A hint to look at something again. Only the accessor says what is true."""

    hint: Hint
    path: ItemPath = ()
    within: str | None = None
    """The key of the folder that `path` starts from, if that is not the root."""


class Watcher(ABC):
    """Reports a store's changes as they happen."""

    @abstractmethod
    async def follow(self) -> None:
        """Pass changes to `notify`, on the event loop's thread, until cancelled."""

    async def flush(self) -> None:  # noqa: B027
        """Return once every change made before this call has been passed to `notify`."""

    def watch(self, folder: Accessor) -> None:  # noqa: B027
        """Called in a thread just before each folder is listed. May raise `Unwatchable`."""

    def unwatch(self, key: str) -> None:  # noqa: B027
        """Called when the folder with this key has left the source."""

    def close(self) -> None:  # noqa: B027
        """Release what the watcher holds."""


class Replacement(Enum):
    """What it means that a path leads to a folder with another key than before."""

    SAME_FOLDER = auto()
    OTHER_FOLDER = auto()
    OTHER_VOLUME = auto()
    UNMOUNTED = auto()
    """The old folder's volume has gone, and this is what lay beneath it."""


@dataclass(frozen=True)
class NoOptions:
    pass


class ProtocolHandler(ABC):
    """Opens a source. Registered under its URL scheme in the group `notifyidx.protocols`.

    `root` and `access` are called from several threads at once.
    """

    options_type: ClassVar[type[Any]] = NoOptions
    """A dataclass whose fields are the handler's own keys in a `[[source]]` table."""
    connection_options: ClassVar[tuple[str, ...]] = ()
    """Those that only say how to reach the store. A change to any other has all read again."""
    has_descriptors: bool = False
    """Whether the store says who may read. If not, each source must name its `readers`."""
    is_local: ClassVar[bool] = False
    """Whether items are this machine's files: they have a path, root may read them all, and each
    hit is checked against the store again before it is shown."""
    marks_folders: ClassVar[bool] = False
    """Whether each folder's name ends in a slash, since a document may have the same name."""
    data_folder: Path | None = None
    """Set before the handler is used to gather: a private place for temporary files."""

    def __init__(self, url: str, options: Any) -> None:
        """Raise `ConfigError` for a URL or options that cannot work. Do not connect yet."""
        self.url = url
        self.options = options

    @abstractmethod
    def root(self) -> Accessor:
        """Return the folder at the source's URL. Its descriptor covers the way to it as well."""

    def access(self, path: ItemPath) -> Accessor:
        accessor = self.root()
        for name in path:
            with accessor as folder:
                accessor = folder.child(name)
        return accessor

    def changes_in(self, payload: bytes) -> list[Change] | None:
        """Read an event in the store's own format. Return None if it is in another."""
        return None

    def replacement(self, old_key: str, new_key: str) -> Replacement:
        """What is stored about a volume that has gone is kept until it returns."""
        return Replacement.OTHER_FOLDER

    def watcher(self, notify: Callable[[Change], None]) -> Watcher | None:
        """Return a new watcher, or None to have the source polled. May raise `Unwatchable`."""
        return None
