"""The container of Office Open XML: a zip of XML parts that point to each other."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from lxml import etree

from notifyidx.model import FilterError

UNPACKED_LIMIT = 256 * 2**20
"""The most XML that is read from one document. Images and other unread parts do not count."""

_BLOCK_SIZE = 65536
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# What zipfile raises depends on which field is broken.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)

Found = TypeVar("Found")


def local_name(tag: str) -> str:
    """A tag without its namespace, which is all that differs in strict documents."""
    return tag.rpartition("}")[2]


class PartReader(Generic[Found]):
    """An lxml parser target. No tree is built, so a long part takes little memory."""

    def __init__(self) -> None:
        self.found: list[Found] = []

    def doctype(self, *declaration: str | None) -> None:
        # The format forbids one, and without one there are no entities to expand or fetch.
        raise FilterError("damaged: a part declares a DTD")

    def close(self) -> None:
        """Required by lxml."""


class Relationship(NamedTuple):
    kind: str
    """The last word of the type, such as `header`: strict documents change what precedes it."""
    part: str


class _RelationshipReader(PartReader[Relationship]):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if "Target" in attributes and attributes.get("TargetMode") != "External":
            path = posixpath.join("/", self._folder, attributes["Target"].replace("\\", "/"))
            kind = attributes.get("Type", "").rpartition("/")[2]
            self.found.append(Relationship(kind, posixpath.normpath(path).lstrip("/")))


class Package:
    """Streams the parts of one document, up to `UNPACKED_LIMIT` in all."""

    def __init__(self, content: BinaryIO) -> None:
        if content.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise _refusal_of_ole(content)
        try:
            self._archive = zipfile.ZipFile(content)
        except _ZIP_ERRORS as error:
            raise FilterError(f"damaged: not a readable zip package ({error})") from error
        self._entries = {_key(entry.filename): entry for entry in self._archive.infolist()}
        self._unpacked = 0

    def __contains__(self, part: str) -> bool:
        return _key(part) in self._entries

    def relationships(self, part: str = "") -> Iterator[Relationship]:
        """The parts that `part` points to, or by default those that the package does."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing in self:
            yield from self.read(listing, _RelationshipReader(folder))

    def read(self, part: str, reader: PartReader[Found]) -> Iterator[Found]:
        """Yield what `reader` finds in `part`, as it finds it."""
        target: Any = reader  # The stubs demand callbacks that lxml treats as optional.
        parser = etree.XMLParser(target=target, resolve_entities=False, no_network=True)
        try:
            with self._archive.open(self._admit(part)) as stream:
                while block := stream.read(_BLOCK_SIZE):
                    parser.feed(block)
                    yield from reader.found
                    reader.found.clear()
            parser.close()
        except (etree.XMLSyntaxError, *_ZIP_ERRORS) as error:
            yield from reader.found
            raise FilterError(f"damaged: {part}: {error}") from error
        yield from reader.found

    def _admit(self, part: str) -> zipfile.ZipInfo:
        entry = self._entries.get(_key(part))
        if entry is None:
            raise FilterError(f"damaged: {part} is missing")
        if entry.flag_bits & 1:
            raise FilterError("encrypted: the zip package needs a password")
        # With these two methods, zipfile never unpacks more than the entry's stated size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FilterError(f"damaged: {part} is compressed in a way that Office does not allow")
        self._unpacked += entry.file_size
        if self._unpacked > UNPACKED_LIMIT:
            raise FilterError(f"too large: its XML unpacks to over {UNPACKED_LIMIT >> 20} MiB")
        return entry


def _key(part: str) -> str:
    return unquote(part).replace("\\", "/").lower()


def _refusal_of_ole(content: BinaryIO) -> FilterError:
    """Office wraps an encrypted package in the container of its older formats."""
    stream_name = "EncryptedPackage".encode("utf-16-le")
    # Directory entries are aligned to 128 bytes, so no name spans two blocks.
    content.seek(0)
    while block := content.read(_BLOCK_SIZE):
        if stream_name in block:
            return FilterError("encrypted: the document needs a password")
    return FilterError("damaged: an OLE file such as Word 97's, not an Office Open XML package")
