"""Cuts the passage that best shows why a document matched."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from notifyidx.language.folding import fold, original_offset
from notifyidx.model.urls import name_bytes

LENGTH = 240
"""In code points."""

_LEAD = 60
_MAX_OCCURRENCES = 16
_MAX_PHRASES = 32
_NEXT_WORD = re.compile(rb" +([^ ]+)")
_CONTROLS_TO_SPACES = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)


class Snippet(NamedTuple):
    text: str
    highlights: list[tuple[int, int]]


class _Occurrence(NamedTuple):
    start: int
    end: int
    phrase: int


class Highlighter:
    def __init__(self, phrases: Iterable[str]) -> None:
        folded = dict.fromkeys(tuple(fold(name_bytes(phrase)).split()) for phrase in phrases)
        self._phrases = [words for words in folded if words][:_MAX_PHRASES]

    def snippet(self, blocks: Iterable[tuple[int, bytes]]) -> Snippet:
        """Take it from the first of the numbered blocks that has a phrase, or else the first."""
        fallback = None
        for number, block in blocks:
            limit = _MAX_OCCURRENCES if len(self._phrases) > 1 else 1
            if occurrences := self._occurrences(block, limit):
                return self._excerpt(
                    block, original_offset(block, _densest(occurrences).start), number
                )
            fallback = fallback or (block, 0, number)
        return self._excerpt(*fallback) if fallback else Snippet("", [])

    def _occurrences(self, text: bytes, limit: int | None) -> list[_Occurrence]:
        padded = b" %b " % fold(text)
        return sorted(
            [
                _Occurrence(start, end, number)
                for number, words in enumerate(self._phrases)
                for start, end in islice(_find_phrase(padded, words), limit)
            ]
        )

    def _excerpt(self, block: bytes, anchor: int, block_number: int) -> Snippet:
        start, end = max(0, anchor - 4 * _LEAD), anchor + 4 * LENGTH
        before, after = _tidy(block[start:anchor]).lstrip(), _tidy(block[anchor:end]).strip()
        if is_cut_before := len(before) > _LEAD or start > 0:
            before = before[-_LEAD:].split(" ", 1)[-1]
        text = before + after
        if is_cut_after := len(text) > LENGTH or end < len(block):
            last_space = text.rfind(" ", LENGTH - _LEAD, LENGTH)
            text = text[: last_space if last_space > 0 else LENGTH]
        lead = "… " if is_cut_before or block_number else ""
        highlights = [(len(lead) + start, len(lead) + end) for start, end in self._highlights(text)]
        return Snippet(lead + text + (" …" if is_cut_after else ""), highlights)

    def _highlights(self, text: str) -> list[tuple[int, int]]:
        encoded = text.encode()
        spans: list[tuple[int, int]] = []
        for start, end, _ in self._occurrences(encoded, None):
            if len(encoded) > len(text):
                start = len(encoded[: original_offset(encoded, start)].decode())
                end = len(encoded[: original_offset(encoded, end, is_end=True)].decode())
            if spans and start < spans[-1][1]:
                start, earlier_end = spans.pop()
                end = max(end, earlier_end)
            spans.append((start, end))
        return spans


def _find_phrase(padded: bytes, words: tuple[bytes, ...]) -> Iterator[tuple[int, int]]:
    """Yield offsets into the text as it was before a space was put at each end."""
    first = b" " + words[0] + b" "
    start = -1
    while (start := padded.find(first, start + 1)) >= 0:
        end = start + len(first) - 1
        for word in words[1:]:
            following = _NEXT_WORD.match(padded, end)
            if following is None or following[1] != word:
                break
            end = following.end()
        else:
            yield start, end - 1


def _densest(occurrences: list[_Occurrence]) -> _Occurrence:
    """Return the first occurrence with the most phrases close behind it, the rarer the better."""
    counts = Counter(occurrence.phrase for occurrence in occurrences)
    best, best_score = occurrences[0], 0.0
    for index, first in enumerate(occurrences):
        following = occurrences[index : index + _MAX_OCCURRENCES]
        nearby = {each.phrase for each in following if each.end - first.start <= LENGTH - _LEAD}
        if len(nearby) == len(counts):
            return first
        if (score := sum(1 + 1 / counts[phrase] for phrase in nearby)) > best_score:
            best, best_score = first, score
    return best


def _tidy(text: bytes) -> str:
    """Reduce each run of white space and control characters to one space."""
    spaced = text.translate(_CONTROLS_TO_SPACES).decode(errors="ignore")
    return " ".join(f"<{spaced}>".split())[1:-1]
