"""Plain text, and the formats that read well enough as plain text."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from notifyidx.model import Chunk, Filter, FilterError, Format, Text
from notifyidx_handlers.filters.charsets import read_text, refuse_the_rest

_WIDE_BYTE_ORDER_MARK = rb"\xff\xfe|\xfe\xff|\x00\x00\xfe\xff"
# Binary formats give themselves away early, so the first kilobyte decides.
_TEXT_BYTE = rb"[\a-\r\x1a\x1b -~\x80-\xff]"
_NO_ODD_CONTROLS = _TEXT_BYTE + rb"{1,1024}+(?:\Z|(?<=.{1024}))"

# Left in, the `31m` of a colour code would become part of the next word.
_BINARY_SPAN = 1024
_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;]*+[mK]|\(B)")


class TextFilter(Filter):
    """Yields the whole document as it is written, with uniform line ends."""

    formats = (
        Format(
            "text/plain",
            ("txt", "text", "log", "ini", "cfg", "conf", "properties"),
            resembles=_WIDE_BYTE_ORDER_MARK + b"|" + _NO_ODD_CONTROLS,
        ),
        Format("text/markdown", ("md", "markdown")),
        Format("text/x-rst", ("rst",)),
        Format("text/x-asciidoc", ("adoc", "asciidoc")),
        Format("text/x-tex", ("tex", "bib")),
        Format("text/csv", ("csv",)),
        Format("text/tab-separated-values", ("tsv",)),
        Format("application/json", ("json",)),
        Format("application/x-ndjson", ("jsonl", "ndjson")),
        Format("application/yaml", ("yaml", "yml")),
        Format("application/toml", ("toml",)),
        Format("application/sql", ("sql",)),
        Format("text/css", ("css",)),
        Format("text/javascript", ("js", "mjs", "cjs", "jsx")),
        Format("text/x-c", ("c", "h")),
        Format("text/x-c++", ("cc", "cpp", "cxx", "hh", "hpp")),
        Format("text/x-csharp", ("cs",)),
        Format("text/x-diff", ("diff", "patch")),
        Format("text/x-go", ("go",)),
        Format("text/x-java", ("java",)),
        Format("text/x-kotlin", ("kt", "kts")),
        Format("text/x-lua", ("lua",)),
        Format("text/x-msdos-batch", ("bat", "cmd")),
        Format("text/x-perl", ("pl", "pm")),
        Format("text/x-php", ("php",)),
        Format("text/x-powershell", ("ps1",)),
        Format("text/x-python", ("py", "pyi")),
        Format("text/x-ruby", ("rb",)),
        Format("text/x-rust", ("rs",)),
        Format("text/x-shellscript", ("sh", "bash", "zsh")),
        Format("text/x-swift", ("swift",)),
        Format("text/x-typescript", ("ts", "tsx")),
    )

    def extract(self, content: BinaryIO, charset: str | None) -> Iterator[Chunk]:
        text = read_text(content, charset)
        # Further on, NULs may be only what a crash left in a log.
        if "\0" in text[:_BINARY_SPAN]:
            raise FilterError("not text: it holds binary data")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if "\x1b" in text:
            text = _COLOUR_CODE.sub("", text)
        yield Text(text)
        refuse_the_rest(content)
