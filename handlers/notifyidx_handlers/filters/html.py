"""HTML and XHTML pages."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from notifyidx.model import Chunk, Filter, Format, Property, Text
from notifyidx_handlers.filters.charsets import read_text, refuse_the_rest
from notifyidx_handlers.filters.html_source import pieces, with_word_breaks, without_xml_syntax

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_PAGE_START = (
    rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*+>\s*+)?(?>(?><!--.*?-->\s*)*)"
    rb"<(?i:!doctype\s+html|html|head|body)[\s>]"
)

# A template needs no removing: the parser keeps its content outside the tree.
_NOT_BODY_TEXT = "title, meta, script, style, iframe, noembed, noframes"
_PROPERTY_OF_META = {"author": "author", "description": "subject", "keywords": "keywords"}


class HtmlFilter(Filter):
    """Yields a page's title and descriptive `<meta>` values, then all the text of its body."""

    formats = (
        Format("text/html", ("html", "htm", "shtml"), resembles=_PAGE_START),
        Format("application/xhtml+xml", ("xhtml", "xht")),
    )

    def extract(self, content: BinaryIO, charset: str | None) -> Iterator[Chunk]:
        from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

        source = read_text(content, charset).encode(errors="replace")
        texts = []
        has_title = False
        for piece in pieces(with_word_breaks(without_xml_syntax(source))):
            page = LexborHTMLParser(piece, options=LexborDocumentOptions.WO_EVENTS)
            for element in page.css(_NOT_BODY_TEXT):
                found = _property_of(element)
                if found and not (has_title and found.name == "title"):
                    has_title = has_title or found.name == "title"
                    yield found
                element.decompose(recursive=False)
            if page.body is not None:
                texts.append(page.body.text())
        yield Text("".join(texts))
        refuse_the_rest(content)


def _property_of(element: "LexborNode") -> Property | None:
    tag = element.tag
    if tag == "meta":
        attributes = element.attrs
        name = _PROPERTY_OF_META.get((attributes.get("name") or "").strip().lower())
        value = attributes.get("content") if name else None
    # Inside an SVG image, a title is a tooltip.
    elif tag == "title" and element.parent is not None and element.parent.tag in ("head", "body"):
        name, value = "title", element.text()
    else:
        return None
    value = " ".join((value or "").split())
    return Property(name, value) if name and value else None
