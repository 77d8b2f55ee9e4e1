"""Finds the text and the properties in the parts of a Word package."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from notifyidx.model import Chunk, FilterError, Property, Text
from notifyidx_handlers.filters.office_package import Package, PartReader, local_name

_PARTS_WITH_TEXT = frozenset(
    (
        *("header", "footer", "footnotes", "endnotes", "comments"),
        *("chart", "chartEx", "chartUserShapes", "diagramData"),
    )
)
_PROPERTY_OF_ELEMENT = {
    "title": "title",
    "creator": "author",
    "subject": "subject",
    "keywords": "keywords",
}

# Word, drawings and formulas all say `p` and `t`. Charts keep their labels in `v` and `pt`.
_PARAGRAPHS = frozenset(("p", "v", "pt", "oMath"))
_TEXT_HOLDERS = frozenset(("t", "v", "pt"))
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_LEFT_OUT = frozenset(
    (
        # Tracked changes, at the place where the text no longer is.
        *("del", "moveFrom"),
        # The same content again, for older programs.
        "Fallback",
        # Formatting, where `tab` is a tab stop.
        "pPr",
        # A pronunciation guide, which would split the word that it annotates.
        "rt",
        # The numbers that a chart plots.
        *("numCache", "numLit", "numDim"),
    )
)


def read_docx(content: BinaryIO) -> Iterator[Chunk]:
    """Yield the properties, the body, and then the parts that hang from the body."""
    package = Package(content)
    roots = {link.kind: link.part for link in package.relationships()}
    body = roots.get("officeDocument", "word/document.xml")
    if body.startswith(("xl/", "ppt/", "visio/")):
        raise FilterError("damaged: an Office file, but not a Word document")

    # A broken side part is reported last, so that it does not cost the others.
    first_error = None
    waiting: deque[tuple[str, PartReader[Chunk]]] = deque([(body, _TextReader())])
    if (core := roots.get("core-properties")) and core in package:
        waiting.appendleft((core, _PropertyReader()))
    seen = {body}
    while waiting:
        part, reader = waiting.popleft()
        try:
            yield from package.read(part, reader)
            for kind, linked in package.relationships(part):
                if kind in _PARTS_WITH_TEXT and linked not in seen and linked in package:
                    seen.add(linked)
                    waiting.append((linked, _TextReader()))
        except FilterError as error:
            first_error = first_error or error
    if first_error:
        raise first_error


class _PropertyReader(PartReader[Chunk]):
    def __init__(self) -> None:
        super().__init__()
        self._value: list[str] = []

    def data(self, text: str) -> None:
        self._value.append(text)

    def end(self, tag: str) -> None:
        name = _PROPERTY_OF_ELEMENT.get(local_name(tag))
        if name and (value := "".join(self._value).strip()):
            self.found.append(Property(name, value))
        self._value.clear()


class _TextReader(PartReader[Chunk]):
    """Finds one `Text` for each paragraph."""

    def __init__(self) -> None:
        super().__init__()
        # A stack, since a text box can be anchored in the middle of another paragraph's word.
        self._paragraphs: list[list[str]] = [[]]
        self._in_text = False
        self._left_out_depth = 0
        self._last_closed = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self._left_out_depth:
            self._left_out_depth += 1
            return
        name = local_name(tag)
        self._in_text = name in _TEXT_HOLDERS
        if name in _LEFT_OUT or name == self._last_closed == "Choice":
            self._left_out_depth = 1
        elif name in _PARAGRAPHS:
            self._paragraphs.append([])
        elif name in _CHARACTERS:
            self._paragraphs[-1].append(_CHARACTERS[name])
        elif name == "textpath" and (word_art := attributes.get("string")):
            self.found.append(Text(word_art))

    def data(self, text: str) -> None:
        if self._in_text:
            self._paragraphs[-1].append(text)

    def end(self, tag: str) -> None:
        if self._left_out_depth:
            self._left_out_depth -= 1
            return
        self._in_text = False
        self._last_closed = local_name(tag)
        if self._last_closed in _PARAGRAPHS and (text := "".join(self._paragraphs.pop()).strip()):
            self.found.append(Text(text))
