"""XLS. xlrd gives the cells and their formats. Text boxes and comments are read from the records ([MS-XLS])."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import olefile
import xlrd
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from gateway.content.documents.cells import built_in_format, formatter, show
from gateway.content.documents.output import LOCKED, TOP_ROWS, Extent, File, Output, Row, Wanted, sheet, sheet_row
from gateway.content.documents.runs import PLAIN, Look, marked

_BEGIN, _END, _OBJECT, _TEXT_OBJECT, _CONTINUE = 0x809, 0xA, 0x5D, 0x1B6, 0x3C
_WORKSHEET, _COMMENT = b"\x10\x00", b"\x19\x00"
_HEAD = struct.Struct("<HH")


def read(file: File) -> Output:
    records = _workbook_stream(file.data)
    try:
        book = xlrd.open_workbook(
            file_contents=records, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" not in str(error):
            raise
        yield LOCKED
        return
    if file.wanted.extent:
        yield Extent(sheets=tuple((table.name, _length(table)) for table in book))
    boxes = None
    for table in book:
        yield sheet(table.name, hidden=bool(table.visibility))
        if file.wanted.has_sheet(table.name):
            yield from _rows(book, table, file.wanted)
            boxes = _text_boxes(records) if boxes is None else boxes
            yield from boxes[table.number]
            for (row, column), note in table.cell_note_map.items():
                yield f"Comment on {xlrd.cellname(row, column)}: {' '.join(note.text.split())}"
        book.unload_sheet(table.number)


def _workbook_stream(data: bytes) -> bytes:
    """Old exporters write the records bare. xlrd's own unpacking refuses compound files that Excel opens."""
    if not data.startswith(olefile.MAGIC):
        return data
    compound = olefile.OleFileIO(io.BytesIO(data))
    return bytes(compound.openstream("Workbook" if compound.exists("Workbook") else "Book").read())


def _length(table: Any) -> int:
    return next((row + 1 for row in reversed(range(table.nrows)) if any(v != "" for v in table.row_values(row))), 0)


def _rows(book: Any, table: Any, wanted: Wanted) -> Iterator[Row]:
    filled = 0
    for index in range(table.nrows):
        if wanted.rows and filled >= TOP_ROWS and index + 1 < wanted.rows.start:
            continue
        cells = (
            (column, _text(book, cell, table.rich_text_runlist_map.get((index, column), [])))
            for column, cell in enumerate(table.row(index))
            if cell.value != ""
        )
        if text := sheet_row(cells):
            filled += 1
            yield Row(index + 1, text)


def _text(book: Any, cell: Any, font_changes: list[tuple[int, int]]) -> str:
    style = book.xf_list[cell.xf_index] if cell.xf_index < len(book.xf_list) else None
    if cell.ctype == xlrd.XL_CELL_ERROR:
        text = str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        text = show(bool(cell.value))
    elif cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        key = style.format_key if style else 0
        code = (key in book.format_map and book.format_map[key].format_str) or built_in_format(key)
        text = formatter(code, MAC_EPOCH if book.datemode else WINDOWS_EPOCH)(cell.value)
    else:
        text = str(cell.value)
    look = _look(book, style.font_index) if style else PLAIN
    if look is PLAIN and not font_changes:
        return text
    changes = [(0, look), *((start, _look(book, font)) for start, font in font_changes), (len(text), PLAIN)]
    return marked((text[start:end], own) for (start, own), (end, _) in pairwise(changes))


def _look(book: Any, font_index: int) -> Look:
    font = book.font_list[font_index] if font_index < len(book.font_list) else None
    if font is None or not (font.struck_out or font.escapement):
        return PLAIN
    return Look(bool(font.struck_out), {1: 1, 2: -1}.get(font.escapement, 0))


def _text_boxes(data: bytes) -> defaultdict[int, list[str]]:
    """By the index of their sheet. A box's text lies in the records that continue it."""
    boxes: defaultdict[int, list[str]] = defaultdict(list)
    position, depth, index, missing, is_comment = 0, 0, -1, 0, False
    while position + _HEAD.size <= len(data):
        kind, length = _HEAD.unpack_from(data, position)
        start = position + _HEAD.size
        position = start + length
        if kind == _BEGIN:
            index += depth == 0 and data[start + 2 : start + 4] == _WORKSHEET
            depth += 1
        elif kind == _END:
            depth -= 1
        elif kind == _OBJECT:
            is_comment = data[start + 4 : start + 6] == _COMMENT
        elif kind == _TEXT_OBJECT and not is_comment:
            if missing := int.from_bytes(data[start + 10 : start + 12], "little"):
                boxes[index].append("Text box: ")
        elif kind == _CONTINUE and missing and boxes[index]:
            is_wide = data[start : start + 1] == b"\x01"
            text = data[start + 1 : position].decode("utf-16-le" if is_wide else "latin-1", "replace")[:missing]
            boxes[index][-1] += text.replace("\n", " ")
            missing -= len(text)
    return boxes
