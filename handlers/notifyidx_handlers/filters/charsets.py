"""Turns bytes into text, for the formats that are text underneath."""

import io
from typing import BinaryIO

from notifyidx.model import FilterError

# Ordinary ASCII, such as `+AGE-` or `~{`, can pass for the first two. Whatever is labelled
# Latin-1 is meant as Windows-1252, which has letters where Latin-1 has controls.
_NEVER_MEANT = frozenset({"utf-7", "hz", "iso8859-1"})


MAX_SIZE = 256 << 20
"""Text is held in memory whole, so only this much of a file is read."""


def refuse_the_rest(content: BinaryIO) -> None:
    if content.read(1):
        raise FilterError(f"too large: only its first {MAX_SIZE >> 20} MiB are read")


def read_text(content: BinaryIO, declared: str | None) -> str:
    """Return the text without its byte order mark. A stray byte costs one character."""
    size = content.seek(0, io.SEEK_END)
    content.seek(0)
    data = content.read(min(size, MAX_SIZE))
    return data.decode(declared or _detect(data), "replace").removeprefix("\ufeff")


def _detect(data: bytes) -> str:
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core

    # This is `chardet.detect` without its guess at the language, which takes 80% of its time.
    best, *_ = _run_pipeline_core(
        data, EncodingEra.ALL, len(data) + 1, exclude_encodings=_NEVER_MEANT
    )
    return best.encoding or "utf-8"
