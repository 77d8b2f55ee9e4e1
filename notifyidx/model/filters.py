"""The plug-in interface for document formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import BinaryIO, ClassVar, NamedTuple

HEAD_SIZE = 16384
"""How many leading bytes a format's patterns are matched against."""


class Format(NamedTuple):
    """A media type that a filter reads, and how its documents are recognised."""

    media_type: str
    extensions: tuple[str, ...] = ()
    """In lower case, without the dot."""
    signature: bytes | None = None
    """A regular expression for the content's start that is sure enough to outrank the extension.
    A dot matches any byte."""
    resembles: bytes | None = None
    """The same, but tried only when nothing else names a filter. `text/plain` is tried last."""


class Text(NamedTuple):
    """A run of a document's text. No word continues from one run into the next."""

    text: str


class Property(NamedTuple):
    """One value of a property. `title` and `author` are shown in hits, and they, `subject` and
    `keywords` are searched."""

    name: str
    value: str


Chunk = Text | Property


class Filter(ABC):
    """Turns one format's bytes into chunks. Registered in the group `notifyidx.filters`.

    The gatherer imports the class to read `formats`, so import heavy libraries inside `extract`,
    which runs only in the filter daemon's workers.
    """

    formats: ClassVar[tuple[Format, ...]]
    version: ClassVar[int] = 1
    """Raise it when the same bytes give other chunks, and they are filtered again."""

    @abstractmethod
    def extract(self, content: BinaryIO, charset: str | None) -> Iterable[Chunk]:
        """Yield the chunks of `content`, which is seekable and not empty.

        `charset` is the one that the store declared, if any. Raise `FilterError` with the cause
        for a document that cannot be read; the chunks yielded before it are kept.
        """
