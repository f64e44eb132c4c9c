"""Lays running text out as lines: white space, paragraphs, quotes, list items and table rows."""

import re
from dataclasses import dataclass, field

# Newsletters pad their first line with long runs of spaces and zero-width characters.
_SPACE = re.compile(r"\s[\s\u00ad\u034f\u200b-\u200d\u2060\ufeff]*")
_FILLER = " \u00ad\u034f\u200b\u200c\u200d\u2060\ufeff"
_MAX_INDENT = 8
_LONGEST_DATA_CELL = 300


@dataclass
class Table:
    is_layout: bool
    has_headings: bool = False
    row_has_table: bool = False
    cell_starts: list[int] = field(default_factory=list)
    """Where in the lines each cell of the current row begins."""


class Lines:
    def __init__(self) -> None:
        self.quote_depth = 0
        self.list_depth = 0
        self.bullet = ""
        self._lines: list[tuple[str, str]] = []  # a prefix and its text
        self._pending: list[str] = []
        self._verbatim = False

    def write(self, text: str) -> None:
        self._pending.append(text)

    def write_verbatim(self, text: str) -> None:
        *whole, rest = text.split("\n")
        for line in whole:
            self._verbatim = True
            self.write(line)
            self.line_break()
        self._verbatim = bool(rest)
        self.write(rest)

    def end_line(self) -> bool:
        """Finish the current line, and say whether it held anything."""
        if not self._pending:
            return False
        text = "".join(self._pending)
        text = text.rstrip() if self._verbatim else _SPACE.sub(" ", text).strip(_FILLER)
        self._pending, self._verbatim = [], False
        if text:
            indent = "  " * min(max(self.list_depth - bool(self.bullet), 0), _MAX_INDENT)
            self._lines.append(("> " * min(self.quote_depth, _MAX_INDENT) + indent, self.bullet + text))
            self.bullet = ""
        return bool(text)

    def line_break(self) -> None:
        if not self.end_line():
            self._lines.append(("", ""))

    def end_paragraph(self) -> None:
        self.end_line()
        self._lines.append(("", ""))

    def start_cell(self, table: Table) -> None:
        self.end_line()
        table.cell_starts.append(len(self._lines))

    def end_row(self, table: Table) -> None:
        """Put a row of data on one line. A row that only arranges blocks of text keeps them as they are."""
        self.end_line()
        starts, has_table = table.cell_starts, table.row_has_table
        table.cell_starts, table.row_has_table = [], False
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
