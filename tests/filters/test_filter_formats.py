import re
import subprocess
import sys
import zipfile

import pytest

from notifyidx.model import HEAD_SIZE
from notifyidx_handlers.filters.docx import DocxFilter
from notifyidx_handlers.filters.html import HtmlFilter
from notifyidx_handlers.filters.pdf import PdfFilter
from notifyidx_handlers.filters.text import TextFilter
from sample_documents import docx, docx_parts, pdf, zipped

FILTERS = (DocxFilter, HtmlFilter, PdfFilter, TextFilter)
FORMATS = [known for filter_class in FILTERS for known in filter_class.formats]


def stored(parts):
    return zipped(parts, zipfile.ZIP_STORED)


def matches(kind, data):
    patterns = {known.extensions[0]: getattr(known, kind) for known in FORMATS}
    head = data[:HEAD_SIZE]
    return [name for name, rule in patterns.items() if rule and re.match(rule, head, re.DOTALL)]


SIGNATURES = {
    "pdf": (pdf("text"), ["pdf"]),
    "prose about pdf": (b"It starts with %PDF-1.7\n1 0 obj", []),
    "prose starting like pdf": (b"%PDF-1.7 is the header", []),
    "docx": (docx("text"), ["docx"]),
    "docx in another order": (zipped(dict(reversed(docx_parts("").items()))), ["docx"]),
    "zip holding docx": (stored({"a.docx": docx("text")}), []),
    "xlsx holding docx": (stored({"[Content_Types].xml": "", "xl/a.docx": docx("text")}), []),
    "pptx": (zipped({"[Content_Types].xml": "", "ppt/presentation.xml": ""}), []),
    "odt": (stored({"mimetype": "application/vnd.oasis.opendocument.text"}), []),
    "zip with a word folder": (zipped({"word/": "", "word/list.txt": "a"}), []),
}
RESEMBLANCES = {
    "short text": ("café\n".encode(), ["txt"]),
    "long text": (b"line\r\n" * 9000, ["txt"]),
    "utf-16": ("text".encode("utf-16"), ["txt"]),
    "binary": (b"text\0\1", []),
    "page": (b"<!-- saved -->\n<!DOCTYPE html>\n<p>a", ["html", "txt"]),
    "prose about html": (b"Begin with <html>", ["txt"]),
    "pdf after junk": (b"\0junk" + pdf("text"), ["pdf"]),
}


@pytest.mark.parametrize("case", SIGNATURES)
def test_signatures(case):
    data, expected = SIGNATURES[case]
    assert matches("signature", data) == expected


@pytest.mark.parametrize("case", RESEMBLANCES)
def test_resemblances(case):
    data, expected = RESEMBLANCES[case]
    assert matches("resembles", data) == expected


def test_no_extension_is_claimed_twice():
    extensions = [extension for known in FORMATS for extension in known.extensions]
    assert len(extensions) == len(set(extensions))


def test_importing_the_filters_loads_no_heavy_library():
    modules = ", ".join(filter_class.__module__ for filter_class in FILTERS)
    program = (
        f"import sys; old = set(sys.modules); import {modules}; print(*sys.modules.keys() - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"chardet", "selectolax", "lxml", "pypdfium2", "zipfile"} & set(loaded)
