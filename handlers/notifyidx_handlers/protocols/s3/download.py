"""One version of an object as a stream, of which no more is fetched than its reader wants."""

import asyncio
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import aiofiles

from notifyidx.model import HEAD_SIZE, ItemUnreadable
from notifyidx_handlers.protocols.s3.bucket import Bucket
from notifyidx_handlers.protocols.s3.objects import ObjectState

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SPOOL_SIZE = 4 << 20
"""More than this is downloaded to a file instead of into memory."""


class Download(io.RawIOBase):
    """The first bytes come at once, to choose a filter by. The rest comes if it is read."""

    def __init__(
        self, bucket: Bucket, key: str, state: ObjectState, spool_folder: Path | None
    ) -> None:
        self._part: IO[bytes] = io.BytesIO()
        self._bucket = bucket
        self._key = key
        self._state = state
        self._spool_folder = spool_folder
        self._fetched = 0
        self.media_type: str | None = None
        self._fetch_up_to(min(HEAD_SIZE, state.size))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        if not (piece := self._part.read(len(view))) and len(view):
            self._fetch_up_to(self._state.size)
            piece = self._part.read(len(view))
        view[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._part.close()
        super().close()

    def _fetch_up_to(self, stop: int) -> None:
        if stop == self._fetched:
            return
        with self._bucket.content(self._key, self._state.etag, self._fetched, stop) as content:
            self.media_type, pieces = content
            if stop - self._fetched > SPOOL_SIZE:
                self._spool(pieces)
            else:
                self._part = io.BytesIO(b"".join(pieces))
        self._fetched = stop

    def _spool(self, pieces: Iterator[bytes]) -> None:
        try:
            # It has no name, so not even a crash leaves it behind.
            self._part = tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115
            asyncio.run(_write(pieces, self._part.fileno()))
        except OSError as error:
            raise ItemUnreadable(f"it cannot be spooled: {error.strerror}") from error
        self._part.seek(0)


async def _write(pieces: Iterator[bytes], descriptor: int) -> None:
    """Each piece is written while the next is received."""
    async with aiofiles.open(descriptor, "wb", closefd=False) as spool:
        piece = next(pieces, b"")
        while piece:
            _, piece = await asyncio.gather(
                spool.write(piece), asyncio.to_thread(next, pieces, b"")
            )
