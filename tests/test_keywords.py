"""The search box's syntax."""

import random

import pytest

from notifyidx.model.errors import QueryError
from notifyidx.query.keywords import parse_keywords
from notifyidx.query.tree import And, Not, Or, Phrase, wanted_phrases

A, B, C = map(Phrase, "abc")


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a b OR c", Or((And((A, B)), C))),
        ("a (b OR c)", And((A, Or((B, C))))),
        ("NOT a b", And((Not(A), B))),
        ("a -(b OR c)", And((A, Not(Or((B, C)))))),
        ("NOT NOT a", A),
        ('"a OR b"', Phrase("a OR b")),
        ("a-b", Phrase("a-b")),
        ("a or b", And((A, Phrase("or"), B))),
        ("a OR", And((A, Phrase("OR")))),
        (') a ( "', A),
        ("() !", Or(())),
    ],
)
def test_a_query_parses_to_this_tree(text, tree):
    assert parse_keywords(text) == tree


def holds(tree, present):
    match tree:
        case Phrase(text):
            return text in present
        case Not(part):
            return not holds(part, present)
        case And(parts):
            return all(holds(part, present) for part in parts)
        case Or(parts):
            return any(holds(part, present) for part in parts)


def expression(chance, depth):
    if not depth:
        return chance.choice("abc")
    form = chance.choice(["{} AND {}", "{} OR {}", "NOT {}", "({})"])
    return form.format(expression(chance, depth - 1), expression(chance, depth - 1))


def test_operators_bind_as_they_do_in_python():
    chance = random.Random(1)
    for _ in range(300):
        text = expression(chance, 4)
        for present in ("", "a", "b", "c", "ab", "ac", "bc", "abc"):
            expected = eval(text.lower(), {name: name in present for name in "abc"})
            assert holds(parse_keywords(text), present) == expected, text


def test_junk_never_costs_a_word():
    chance = random.Random(2)
    for _ in range(2000):
        junk = chance.choices(["(", ")", '"', "AND", "OR", "-", "*", "\udcff", "\0"], k=6)
        junk.insert(chance.randrange(7), "walrus")
        assert "walrus" in " ".join(wanted_phrases(parse_keywords(" ".join(junk)))), junk


@pytest.mark.parametrize("text", [" ", "a" * 10_001, "(" * 999 + "a" + ")" * 999], ids=len)
def test_a_query_past_a_limit_is_refused(text):
    with pytest.raises(QueryError):
        parse_keywords(text)
