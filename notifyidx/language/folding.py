"""Folds text into lower-case words with spaces between them, alike for documents and queries.

It works on UTF-8, where ASCII costs one table lookup and only the other runs reach Python.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache

MAX_WORD_BYTES = 240

_ASCII_FOLD = bytes(
    ord(chr(byte).lower() if chr(byte).isalnum() else " ") for byte in range(128)
) + bytes(range(128, 256))
_WORD_OR_SPACE = bytes(byte if byte == ord(" ") else ord("w") for byte in range(256))

# Searching a mask for one byte is several times faster than searching the text for a range.
_MASK = b"." * 128 + b"x" * 128
_MASKED_RUN = re.compile(rb"xx*")
# Signs belong to a word only in the likes of "c++" and "f#", so that "count++" is "count".
_NAMES_WITH_SIGNS = [
    re.compile(rb"%b(?<=[A-Za-z]%b)(?<![0-9A-Za-z].%b)(?![0-9A-Za-z+#])" % ((signs,) * 3))
    for signs in (rb"\+\+", b"#")
]
_LONG_WORD = re.compile(rb"[^ ]{%d}(?:[\x80-\xbf]*+)(?=[^ ])" % (MAX_WORD_BYTES - 3))

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana, Hangul and Han.
# Each character is a word, so a query of several is a phrase.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff"
    "\uf900-\ufaff\U00020000-\U0003ffff]"
)
# With the vowel points of Hebrew and Arabic, which most text leaves out.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]")
# Unicode does not take these apart into a letter and an accent.
_STROKED = str.maketrans("łøđħı", "lodhi")
# The soft hyphen, the joiners and the variation selectors sit inside words.
_INVISIBLE = re.compile("[\u00ad\u200c\u200d\u2060\ufe00-\ufe0f\ufeff]")


class _CharacterTable(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        converted = self[code] = self._convert(chr(code))
        return converted


def _keep_word_character(character: str) -> str:
    if _INVISIBLE.match(character):
        return ""
    category = unicodedata.category(character)
    return character if category[0] in "LM" or category in ("Nd", "Nl") else " "


def _fold_character(character: str) -> str:
    if _UNSPACED.match(character):
        return f" {character} "
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", character.casefold())).translate(_STROKED)
    return "".join(map(_keep_word_character, bare))


_WORD_CHARACTERS = _CharacterTable(_keep_word_character)
_FOLDED_CHARACTERS = _CharacterTable(_fold_character)


def _fold_characters(text: str) -> bytes:
    # Symbols go first, or normalising would glue the letters of "™" to the word before.
    composed = unicodedata.normalize("NFKC", text.translate(_WORD_CHARACTERS))
    return composed.translate(_FOLDED_CHARACTERS).encode()


@lru_cache(maxsize=8192)
def _fold_run(run: bytes) -> bytes:
    return _fold_characters(run.decode("utf-8", "replace"))


def _non_ascii_runs(text: bytes) -> Iterator[tuple[int, int]]:
    return map(re.Match.span, _MASKED_RUN.finditer(text.translate(_MASK)))


def fold(text: bytes) -> bytes:
    folded = text.translate(_ASCII_FOLD)
    spans = [] if text.isascii() else list(_non_ascii_runs(text))
    if b"#" in text or b"+" in text:
        spans += (signs.span() for name in _NAMES_WITH_SIGNS for signs in name.finditer(text))
        spans.sort()
    pieces: list[bytes] = []
    done = 0
    for start, end in spans:
        run = text[start:end]
        pieces += folded[done:start], run if run.isascii() else _fold_run(run)
        done = end
    return b"".join([*pieces, folded[done:]])


def split_long_words(folded: bytes) -> bytes:
    """Cut words that are too long for a term into pieces, which a query finds as a phrase."""
    if b"w" * (MAX_WORD_BYTES - 2) not in folded.translate(_WORD_OR_SPACE):
        return folded
    return _LONG_WORD.sub(rb"\g<0> ", folded)


def original_offset(text: bytes, offset: int, *, is_end: bool = False) -> int:
    """Return where in `text` a word starts, or ends, that does so at `offset` in `fold(text)`."""
    if text.isascii():
        return offset
    growth = 0
    for start, end in _non_ascii_runs(text):
        inside = offset - growth - start
        if inside < 0:
            break
        folded_length = len(_fold_run(text[start:end]))
        if inside < folded_length or (is_end and inside == folded_length):
            return start + _offset_in_run(text[start:end], inside, is_end=is_end)
        growth += folded_length - (end - start)
    return offset - growth


def _offset_in_run(run: bytes, offset: int, *, is_end: bool) -> int:
    characters = run.decode("utf-8", "replace")

    def folded_length(count: int) -> int:
        return len(_fold_characters(characters[:count]))

    counts = range(len(characters) + 1)
    if is_end:
        # Up to the character that completes the word, and the accents that follow it.
        offset = folded_length(bisect_left(counts, offset, key=folded_length))
    count = bisect_right(counts, offset, key=folded_length) - 1
    return len(characters[:count].encode())
