"""Folds text into lower-case words with spaces between them, alike for documents and queries.

It works on UTF-8, where ASCII costs one table lookup and only the other runs reach Python.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import lru_cache

MAX_WORD_BYTES = 240

_ASCII_FOLD = bytes(
    ord(chr(byte).lower() if chr(byte).isalnum() or chr(byte) in "+#" else " ")
    for byte in range(128)
) + bytes(range(128, 256))
_WORD_OR_SPACE = bytes(byte if byte == ord(" ") else ord("w") for byte in range(256))

_NON_ASCII = re.compile(rb"[\x80-\xff][\x80-\xff]*")
# Signs belong to a word only in the likes of "c++" and "f#", so that "count++" is "count".
_STRAY_PLUS = re.compile(rb"\+(?:(?<![a-z]\+)|(?<=[^ ][a-z]\+)|(?=\+*[^ +]))\+*|(\+)\+*")
_STRAY_HASH = re.compile(rb"#(?:(?<![a-z]#)|(?<=[^ ][a-z]#)|(?=[^ ]))")
_LONG_WORD = re.compile(rb"[^ ]{%d}(?:[\x80-\xbf]*+)(?=[^ ])" % (MAX_WORD_BYTES - 3))

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana, Hangul and Han.
# Each character is a word, so a query of several is a phrase.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff"
    "\uf900-\ufaff\U00020000-\U0003ffff]"
)
_ACCENT = re.compile("[\u0300-\u036f]")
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
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", character.casefold()))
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


def fold(text: bytes) -> bytes:
    folded = text.translate(_ASCII_FOLD)
    if not folded.isascii():
        folded = _NON_ASCII.sub(lambda run: _fold_run(run[0]), folded)
    if b"+" in folded:
        folded = _STRAY_PLUS.sub(
            lambda signs: signs[0] if signs[1] else b" " * len(signs[0]), folded
        )
    return _STRAY_HASH.sub(b" ", folded) if b"#" in folded else folded


def split_long_words(folded: bytes) -> bytes:
    """Cut words that are too long for a term into pieces, which a query finds as a phrase."""
    if b"w" * (MAX_WORD_BYTES - 2) not in folded.translate(_WORD_OR_SPACE):
        return folded
    return _LONG_WORD.sub(rb"\g<0> ", folded)


def original_span(text: bytes, start: int, end: int) -> tuple[int, int]:
    """Return the part of `text` that became `fold(text)[start:end]`."""
    return _original_offset(text, start, is_end=False), _original_offset(text, end, is_end=True)


def _original_offset(text: bytes, offset: int, *, is_end: bool) -> int:
    if text.isascii():
        return offset
    growth = 0
    for run in _NON_ASCII.finditer(text):
        inside = offset - growth - run.start()
        if inside < 0:
            break
        folded_length = len(_fold_run(run[0]))
        if inside <= folded_length:
            return run.start() + _offset_in_run(run[0], inside, is_end=is_end)
        growth += folded_length - len(run[0])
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
