"""Compiles the query tree for Xapian. No user's text reaches Xapian's own parser."""

from typing import NamedTuple

import xapian

from notifyidx.index.fields import Terms
from notifyidx.model.urls import name_bytes
from notifyidx.query.tree import And, Not, Or, Phrase, Query, wanted_phrases

_Query = xapian.Query


class CompiledQuery(NamedTuple):
    query: xapian.Query
    wanted_terms: list[bytes]
    has_alternatives: bool


def compile_query(tree: Query, terms: Terms) -> CompiledQuery:
    phrases: dict[str, list[bytes]] = {}
    has_alternatives = False

    def compile_part(part: Query) -> xapian.Query:
        nonlocal has_alternatives
        match part:
            case Phrase(text):
                words = phrases[text] = terms.of_phrase(name_bytes(text))
                return _Query(_Query.OP_PHRASE, words)
            case Or(parts):
                has_alternatives = True
                return _Query(_Query.OP_OR, [compile_part(either) for either in parts])
            case Not():
                return compile_part(And((part,)))
            case And(parts):
                wanted = [compile_part(each) for each in parts if not isinstance(each, Not)]
                unwanted = [compile_part(each.part) for each in parts if isinstance(each, Not)]
                everything = _Query(_Query.OP_SCALE_WEIGHT, _Query.MatchAll, 0)
                return _Query(
                    _Query.OP_AND_NOT,
                    _Query(_Query.OP_AND, wanted) if wanted else everything,
                    _Query(_Query.OP_OR, unwanted),
                )

    query = compile_part(tree)
    wanted_terms = dict.fromkeys(term for text in wanted_phrases(tree) for term in phrases[text])
    return CompiledQuery(query, list(wanted_terms), has_alternatives)
