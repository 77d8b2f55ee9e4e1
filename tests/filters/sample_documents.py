"""Builds small PDF and Word documents for tests."""

import io
import zipfile
from xml.sax.saxutils import escape

NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "c": "http://schemas.openxmlformats.org/drawingml/2006/chart",
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "dc": "http://purl.org/dc/elements/1.1/",
    "cp": "http://schemas.openxmlformats.org/package/2006/metadata/core-properties",
}
OFFICE_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"


def pdf(*pages, catalog="", page_entries="", trailer="", objects=(), **properties):
    """A PDF with one page for each text, which must fit Windows-1252.

    `properties` are `title`, `author` and so on. The other arguments are PDF syntax, and `objects`
    are numbered from 4.
    """
    first_page = 4 + len(objects)
    kids = " ".join(f"{first_page + 2 * index} 0 R" for index in range(len(pages)))
    info = " ".join(f"/{name.title()} {pdf_string(value)}" for name, value in properties.items())
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    bodies = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        f"<< {info} >>",
        *objects,
    ]
    for text in pages:
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.splitlines())
        stream = f"BT /F 12 Tf 14 TL 72 720 Td {lines} ET"
        bodies.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(bodies) + 2} 0 R"
            f" /Resources << /Font << /F {font} >> >> {page_entries} >>"
        )
        bodies.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")

    file = "%PDF-1.7\n%\xe2\xe3\xcf\xd3\n"
    table = f"xref\n0 {len(bodies) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer\n<< /Size {len(bodies) + 1} /Root 1 0 R /Info 3 0 R {trailer} >>\n"
    return f"{file}{table}{end}startxref\n{len(file)}\n%%EOF\n".encode("latin-1")


def pdf_string(text):
    return f"<feff{text.encode('utf-16-be').hex()}>"


def docx(*paragraphs, **properties):
    """A Word document with these paragraphs. `properties` are `title`, `author` and so on."""
    return zipped(docx_parts("".join(map(paragraph, paragraphs)), **properties))


def docx_parts(body, linked=None, **properties):
    """A document's parts by name. `linked` maps kinds of relationship to their parts' content."""
    linked = linked or {}
    tags = {
        "title": "dc:title",
        "author": "dc:creator",
        "subject": "dc:subject",
        "keywords": "cp:keywords",
    }
    core = "".join(
        f"<{tags[name]}>{escape(value)}</{tags[name]}>" for name, value in properties.items()
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{PACKAGE}/content-types"><Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            '<Default Extension="xml" ContentType="application/xml"/>'
            '<Override PartName="/word/document.xml" ContentType="application/'
            'vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>'
        ),
        "_rels/.rels": _relationships(
            {
                f"{OFFICE_RELATIONSHIPS}/officeDocument": "word/document.xml",
                f"{PACKAGE}/relationships/metadata/core-properties": "/docProps/core.xml",
            }
        ),
        "word/document.xml": _part("w:document", f"<w:body>{body}</w:body>"),
        "word/_rels/document.xml.rels": _relationships(
            {f"{OFFICE_RELATIONSHIPS}/{kind}": f"{kind}.xml" for kind in linked}
        ),
        **{f"word/{kind}.xml": _part(f"w:{kind}", xml) for kind, xml in linked.items()},
        "docProps/core.xml": _part("cp:coreProperties", core),
    }


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def run(text):
    return f'<w:r><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def zipped(parts, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            # A bare ZipInfo has a fixed date, so the same parts give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def _part(root, content):
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    return f"<{root} {declarations}>{content}</{root}>"


def _relationships(targets):
    links = "".join(
        f'<Relationship Id="r{number}" Type="{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items())
    )
    return f'<Relationships xmlns="{PACKAGE}/relationships">{links}</Relationships>'
