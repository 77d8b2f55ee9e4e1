"""Prepares HTML source, in UTF-8, so that the parser's own text extraction is right and fast."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_WORD_BREAKING_TAGS = """
    address article aside blockquote br button caption center dd desc details dialog dir div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr iframe img input
    legend li listing main marquee menu nav ol optgroup option p pre q rt search section select
    summary svg table td text textarea th tr ul xmp
"""

TAGS_PER_PIECE = 8192
"""Parsing takes time in the square of the nesting depth, and a piece nests no deeper than this."""


def _any_of(names: Iterable[str]) -> str:
    """A pattern for any of the names in either case.

    Shared prefixes and `[aA]` make it several times faster than `a|b|c` with IGNORECASE.
    """
    branches = [
        f"[{initial}{initial.upper()}]{_any_of(name[1:] for name in group)}" if initial else ""
        for initial, group in groupby(sorted(names, reverse=True), key=lambda name: name[:1])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


_UNSPACED_BREAK = re.compile(
    rf"<(?<!\s<)(?=/?+{_any_of(_WORD_BREAKING_TAGS.split())}(?:[\s/]|>(?!\s)))".encode()
)

# Everything inside which a cut would change the meaning of what follows.
_TEXT_AND_TAG = rb"""
    [^<]*+ (?! <(?i:template)[\s>] )
    (?: <!-- (?: -?> | .*? (?: --!?> | \Z ) )
      | <(?=[iInNsStTxX])
        (?i: (?P<raw>script|style|textarea|title|iframe|noembed|noframes|xmp) (?=[\s>])
             .*? (?: </(?P=raw) [^>]*+ >? | \Z ) )
      | </?[a-zA-Z] [^>=]*+ (?>(?: = \s*+ (?: "[^"]*+"? | '[^']*+'? | [^\s>]*+ ) [^>=]*+ )*) >?
      | <[!?] [^>]*+ >?
      | < | \Z
    )
"""
# A template can be neither cut nor left to nest without limit, so it ends a piece and is dropped.
_PIECE = re.compile(
    rb"( (?>%b){0,%d} [^<]*+ ) (?i: <template[\s>] .*? (?: </template\s*+> | \Z ) )?"
    % (_TEXT_AND_TAG, TAGS_PER_PIECE),
    re.DOTALL | re.VERBOSE,
)

_EMPTY_RAW_TEXT_ELEMENT = re.compile(rb"<(?:script|style|title|textarea|iframe)\b[^<>]*+(?<=/)>")
_CDATA_SECTION = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)


def without_xml_syntax(source: bytes) -> bytes:
    """Rewrite the two forms of XHTML that make an HTML parser lose text."""
    if not source.startswith(b"<?xml") and b"/1999/xhtml" not in source[:1024]:
        return source
    source = _EMPTY_RAW_TEXT_ELEMENT.sub(b"", source)
    # Only `<x` is escaped, as `</script>` must still end a script whose section is left open.
    return _CDATA_SECTION.sub(lambda found: re.sub(rb"<(?!/s)", b"&lt;", found[1]), source)


def with_word_breaks(source: bytes) -> bytes:
    """Put a space before each tag that ends a word, unless there is one beside it.

    This costs a quarter of what it does to insert text nodes into the parsed tree.
    """
    return _UNSPACED_BREAK.sub(b" <", source)


def pieces(source: bytes) -> Iterator[bytes]:
    """Cut a page between tags into documents whose texts, joined, are the page's text."""
    # A page that closes most of its tags is shallow, and one built to cheat meets the time limit.
    if len(source) < 3 * TAGS_PER_PIECE or _is_mostly_closed(source):
        yield source
        return
    for piece in _PIECE.finditer(source):
        # A parser drops the white space that comes before the body.
        yield b"<body>" + piece[1] if piece.start() else piece[1]


def _is_mostly_closed(source: bytes) -> bool:
    tags = source.count(b"<")
    return tags <= TAGS_PER_PIECE or tags - 2 * source.count(b"</") <= TAGS_PER_PIECE
