"""Which filter reads a document."""

import io

import pytest

from notifyidx.gather.routing import Router
from notifyidx_handlers.filters.charsets import read_text
from sample_documents import docx, pdf


@pytest.mark.parametrize(
    ("name", "declared", "head", "filter"),
    [
        ("a.txt", "Text/HTML; charset=utf-8", pdf("a"), "html"),
        ("a.txt", "application/octet-stream", pdf("a"), "pdf"),
        ("a.pdf", None, docx("a"), "docx"),
        ("A.HTM", None, b"words", "html"),
        ("a.txt", None, b"<html><p>a", "text"),
        ("page", None, b"<!DOCTYPE html><p>a", "html"),
        ("README", None, b"words", "text"),
        (".pdf", None, b"words", "text"),
        ("a.jpg", None, b"\xff\xd8\xff\xe0\0\x10JFIF", None),
        ("empty", None, b"", None),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_document_goes_to_this_filter(name, declared, head, filter):
    assert Router({}).route(name, declared, head).filter == filter


def test_an_override_outranks_all_else_and_an_extensions_comes_first():
    router = Router({"dat": "html", "application/pdf": "none"})
    assert router.route("a.DAT", "application/pdf", pdf("a")).filter == "html"
    assert router.route("a.txt", None, pdf("a")).filter is None


def test_a_declared_charset_is_passed_on():
    assert Router({}).route("a", 'text/plain; Charset="KOI8-R"', b"a").charset == "koi8-r"


@pytest.mark.parametrize(
    "charset", ["binary", "unknown-8bit", "", "hex", "rot13", "idna", "undefined"]
)
def test_a_meaningless_charset_counts_as_none(charset):
    content = "plain café".encode()
    route = Router({}).route("a", f"text/plain; charset={charset}", content)
    assert (route.charset, read_text(io.BytesIO(content), route.charset)) == (None, "plain café")
