"""Takes the words of a PDF page from PDFium, each with its place, in the order in which they are drawn."""

import ctypes
import math
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from gateway.content.documents.pdf_layout import RIGHT_TO_LEFT, Box, Word

LINE_END_HYPHEN = "\ufffe"
"""How a hyphen at the end of a line stands in the text that PDFium gives in one call."""

_WORD = re.compile(r"[^\s\0\x02]+\x02?|\x02")  # \x02 is a hyphen at a line's end, and no line end follows it
_GLYPH = re.compile(r"[^\r\n\0]")
_ANGLE_STEP = 15  # degrees: the lines of a crooked scan still count as level
_EAST_ASIAN = re.compile("[\u3040-\u9fff\uac00-\ud7af]{2}")
_SAMPLES = 40
_LONGEST_LINE = 500


class _Style(NamedTuple):
    size: float
    angle: int
    y: float
    """Of the baseline, where the command's first character stands."""


def address_of(handle: Any) -> int:
    """The memory address of one of PDFium's objects, which tells it from the others."""
    return ctypes.addressof(handle.contents) if handle else 0


def words_of(text_page: pdfium.PdfTextPage, misplaced: Mapping[int, pdfium.PdfMatrix]) -> list[Word]:
    """The page's words. `misplaced` is `Canvas.misplaced`.

    On a page with right-to-left text, each glyph is a word, since PDFium's order of them cannot be trusted.
    """
    characters = _Characters(text_page, misplaced)
    text = characters.text
    by_glyph = characters.has_right_to_left
    words: list[Word] = []
    for match in (_GLYPH if by_glyph else _WORD).finditer(text):
        for start, end, drawing in characters.runs(*match.span()):
            before = text[start - 1 : start]
            spaced = None if by_glyph or before in ("", "\n", "\x02") else before.isspace()
            if spaced and words and max(end - start, len(words[-1].text)) <= 2 and characters.is_tracking(start - 1):
                spaced = False
            word = characters.word(start, end, drawing, spaced=spaced)
            if word.right > word.left or not word.text.isspace():  # a blank with no width is PDFium's guess
                words.append(word)
    return words


def is_garbled(text_page: pdfium.PdfTextPage) -> bool:
    """Whether most of a sample of the page's glyphs stand for no known letter."""
    count = text_page.count_chars()
    sample = range(0, count, count // 7 + 1)
    return 2 * sum(raw.FPDFText_HasUnicodeMapError(text_page.raw, index) == 1 for index in sample) > len(sample)


def _text_by_index(text_page: pdfium.PdfTextPage) -> str:
    """One character for each of PDFium's indexes. Its own text may leave some out, or join two."""
    text, count = text_page.get_text_range(), text_page.count_chars()

    def character(index: int) -> str:
        code = raw.FPDFText_GetUnicode(text_page.raw, index)
        return chr(code) if code <= sys.maxunicode else "\0"

    if len(text) == count == len(text.encode("utf-16-le")) // 2:
        return re.sub(LINE_END_HYPHEN, lambda hyphen: character(hyphen.start()), text)
    return "".join(map(character, range(count)))


class _Characters:
    def __init__(self, text_page: pdfium.PdfTextPage, misplaced: Mapping[int, pdfium.PdfMatrix]) -> None:
        self._page, self._misplaced = text_page.raw, misplaced
        self._box, self._x, self._y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
        self._styles: dict[int, _Style] = {}
        self.text = _text_by_index(text_page)
        self.has_right_to_left = bool(RIGHT_TO_LEFT.search(self.text))
        self._run = 0, 0, 0
        self._is_vertical = self._runs_downward()

    def runs(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Splits a stretch where one drawing command ends and another begins."""
        while start < end:
            first, last, drawing = self._run
            if not first <= start < last:
                self._run = first, last, drawing = self._run_from(start, end)
            yield start, min(end, last), drawing
            start = last

    def _run_from(self, start: int, end: int) -> tuple[int, int, int]:
        """The characters from `start` that one command draws: most often all up to the line's end, or to `end`."""
        drawing, line_end = self._drawing(start), self.text.find("\r", start, start + _LONGEST_LINE)
        for last in (end,) if self.has_right_to_left else (line_end, end):
            if last > start and self._drawing(last - 1) == drawing:
                return start, last, drawing
        return start, next(index for index in range(start + 1, end) if self._drawing(index) != drawing), drawing

    def is_tracking(self, index: int) -> bool:
        """Whether a blank is only PDFium's guess at letters set wide, on a page that draws its true blanks."""
        return bool(raw.FPDFText_IsGenerated(self._page, index)) and self._draws_blanks

    @cached_property
    def _draws_blanks(self) -> bool:
        blanks = [blank.start() for blank in islice(re.finditer(" ", self.text), 10 * _SAMPLES)]
        return 2 * sum(raw.FPDFText_IsGenerated(self._page, index) for index in blanks) < len(blanks)

    def word(self, start: int, end: int, drawing: int, *, spaced: bool | None) -> Word:
        size, angle, y = self._styles.get(drawing) or self._styles.setdefault(drawing, self._style(start))
        box = first = last = self._bounds(start)
        if end - start > 1:
            last = self._bounds(end - 1)
            box = min(first[0], last[0]), min(first[1], last[1]), max(first[2], last[2]), max(first[3], last[3])
        if size < 2:  # a Type 3 font has its true size in its glyphs
            size = max(size, min(first[3] - first[1], 2 * (first[2] - first[0])))
        if self._is_vertical and angle == 0 and not self.text[start:end].isascii():
            left, right, baseline, angle = -box[3], -box[1], (box[0] + box[2]) / 2, 270
        elif angle == 0:
            left, right, baseline = box[0], box[2], y
        else:
            x, y = self._origin(start)
            cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            left, baseline = x * cos + y * sin, y * cos - x * sin
            right = max(last[0] * cos, last[2] * cos) + max(last[1] * sin, last[3] * sin)
        text = self.text[start:end].replace("\x02", "-")
        return Word(text, left, right, baseline, size, angle, spaced, box, drawing)

    def _drawing(self, index: int) -> int:
        return address_of(raw.FPDFText_GetTextObject(self._page, index))

    def _bounds(self, index: int) -> Box:
        box = self._box
        raw.FPDFText_GetLooseCharBox(self._page, index, box)
        bounds: Box = box.left, box.bottom, box.right, box.top
        if self._misplaced and (matrix := self._misplaced.get(self._drawing(index))):
            bounds = matrix.on_rect(*bounds)
        return bounds

    def _origin(self, index: int) -> tuple[float, float]:
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        origin: tuple[float, float] = self._x.value, self._y.value
        if self._misplaced and (matrix := self._misplaced.get(self._drawing(index))):
            origin = matrix.on_point(*origin)
        return origin

    def _style(self, index: int) -> _Style:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        size = raw.FPDFText_GetFontSize(self._page, index)
        angle = math.degrees(math.atan2(matrix.b * size, matrix.a * size)) if size else 0
        steps = round(angle / _ANGLE_STEP) if math.isfinite(angle) else 0
        return _Style(abs(size) * math.hypot(matrix.c, matrix.d), steps * _ANGLE_STEP % 360, self._origin(index)[1])

    def _runs_downward(self) -> bool:
        """Whether the page's Chinese, Japanese or Korean is written in columns."""
        votes = 0
        for pair in islice(_EAST_ASIAN.finditer(self.text), _SAMPLES):
            (x, y), (next_x, next_y) = self._origin(pair.start()), self._origin(pair.start() + 1)
            votes += 1 if y - next_y > abs(next_x - x) else -1
        return votes > 0
