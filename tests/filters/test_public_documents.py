"""Real files from other projects' test suites. They are kept outside the repository."""

import json
import unicodedata
from pathlib import Path

import pytest

from extraction import chunks_of
from notifyidx.model import FilterError, Property
from notifyidx_handlers.filters.docx import DocxFilter
from notifyidx_handlers.filters.html import HtmlFilter
from notifyidx_handlers.filters.pdf import PdfFilter
from notifyidx_handlers.filters.text import TextFilter

DOCUMENTS = Path(__file__).resolve().parents[3] / "shared" / "samples" / "documents"
FILTER_OF_SUFFIX = {
    f".{extension}": filter_class
    for filter_class in (DocxFilter, HtmlFilter, PdfFilter, TextFilter)
    for known in filter_class.formats
    for extension in known.extensions
}
OUT_OF_REACH = {"pdf-31.pdf": "needs OCR", "docx-13.docx": "needs embedded documents"}


def cases():
    listing = DOCUMENTS / "expected.jsonl"
    for line in listing.read_text("utf-8").splitlines() if listing.exists() else ():
        case = json.loads(line)
        name = case["file"]
        if Path(name).suffix in FILTER_OF_SUFFIX:
            marks = [pytest.mark.xfail(reason=OUT_OF_REACH[name])] if name in OUT_OF_REACH else []
            yield pytest.param(case, id=name, marks=marks)


def folded(text):
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{SOFT HYPHEN}", "")


@pytest.mark.skipif(not DOCUMENTS.exists(), reason="the public documents are not at hand")
@pytest.mark.parametrize("case", list(cases()))
def test_a_public_document_gives_its_words_and_properties(case):
    path = DOCUMENTS / "files" / case["file"]
    extraction = chunks_of(FILTER_OF_SUFFIX[path.suffix], path.read_bytes())
    if case["outcome"] == "encrypted":
        with pytest.raises(FilterError, match=r"^encrypted: "):
            list(extraction)
        return
    chunks = list(extraction)
    text = folded(" ".join(chunk[-1] for chunk in chunks))
    assert [word for word in case["words"] if folded(word) not in text] == []
    for name in case.keys() & {"title", "author"}:
        assert Property(name, case[name]) in chunks
