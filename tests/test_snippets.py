"""A snippet shows why a document matched."""

import random

import pytest

from notifyidx.search.snippets import LENGTH, Highlighter


def snippet(text, *phrases):
    return Highlighter(phrases).snippet([(0, text.encode())])


def marked(result):
    return [result.text[start:end] for start, end in result.highlights]


@pytest.mark.parametrize("seed", range(5))
def test_the_match_is_marked_wherever_it_stands(seed):
    chance = random.Random(seed)
    filler = [
        "word ",
        "é ",
        "😀 ",
        "日本語。",
        "\n\n",
        "\t",
        "\x1b",
        "ß ",
        "-" * 70,
        "z" * 90 + " ",
    ]
    for _ in range(200):
        before, after = ("".join(chance.choices(filler, k=chance.randrange(90))) for _ in "ab")
        word = chance.choice(["Zürich", "ZURICH", "Zu\u0308rich"])
        result = snippet(f"{before}{word} {after}", "zurich")
        assert marked(result) == [word], (before, after)
        assert len(result.text) <= LENGTH + 4
        assert result.text.isprintable()


def test_the_passage_with_the_most_words_is_chosen():
    text = "red " + "filler " * 100 + "a red fox " + "filler " * 100
    result = snippet(text, "red", "fox")
    assert marked(result) == ["red", "fox"]
    assert result.text.startswith("… ") and result.text.endswith(" …")


def test_the_passage_with_the_most_words_is_chosen_when_one_word_is_common():
    text = ("the " + "filler " * 50) * 30 + "the fox"
    assert "fox" in marked(snippet(text, "the", "fox"))


def test_only_whole_words_and_whole_phrases_are_marked():
    assert marked(snippet("bred red, fox red hen", "red fox")) == ["red, fox"]
    assert marked(snippet("a b c", "a b", "b c")) == ["a b c"]


def test_without_a_match_the_start_is_shown():
    assert snippet("  first\r\nline ", "absent") == ("first line", [])
    assert Highlighter(["absent"]).snippet([]) == ("", [])
