"""XLS. xlrd gives the cells and their formats. Text boxes and comments are read from the records ([MS-XLS])."""

import io
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import olefile
import xlrd
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from gateway.content.documents.cells import built_in_format, formatter, rules_out, show
from gateway.content.documents.output import LOCKED, TOP_ROWS, Extent, File, Output, Row, Wanted, sheet, sheet_row
from gateway.content.documents.runs import PLAIN, Look, marked

_BEGIN, _END, _OBJECT, _TEXT_OBJECT, _CONTINUE, _NOTE = 0x809, 0xA, 0x5D, 0x1B6, 0x3C, 0x1C
_UNUSED = 0xFFFF
_BLANKED = frozenset(
    {_OBJECT, _TEXT_OBJECT, _NOTE, 0xEC}  # drawings
    | {0x1B8, 0x800}  # links
    | {0x17, 0x18, 0x23, 0x1AE}  # names, and references to other workbooks
    | {0x7D, 0x92, 0xE5, 0x293, 0x1B0, 0x1B1}  # column widths, the palette, merged cells, named and conditional styles
    | {0x5C}  # the author
)
_OF_INTEREST = _BLANKED | {_BEGIN, _END, _CONTINUE}
_WORKSHEET, _COMMENT = b"\x10\x00", b"\x19\x00"
_NUMBERS = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)
_HEAD = struct.Struct("<HH")


def read(file: File) -> Output:
    records = bytearray(_workbook_stream(file.data))
    drawings = _take_drawings(records)
    try:
        book = xlrd.open_workbook(
            file_contents=bytes(records), formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" not in str(error):
            raise
        yield LOCKED
        return
    if file.wanted.extent:
        yield Extent(sheets=tuple((table.name, _length(table)) for table in book))
    for table in book:
        yield sheet(table.name, hidden=bool(table.visibility))
        if file.wanted.has_sheet(table.name):
            yield from _rows(book, table, file.wanted)
            yield from drawings[table.number]
        book.unload_sheet(table.number)


def _workbook_stream(data: bytes) -> bytes:
    """The workbook's records, out of their compound file unless an old exporter wrote them bare.

    xlrd's own unpacking refuses compound files that Excel opens.
    """
    if not data.startswith(olefile.MAGIC):
        return data
    compound = olefile.OleFileIO(io.BytesIO(data))
    return bytes(compound.openstream("Workbook" if compound.exists("Workbook") else "Book").read())


def _length(table: Any) -> int:
    return next((row + 1 for row in reversed(range(table.nrows)) if any(v != "" for v in table.row_values(row))), 0)


def _rows(book: Any, table: Any, wanted: Wanted) -> Iterator[Row]:
    values = (value for index in range(table.nrows) for value in table.row_values(index))
    if rules_out(wanted.words, values, (known.format_str or "" for known in book.format_map.values())):
        return
    filled, style = 0, cache(partial(_style, book))
    for index in range(table.nrows):
        if wanted.rows and filled >= TOP_ROWS and index + 1 < wanted.rows.start:
            continue
        cells = []
        for column, (kind, value) in enumerate(zip(table.row_types(index), table.row_values(index), strict=True)):
            if value != "":
                show_number, look = style(table.cell_xf_index(index, column))
                text = show_number(value) if kind in _NUMBERS else _text(kind, value)
                if (font_changes := table.rich_text_runlist_map.get((index, column), ())) or look is not PLAIN:
                    text = _marked(book, text, look, font_changes)
                cells.append((column, text))
        if text := sheet_row(cells):
            filled += 1
            yield Row(index + 1, text)


def _style(book: Any, index: int) -> tuple[Callable[[float], str], Look]:
    """The function that shows a number in a cell of this style, and the look of its font."""
    style = book.xf_list[index] if index < len(book.xf_list) else None
    key = style.format_key if style else 0
    code = (key in book.format_map and book.format_map[key].format_str) or built_in_format(key)
    look = _look(book, style.font_index) if style else PLAIN
    return formatter(code, MAC_EPOCH if book.datemode else WINDOWS_EPOCH), look


def _text(kind: int, value: Any) -> str:
    if kind == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(value, "#ERROR"))
    return show(bool(value)) if kind == xlrd.XL_CELL_BOOLEAN else str(value)


def _marked(book: Any, text: str, look: Look, font_changes: Iterable[tuple[int, int]]) -> str:
    changes = [(0, look), *((start, _look(book, font)) for start, font in font_changes), (len(text), PLAIN)]
    return marked((text[start:end], own) for (start, own), (end, _) in pairwise(changes))


def _look(book: Any, font_index: int) -> Look:
    font = book.font_list[font_index] if font_index < len(book.font_list) else None
    if font is None or not (font.struck_out or font.escapement):
        return PLAIN
    return Look(bool(font.struck_out), {1: 1, 2: -1}.get(font.escapement, 0))


def _take_drawings(records: bytearray) -> defaultdict[int, list[str]]:
    """Each sheet's text boxes and comments, by its index. Records that no cell's text needs are blanked.

    xlrd gives up on a whole workbook at an embedded object, a name or a style that it does not expect.
    """
    found: defaultdict[int, list[str]] = defaultdict(list)
    comments: dict[bytes, str] = {}
    position, depth, index, missing, text, owner = 0, 0, -1, 0, "", b""
    while position + _HEAD.size <= len(records):
        kind, length = _HEAD.unpack_from(records, position)
        start = position + _HEAD.size
        position = start + length
        if kind not in _OF_INTEREST:
            continue
        data = bytes(records[start:position])
        if kind in _BLANKED:
            _HEAD.pack_into(records, start - _HEAD.size, _UNUSED, length)
        if kind == _BEGIN:
            index += depth == 0 and data[2:4] == _WORKSHEET
            depth += 1
        elif kind == _END:
            depth -= 1
        elif kind == _OBJECT:
            owner = data[4:8]  # its type and its id
        elif kind == _TEXT_OBJECT:
            missing, text = int.from_bytes(data[10:12], "little"), ""
        elif kind == _CONTINUE and missing:  # the text lies in the records that continue its object
            piece = data[1:].decode("utf-16-le" if data.startswith(b"\x01") else "latin-1", "replace")[:missing]
            missing, text = missing - len(piece), text + piece
            if not missing and owner.startswith(_COMMENT):
                comments[owner[2:]] = " ".join(text.split())
            elif not missing:
                found[index].append(f"Text box: {' '.join(text.split())}")
        elif kind == _NOTE and data[6:8] in comments:
            found[index].append(f"Comment on {xlrd.cellname(*_HEAD.unpack_from(data))}: {comments[data[6:8]]}")
    return found
