import random

import pytest

from extraction import chunks_of, properties_of, words_of
from notifyidx.model import FilterError, Text
from notifyidx_handlers.filters import office_package
from notifyidx_handlers.filters.docx import DocxFilter
from sample_documents import (
    NAMESPACES,
    OFFICE_RELATIONSHIPS,
    docx,
    docx_parts,
    paragraph,
    run,
    zipped,
)

OLE_HEADER = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(512, b"\0")


def words_of_body(body, linked=None):
    return words_of(DocxFilter, zipped(docx_parts(body, linked)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{run('un')}\n<w:proofErr/><w:hyperlink>{run('broken')}</w:hyperlink>", "unbroken"),
        (f"{run('a')}<w:r><w:tab/></w:r>{run('b')}<w:r><w:br/></w:r>{run('c')}", "a b c"),
        (f"{run('e')}<w:r><w:noBreakHyphen/></w:r>{run('mail')}", "e-mail"),
        (f"{run('re')}<w:del><w:r><w:br/><w:delText>x</w:delText></w:r></w:del>{run('d')}", "red"),
        (f"<w:moveFrom>{run('old')}</w:moveFrom><w:ins>{run('new')}</w:ins>", "new"),
        (f"<w:r><w:instrText>PAGEREF x</w:instrText></w:r>{run('result')}", "result"),
    ],
    ids=["runs", "breaks", "hyphen", "deleted", "moved", "field"],
)
def test_a_paragraph_reads_as_word_shows_it(content, words):
    assert words_of_body(f"<w:p>{content}</w:p>") == words.split()


def test_table_cells_are_separate():
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in "ab")
    assert words_of_body(f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>") == ["a", "b"]


def test_a_text_box_is_read_once_and_splits_no_word():
    box = f"<w:txbxContent>{paragraph('box')}</w:txbxContent>"
    choices = f"<mc:Choice>{box}</mc:Choice>" * 2 + f"<mc:Fallback>{box}</mc:Fallback>"
    anchor = f"<w:r><mc:AlternateContent>{choices}</mc:AlternateContent></w:r>"
    assert words_of_body(f"<w:p>{run('an')}{anchor}{run('chor')}</w:p>") == ["box", "anchor"]


def test_linked_parts_are_read():
    kinds = ["header", "footer", "footnotes", "endnotes", "comments"]
    linked = {kind: paragraph(kind) for kind in kinds} | {
        "chart": "<c:strCache><c:pt><c:v>label</c:v></c:pt></c:strCache>"
        "<c:numCache><c:pt><c:v>4.4000004</c:v></c:pt></c:numCache>",
        "diagramData": "<a:p><a:r><a:t>shape</a:t></a:r></a:p>",
        "glossaryDocument": paragraph("placeholder"),
    }
    assert words_of_body(paragraph("body"), linked) == ["body", *kinds, "label", "shape"]


def test_strict_documents_are_read():
    strict = "http://purl.oclc.org/ooxml"
    parts = {
        name: xml.replace(NAMESPACES["w"], f"{strict}/wordprocessingml/main").replace(
            OFFICE_RELATIONSHIPS, f"{strict}/officeDocument/relationships"
        )
        for name, xml in docx_parts(paragraph("body"), {"header": paragraph("top")}).items()
    }
    assert words_of(DocxFilter, zipped(parts)) == ["body", "top"]


def test_properties():
    properties = {"title": "R&D", "author": "Zoë", "subject": "Money", "keywords": "a, b"}
    assert dict(properties_of(DocxFilter, docx("text", **properties))) == properties


def test_a_body_of_many_blocks_is_read_whole():
    words = [f"wörd{number}" for number in range(10_000)]
    assert words_of(DocxFilter, docx(*words)) == words


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (OLE_HEADER + "EncryptedPackage".encode("utf-16-le"), "encrypted: "),
        (OLE_HEADER + "WordDocument".encode("utf-16-le"), "damaged: an OLE file"),
        (docx("text")[:-40], "damaged: not a readable zip"),
        (zipped({"notes.txt": "text"}), "damaged: word/document.xml is missing"),
        (zipped(docx_parts("<w:p>")), "damaged: word/document.xml: "),
    ],
    ids=["encrypted", "Word 97", "cut", "plain zip", "bad XML"],
)
def test_a_refusal_names_the_cause(data, cause):
    with pytest.raises(FilterError, match=f"^{cause}"):
        words_of(DocxFilter, data)


def test_a_broken_part_does_not_cost_the_others():
    parts = docx_parts(paragraph("body"), {"header": "<w:p>", "footer": paragraph("bottom")})
    chunks = chunks_of(DocxFilter, zipped(parts))
    assert [next(chunks), next(chunks)] == [Text("body"), Text("bottom")]
    with pytest.raises(FilterError, match=r"^damaged: word/header\.xml"):
        next(chunks)


def test_an_entity_cannot_pull_in_a_file(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    parts = docx_parts("<w:p><w:r><w:t>&file;</w:t></w:r></w:p>")
    doctype = f'<!DOCTYPE d [<!ENTITY file SYSTEM "{secret.as_uri()}">]>'
    parts["word/document.xml"] = doctype + parts["word/document.xml"]
    with pytest.raises(FilterError, match="declares a DTD"):
        next(chunks_of(DocxFilter, zipped(parts)))


def test_xml_past_the_limit_is_refused_unread_but_images_do_not_count(monkeypatch):
    monkeypatch.setattr(office_package, "UNPACKED_LIMIT", 2**20)
    with pytest.raises(FilterError, match=r"^too large: .* 1 MiB"):
        next(chunks_of(DocxFilter, docx("first", " " * 2**20)))
    illustrated = docx_parts(paragraph("text")) | {"word/media/blank.bmp": bytes(2**21)}
    assert words_of(DocxFilter, zipped(illustrated)) == ["text"]


def test_random_damage_raises_only_filter_errors():
    chance = random.Random(1)
    intact = docx("text", title="title")
    refusals = 0
    for _ in range(1000):
        data = bytearray(intact)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            words_of(DocxFilter, data)
        except FilterError:
            refusals += 1
    assert refusals
