"""The engine-neutral form of a query."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Phrase:
    """Words that stand together, in order. A single word is a phrase too."""

    text: str


@dataclass(frozen=True)
class And:
    parts: tuple["Query", ...]


@dataclass(frozen=True)
class Or:
    """With no parts, it matches nothing."""

    parts: tuple["Query", ...]


@dataclass(frozen=True)
class Not:
    part: "Query"


Query = Phrase | And | Or | Not


def wanted_phrases(query: Query, *, negated: bool = False) -> Iterator[str]:
    """Yield the phrases that count for a document rather than against it."""
    match query:
        case Phrase(text):
            if not negated:
                yield text
        case Not(part):
            yield from wanted_phrases(part, negated=not negated)
        case And(parts) | Or(parts):
            for part in parts:
                yield from wanted_phrases(part, negated=negated)
