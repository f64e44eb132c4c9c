"""Lays running text out as lines: white space, paragraphs, quotes, list items and table rows."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from gateway.content.marks import lowered, raised, struck

# Newsletters pad their first line with long runs of spaces and zero-width characters.
_SPACE = re.compile(r"\s[\s\u00ad\u034f\u200b-\u200d\u2060\ufeff]*")
_FILLER = " \u00ad\u034f\u200b\u200c\u200d\u2060\ufeff"
_HAS_FILLER = re.compile(f"[{_FILLER[1:]}]")
_MAX_INDENT = 8
_MAX_SPANNED_COLUMNS = 20
_LONGEST_DATA_CELL = 300


class Marks(NamedTuple):
    struck: bool = False
    shift: int = 0
    """1 for raised text, and -1 for lowered."""


PLAIN = Marks()


@dataclass
class Table:
    is_layout: bool
    has_headings: bool = False
    row_has_table: bool = False
    cell_starts: list[int] = field(default_factory=list)
    """Where in the lines each cell of the current row begins."""
    row: int = 0
    spanned_until: dict[int, int] = field(default_factory=dict)
    """By column, the first row that a cell from above no longer covers."""


class Lines:
    def __init__(self) -> None:
        self.quote_depth = 0
        self.list_depth = 0
        self.bullet = ""
        self.has_started = False
        """Whether anything was written on the current line."""
        self.has_marks = False
        """Whether any text so far would mean something else without its marks."""
        self._lines: list[tuple[str, str]] = []  # a prefix and its text
        self._pending: list[str] = []
        self._marks: dict[int, Marks] = {}  # of the pending pieces that have any
        self._verbatim = False

    def write(self, text: str, marks: Marks = PLAIN) -> None:
        self.has_started = True
        if marks is not PLAIN:
            self._marks[len(self._pending)] = marks
        self._pending.append(text)

    def write_verbatim(self, text: str, marks: Marks) -> None:
        *whole, rest = text.split("\n")
        for line in whole:
            self._verbatim = True
            self.write(line, marks)
            self.line_break()
        self._verbatim = bool(rest)
        self.write(rest, marks)

    def end_line(self) -> bool:
        """Finish the current line, and say whether it held anything."""
        if not self._pending:
            return False
        text = self._marked() if self._marks else "".join(self._pending)
        text = text.rstrip() if self._verbatim else _collapsed(text)
        self._pending, self._verbatim, self.has_started = [], False, False
        if text:
            self._lines.append((self._prefix() if self.quote_depth or self.list_depth else "", self.bullet + text))
            self.bullet = ""
        return bool(text)

    def _prefix(self) -> str:
        indent = "  " * min(max(self.list_depth - bool(self.bullet), 0), _MAX_INDENT)
        return "> " * min(self.quote_depth, _MAX_INDENT) + indent

    def _marked(self) -> str:
        """The pending pieces, with one mark around each run of them."""
        pieces = [(self._marks.get(index, PLAIN), text) for index, text in enumerate(self._pending)]
        self._marks, line = {}, []
        for is_struck, stretch in groupby(pieces, lambda piece: piece[0].struck):
            runs = []
            for shift, run in groupby(stretch, lambda piece: piece[0].shift):
                text = "".join(text for _, text in run)
                runs.append(text if not shift else raised(text) if shift > 0 else lowered(text))
            text = "".join(runs)
            line.append(struck(text if self._verbatim else _SPACE.sub(" ", text)) if is_struck else text)
        marked = "".join(line)
        self.has_marks |= marked.split() != "".join(self._pending).split()
        return marked

    def line_break(self) -> None:
        if not self.end_line():
            self._lines.append(("", ""))

    def end_paragraph(self) -> None:
        self.end_line()
        self._lines.append(("", ""))

    def start_cell(self, table: Table) -> None:
        self.end_line()
        while table.spanned_until.get(len(table.cell_starts), 0) > table.row:
            table.cell_starts.append(len(self._lines))
        table.cell_starts.append(len(self._lines))

    def end_cell(self, table: Table, columns: int, rows: int) -> None:
        """Keep the further places that a cell spans empty, so that the cells after it stay in their columns."""
        self.end_line()
        first = len(table.cell_starts) - 1
        table.cell_starts += [len(self._lines)] * (columns - 1)
        if rows > 1 and first < _MAX_SPANNED_COLUMNS:
            table.spanned_until |= dict.fromkeys(range(first, first + columns), table.row + rows)

    def end_row(self, table: Table) -> None:
        """Put a row of data on one line. A row that only arranges blocks of text keeps them as they are."""
        self.end_line()
        starts, has_table = table.cell_starts, table.row_has_table
        table.cell_starts, table.row_has_table = [], False
        table.row += 1
        if has_table or len(starts) < 2:
            return
        row = [line for line in self._lines[starts[0] :] if line[1]]
        cells = [
            " ".join(text for _, text in self._lines[start:end] if text)
            for start, end in zip(starts, [*starts[1:], len(self._lines)], strict=True)
        ]
        filled = [cell for cell in cells if cell]
        if not filled or not (table.has_headings or (len(filled) > 1 and max(map(len, filled)) < _LONGEST_DATA_CELL)):
            return
        text = " | ".join(filled if table.is_layout and not table.has_headings else cells)
        self._lines[starts[0] :] = [(row[0][0], text.strip())]

    def text(self) -> str:
        self.end_line()
        return re.sub(r"\n{3,}", "\n\n", "\n".join(prefix + text for prefix, text in self._lines)).strip("\n")


def _collapsed(text: str) -> str:
    if text.isascii() or not _HAS_FILLER.search(text):
        return " ".join(text.split())
    return _SPACE.sub(" ", text).strip(_FILLER)
