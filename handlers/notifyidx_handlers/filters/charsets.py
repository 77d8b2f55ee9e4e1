"""Names the encoding of a document's bytes, for the formats that are text underneath."""

import re
import string

from notifyidx.model import FilterError

_DECLARATION = re.compile(rb'(?:charset|coding) ?[=:"]', re.IGNORECASE)
_DECLARATION_SPAN = 4096
"""How far chardet looks for a `<meta charset>` or the like."""

_CONTEXT = 128
"""The ASCII kept on each side of other bytes. Less hides the language, more hides the script."""
_LONG_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])[\0-\x7f]{%d,}+" % (4 * _CONTEXT))
_NOT_LETTERS = f"{string.digits}{string.punctuation}\t\n\r".encode()
_LETTERS_ONLY = bytes.maketrans(_NOT_LETTERS, b" " * len(_NOT_LETTERS))

# Bell, backspace, DOS's end mark and escape, but not the escapes that switch ISO 2022 sets.
_TERMINAL_CONTROLS = bytes.maketrans(b"\a\b\x1a", b"   ")
_TERMINAL_ESCAPE = re.compile(rb"\x1b(?![$(](?!B\x1b\[))")


def encoding_of(data: bytes, declared: str | None) -> str:
    """The Python codec for `data`: the declared one if there is such a codec, else chardet's."""
    if declared and _is_text_codec(declared):
        return declared

    import chardet

    evidence = _evidence(data)
    verdict = chardet.detect(
        evidence,
        # By default it stops after 200,000 bytes.
        max_bytes=len(evidence) + 1,
        # Ordinary ASCII, such as `+AGE-` or `~{`, can pass for these.
        exclude_encodings=("utf-7", "hz"),
        prefer_superset=True,
        compat_names=False,
    )
    if verdict["encoding"] is None:
        raise FilterError(f"not text: the content looks like {verdict['mime_type']}")
    return verdict["encoding"]


def decode(data: bytes, encoding: str) -> str:
    """The text without its byte order mark. A stray byte costs one character, not the document."""
    return data.decode(encoding, "replace").removeprefix("\ufeff")


def _is_text_codec(name: str) -> bool:
    # Stores also declare things like `binary` and `unknown-8bit`.
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def _evidence(data: bytes) -> bytes:
    """What chardet is shown: `data` without two things that are known to mislead it."""
    # It weighs code pages on the first 16 KB only, where ASCII drowns the few letters that tell.
    if not data.isascii():
        if _DECLARATION.search(data, 0, _DECLARATION_SPAN):
            return data
        data = _LONG_ASCII_RUN.sub(_ends_of_run, data)
    # It takes text for binary once 1% of it is control characters, as in a coloured log.
    data = data.translate(_TERMINAL_CONTROLS)
    return _TERMINAL_ESCAPE.sub(b" ", data) if b"\x1b" in data else data


def _ends_of_run(found: re.Match[bytes]) -> bytes:
    run = found[0]
    # Cutting a multiple of four bytes keeps UTF-16 and UTF-32 in step.
    ends = run[: _CONTEXT + len(run) % 4] + run[-_CONTEXT:]
    # Columns of figures resemble no language. The first byte may end a multi-byte character.
    return ends[:1] + ends[1:].translate(_LETTERS_ONLY)
