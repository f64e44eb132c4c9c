"""Plain text and CSV, as written. A CSV file counts as one sheet, and so does any text of which rows are asked."""

import csv
import io
import re
from collections.abc import Iterator

from gateway.content.charset import decode
from gateway.content.documents.kinds import is_separated_values
from gateway.content.documents.output import Extent, File, Output, Row, Section, bare

_PIECE = 64 * 1024
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r"sep=(.)\r?\n", re.IGNORECASE)  # Excel obeys it, and does not count it as a row


def read(file: File) -> Output:
    text, wanted = decode(file.data, file.charset).rstrip("\r\n"), file.wanted
    is_csv = is_separated_values(file)
    if not is_csv and wanted.rows is None:
        yield from _pieces(text)
        return
    if wanted.words:
        folded = bare(text)
        if not all(word in folded for word in wanted.words):
            return
    name = file.name or "CSV"
    if wanted.extent:
        yield Extent(sheets=((name, max((row.number for row in _records(text, is_csv)), default=0)),))
    yield Section("", sheet=name)
    if wanted.rows is not None or wanted.words:
        yield from _records(text, is_csv)
    else:
        yield from _pieces(text)


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while (end := text.find("\n", start + _PIECE)) >= 0:
        yield text[start:end].removesuffix("\r")
        start = end + 1
    yield text[start:]


def _records(text: str, is_csv: bool) -> Iterator[Row]:
    """Each row that is not empty, numbered as a spreadsheet would: a line end within quotes starts no new row."""
    stated = _SEPARATOR_LINE.match(text)
    separator = stated[1] if stated else max(_SEPARATORS, key=text[:4096].count)
    lines = io.StringIO(text[stated.end() :] if stated else text, newline="").readlines()
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if is_csv else csv.QUOTE_NONE)
    start = 0
    for number, cells in enumerate(reader, 1):
        if filled := len(cells) - cells.count(""):
            yield Row(number, " ".join(line.rstrip("\r\n") for line in lines[start : reader.line_num]), filled)
        start = reader.line_num
