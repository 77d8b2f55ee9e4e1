"""Search in reverse: finds the saved queries that one document answers."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.index.fields import short_fields
from notifyidx.language.folding import fold, split_long_words
from notifyidx.model.gathered import AlertMatch, GatheredDocument, Plugin
from notifyidx.model.urls import name_bytes
from notifyidx.query.keywords import parse_keywords
from notifyidx.query.tree import And, Not, Or, Phrase, Query

# Folding leaves no such sign, so no phrase reaches across it.
_FIELD_END = b" | "
_ALWAYS = b"|"
"""Every document has this term, since it has a name."""


def _folded(text: bytes) -> bytes:
    return split_long_words(fold(text))


_Term = bytes | tuple[bytes, bytes]
"""A word, or two that stand together."""


class _Vocabulary(NamedTuple):
    words: set[_Term]
    pairs: set[_Term]


class _Text:
    def __init__(self, document: GatheredDocument, vocabulary: _Vocabulary) -> None:
        self._pieces = [_folded(piece.encode()) for piece in document.text()]
        fields = short_fields(name_bytes(document.name), document.properties)
        self._pieces.append(b"".join(_FIELD_END + _folded(field) for field, _ in fields))
        self.terms: set[_Term] = set()
        """Those of the vocabulary that it has."""
        last: list[bytes] = []
        for piece in self._pieces:
            words = piece.split()
            self.terms |= vocabulary.words.intersection(words)
            if vocabulary.pairs:
                self.terms |= vocabulary.pairs.intersection(pairwise(words))
                self.terms |= vocabulary.pairs.intersection(pairwise(last + words[:1]))
            last = words[-1:] or last

    def has_phrase(self, pattern: re.Pattern[bytes]) -> bool:
        # With the space before it in the pattern, the search would stop at every word.
        start = 0
        while found := pattern.search(self._whole, start):
            if self._whole[found.start() - 1] == ord(" "):
                return True
            start = found.start() + 1
        return False

    @cached_property
    def _whole(self) -> bytes:
        return b" ".join([b"", *self._pieces, b""])


_Test = Callable[[_Text], bool]


class _Compiled(NamedTuple):
    test: _Test
    triggers: list[frozenset[_Term]]
    """A document that matches has all the terms of one of these."""
    is_exact: bool
    """Whether that is also enough."""


class QuerySet:
    """Files each query under its rarest term, and tries it only on documents that have that."""

    def __init__(self) -> None:
        self._length = 0
        self._vocabulary = _Vocabulary({_ALWAYS}, set())
        self._by_anchor: dict[_Term, list[tuple[str, frozenset[_Term], _Test | None]]] = {}

    def __len__(self) -> int:
        return self._length

    def add(self, id: str, query: Query) -> None:
        self._length += 1
        compiled = self._compile(query)
        test = None if compiled.is_exact else compiled.test
        for trigger in compiled.triggers:
            anchor = max(trigger, key=_rarity, default=_ALWAYS)
            self._by_anchor.setdefault(anchor, []).append((id, trigger, test))

    def matching(self, document: GatheredDocument) -> list[str]:
        text = _Text(document, self._vocabulary)
        terms = text.terms
        filed = chain.from_iterable(filter(None, map(self._by_anchor.get, terms)))
        candidates = {id: test for id, trigger, test in filed if trigger <= terms}
        return [id for id, test in candidates.items() if test is None or test(text)]

    def _compile(self, query: Query) -> _Compiled:
        match query:
            case Phrase(phrase):
                return self._compile_phrase(_folded(name_bytes(phrase)).split())
            case Not(part):
                test = self._compile(part).test
                return _Compiled(lambda text: not test(text), [frozenset()], is_exact=False)
            case And(parts):
                return _all_of([self._compile(part) for part in parts])
            case Or(parts):
                return _any_of([self._compile(part) for part in parts])

    def _compile_phrase(self, words: list[bytes]) -> _Compiled:
        terms = frozenset[_Term](words if len(words) == 1 else pairwise(words))
        (self._vocabulary.words if len(words) == 1 else self._vocabulary.pairs).update(terms)
        if len(words) <= 2:
            return _Compiled(lambda text: terms <= text.terms, [terms], is_exact=True)
        pattern = cache(lambda: re.compile(b"".join(re.escape(word) + b" +" for word in words)))
        return _Compiled(
            lambda text: terms <= text.terms and text.has_phrase(pattern()), [terms], is_exact=False
        )


def _any_of(parts: list[_Compiled]) -> _Compiled:
    return _Compiled(
        lambda text: any(part.test(text) for part in parts),
        [trigger for part in parts for trigger in part.triggers],
        all(part.is_exact for part in parts),
    )


def _all_of(parts: list[_Compiled]) -> _Compiled:
    needed = frozenset[_Term]().union(*(p.triggers[0] for p in parts if len(p.triggers) == 1))
    # Only one choice is multiplied out, or a short query could have millions of triggers.
    choices = [part.triggers for part in parts if len(part.triggers) != 1]
    return _Compiled(
        lambda text: all(part.test(text) for part in parts),
        [needed | trigger for trigger in choices[0]] if choices else [needed],
        len(choices) <= 1 and all(part.is_exact for part in parts),
    )


def _rarity(term: _Term) -> int:
    """Long words are the rarer ones, by and large."""
    return len(term) if isinstance(term, bytes) else len(term[0]) + len(term[1])


class AlertsPlugin(Plugin):
    def __init__(self, data_folder: Path) -> None:
        super().__init__(data_folder)
        self._alerts = Catalog(DataFolder(bytes(data_folder)).catalog).alerts
        self._queries = QuerySet()
        self._newest = 0

    def see(self, documents: Sequence[GatheredDocument]) -> Iterator[AlertMatch]:
        self._load_new_alerts()
        for document in documents:
            if document.is_news and (alerts := self._queries.matching(document)):
                yield AlertMatch(document.id, alerts)

    def _load_new_alerts(self) -> None:
        # The catalog ignores a removed alert's matches, so those need to go only now and then.
        if len(self._queries) > 2 * self._alerts.count():
            self._queries, self._newest = QuerySet(), 0
        for number, alert in list(self._alerts.after(self._newest)):
            self._queries.add(alert.id, parse_keywords(alert.query))
            self._newest = number
