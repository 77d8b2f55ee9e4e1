"""What a query finds, and what a hit shows."""

import os
import random
import threading
import unicodedata
from urllib.parse import unquote_to_bytes, urlsplit

import pytest

from harness import Installation
from sample_documents import docx, pdf

LONG_PATH = "/".join(["d" * 200] * 6) + "/" + "n" * 250 + ".txt"
ODD_NAMES = [os.fsdecode(b"caf\xe9.txt"), "two\nlines.txt", "100%20.txt", "a#b?c.txt", " -+&=\\"]
DOCUMENTS = {
    "ab": "red fox",
    "ba": "fox, red",
    "ac": "red hen",
    "c": "grey hen and chick",
    "japanese": "これは大切なデータベースのデータです。",
    "scattered": "デモのメーター",
    "german": "😀 Größe 😀 der Straße in Zürich",
    "languages": "C++ and C# in the well-known O’Brien book, mail bob@example.org",
    "letter": "plain C only",
    "long": f"before {'x' * 300} after {'я' * 200}",
    "far": "filler words here\n" * 20_000 + "the needle lies far down " + "tail " * 500,
    unicodedata.normalize("NFD", "Résumé データ.txt"): "nothing",
    LONG_PATH: "abyss",
    "page.html": "<title>Tide tables</title><p>ebb &amp; <b>flow</b> &lt;i&gt;</p>",
    "leave 2027.docx": docx("parental leave is long", title="Leave", author="Ann Émile"),
    "scan.pdf": pdf("first sheet", "second invoice"),
    **dict.fromkeys(["abc/in.txt", "abc/deep/in.txt", "abc.txt", "abcd/out.txt"], "scoped"),
    **dict.fromkeys(ODD_NAMES, "oddity"),
    **{f"{name}d/in": "nested" for name in ODD_NAMES},
    **{f"pages/{number}": "paged" for number in range(35)},
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    site = Installation(tmp_path_factory.mktemp("library"))
    for name, content in DOCUMENTS.items():
        site.write(name, content)
    try:
        yield site.start()
    finally:
        site.stop()
    assert "Traceback" not in site.log.read_text()


def marked(hit):
    return [hit["snippet"][start:end] for start, end in hit["highlights"]]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("RED", "ab ac ba"),
        ("red fox", "ab ba"),
        ("red AND fox", "ab ba"),
        ('"red fox"', "ab"),
        ("“red fox”", "ab"),
        ("fox OR chick", "ab ba c"),
        ("red NOT fox", "ac"),
        ("red AND NOT fox", "ac"),
        ('red -"red fox"', "ac ba"),
        ("red fox OR grey hen", "ab ba c"),
        ("red (fox OR hen)", "ab ac ba"),
        ("hen NOT (red OR fox)", "c"),
        ("hen and chick", "c"),
        ("(red fox", "ab ba"),
        ('red "fox', "ab ba"),
        ("red - fox !!!", "ab ba"),
        ("re", ""),
        ("?!", ""),
        ("大切なデータ", "japanese"),
        ("データ です", "japanese"),
        ("ﾃﾞｰﾀﾍﾞｰｽ", "japanese"),
        ("strasse zurich", "german"),
        ("c++", "languages"),
        ("C#", "languages"),
        ("o'brien well-known bob@example.org", "languages"),
        pytest.param("x" * 300, "long", id="a long word"),
        pytest.param("я" * 200, "long", id="a long Cyrillic word"),
        pytest.param("x" * 299, "", id="most of a long word"),
        ("tide ebb", "page.html"),
        ("invoice", "scan.pdf"),
    ],
)
def test_a_query_finds_these(library, query, names):
    assert library.find(query) == names.split()


def test_any_word_will_do_with_match_any_and_more_rank_higher(library):
    hits = library.search("grey chick red", match="any")["hits"]
    assert len(hits) == 4
    assert hits[0]["title"] == "c"


def test_pasted_junk_is_never_an_error(library):
    chance = random.Random(1)
    pieces = [*"()\"“-+*:\\%#'\0\n\udcff😀\u0301デ ", "AND", " OR ", " NOT ", "red", "c++", "Q1"]
    for _ in range(300):
        query = "x " + "".join(chance.choices(pieces, k=chance.randint(1, 12)))
        assert library.request("GET", "/v1/search", q=query)[0] == 200, ascii(query)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "q"),
        ({"q": " "}, "empty"),
        ({"q": "a" * 10_001}, "limit"),
        ({"q": "a", "limit": 1001}, "limit"),
        ({"q": "a", "limit": "ten"}, "limit"),
        ({"q": "a", "limit": 10**30}, "limit"),
        ({"q": "a", "offset": -1}, "offset"),
        ({"q": "a", "match": "some"}, "match"),
        ({"q": "a", "scope": "abc"}, "absolute"),
        ({"q": "a", "principle": "uid:1"}, "principal"),
        ({"q": "a", "principal": "alice"}, "user:NAME"),
        ({"q": "a", "as": "no such user"}, "no such user"),
    ],
)
def test_a_wrong_call_gets_a_problem_document(library, parameters, cause):
    status, problem = library.request("GET", "/v1/search", **parameters)
    assert status == problem["status"] == 400
    assert cause in problem["detail"]


def test_a_hit_has_the_documented_fields(library):
    path = library.share / "leave 2027.docx"
    os.utime(path, (0, 1798880400))
    library.sync()
    hit = {
        "url": path.as_uri(),
        "path": str(path),
        "link": None,
        "source": "share",
        "title": "Leave",
        "author": "Ann Émile",
        "modified": "2027-01-02T09:00:00Z",
        "size": path.stat().st_size,
        "content_type": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        "snippet": "parental leave is long",
        "highlights": [[0, 8]],
    }
    assert library.search("parental emile") == {
        "total": 1,
        "total_is_exact": True,
        "suggestion": None,
        "incomplete": [],
        "hits": [hit],
        "facets": {},
    }


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("grosse ZURICH", ["Größe", "Zürich"]),
        ("大切なデータ", ["大切なデータ"]),
        ('"needle lies"', ["needle lies"]),
        ("chick NOT fox", ["chick"]),
        ("c++", ["C++"]),
        ("o'brien", ["O’Brien"]),
        ("flow", ["flow"]),
    ],
)
def test_highlights_count_code_points(library, query, words):
    (hit,) = library.search(query)["hits"]
    assert marked(hit) == words
    assert len(hit["snippet"]) < 300


def test_a_snippet_is_plain_text(library):
    assert library.search("flow")["hits"][0]["snippet"] == "ebb & flow <i>"


def test_the_url_of_an_odd_name_leads_back_to_it(library):
    urls = [hit["url"] for hit in library.search("oddity")["hits"]]
    paths = [os.fsdecode(unquote_to_bytes(urlsplit(url).path)) for url in urls]
    assert sorted(paths) == sorted(str(library.share / name) for name in ODD_NAMES)
    for item in urls + paths:
        assert library.call("GET", "/v1/explain", url=item)["indexed"], item
    for name in ODD_NAMES:
        assert library.search("nested", scope=library.share / f"{name}d")["total"] == 1


def test_a_name_in_nfd_matches_a_query_in_nfc(library):
    assert library.find("résumé データ") == [unicodedata.normalize("NFD", "Résumé データ.txt")]


def test_a_long_path_is_indexed(library):
    assert library.find("abyss") == library.find("n" * 250) == [LONG_PATH]


def test_folders_are_not_hits(library):
    assert library.find("abcd") == []


def test_a_scope_covers_only_what_is_inside_the_folder(library):
    folder = library.share / "abc"
    for scope in (folder, f"{folder}/", folder.as_uri(), folder / "deep/.."):
        assert library.find("scoped", scope=scope) == ["abc/deep/in.txt", "abc/in.txt"]
    assert len(library.find("scoped", scope="/")) == 4
    assert library.find("scoped", scope=library.share / "missing") == []


def test_pages_of_equal_hits_neither_overlap_nor_skip(library):
    pages = [library.search("paged", offset=offset) for offset in range(0, 50, 10)]
    assert [(page["total"], len(page["hits"])) for page in pages] == [
        (35, count) for count in (10, 10, 10, 5, 0)
    ]
    assert len({hit["url"] for page in pages for hit in page["hits"]}) == 35
    assert library.search("paged", offset=2**31 - 1)["hits"] == []


def test_the_total_is_exact_up_to_ten_thousand(site):
    for number in range(10_000):
        (site.share / f"walrus {number}").touch()
    site.start()
    results = site.search("walrus")
    assert (results["total"], results["total_is_exact"]) == (10_000, True)
    site.write("one more", "walrus")
    site.sync()
    results = site.search("walrus", limit=1000)
    assert (results["total"], results["total_is_exact"]) == (10_000, False)
    assert len(results["hits"]) == 1000


def test_no_search_fails_or_misses_a_steady_file_during_heavy_writing(site):
    steady = [f"steady{number}.txt" for number in range(5)]
    for name in steady:
        site.write(name, "walrus")
    site.start()
    done = threading.Event()

    def churn():
        number = 0
        while not done.is_set() or number < 1000:
            path = site.write(f"busy/{number % 7}/{number % 90}.txt", f"narwhal {number} " * 200)
            if number % 5 == 0:
                path.unlink()
            number += 1

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        for _ in range(100):
            assert site.names(site.search("walrus")) == steady
            urls = [hit["url"] for hit in site.search("narwhal")["hits"]]
            assert len(urls) == len(set(urls))
    finally:
        done.set()
        writer.join()
    assert len(site.find("narwhal")) == len(list(site.share.glob("busy/*/*")))


def test_names_mean_the_same_in_a_locale_that_is_not_utf8(site):
    site.environment.update(LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0")
    for name in ("Büro/café.txt", "Müll/a.txt"):
        site.write(name, "walrus")
    site.configure(exclude=["Müll/"])
    site.start()
    site.write("Büro/thé.txt", "walrus")
    assert site.find("walrus") == ["Büro/café.txt", "Büro/thé.txt"]
