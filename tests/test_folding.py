"""Text folds to the same words however it is spelt, and each word leads back to its place."""

import random
import re
import unicodedata

import pytest

from notifyidx.language.folding import MAX_WORD_BYTES, fold, original_offset, split_long_words

WORDS = ["plain", "Größe", "ÉCOLE", "e\u0301te\u0301", "ﬁn", "İz", "ΟΔΟΣ", "co\u00adop", "ｗｉｄｅ"]
WORDS += ["c++", "デ", "テ\u3099", "한", "हिन्दी", "Ёж", "42"]
GAPS = [" ", ", ", "\n", "—", "\u00a0", " 😀 ", "™ ", "’", "。"]


def words(text):
    return fold(text.encode()).decode().split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße ÉCOLE ﬁn", "strasse ecole fin"),
        ("snake_case well-known Acme™", "snake case well known acme"),
        ("C++ f# count++", "c++ f# count"),
        ("co\u00adop", "coop"),
        ("新しいPC", "新 し い pc"),
    ],
)
def test_text_folds_to_these_words(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize("seed", range(5))
def test_each_folded_word_leads_back_to_its_original(seed):
    chance = random.Random(seed)
    for _ in range(100):
        originals = chance.choices(WORDS, k=8)
        text = "".join(word + chance.choice(GAPS) for word in originals)
        assert words(unicodedata.normalize("NFD", text)) == words(text)
        data = text.encode()
        spans = [
            (original_offset(data, word.start()), original_offset(data, word.end(), is_end=True))
            for word in re.finditer(rb"[^ ]+", fold(data))
        ]
        assert [data[start:end].decode() for start, end in spans] == originals


@pytest.mark.parametrize("letter", "xя𐐨")
def test_long_words_are_cut_between_characters(letter):
    for length in range(50, 520):
        pieces = split_long_words((letter * length).encode()).split()
        assert max(map(len, pieces)) <= MAX_WORD_BYTES
        assert "".join(piece.decode() for piece in pieces) == letter * length
