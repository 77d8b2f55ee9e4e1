"""What filters made of each distinct content. Equal bytes are filtered and stored once."""

import re
import threading
from collections.abc import Iterable, Iterator

import msgspec
import zstandard

from notifyidx.catalog.database import Connection

BLOCK_SIZE = 16384
_BLOCK_BITS = 20
_UP_TO_LAST_BREAK = re.compile(rb".*[^0-9A-Za-z+#\x80-\xff]|.*(?=[^\x80-\xbf])", re.DOTALL)

Properties = dict[str, list[str]]


class _Codecs(threading.local):
    """zstandard's objects must not be used by two threads at once."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


class Extract(msgspec.Struct, array_like=True):
    """A document's chunks in the form that is stored."""

    blocks: list[bytes] = []
    text_size: int = 0
    properties: Properties = {}
    failure: str | None = None


class Content(msgspec.Struct):
    id: int
    text_size: int
    failure: str | None


def compress_blocks(runs: Iterable[bytes]) -> Iterator[bytes]:
    """Cut UTF-8 text between words into blocks, so that a snippet unpacks only what it shows."""
    text = b""
    for run in runs:
        text = text + b"\n" + run if text else run
        start = 0
        while len(text) - start > BLOCK_SIZE:
            cut = _UP_TO_LAST_BREAK.match(text, start + BLOCK_SIZE // 2, start + BLOCK_SIZE)
            end = cut.end() if cut else start + BLOCK_SIZE
            yield compress_block(text[start:end])
            start = end
        text = text[start:]
    if text:
        yield compress_block(text)


def compress_block(text: bytes) -> bytes:
    return _codecs.compressor.compress(text)


def decompress_block(block: bytes) -> bytes:
    return _codecs.decompressor.decompress(block)


class Contents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sql = connection.execute

    def find(self, digest: bytes) -> Content | None:
        row = self._sql(
            "SELECT id, text_size, failure FROM contents WHERE digest = ?", (digest,)
        ).fetchone()
        return Content(*row) if row else None

    def add(self, digest: bytes, extract: Extract) -> Content:
        id = self._sql(
            "INSERT INTO contents (digest, text_size, properties, failure) VALUES (?, ?, ?, ?)",
            (digest, extract.text_size, msgspec.json.encode(extract.properties), extract.failure),
        ).lastrowid
        assert id is not None
        self._connection.executemany(
            "INSERT INTO blocks VALUES (?, ?)", enumerate(extract.blocks, start=id << _BLOCK_BITS)
        )
        return Content(id, extract.text_size, extract.failure)

    def properties(self, content: int | None) -> Properties:
        row = self._sql("SELECT properties FROM contents WHERE id = ?", (content,)).fetchone()
        return msgspec.json.decode(row[0], type=Properties) if row else {}

    def block(self, content: int, number: int) -> bytes:
        row = self._sql(
            "SELECT text FROM blocks WHERE id = ?", ((content << _BLOCK_BITS) + number,)
        ).fetchone()
        return decompress_block(row[0]) if row else b""

    def blocks(self, content: int) -> Iterator[bytes]:
        rows = self._sql("SELECT text FROM blocks WHERE id >= ? AND id < ?", _block_range(content))
        return (decompress_block(block) for (block,) in rows)

    def is_whole(self, content: Content) -> bool:
        try:
            return sum(map(len, self.blocks(content.id))) >= content.text_size
        except zstandard.ZstdError:
            return False

    def disown_damaged(self) -> None:
        """Have a full crawl filter those contents again whose text is not whole."""
        for row in self._sql("SELECT id, text_size, failure FROM contents").fetchall():
            if not self.is_whole(Content(*row)):
                self._sql("UPDATE contents SET digest = randomblob(16) WHERE id = ?", row[:1])

    def delete_unused(self, contents: Iterable[int]) -> None:
        for content in contents:
            if not self._sql("SELECT 1 FROM documents WHERE content = ?", (content,)).fetchone():
                self._sql("DELETE FROM contents WHERE id = ?", (content,))
                self._sql("DELETE FROM blocks WHERE id >= ? AND id < ?", _block_range(content))


def _block_range(content: int) -> tuple[int, int]:
    return content << _BLOCK_BITS, (content + 1) << _BLOCK_BITS
