"""ODS, streamed row by row. The file holds each cell's text as it is shown, so no format has to be applied."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from gateway.content.documents.archive import is_locked, open_package
from gateway.content.documents.output import LOCKED, File, Note, Output, sheet, sheet_row

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_STYLE_NAME = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}name"
_SPACES = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
_MAX_REPEATS = 1000


def read(file: File) -> Output:
    package = open_package(file.data)
    if is_locked(package):
        yield LOCKED
        return
    hidden_styles = set()
    tags = (f"{_TABLE}table", f"{_TABLE}table-row", "{*}table-properties")
    for event, element in etree.iterparse(
        package.open("content.xml"), ("start", "end"), tag=tags, resolve_entities=False
    ):
        if element.tag == tags[1] and event == "end":
            repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            row = sheet_row(_cells(element))
            if row and repeats > _MAX_REPEATS:
                yield Note(f"A row that repeats is shown only {_MAX_REPEATS} times.", is_gap=False)
            yield from [row] * (min(repeats, _MAX_REPEATS) if row else 0)
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
        elif element.tag == tags[0] and event == "start":
            yield sheet(element.get(f"{_TABLE}name", ""), hidden=element.get(f"{_TABLE}style-name") in hidden_styles)
        elif element.get(f"{_TABLE}display") == "false":
            hidden_styles.add(element.getparent().get(_STYLE_NAME))


def _cells(row: Any) -> Iterator[tuple[int, str]]:
    column = 0
    for cell in row:
        repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if text := _text(cell):
            yield from ((column + step, text) for step in range(min(repeats, _MAX_REPEATS)))
        column += repeats


def _text(cell: Any) -> str:
    if len(cell) and (comment := cell.find(f"{_OFFICE}annotation")) is not None:
        cell.remove(comment)
        return f"{_text(cell)} [Comment: {_text(comment)}]"
    if date := cell.get(f"{_OFFICE}date-value"):
        return str(date).removesuffix("T00:00:00").replace("T", " ")
    paragraphs = []
    for paragraph in cell.iterchildren(f"{_TEXT}p"):
        if len(paragraph):
            for space in paragraph.iter(*_SPACES):
                space.text = " "
            paragraphs.append("".join(paragraph.itertext()))
        else:
            paragraphs.append(paragraph.text or "")
    return " ".join(paragraphs) or _value(cell)


def _value(cell: Any) -> str:
    """Some programs write only the value, and leave showing it to the reader."""
    kind = cell.get(f"{_OFFICE}value-type")
    if kind == "percentage":
        return f"{float(cell.get(f'{_OFFICE}value', 0)) * 100:.12g}%"
    return str(cell.get(f"{_OFFICE}value") or cell.get(f"{_OFFICE}{kind}-value", "")) if kind else ""
