"""PDF documents."""

from collections.abc import Iterator
from typing import BinaryIO

from notifyidx.model import Chunk, Filter, Format

_HEADER = rb"%PDF-\d\.\d"


class PdfFilter(Filter):
    """Yields a PDF's properties, each page with its annotations and form values, and bookmarks."""

    formats = (
        Format(
            "application/pdf",
            ("pdf",),
            # Prose can begin with the header too, so an object has to follow.
            signature=_HEADER + rb".{1,1024}?\d\s+obj\b",
            # Readers accept bytes before the header. The binary comment rules out a quotation.
            resembles=rb"[^%]{0,1024}+" + _HEADER + rb"\s++% ?[\x80-\xff]",
        ),
    )

    def extract(self, content: BinaryIO, charset: str | None) -> Iterator[Chunk]:
        from notifyidx_handlers.filters.pdf_document import read_pdf

        return read_pdf(content)
