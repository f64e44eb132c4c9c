"""Makes the documents that are attached to the sample mail."""

import io
from collections.abc import Iterable, Sequence

from openpyxl import Workbook
from pypdf import PaperSize, PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject, NumberObject, TextStringObject


def pdf(*pages: Iterable[str]) -> bytes:
    """A PDF with these pages, each given as its lines of text."""
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for lines in pages:
        page = writer.add_blank_page(*PaperSize.A4)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F1=font))
        content = ContentStream(None, writer)
        content.operations = [
            ([], b"BT"),
            ([NameObject("/F1"), NumberObject(11)], b"Tf"),
            ([NumberObject(16)], b"TL"),
            ([NumberObject(60), NumberObject(790)], b"Td"),
            *(([TextStringObject(line)], b"'") for line in lines),
            ([], b"ET"),
        ]
        page.replace_contents(content)
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def spreadsheet(title: str, rows: Iterable[Sequence[object]]) -> bytes:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    for row in rows:
        sheet.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def _dictionary(**entries: object) -> DictionaryObject:
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})
