import random

import pytest

from extraction import text_of
from notifyidx.model import FilterError
from notifyidx_handlers.filters.text import TextFilter

FRENCH = "Le garçon a déjà mangé sa crème brûlée à côté de la fenêtre.\nIl était très content.\n"
RUSSIAN = "Вчера вечером мы долго гуляли по городу и говорили о новой работе.\n"
JAPANESE = "昨日は友達と一緒に図書館へ行って、新しい本を借りました。\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_the_way_of_saving_does_not_change_the_text(encoding, line_end):
    assert text_of(TextFilter, FRENCH.replace("\n", line_end).encode(encoding)) == FRENCH


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        (JAPANESE, "shift_jis"),
        (JAPANESE, "iso2022_jp"),
    ],
)
def test_legacy_encodings_are_detected(text, encoding):
    assert text_of(TextFilter, text.encode(encoding)) == text


@pytest.mark.parametrize("filler", ["Nothing but plain words here.\n", "10,20,30\n"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [("é", "utf-8"), (FRENCH, "utf-16-le")],
)
def test_letters_deep_in_ascii_decide_the_encoding(filler, text, encoding):
    padding = filler * (1_100_000 // len(filler))
    data = (padding + text + padding).encode(encoding)
    assert text_of(TextFilter, data)[len(padding) : -len(padding)] == text


@pytest.mark.parametrize(
    "text",
    ["é", "a", "日本", "a\x1bb", "é\x1b", "one\ftwo", "end\x1a", "a +AGEAYg- b", "~{<:Ky2;S{#,~}"],
)
def test_short_or_odd_utf8_is_not_misread(text):
    assert text_of(TextFilter, text.encode()) == text


def test_colour_codes_do_not_join_words():
    assert text_of(TextFilter, b"\x1b[1;31mERROR\x1b(B\x1b[m disk") == "ERROR disk"


def test_a_declared_charset_is_honoured():
    assert text_of(TextFilter, "да".encode("koi8-r"), "KOI8-R") == "да"
    assert text_of(TextFilter, "\ufeffyes".encode(), "utf-8") == "yes"


@pytest.mark.parametrize(
    "junk",
    [random.Random(1).randbytes(4096), bytes(4096), b"\x89PNG\r\n\x1a\n" + bytes(range(256))],
    ids=["random", "zeros", "image"],
)
def test_binary_content_is_refused(junk):
    with pytest.raises(FilterError, match=r"^not text: "):
        text_of(TextFilter, junk)
