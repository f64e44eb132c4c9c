"""XLSX and XLSM, streamed row by row.

openpyxl's parts are driven one at a time, because `load_workbook` reads every shared string first, reads a whole
sheet that does not state its size, and fills the gaps between far-apart cells.
"""

import io
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from lxml import etree
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import COMMENTS_NS, SHARED_STRINGS

from gateway.content.documents import xlsb
from gateway.content.documents.archive import open_package
from gateway.content.documents.cells import show
from gateway.content.documents.output import File, Output, sheet, sheet_row

_STRICT_NAMESPACE = b"purl.oclc.org/ooxml"


def read(file: File) -> Output:
    if _STRICT_NAMESPACE in open_package(file.data).read("_rels/.rels"):
        yield from xlsb.read(file)  # calamine knows the strict form, and openpyxl does not
        return
    reader = ExcelReader(io.BytesIO(file.data), read_only=True, data_only=True, keep_links=False)
    reader.read_manifest()
    reader.read_workbook()
    book, archive = reader.wb, reader.archive
    apply_stylesheet(archive, book)
    formats = {index: _number_format(book, style.numFmtId) for index, style in enumerate(book._cell_styles)}
    table = reader.package.find(SHARED_STRINGS)
    name = table.PartName[1:] if table else ""
    strings = _SharedStrings(archive.open(name)) if name in reader.valid_files else ()
    for entry, link in reader.parser.find_sheets():
        if link.target not in reader.valid_files or "chartsheet" in link.Type:
            continue
        yield sheet(entry.name, hidden=entry.state != "visible")
        parser = _Parser(
            archive.open(link.target), strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for _, cells in parser.parse():
            parser.row_dimensions.clear()
            shown = ((cell["column"] - 1, show(cell["value"], formats.get(cell["style_id"], ""))) for cell in cells)
            if row := sheet_row(shown):
                yield row
        yield from _comments(reader, link.target)


def _comments(reader: Any, sheet_path: str) -> Iterator[str]:
    links = get_rels_path(sheet_path)
    for link in get_dependents(reader.archive, links).find(COMMENTS_NS) if links in reader.valid_files else ():
        if link.target in reader.valid_files:
            for _, item in etree.iterparse(reader.archive.open(link.target), tag="{*}comment", resolve_entities=False):
                yield f"Comment on {item.get('ref')}: {' '.join(_rich_text(item).split())}"


def _rich_text(item: Any) -> str:
    """Text under rPh is a pronunciation guide, which the sheet does not show."""
    return str(unescape("".join(t.text or "" for t in item.iter("{*}t") if not t.getparent().tag.endswith("rPh"))))


def _number_format(book: Any, number: int) -> str:
    if number < BUILTIN_FORMATS_MAX_SIZE:
        return str(BUILTIN_FORMATS.get(number, ""))
    return str(book._number_formats[number - BUILTIN_FORMATS_MAX_SIZE])


class _Parser(WorkSheetParser):  # type: ignore[misc]
    def parse_cell(self, element: Any) -> Any:
        """A program that writes formulas often stores no result. The formula says more than a blank."""
        cell = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and (formula := element.findtext(FORMULA_TAG)):
            cell["value"] = f"={formula}"
        return cell


class _SharedStrings:
    """Reads the string table only as far as cells have asked."""

    def __init__(self, source: IO[bytes]) -> None:
        self._unread = self._parse(source)
        self._strings: list[str] = []

    def __getitem__(self, index: int) -> str:
        self._strings.extend(islice(self._unread, max(index + 1 - len(self._strings), 0)))
        return self._strings[index]

    @staticmethod
    def _parse(source: IO[bytes]) -> Iterator[str]:
        for _, item in etree.iterparse(source, tag="{*}si", resolve_entities=False):
            yield _rich_text(item)
            item.clear()
            while item.getprevious() is not None:
                del item.getparent()[0]
