"""Reads a PDF through PDFium, which is loaded by importing this module."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import BinaryIO

import pypdfium2
from pypdfium2 import raw as pdfium

from notifyidx.model import Chunk, FilterError, Property, Text

BOOKMARK_DEPTH = 64

_FIELDS_WITH_TEXT = (
    pdfium.FPDF_FORMFIELD_TEXTFIELD,
    pdfium.FPDF_FORMFIELD_COMBOBOX,
    pdfium.FPDF_FORMFIELD_LISTBOX,
)


def read_pdf(content: BinaryIO) -> Iterator[Chunk]:
    """Yield all that can be read. Pages that cannot are reported at the end."""
    with closing(_open(content)) as document:
        document.init_forms()
        for key in ("Title", "Author", "Subject", "Keywords"):
            if value := _string_from(pdfium.FPDF_GetMetaText, document, key.encode()).strip():
                yield Property(key.lower(), value)

        lost_pages = []
        for index in range(len(document)):
            try:
                with closing(document[index]) as page:
                    texts = [_page_text(page), *_annotation_texts(document, page)]
            except pypdfium2.PdfiumError:
                lost_pages.append(index + 1)
            else:
                yield from (Text(text) for text in texts if text)

        for bookmark in document.get_toc(max_depth=BOOKMARK_DEPTH):
            if title := _string_from(pdfium.FPDFBookmark_GetTitle, bookmark):
                yield Text(title)

        if lost_pages:
            raise FilterError(
                f"damaged: {len(lost_pages)} of {len(document)} pages cannot be read, "
                f"first page {lost_pages[0]}"
            )


def _open(content: BinaryIO) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_PASSWORD:
            raise FilterError("encrypted: the PDF needs a password") from error
        if error.err_code == pdfium.FPDF_ERR_SECURITY:
            raise FilterError("encrypted: the PDF uses an unsupported security scheme") from error
        raise FilterError("damaged: not a readable PDF") from error


def _page_text(page: pypdfium2.PdfPage) -> str:
    with closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
    # PDFium puts one of these in place of a hyphen and the line end after it.
    return text.replace("\ufffe", "").replace("\x02", "").replace("\r\n", "\n")


def _annotation_texts(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        if not annotation:
            continue
        try:
            subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
            if subtype == pdfium.FPDF_ANNOT_WIDGET:
                yield _field_value(document, annotation)
            # A pop-up repeats the annotation that it belongs to.
            elif subtype != pdfium.FPDF_ANNOT_POPUP:
                yield _string_from(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _field_value(document: pypdfium2.PdfDocument, widget: object) -> str:
    form = document.formenv
    if not form:
        # Merging PDFs often drops the form but keeps its filled-in widgets.
        if pdfium.FPDFAnnot_GetValueType(widget, b"V") != pdfium.FPDF_OBJECT_STRING:
            return ""
        return _string_from(pdfium.FPDFAnnot_GetStringValue, widget, b"V")
    if pdfium.FPDFAnnot_GetFormFieldType(form, widget) not in _FIELDS_WITH_TEXT:
        return ""
    return _string_from(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)


def _string_from(getter: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's UTF-16 getters: once for the size in bytes, once for the string."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
