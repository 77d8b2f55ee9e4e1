import pytest

from extraction import chunks_of, properties_of, words_of
from notifyidx.model import FilterError, Text
from notifyidx_handlers.filters.pdf import PdfFilter
from sample_documents import pdf

WIDGET = "/Type /Annot /Subtype /Widget /Rect [0 0 90 20]"


def test_each_page_is_a_chunk():
    chunks = chunks_of(PdfFilter, pdf("first café\nline", "", "last"))
    assert list(chunks) == [Text("first café\nline"), Text("last")]


def test_a_word_hyphenated_at_the_line_end_is_rejoined():
    document = pdf("a well-known inter-\nnational firm")
    assert words_of(PdfFilter, document) == ["a", "well-known", "international", "firm"]


def test_properties():
    properties = {"title": "Отчёт", "author": "Ann", "subject": "Money", "keywords": "a, b"}
    assert dict(properties_of(PdfFilter, pdf("text", **properties))) == properties


def test_an_annotation_is_read_once():
    document = pdf(
        "page",
        page_entries="/Annots [4 0 R 5 0 R null]",
        objects=[
            "<< /Subtype /Text /Rect [0 0 9 9] /Contents (remark) /Popup 5 0 R >>",
            "<< /Subtype /Popup /Rect [0 0 9 9] /Contents (remark) /Parent 4 0 R >>",
        ],
    )
    assert words_of(PdfFilter, document) == ["page", "remark"]


def test_form_values_are_read_but_not_the_states_of_buttons():
    document = pdf(
        "page",
        catalog="/AcroForm << /Fields [4 0 R 6 0 R] >>",
        page_entries="/Annots [5 0 R 6 0 R]",
        objects=[
            "<< /FT /Tx /T (name) /V (inherited) /Kids [5 0 R] >>",
            f"<< {WIDGET} /Parent 4 0 R >>",
            f"<< {WIDGET} /FT /Btn /T (box) /V /Off >>",
        ],
    )
    assert words_of(PdfFilter, document) == ["page", "inherited"]


def test_a_widget_without_a_form_is_read():
    document = pdf("page", page_entries=f"/Annots [<< {WIDGET} /FT /Tx /V (orphan) >>]")
    assert words_of(PdfFilter, document) == ["page", "orphan"]


def test_bookmarks_are_read_even_in_a_loop():
    document = pdf(
        "page",
        catalog="/Outlines << /First 4 0 R >>",
        objects=["<< /Title (chapter) /First 5 0 R >>", "<< /Title (section) /Next 4 0 R >>"],
    )
    assert words_of(PdfFilter, document) == ["page", "chapter", "section"]


@pytest.mark.parametrize("handler", ["Standard", "Adobe.PubSec"])
def test_an_encrypted_file_is_refused(handler):
    key = "ab" * 32
    encryption = f"/Encrypt << /Filter /{handler} /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >>"
    with pytest.raises(FilterError, match=r"^encrypted: "):
        words_of(PdfFilter, pdf("secret", trailer=encryption))


@pytest.mark.parametrize("data", [b"no PDF at all", pdf("text")[:60]], ids=["other", "cut"])
def test_a_damaged_file_is_refused(data):
    with pytest.raises(FilterError, match=r"^damaged: "):
        words_of(PdfFilter, data)


def test_a_lost_page_does_not_cost_the_others():
    chunks = chunks_of(PdfFilter, pdf("lost", "kept").replace(b"[4 0 R", b"[9 0 R"))
    assert next(chunks) == Text("kept")
    with pytest.raises(FilterError, match=r"^damaged: 1 of 2 pages"):
        next(chunks)
