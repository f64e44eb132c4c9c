"""Turns a PDF page's words into lines of text, by where they stand.

Rules:
- Words on one baseline make a row, and a wide gap between them starts a new cell. Cells are joined by tabs, with one
  more for each column that the row leaves empty, so that a figure stays under its heading.
- A page with columns of prose is read in the order in which it was drawn, which is one column after the other.
- Distances are in ems: multiples of the font's size.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import sub
from statistics import median
from typing import NamedTuple

from gateway.content.marks import raised

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")

_SPACE, _CELL_GAP, _GAP_BETWEEN_TEXTS = 0.19, 0.9, 0.65
_SAME_LINE, _HALF_LINE, _NEXT_LINE, _TABLE_GAP = 0.5, 0.85, 2.2, 6
_PROSE_LINES, _PROSE_WIDTH = 4, 11
_FULL_LINE = 0.75  # of the text's width
_MAX_RULES = 2000
_HIGHEST_STRIKE = 20  # points above the baseline
_MARGIN_LINES = 3
_SMALL_PRINT = 0.92  # of the usual size
_MAX_COLUMNS = 60
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_TURNED_LAM_ALEF = re.compile("[\u0622\u0623\u0625\u0627]\u0644")  # PDFium reverses the letters of this one glyph
_DIGIT = re.compile(r"\d")
_EXPONENT = re.compile(r"[-+\u2212\d]+")
# Over one letter for each glyph's direction: L, R, N for a digit, S for a sign within a number, T for one beside it.
_NUMBER = "T*N+(?:SN+)*T*"
_LEFT_TO_RIGHT_RUN = re.compile(f"L(?:[^R]*[LN])?T*|{_NUMBER}")
_RIGHT_TO_LEFT_RUN = re.compile("R(?:[^L]*R)?")
_DIRECTIONS = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "CS": "S", "ES": "S", "ET": "T"}
_BRACKETS = {"(": "()", ")": "()", "[": "[]", "]": "[]", "{": "{}", "}": "{}"}

Box = tuple[float, float, float, float]
"""Left, bottom, right and top, on the page."""


class Word(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    """These three are measured with the page turned so that the word is level."""
    size: float
    angle: int
    spaced: bool | None
    """Whether a blank parts it from the word that was drawn before it. None if only their places can tell."""
    box: Box
    drawing: int
    """Which command drew it."""


@dataclass
class _Cell:
    """Words that follow each other closely on one line, from left to right."""

    words: list[Word]
    left: float
    right: float
    baseline: float
    size: float
    text: str = ""

    @classmethod
    def of(cls, word: Word) -> "_Cell":
        return cls([word], word.left, word.right, word.baseline, word.size)

    def extend(self, words: list[Word]) -> None:
        self.words += words
        for word in words:
            self.right = max(self.right, word.right)
            if word.size > self.size:
                self.baseline, self.size = word.baseline, word.size


_Row = list[_Cell]
_Placed = list[tuple[int, _Cell]]
"""The cells of one column, each with the index of its row."""


def lay_out(words: list[Word], *, as_drawn: bool = False) -> str:
    """The page's text. With `as_drawn` it keeps the order of drawing, in which a cell of several lines is whole."""
    by_angle: dict[int, list[Word]] = {}
    for word in words:
        by_angle.setdefault(word.angle, []).append(word)
    lines = (line for same in sorted(by_angle.values(), key=len, reverse=True) for line in _lines(same, as_drawn))
    text = "\n".join(filter(None, lines))
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_LIGATURES)


def struck_out(words: list[Word], rules: list[Box]) -> list[Word]:
    """The words, with marks around those that a rule runs through. One that goes far past them is a border."""
    if not rules or any(RIGHT_TO_LEFT.search(word.text) for word in words):
        return words
    level = sorted((word for word in words if word.angle == 0), key=lambda word: word.baseline)
    baselines = [word.baseline for word in level]
    struck: set[Word] = set()
    for left, bottom, right, top in rules[:_MAX_RULES]:
        y = (bottom + top) / 2
        crossed = [
            word
            for word in level[bisect_left(baselines, y - _HIGHEST_STRIKE) : bisect_left(baselines, y)]
            if 0.15 < (y - word.baseline) / word.size < 0.48
            and min(right, word.right) - max(left, word.left) > 0.6 * (word.right - word.left)
        ]
        if crossed and right - left < crossed[0].size + max(w.right for w in crossed) - min(w.left for w in crossed):
            struck.update(crossed)
    marked: list[Word] = []
    for (is_struck, _), same in groupby(words, lambda word: (word in struck, round(word.baseline))):
        run = list(same)
        if is_struck:
            run[0] = run[0]._replace(text=f"~~{run[0].text}")
            run[-1] = run[-1]._replace(text=f"{run[-1].text}~~")
        marked += run
    return marked


def without_margins(words: list[Word]) -> list[Word]:
    """The words of the running text: not small print, nor the few lines that a gap parts from it above or below."""
    if not words:
        return []
    size = median(word.size for word in words)
    words = [word for word in words if word.size > _SMALL_PRINT * size]

    def past_margin(baselines: list[int]) -> int:
        outer, inner = max(pairwise([baselines[0], *baselines[: _MARGIN_LINES + 1]]), key=lambda two: abs(sub(*two)))
        return inner if abs(outer - inner) > _NEXT_LINE * size else baselines[0]

    rising = sorted({round(word.baseline) for word in words})
    half = len(rising) // 2 + 1
    bottom, top = past_margin(rising[:half]), past_margin(rising[::-1][:half])
    return [word for word in words if bottom <= round(word.baseline) <= top]


def _lines(words: list[Word], as_drawn: bool) -> Iterator[str]:
    letters = "".join([word.text for word in words])
    backward = len(RIGHT_TO_LEFT.findall(letters))
    is_backward = 3 * backward > sum(map(str.isalpha, letters)) if backward else False
    cells = list(_cells(words, is_sorted=not backward))
    if not as_drawn and not _has_prose_columns(cells):
        cells.sort(key=lambda cell: -cell.baseline)
    rows = list(_rows(cells))
    for row in rows:
        for cell in row:
            cell.text = _text(cell.words, is_backward) if backward else "".join(_spelled(cell.words))
            if is_backward:
                cell.left, cell.right = -cell.right, -cell.left
        if is_backward:
            row.reverse()
    for table in _tables(rows):
        yield from _aligned(table)


def _is_level(one: Word | _Cell, other: Word | _Cell) -> bool:
    """Whether two stand on one line. A raised figure does; the next line of small print beside a title does not."""
    small, large = (one.size, other.size) if one.size < other.size else (other.size, one.size)
    distance = abs(one.baseline - other.baseline)
    return distance < _SAME_LINE * large and distance < small


def _cells(words: list[Word], *, is_sorted: bool) -> Iterator[_Cell]:
    """The cells in the order of drawing. `is_sorted` says that a line's words are drawn from left to right."""
    lines = [[words[0]]]
    for previous, word in pairwise(words):
        if _is_level(previous, word):
            lines[-1].append(word)
        else:
            lines.append([word])
    for line in lines:
        if not is_sorted:
            line = _by_place(line)
        cell: _Cell | None = None
        for word in line:
            if cell and _continues(cell, word):
                cell.extend([word])
                continue
            if cell:
                yield cell
            cell = _Cell.of(word)
        if cell:
            yield cell


def _by_place(glyphs: list[Word]) -> list[Word]:
    """Glyphs from left to right, each with its vowel signs, and with blanks turned into the next one's `spaced`."""
    bases = [glyph for glyph in glyphs if not unicodedata.combining(glyph.text[0])]
    bases.sort(key=lambda glyph: glyph.left + glyph.right)
    ordered: list[Word] = []
    spaced = None
    for _, same in groupby(bases, key=lambda glyph: glyph.box):  # a ligature's letters share its box
        first, *rest = same
        if first.text.isspace():
            spaced = True
        else:
            letters = first.text + "".join(glyph.text for glyph in rest)
            text = letters[::-1] if _TURNED_LAM_ALEF.fullmatch(letters) else letters
            ordered.append(first._replace(text=text, spaced=spaced))
            spaced = None
    middles = [(glyph.left + glyph.right) / 2 for glyph in ordered]
    for sign in (glyph for glyph in glyphs if ordered and unicodedata.combining(glyph.text[0])):
        middle = (sign.left + sign.right) / 2
        after = bisect_left(middles, middle)
        near = range(max(after - 1, 0), min(after + 1, len(ordered)))
        _, _, index = min((ordered[i].drawing != sign.drawing, abs(middles[i] - middle), i) for i in near)
        base = ordered[index]
        if base.drawing == sign.drawing:  # PDFium shares a cluster's width out among its characters
            base = base._replace(left=min(base.left, sign.left), right=max(base.right, sign.right))
        ordered[index] = base._replace(text=base.text + sign.text)
    return ordered


def _continues(cell: _Cell, word: Word) -> bool:
    last = cell.words[-1]
    widest = _CELL_GAP if word.drawing == last.drawing else _GAP_BETWEEN_TEXTS
    return -1 < (word.left - cell.right) / max(cell.size, word.size) < widest


def _has_prose_columns(cells: list[_Cell]) -> bool:
    """Whether a block of long lines was drawn whole, beside another block that is not merely a table's next column."""
    blocks: list[list[_Cell]] = []
    for cell in cells:
        above = blocks[-1][-1] if blocks else None
        if above and -_SAME_LINE < (above.baseline - cell.baseline) / cell.size < _NEXT_LINE and _beside(above, cell):
            blocks[-1].append(cell)
        else:
            blocks.append([cell])
    tall = sorted((block for block in blocks if len(block) >= _PROSE_LINES), key=len)[-_MAX_COLUMNS:]
    for one in filter(_is_prose, tall):
        for other in tall:
            alongside = [cell for cell in other if one[-1].baseline - 1 <= cell.baseline <= one[0].baseline + 1]
            left, right = min(cell.left for cell in one), max(cell.right for cell in one)
            if len(alongside) >= _PROSE_LINES - 1 and all(c.right < left or c.left > right for c in alongside):
                baselines = {round(cell.baseline) for cell in one}
                in_step = sum(round(cell.baseline) in baselines for cell in alongside)
                if _is_prose(other) or 2 * in_step < len(alongside):
                    return True
    return False


def _beside(one: _Cell, other: _Cell) -> bool:
    """Whether two cells share some of the page's width."""
    return one.left < other.right and other.left < one.right


def _is_prose(block: list[_Cell]) -> bool:
    return median((cell.right - cell.left) / cell.size for cell in block) >= _PROSE_WIDTH


def _rows(cells: list[_Cell]) -> Iterator[_Row]:
    """Groups the cells that follow each other on one baseline, and joins those that touch."""
    lines: list[_Row] = []
    for cell in cells:
        if lines and (_is_level(lines[-1][0], cell) or _is_centred_beside(cell, lines[-1])):
            lines[-1].append(cell)
        else:
            lines.append([cell])
    for line in lines:
        row: _Row = []
        for cell in sorted(line, key=lambda cell: cell.left):
            first = cell.words[0]
            if row and ((_continues(row[-1], first) and _is_level(row[-1], cell)) or cell.left < row[-1].right):
                row[-1].extend([first._replace(spaced=None), *cell.words[1:]])
            else:
                row.append(cell)
        yield row


def _is_centred_beside(cell: _Cell, line: _Row) -> bool:
    """Whether a cell stands half a line lower, as it does in the middle of a row whose other cell has two lines."""
    is_near = 0 < line[0].baseline - cell.baseline < _HALF_LINE * min(cell.size, line[0].size)
    return is_near and not any(_beside(cell, other) for other in line[:_MAX_COLUMNS])


def _spelled(words: list[Word]) -> Iterator[str]:
    """The words of a cell from left to right, and the blanks between them."""
    yield words[0].text
    on_line = words[0]
    for previous, word in pairwise(words):
        gap = (word.left - previous.right) / max(previous.size, word.size)
        if word.spaced is None:
            is_apart = gap > _SPACE or gap < -1
        else:
            is_apart = word.spaced or (word.drawing != previous.drawing and gap > 2 * _SPACE)
        if is_apart:
            yield " "
        is_raised = word.size < 0.85 * on_line.size and word.baseline - on_line.baseline > 0.15 * on_line.size
        if is_raised and _EXPONENT.fullmatch(word.text) and on_line.text[-1].isalnum():
            yield raised(word.text)
        else:
            yield word.text
            on_line = word


def _text(glyphs: list[Word], is_backward: bool) -> str:
    """A cell's text in the order of reading, on a page that has right-to-left writing."""
    units = list(_spelled(glyphs))
    directions = "".join(_DIRECTIONS.get(unicodedata.bidirectional(unit[0]), " ") for unit in units)
    if "R" not in directions:
        return _unmirrored("".join(units))
    # A cell of mixed writing leans to the direction of its page.
    is_backward = directions.count("R") * (2 if is_backward else 1) > directions.count("L")
    spans = [(0, len(units))] if is_backward else [run.span() for run in _RIGHT_TO_LEFT_RUN.finditer(directions)]
    for start, end in spans:
        for run in _LEFT_TO_RIGHT_RUN.finditer(directions, start, end):
            units[run.start() : run.end()] = units[run.start() : run.end()][::-1]
        units[start:end] = units[start:end][::-1]
    return _unmirrored("".join(units))


def _unmirrored(text: str) -> str:
    """Turns each bracket toward the word that it touches. Writers and PDFium each mirror some, and not others."""

    def turned(bracket: re.Match[str]) -> str:
        before, after = text[: bracket.start()][-1:], text[bracket.end() :][:1]
        opens, closes = after.isalnum() and not before.strip(), bool(before.strip()) and not after.isalnum()
        return _BRACKETS[bracket[0]][closes] if opens or closes else bracket[0]

    return re.sub(r"[][(){}]", turned, text)


def _tables(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Splits the rows where columns start afresh: at a line of prose, a wide gap, or a fuller row of headings."""
    if not rows:
        return
    width = max(row[-1].right for row in rows) - min(row[0].left for row in rows)
    table: list[_Row] = []
    most = 0
    for row in rows:
        first = row[0]
        is_prose = len(row) == 1 and first.right - first.left > _FULL_LINE * width
        is_far = bool(table) and abs(table[-1][0].baseline - first.baseline) > _TABLE_GAP * first.size
        is_heading = len(row) > max(most, 2) and not any(_DIGIT.search(cell.text) for cell in row)
        if is_prose or is_heading or (is_far and not _fits(row, table)):
            yield table
            table, most = [], 0
        table.append(row)
        most = max(most, len(row))
    yield table


def _fits(row: _Row, table: list[_Row]) -> bool:
    """Whether each of several cells stands under one of the table's fullest row."""
    fullest = max(table, key=len)[:_MAX_COLUMNS]
    return len(row) > 1 and all(any(_beside(cell, above) for above in fullest) for cell in row)


def _aligned(table: list[_Row]) -> Iterator[str]:
    full = [row for row in table if len(row) > 1]
    columns = _Columns(full) if len(full) > 1 else None
    for row in table:
        texts: list[str] = []
        for cell in row:
            if columns:
                texts += [""] * (columns.number(cell, is_alone=len(row) == 1) - len(texts))
            texts.append(cell.text)
        yield "\t".join(texts)


class _Columns:
    """A table's columns: the fewest upright lines that cross every cell, of which each cell takes the busiest."""

    def __init__(self, rows: list[_Row]) -> None:
        cells = [cell for row in rows for cell in row]
        self._lines: list[float] = []
        for cell in sorted(cells, key=lambda cell: cell.right):
            if not self._lines or cell.left > self._lines[-1]:
                self._lines.append(cell.right)
        if len(self._lines) > _MAX_COLUMNS:  # a drawing or a map, not a table
            self._lines = []
        self._crossings = Counter(line for cell in cells for line in self._crossing(cell))
        taken: dict[int | None, _Placed] = {}
        for index, row in enumerate(rows):
            for cell in row:
                taken.setdefault(self._line(cell), []).append((index, cell))
        self._numbers: dict[int, int] = {}
        number = -1
        previous: _Placed = []
        for line in sorted(line for line in taken if line is not None):
            is_joined = self._are_one(previous, taken[line], line)
            number += not is_joined
            self._numbers[line] = number
            previous = previous + taken[line] if is_joined else taken[line]
        self._starts = {round(cell.left): self.number(cell, is_alone=False) for cell in reversed(cells)}

    def number(self, cell: _Cell, *, is_alone: bool) -> int:
        """From 0. A cell that is alone in its row has a column only if it keeps within one, or starts with one."""
        if is_alone:
            numbers = {self._numbers[line] for line in self._crossing(cell) if line in self._numbers}
            return numbers.pop() if len(numbers) == 1 else self._starts.get(round(cell.left), 0)
        line = self._line(cell)
        return 0 if line is None else self._numbers[line]

    def _are_one(self, left: _Placed, right: _Placed, right_line: int) -> bool:
        """Whether two neighbours are one column: no row has both, and they overlap or one is the other's heading."""
        if not left or {row for row, _ in left} & {row for row, _ in right}:
            return False
        edge = self._lines[right_line]
        overlap = any(cell.right >= edge for _, cell in left) or any(_beside(left[-1][1], cell) for _, cell in right)
        return overlap or _heads(left, right) or _heads(right, left)

    def _crossing(self, cell: _Cell) -> range:
        return range(bisect_left(self._lines, cell.left), bisect_right(self._lines, cell.right))

    def _line(self, cell: _Cell) -> int | None:
        return max(self._crossing(cell), key=self._crossings.__getitem__, default=None)


def _heads(heading: _Placed, cells: _Placed) -> bool:
    """Whether one column is only the heading of the other, as where it is set left and the figures right."""
    if len(heading) != 1:
        return False
    [(row, cell)] = heading
    return row == 0 and cells[0][0] > 0 and not _DIGIT.search(cell.text)
