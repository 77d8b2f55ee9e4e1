import pytest

from extraction import properties_of, words_of
from notifyidx_handlers.filters import html_source
from notifyidx_handlers.filters.html import HtmlFilter


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("un<b>believ</b><a href=x>a</a><span>b</span><wbr>l<!-- c -->e", "unbelievable"),
        ("a<picture>b</picture><time>c</time><dd-x>d</dd-x>", "abcd"),
        ("a<p>b</p>c<DIV class=x>d</DIV>e<br>f<br/>g<hr>h<h2\n>i</h2>j", "a b c d e f g h i j"),
        ("a<table><tr><th>b<td>c<tr><td>d</table>e", "a b c d e"),
        ("<table><tr><td>a</td>\n<td>b</td></tr></table>\nc", "a b c"),
        ("<select><option>a<option>b</select><ul><li>c<li>d</ul>", "a b c d"),
        ("<nav>a</nav><noscript>b</noscript><footer>c&eacute;</footer>", "a b cé"),
        ("a <script>x</script><style>x</style><template><p>x</template><iframe>x</iframe>", "a"),
        ("<frameset><frame src=a></frameset>", ""),
    ],
)
def test_words_are_those_that_a_browser_shows(page, words):
    assert words_of(HtmlFilter, page.encode()) == words.split()


def test_properties_come_from_the_title_and_meta_elements():
    page = b"""<title> Annual\n report </title><meta NAME="Author" content="Ann">
        <meta name=description content="Money"><meta name=keywords content="a, b">
        <meta name=viewport content=x><meta name=author><meta><title>Second</title>"""
    assert properties_of(HtmlFilter, page) == [
        ("title", "Annual report"),
        ("author", "Ann"),
        ("subject", "Money"),
        ("keywords", "a, b"),
    ]


def test_an_icon_does_not_name_the_page():
    assert properties_of(HtmlFilter, b"<svg><title>Close</title></svg>") == []


@pytest.mark.parametrize(
    ("data", "charset"),
    [
        ("<meta charset=koi8-r>да".encode("koi8-r"), None),
        ("<meta charset=koi8-r>да".encode("cp1251"), "windows-1251"),
        ("<meta charset=utf-8>да".encode("utf-16"), None),
        ("да".encode("utf-8-sig"), None),
        ("да".encode("utf-8-sig"), "utf-8"),
    ],
)
def test_charsets_are_honoured(data, charset):
    assert words_of(HtmlFilter, data, charset) == ["да"]


def test_xhtml_syntax_loses_no_text():
    page = b"""<?xml version="1.0"?><html><head><title/><script src="a.js"/></head><body>
        <script><![CDATA[ hidden ]]></script><p>a <![CDATA[<b> c]]></p></body></html>"""
    assert words_of(HtmlFilter, page) == ["a", "<b>", "c"]


def test_deep_nesting_is_parsed_in_shallow_pieces():
    page = b"<div>a" * 50_000
    deepest = max(piece.count(b"<div>") for piece in html_source.pieces(page))
    assert deepest == html_source.TAGS_PER_PIECE
    assert words_of(HtmlFilter, page) == ["a"] * 50_000


def test_a_deeply_nested_template_is_not_parsed():
    page = b"a <template>" + b"<div>x" * 50_000 + b"</template>b"
    assert not any(b"<div>" in piece for piece in html_source.pieces(page))
    assert words_of(HtmlFilter, page) == ["a", "b"]


@pytest.mark.parametrize("tags_before_cut", range(12))
def test_a_cut_between_pieces_changes_no_word(tags_before_cut):
    padding = b"<wbr>" * (html_source.TAGS_PER_PIECE - tags_before_cut)
    page = b"""o<i>n</i>e<b> two</b><script>'<p>x'</script><!-- <p>x --><a title="<p>x>">
        three<table><tr><td>four<td>five</table><template><p>x</p></template>"""
    assert words_of(HtmlFilter, padding + page) == ["one", "two", "three", "four", "five"]
