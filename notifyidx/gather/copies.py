"""A filter gets a copy of the content, so that the digest is of the very bytes that it sees."""

import hashlib
import tempfile
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from notifyidx.model.errors import ItemUnreadable
from notifyidx.model.filters import HEAD_SIZE

SPOOL_SIZE = 4 << 20
"""Larger content is copied to a file instead of into memory."""

_FIRST_PIECE_SIZE = 1 << 16
_PIECE_SIZE = 1 << 20


class Copy(NamedTuple):
    digest: bytes
    content: bytes = b""
    spool: IO[bytes] | None = None

    def close(self) -> None:
        if self.spool is not None:
            self.spool.close()


NOTHING = Copy(b"")


def read_up_to(stream: BinaryIO, size: int) -> bytes:
    pieces: list[bytes] = []
    # Each read allocates all that it is asked for, which costs more than reading a small file.
    while size > 0 and (piece := stream.read(min(size, _FIRST_PIECE_SIZE << min(len(pieces), 4)))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def copy_content(
    purpose: str, head: bytes, rest: BinaryIO, max_size: int, spool_folder: Path | None
) -> Copy | None:
    """Return None past `max_size`. Equal bytes for another purpose get another digest."""
    digest = hashlib.sha256(f"{purpose}\n".encode())
    piece = head + read_up_to(rest, SPOOL_SIZE + 1 - len(head)) if len(head) == HEAD_SIZE else head
    if len(piece) <= SPOOL_SIZE:
        digest.update(piece)
        return Copy(digest.digest(), piece) if len(piece) <= max_size else None
    spool = tempfile.TemporaryFile(dir=spool_folder)  # noqa: SIM115
    while piece and spool.tell() <= max_size:
        digest.update(piece)
        try:
            spool.write(piece)
            spool.flush()
        except OSError as error:
            # One file that is larger than the free space must not stop all the others.
            raise ItemUnreadable(f"it cannot be copied for its filter: {error.strerror}") from error
        piece = rest.read(_PIECE_SIZE)
    return Copy(digest.digest(), spool=spool) if spool.tell() <= max_size else None
