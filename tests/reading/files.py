"""Makes documents, honest and hostile."""

import io
import struct
import zipfile
import zlib
from xml.sax.saxutils import escape

from PIL import Image

from gateway.content.documents.output import File, Wanted
from gateway.content.documents.reading import excerpt

WORD = " ".join(
    f'xmlns:{name}="http://schemas.openxmlformats.org/{space}"'
    for name, space in [
        ("w", "wordprocessingml/2006/main"),
        ("m", "officeDocument/2006/math"),
        ("a", "drawingml/2006/main"),
        ("wp", "drawingml/2006/wordprocessingDrawing"),
        ("r", "officeDocument/2006/relationships"),
    ]
)
SHEET = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SPREADSHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
OPEN_DOCUMENT = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{space}:1.0"'
    for name, space in [(name, name) for name in ("office", "text", "table", "style", "form")]
    + [("draw", "drawing"), ("fo", "xsl-fo-compatible")]
)


def read(data, name="", charset="", **wanted):
    """A file's text, from its reader called directly."""
    return excerpt(File(data, name, "application/octet-stream", charset), 0, 1_000_000, wanted=Wanted(**wanted))


def unzipped(data):
    package = zipfile.ZipFile(io.BytesIO(data))
    return {name: package.read(name) for name in package.namelist()}


def paragraph(text, before=""):
    return f"<w:p>{before}<w:r><w:t>{text}</w:t></w:r></w:p>"


def saved(document, *arguments):
    file = io.BytesIO()
    document.save(file, *arguments)
    return file.getvalue()


def zipped(entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=5) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def picture(size, kind="PNG", mode="RGB"):
    return saved(Image.new(mode, size, "white"), kind)


def relationships(targets):
    links = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONSHIP}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return (
        f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{links}</Relationships>'
    )


def content_types(types):
    parts = "".join(f'<Override PartName="{name}" ContentType="{kind}"/>' for name, kind in types.items())
    return f'<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">{parts}</Types>'


def docx(body, **parts):
    """`body` and each other part (header, footnotes, numbering...) are the XML inside its root."""
    return zipped(
        {
            "[Content_Types].xml": content_types({}),
            "_rels/.rels": relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": relationships({kind: f"{kind}.xml" for kind in parts}),
            "word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
            **{f"word/{kind}.xml": f"<w:{kind} {WORD}>{xml}</w:{kind}>" for kind, xml in parts.items()},
        }
    )


def xlsx(rows):
    """As Excel writes it, with the text in a shared table."""
    strings, lines = [], []
    for row in rows:
        cells = []
        for value in row:
            if isinstance(value, str):
                cells.append(f'<c t="s"><v>{len(strings)}</v></c>')
                strings.append(f"<si><t>{escape(value)}</t></si>")
            else:
                cells.append(f"<c><v>{value}</v></c>")
        lines.append(f"<row>{''.join(cells)}</row>")
    types = {"/xl/workbook.xml": "sheet.main", "/xl/sharedStrings.xml": "sharedStrings"}
    sheets = f'<sheets><sheet name="Data" sheetId="1" xmlns:r="{RELATIONSHIP}" r:id="worksheet"/></sheets>'
    return zipped(
        {
            "[Content_Types].xml": content_types({name: f"{SPREADSHEET_TYPE}.{t}+xml" for name, t in types.items()}),
            "_rels/.rels": relationships({"officeDocument": "xl/workbook.xml"}),
            "xl/_rels/workbook.xml.rels": relationships({"worksheet": "data.xml"}),
            "xl/workbook.xml": f"<workbook {SHEET}>{sheets}</workbook>",
            "xl/data.xml": f"<worksheet {SHEET}><sheetData>{''.join(lines)}</sheetData></worksheet>",
            "xl/sharedStrings.xml": f"<sst {SHEET}>{''.join(strings)}</sst>",
        }
    )


def open_document(kind, body, styles=""):
    """`kind` is text, spreadsheet or presentation."""
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": (
                '<manifest:manifest xmlns:manifest="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">'
                '<manifest:file-entry manifest:full-path="content.xml" manifest:media-type="text/xml"/>'
                "</manifest:manifest>"
            ),
            "content.xml": (
                f"<office:document-content {OPEN_DOCUMENT}><office:automatic-styles>{styles}"
                f"</office:automatic-styles><office:body><office:{kind}>{body}"
                f"</office:{kind}></office:body></office:document-content>"
            ),
        }
    )


def ods(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    lines = (f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows)
    return open_document("spreadsheet", f'<table:table table:name="Data">{"".join(lines)}</table:table>')


def old_xls(number_format, value, error_code, more=()):
    """Excel 97's records for one sheet with a number and an error, and `more` records. It is no compound file."""

    def record(kind, data):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<HHHHII", 0x600, kind, 0, 1997, 0, 0))

    def head(sheet_offset):
        return b"".join(
            [
                begin(5),
                record(0x41E, struct.pack("<HHB", 164, len(number_format), 0) + number_format.encode()),
                record(0xE0, struct.pack("<HH16x", 0, 164)),
                record(0x85, struct.pack("<IHBB", sheet_offset, 0, 3, 0) + b"Old"),
                record(0xA, b""),
            ]
        )

    cells = record(0x203, struct.pack("<HHHd", 0, 0, 0, value))
    cells += record(0x205, struct.pack("<HHHBB", 0, 1, 0, error_code, 1))
    cells += b"".join(record(*each) for each in more)
    return head(len(head(0))) + begin(0x10) + cells + record(0xA, b"")


def xlsb(number_format, value, error_code):
    """One sheet with a number in B3 and an error in C3."""

    def record(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(data)]) + data

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    one = struct.pack("<I", 1)
    sheet = record(156, bytes(4) + one + string("worksheet") + string("Binary"))
    formats = record(615, one) + record(44, struct.pack("<H", 164) + string(number_format)) + record(616)
    cells = record(0, struct.pack("<I13x", 2)) + record(5, struct.pack("<IId", 1, 0, value))
    size = record(148, struct.pack("<4I", 2, 2, 1, 2))
    cells += record(3, struct.pack("<IIB", 2, 0, error_code))
    return zipped(
        {
            "[Content_Types].xml": content_types({}),
            "_rels/.rels": relationships({"officeDocument": "xl/workbook.bin"}),
            "xl/_rels/workbook.bin.rels": relationships({"worksheet": "worksheets/sheet1.bin"}),
            "xl/workbook.bin": record(131) + record(143) + sheet + record(144) + record(132),
            "xl/styles.bin": formats + record(617, one) + record(47, struct.pack("<HH12x", 0, 164)) + record(618),
            "xl/worksheets/sheet1.bin": record(129) + size + record(145) + cells + record(146) + record(130),
        }
    )


def raw_pdf(*objects):
    """Objects are numbered from 1, and the first is the catalog."""
    data, offsets = b"%PDF-1.4\n", []
    for number, body in enumerate(objects, 1):
        offsets.append(len(data))
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    table = b"".join(b"%010d 00000 n \n" % offset for offset in offsets)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(data))
    return data + b"xref\n0 %d\n0000000000 65535 f \n" % size + table + trailer


def pdf_stream(content, entries=b""):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (entries, len(content), content)


def stuck_pdf():
    """An ordinary page, then one with two million pieces of text."""
    page = b"<</Type/Page/Parent 2 0 R/Contents %d 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Courier>>>>>>>>"
    return raw_pdf(
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 2/Kids[3 0 R 4 0 R]>>",
        page % 5,
        page % 6,
        pdf_stream(b"BT /F 9 Tf (Start) Tj ET"),
        pdf_stream(zlib.compress(b"BT /F 9 Tf (x) Tj ET " * 2_000_000), b"/Filter/FlateDecode"),
    )


def endless_pdf():
    """Each form draws the next ten times, so one page holds ten billion drawings."""
    forms = [
        pdf_stream(b"/F Do " * 10, b"/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</F %d 0 R>>>>" % (number + 1))
        for number in range(5, 15)
    ]
    return raw_pdf(
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
        b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</XObject<</F 5 0 R>>>>>>",
        pdf_stream(b"/F Do"),
        *forms,
        pdf_stream(b"", b"/Subtype/Form/BBox[0 0 9 9]"),
    )


def calendar(*lines, method="REQUEST"):
    event = ["BEGIN:VEVENT", "UID:1@example.org", *lines, "END:VEVENT"]
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", f"METHOD:{method}", *event, "END:VCALENDAR", ""])


def multipart(subtype, *parts, boundary="b"):
    """Each part is its headers, a blank line and its content."""
    body = "".join(f"--{boundary}\r\n{part}\r\n" for part in parts)
    return f'Content-Type: multipart/{subtype}; boundary="{boundary}"\r\n\r\n{body}--{boundary}--\r\n'


def mail(entity):
    return f"From: bob@example.org\r\nSubject: Hello\r\nMIME-Version: 1.0\r\n{entity}".encode()
