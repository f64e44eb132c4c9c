"""XLS, through xlrd, which tells each cell's number format."""

from datetime import timedelta
from typing import Any

import xlrd

from gateway.content.documents.cells import show
from gateway.content.documents.output import LOCKED, File, Output, sheet, sheet_row


def read(file: File) -> Output:
    try:
        book = xlrd.open_workbook(
            file_contents=file.data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
    except xlrd.XLRDError as error:
        if "encrypted" not in str(error):
            raise
        yield LOCKED
        return
    for table in book:
        yield sheet(table.name, hidden=bool(table.visibility))
        for cells in table.get_rows():
            if row := sheet_row((column, _text(book, cell)) for column, cell in enumerate(cells)):
                yield row
        book.unload_sheet(table.number)


def _text(book: Any, cell: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return show(bool(cell.value))
    if cell.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return str(cell.value)
    found = book.format_map.get(book.xf_list[cell.xf_index].format_key)
    number_format = (found and found.format_str) or ""
    if cell.ctype == xlrd.XL_CELL_NUMBER:
        return show(cell.value, number_format)
    if not 0 <= cell.value < 2_900_000:  # past the year 9999
        return show(cell.value)
    if "[h" in number_format.lower():
        return show(timedelta(days=cell.value))
    moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
    return show(moment.time() if cell.value < 1 else moment)
