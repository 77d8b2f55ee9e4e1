"""How a document looks to Xapian: its terms, its values and its data."""

import os
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from errno import EACCES, EDQUOT, EFBIG, EMFILE, ENFILE, ENOMEM, ENOSPC, EROFS

import xapian

from notifyidx.catalog.documents import Document
from notifyidx.catalog.store import Catalog
from notifyidx.language.folding import MAX_WORD_BYTES, fold, split_long_words
from notifyidx.model.errors import IndexDamaged, StorageError

ID_SLOT = 0
CELL_SLOT = 1
"""Holds place and security. A document without it is hidden from everybody."""
EMPTY_SLOT = 2

PROPERTY_WEIGHTS = {"title": 5, "subject": 1, "keywords": 2, "author": 1}
NAME_WEIGHT = 5

# No phrase reaches from one field into the next.
_FIELD_GAP = 100
# Xapian reports the system's errors only as text.
_MACHINE_TROUBLE = re.compile(
    "|".join(
        os.strerror(code) for code in (ENOSPC, EDQUOT, EFBIG, EROFS, EMFILE, ENFILE, ENOMEM, EACCES)
    )
)
_INSIDE_NAME = re.compile(
    rb"(?<=[a-z])(?=[A-Z0-9])|(?<=[0-9])(?=[A-Za-z])|(?<=[A-Z])(?=[A-Z][a-z]|[0-9])"
)


@contextmanager
def xapian_errors() -> Iterator[None]:
    try:
        yield
    except (xapian.RuntimeError, OSError) as error:
        is_passing = isinstance(error, xapian.DatabaseLockError | xapian.DatabaseModifiedError)
        if is_passing or _MACHINE_TROUBLE.search(str(error)):
            raise StorageError(f"the index cannot be used: {error}") from error
        raise IndexDamaged(f"the index is damaged: {error}") from error


def encode_number(number: int) -> bytes:
    """Big-endian, so that values sort as their numbers do."""
    return number.to_bytes(6)


def id_term(document: int) -> bytes:
    # Folded words have no capitals, so no query can name this term.
    return b"Q%d" % document


def block_starts(stored: xapian.Document) -> "array[int]":
    """Return the position that each block of the text begins at, if there is more than one."""
    return array("I", stored.get_data())


def short_fields(name: bytes, properties: Mapping[str, Sequence[str]]) -> list[tuple[bytes, int]]:
    """Return all that is searched beside the text, each with its weight."""
    fields = [(name, NAME_WEIGHT)]
    if (spaced := _INSIDE_NAME.sub(b" ", name)) != name:
        fields.append((spaced, 1))
    for property, weight in PROPERTY_WEIGHTS.items():
        fields += [(value.encode(), weight) for value in properties.get(property, ())]
    return fields


class Terms:
    """Breaks text into terms, alike for documents and queries."""

    def __init__(self) -> None:
        self._generator = xapian.TermGenerator()
        self._generator.set_max_word_length(MAX_WORD_BYTES)

    def _index(self, text: bytes, weight: int = 1) -> None:
        self._generator.index_text(split_long_words(fold(text)), weight)

    def of_phrase(self, text: bytes) -> list[bytes]:
        scratch = xapian.Document()
        self._generator.set_document(scratch)
        self._index(text)
        placed = ((position, item.term) for item in scratch.termlist() for position in item.positer)
        return [term for _, term in sorted(placed)]

    def of_document(self, catalog: Catalog, document: Document) -> xapian.Document:
        stored = xapian.Document()
        self._generator.set_document(stored)
        starts = array("I")
        for block in catalog.contents.blocks(document.content) if document.content else ():
            starts.append(self._generator.get_termpos() + 1)
            self._index(block)
        if len(starts) > 1:
            stored.set_data((starts + array("I", [self._generator.get_termpos() + 1])).tobytes())

        for text, weight in short_fields(document.encoded_name, catalog.properties_of(document)):
            self._generator.increase_termpos(_FIELD_GAP)
            self._index(text, weight)

        stored.add_boolean_term(id_term(document.id))
        stored.add_value(ID_SLOT, encode_number(document.id))
        stored.add_value(CELL_SLOT, encode_number(document.cell))
        return stored
