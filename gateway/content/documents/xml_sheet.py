"""Excel 2003's XML (SpreadsheetML), which many systems export under the name .xls."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from gateway.content.documents.cells import show
from gateway.content.documents.markup import Element, attribute, attributes, child, is_on, name_of, number, parse
from gateway.content.documents.output import Extent, File, Output, Row, sheet, sheet_row
from gateway.content.documents.runs import PLAIN, Look, Run, marked

_NAMED_FORMATS = {"Percent": "0.00%", "Fixed": "0.00", "Standard": "#,##0.00", "Euro Currency": "[$€]#,##0.00"}
_NAMED_FORMATS |= {"Currency": "#,##0.00", "General Number": "General", "Scientific": "General"}
_NO_DAY = "1899-12-31 "


def read(file: File) -> Output:
    workbook = parse(file.data)
    styles = {attribute(style, "ID"): style for style in workbook.iterfind("{*}Styles/{*}Style")}
    sheets = [(attribute(table, "Name"), table) for table in workbook.iterchildren("{*}Worksheet")]
    if file.wanted.extent:
        yield Extent(sheets=tuple((name, _length(table)) for name, table in sheets))
    for name, table in sheets:
        yield sheet(name, hidden="Hidden" in table.findtext("{*}WorksheetOptions/{*}Visible", ""))
        for place, row in _rows(table) if file.wanted.has_sheet(name) else ():
            cells = _numbered(row.iterchildren("{*}Cell"), "MergeAcross")
            if text := sheet_row((column - 1, _text(cell, styles)) for column, cell in cells):
                yield Row(place, text)


def _rows(table: Element) -> Iterator[tuple[int, Element]]:
    return _numbered(table.iterfind("{*}Table/{*}Row"), "Span")


def _length(table: Element) -> int:
    return max((place for place, row in _rows(table) if row.find("{*}Cell/{*}Data") is not None), default=0)


def _numbered(elements: Iterator[Element], span: str) -> Iterator[tuple[int, Element]]:
    """Rows or cells, counted from 1. Each may name its own place, and cover further ones."""
    place = 0
    for element in elements:
        given = attributes(element)
        place = int(number(given.get("Index"), place + 1))
        yield place, element
        place += int(number(given.get(span)))


def _text(cell: Element, styles: dict[str, Element]) -> str:
    data, style = child(cell, "Data"), styles.get(attribute(cell, "StyleID"))
    kind = attribute(data, "Type")
    text = attribute(cell, "Formula") if data is None else marked(_runs(data, PLAIN))
    with suppress(ValueError):
        if kind == "Number":
            code = attribute(child(style, "NumberFormat"), "Format")
            text = show(float(text), _NAMED_FORMATS.get(code, code))
        elif kind == "DateTime":
            text = show(datetime.fromisoformat(text)).removeprefix(_NO_DAY)
        elif kind == "Boolean":
            text = show(is_on(text))
    text = marked([(text, Look(struck=attribute(child(style, "Font"), "StrikeThrough") == "1"))])
    comment = child(cell, "Comment")
    return text if comment is None else f"{text} [Comment: {''.join(comment.itertext()).strip()}]"


def _runs(element: Element, look: Look) -> Iterator[Run]:
    yield element.text or "", look
    for inner in element:
        if name := name_of(inner):
            shift = {"Sup": 1, "Sub": -1}.get(name, look.shift)
            yield from _runs(inner, Look(look.struck or name == "S", shift))
        yield inner.tail or "", look
