"""Word documents and templates in the Office Open XML format."""

from collections.abc import Iterator
from typing import BinaryIO

from notifyidx.model import Chunk, Filter, Format

_ENTRY = rb"K\x03\x04.{26}"
"""A zip entry's header after its `P`, up to the name."""
_WORD_PART = rb"word/(?:media/|[\w/]{1,40}+\.xml)"
_WORD_PACKAGE = (
    # The first entry tells a package from an archive that holds one.
    rb"(?=P" + _ENTRY + rb"(?:\[Content_Types\]\.xml|_rels/|docProps/|customXml/|word/))"
    # A workbook or a presentation may embed a Word document, but its own parts come first.
    # Before Python 3.11.5, as on Debian 12, `(?:x)*+` can end in the wrong place.
    rb"(?>(?:[^P]++|P(?!" + _ENTRY + rb"(?:xl/|ppt/|visio/|" + _WORD_PART + rb")))*)"
    rb"P" + _ENTRY + _WORD_PART
)


class DocxFilter(Filter):
    """Yields the core properties and the text of every part that Word shows."""

    formats = (
        Format(
            "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
            ("docx",),
            signature=_WORD_PACKAGE,
        ),
        Format(
            "application/vnd.openxmlformats-officedocument.wordprocessingml.template", ("dotx",)
        ),
        Format("application/vnd.ms-word.document.macroenabled.12", ("docm",)),
        Format("application/vnd.ms-word.template.macroenabled.12", ("dotm",)),
    )

    def extract(self, content: BinaryIO, charset: str | None) -> Iterator[Chunk]:
        from notifyidx_handlers.filters.docx_document import read_docx

        return read_docx(content)
