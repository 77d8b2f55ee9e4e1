"""Search in reverse: finds the saved queries that one document answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.index.fields import short_fields
from notifyidx.language.folding import fold, split_long_words
from notifyidx.model.gathered import AlertMatch, GatheredDocument, Plugin
from notifyidx.model.urls import name_bytes
from notifyidx.query.keywords import parse_keywords
from notifyidx.query.tree import And, Not, Or, Phrase, Query

# Folding leaves no such sign, so no phrase reaches across it.
_FIELD_END = b"|"


def _folded(text: bytes) -> bytes:
    return split_long_words(fold(text))


class _Text:
    def __init__(self, document: GatheredDocument, vocabulary: set[bytes]) -> None:
        self._pieces = [_folded(piece.encode()) for piece in document.text()]
        for field, _ in short_fields(name_bytes(document.name), document.properties):
            self._pieces += _FIELD_END, _folded(field)
        self.words: set[bytes] = set()
        """Those of the vocabulary that it has."""
        for piece in self._pieces:
            self.words |= vocabulary.intersection(piece.split())

    @cached_property
    def spaced(self) -> bytes:
        """Every word, with exactly one space on each side."""
        pieces = (b" ".join(piece.split()) for piece in self._pieces)
        return b" ".join([b"", *filter(None, pieces), b""])


_Test = Callable[[_Text], bool]
_Anchors = set[bytes] | None
"""Words of which every matching document has one, if there are such."""


class QuerySet:
    """Tries only the queries whose anchor word a document has."""

    def __init__(self) -> None:
        self._tests: dict[str, _Test] = {}
        self._vocabulary: set[bytes] = set()
        self._by_anchor: dict[bytes, list[str]] = defaultdict(list)
        self._unanchored: list[str] = []

    def __len__(self) -> int:
        return len(self._tests)

    def add(self, id: str, query: Query) -> None:
        self._tests[id], anchors = self._compile(query)
        if anchors is None:
            self._unanchored.append(id)
        for anchor in anchors or ():
            self._by_anchor[anchor].append(id)

    def matching(self, document: GatheredDocument) -> list[str]:
        text = _Text(document, self._vocabulary)
        candidates = set(self._unanchored)
        for word in text.words:
            candidates.update(self._by_anchor.get(word, ()))
        return [id for id in candidates if self._tests[id](text)]

    def _compile(self, query: Query) -> tuple[_Test, _Anchors]:
        match query:
            case Phrase(phrase):
                words = _folded(name_bytes(phrase)).split()
                self._vocabulary.update(words)
                return _phrase_test(words), {max(words, key=len)}
            case Not(part):
                test, _ = self._compile(part)
                return lambda text: not test(text), None
            case And(parts) | Or(parts):
                compiled = [self._compile(part) for part in parts]
                tests = [test for test, _ in compiled]
                anchored = [anchors for _, anchors in compiled if anchors is not None]
                if isinstance(query, And):
                    rarest = max(anchored, key=_rarity, default=None)
                    return lambda text: all(test(text) for test in tests), rarest
                either = set[bytes]().union(*anchored) if len(anchored) == len(parts) else None
                return lambda text: any(test(text) for test in tests), either


def _phrase_test(words: list[bytes]) -> _Test:
    if len(words) == 1:
        return lambda text: words[0] in text.words
    spaced = b" ".join([b"", *words, b""])
    return lambda text: text.words.issuperset(words) and spaced in text.spaced


def _rarity(anchors: Iterable[bytes]) -> int:
    """Long words are the rarer ones, by and large."""
    return min(map(len, anchors), default=0)


class AlertsPlugin(Plugin):
    def __init__(self, data_folder: Path) -> None:
        super().__init__(data_folder)
        self._alerts = Catalog(DataFolder(bytes(data_folder)).catalog).alerts
        self._queries = QuerySet()
        self._newest = 0

    def see(self, documents: Sequence[GatheredDocument]) -> Iterator[AlertMatch]:
        self._load_new_alerts()
        for document in documents:
            for alert in self._queries.matching(document) if document.is_news else ():
                yield AlertMatch(alert, document.id)

    def _load_new_alerts(self) -> None:
        # The catalog ignores a removed alert's matches, so those need to go only now and then.
        if len(self._queries) > 2 * self._alerts.count():
            self._queries, self._newest = QuerySet(), 0
        for number, alert in list(self._alerts.after(self._newest)):
            self._queries.add(alert.id, parse_keywords(alert.query))
            self._newest = number
