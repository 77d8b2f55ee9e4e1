"""The search box's syntax: words, "phrases", AND, OR, NOT, -word and brackets.

People paste all sorts into a search box, so nothing here is a syntax error: a lone quote or
bracket is ignored, and an operator with nothing to work on is a word.
"""

import re
from typing import NamedTuple

from notifyidx.language.folding import fold
from notifyidx.model.errors import QueryError
from notifyidx.model.urls import name_bytes
from notifyidx.query.tree import And, Not, Or, Phrase, Query

MAX_LENGTH = 10_000
MAX_DEPTH = 50

_QUOTES = '"“”„'
_TOKEN = re.compile(
    rf"""(?P<minus>(?<![^\s(])-(?=[\w({_QUOTES}]))
       | [{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]
       | (?P<bracket>[()])
       | (?P<word>[^\s(){_QUOTES}]+)""",
    re.VERBOSE,
)
_OPERATORS = ("AND", "OR", "NOT")


class _Token(NamedTuple):
    kind: str
    """"text", a bracket or an operator."""
    text: str = ""


def parse_keywords(text: str, *, match_any: bool = False) -> Query:
    """With `match_any`, the text is free: any of its words or quoted phrases will do."""
    if len(text) > MAX_LENGTH:
        raise QueryError(f"the query has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if not text.strip():
        raise QueryError("the query is empty")
    tokens = _tokenise(text)
    if match_any:
        return Or(tuple(Phrase(token.text) for token in tokens if token.text))
    return _Parser(_drop_lone_brackets(tokens)).alternatives(depth=0) or Or(())


def _tokenise(text: str) -> list[_Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        if match["minus"]:
            tokens.append(_Token("NOT"))
        elif match["bracket"]:
            tokens.append(_Token(match["bracket"]))
        elif match["word"] in _OPERATORS:
            tokens.append(_Token(match["word"], match["word"]))
        elif fold(name_bytes(words := match["word"] or match["quoted"])).strip():
            tokens.append(_Token("text", words))
    return tokens


def _drop_lone_brackets(tokens: list[_Token]) -> list[_Token]:
    unclosed: list[int] = []
    lone = set()
    for position, token in enumerate(tokens):
        if token.kind == "(":
            unclosed.append(position)
        elif token.kind == ")" and unclosed:
            unclosed.pop()
        elif token.kind == ")":
            lone.add(position)
    lone.update(unclosed)
    return [token for position, token in enumerate(tokens) if position not in lone]


class _Parser:
    """NOT binds tighter than AND, and AND tighter than OR."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._remaining = [_Token(")"), *reversed(tokens)]

    def alternatives(self, depth: int) -> Query | None:
        """Parse up to the closing bracket, and past it."""
        if depth > MAX_DEPTH:
            raise QueryError(f"the query's brackets are nested more than {MAX_DEPTH} deep")
        alternatives: list[list[Query]] = [[]]
        while (token := self._remaining.pop()).kind != ")":
            joins = bool(alternatives[-1]) and self._remaining[-1].kind != ")"
            if token.kind == "OR" and joins:
                alternatives.append([])
            elif not (token.kind == "AND" and joins) and (operand := self._operand(token, depth)):
                alternatives[-1].append(operand)
        parts = [
            all_of[0] if len(all_of) == 1 else And(tuple(all_of))
            for all_of in alternatives
            if all_of
        ]
        return Or(tuple(parts)) if len(parts) > 1 else next(iter(parts), None)

    def _operand(self, token: _Token, depth: int) -> Query | None:
        negated = False
        while token.kind == "NOT" and self._remaining[-1].kind != ")":
            negated = not negated
            token = self._remaining.pop()
        if token.kind == "(":
            operand = self.alternatives(depth + 1)
        else:
            operand = Phrase(token.text) if token.text else None
        return Not(operand) if negated and operand else operand
