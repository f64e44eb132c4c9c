"""XLSB. calamine gives the values; their number formats, which it drops, are read from the records ([MS-XLSB])."""

import io
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from gateway.content.documents.cells import built_in_format, rules_out, show
from gateway.content.documents.output import Extent, File, Output, Row, sheet, sheet_row
from gateway.content.documents.package import Package, PackagePart

_ROW, _FORMAT, _STYLE, _SHEET, _BEGIN_CELL_STYLES = 0, 44, 47, 156, 617
_NUMBER_CELLS = (2, 5, 9)


def read(file: File) -> Output:
    workbook = Package(file.data).main()
    parts = _sheet_parts(workbook)
    styles_part = workbook.first("styles") or workbook.package.part("xl/styles.bin")
    styles = _style_formats(styles_part.data()) if styles_part else {}
    book = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
    entries = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    if file.wanted.extent:
        ends = ((entry.name, book.get_sheet_by_name(entry.name, load_merged_cells=False).end) for entry in entries)
        yield Extent(sheets=tuple((name, end[0] + 1 if end else 0) for name, end in ends))
    for entry in entries:
        yield sheet(entry.name, hidden=entry.visible != SheetVisibleEnum.Visible)
        if not file.wanted.has_sheet(entry.name):
            continue
        table = book.get_sheet_by_name(entry.name, load_merged_cells=False)
        if table.start and not rules_out(file.wanted.words, chain.from_iterable(table.iter_rows()), styles.values()):
            yield from _rows(table, _cell_formats(parts[entry.name].data(), styles) if entry.name in parts else {})


def _rows(table: Any, formats: dict[tuple[int, int], str]) -> Iterator[Row]:
    # calamine counts rows from the top of the sheet, but columns from the first one in use.
    for index, values in enumerate(table.iter_rows(preserve_errors=True)):
        cells = (
            (column, value.value if isinstance(value, CellError) else show(value, formats.get((index, column), "")))
            for column, value in enumerate(values, table.start[1])
            if value != ""
        )
        if text := sheet_row(cells):
            yield Row(index + 1, text)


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


def _sheet_parts(workbook: PackagePart) -> dict[str, PackagePart]:
    parts = {}
    for kind, record in _records(workbook.data()):
        if kind == _SHEET:
            link, end = _string(record, 8)
            if part := workbook.linked(link):
                parts[_string(record, end)[0]] = part
    return parts


def _style_formats(data: bytes) -> dict[int, str]:
    formats: dict[int, str] = {}
    styles: list[str] = []
    for kind, record in _records(data):
        if kind == _FORMAT:
            formats[int.from_bytes(record[:2], "little")] = _string(record, 2)[0]
        elif kind == _BEGIN_CELL_STYLES:
            styles = []  # those before it are named styles, which cells do not refer to
        elif kind == _STYLE:
            number = int.from_bytes(record[2:4], "little")
            styles.append(formats.get(number) or built_in_format(number))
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
