"""XLSB. calamine gives the values; their number formats, which it drops, are read from the records ([MS-XLSB])."""

import io
import posixpath
import struct
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from gateway.content.documents.archive import open_package
from gateway.content.documents.cells import show
from gateway.content.documents.output import File, Output, sheet, sheet_row

_ROW, _FORMAT, _STYLE, _SHEET, _BEGIN_CELL_STYLES = 0, 44, 47, 156, 617
_NUMBER_CELLS = (2, 5, 9)


def read(file: File) -> Output:
    package = open_package(file.data)
    paths = _sheet_paths(package) if "xl/styles.bin" in package.namelist() else {}
    styles = _style_formats(package.read("xl/styles.bin")) if paths else {}
    book = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
    for entry in book.sheets_metadata:
        if entry.typ != SheetTypeEnum.WorkSheet:
            continue
        yield sheet(entry.name, hidden=entry.visible != SheetVisibleEnum.Visible)
        formats = _cell_formats(package.read(paths[entry.name]), styles) if entry.name in paths else {}
        table = book.get_sheet_by_name(entry.name, load_merged_cells=False)
        if table.start is None:
            continue
        # Rows are counted from the top of the sheet, but columns from the first one in use.
        rows: Iterator[Any] = table.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows):
            cells = (
                (
                    column,
                    value.value if isinstance(value, CellError) else show(value, formats.get((number, column), "")),
                )
                for column, value in enumerate(values, table.start[1])
                if value != ""
            )
            if row := sheet_row(cells):
                yield row


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0

    def number() -> int:
        nonlocal position
        value = 0
        for shift in (0, 7, 14, 21):
            byte = data[position]
            position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    while position < len(data):
        kind, length = number(), number()
        yield kind, data[position : position + length]
        position += length


def _string(record: bytes, start: int) -> tuple[str, int]:
    """A counted UTF-16 string, and where it ends."""
    end = start + 4 + 2 * int.from_bytes(record[start : start + 4], "little")
    return record[start + 4 : end].decode("utf-16-le", "replace"), end


def _sheet_paths(package: zipfile.ZipFile) -> dict[str, str]:
    links = etree.fromstring(package.read("xl/_rels/workbook.bin.rels"), etree.XMLParser(resolve_entities=False))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target")).lstrip("/") for link in links}
    paths = {}
    for kind, record in _records(package.read("xl/workbook.bin")):
        if kind == _SHEET:
            link, end = _string(record, 8)
            if link in targets:
                paths[_string(record, end)[0]] = targets[link]
    return paths


def _style_formats(data: bytes) -> dict[int, str]:
    formats = dict(BUILTIN_FORMATS)
    styles: list[str] = []
    for kind, record in _records(data):
        if kind == _FORMAT:
            formats[int.from_bytes(record[:2], "little")] = _string(record, 2)[0]
        elif kind == _BEGIN_CELL_STYLES:
            styles = []  # those before it are named styles, which cells do not refer to
        elif kind == _STYLE:
            styles.append(formats.get(int.from_bytes(record[2:4], "little"), "General"))
    return {index: style for index, style in enumerate(styles) if style != "General"}


def _cell_formats(data: bytes, styles: dict[int, str]) -> dict[tuple[int, int], str]:
    formats, row = {}, 0
    for kind, record in _records(data) if styles else ():
        if kind == _ROW:
            row = int.from_bytes(record[:4], "little")
        elif kind in _NUMBER_CELLS:
            column, style = struct.unpack_from("<II", record)
            if found := styles.get(style & 0xFFFFFF):
                formats[row, column] = found
    return formats
