"""Tells the words that a person sees on a PDF page from those that are hidden, and from a scan's text layer.

Rules:
- A word is hidden if it is off the page, is tiny, or leaves no mark on what is drawn behind and over it.
- Colours, layers, clips and masks are not worked out here. Where one of them is in play, the page is drawn with
  the word and without it, and the two pictures are compared.
- Clear text is seen if the ink behind it has the shape of its letters. Browsers print a gradient headline that way.
- Text that leaves no mark but lies on a scanned picture is that scan's text layer, and is kept apart.
"""

import ctypes
import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image, ImageChops, ImageStat

from gateway.content.documents.pdf_layout import Box, Word
from gateway.content.documents.pdf_words import address_of

STAMP_CHARACTERS = 100
"""A page with a large picture is a scan if it has no more text than this, as a stamp or a page number has."""
LAST_LATIN = "\u024f"

_TINY = 2.01  # points
_THIN = 4  # points
_NARROW = 0.3  # points for a character
_FAINT = 24  # of 255: a smaller difference in every channel is not seen
_LEAST_PIXELS, _MOST_PIXELS = 1200, 3400  # on the longer side, when drawing to compare
_LOGO, _LARGE_PICTURE, _WHOLE_PAGE = 0.05, 0.25, 0.5  # shares of the page
_MAX_FORM_DEPTH = 40
_MAX_GEOMETRY = 200_000  # pairs of a text and a shape to compare
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


@dataclass
class Sight:
    visible: list[Word] = field(default_factory=list)
    scan_layer: list[Word] = field(default_factory=list)
    hidden: int = 0
    """Characters."""


class _Doubt(Enum):
    """Why a text may leave no mark on the page.

    The texts of each kind are drawn apart, so that none gets credit for the marks of another kind.
    """

    COLOR = auto()
    COVERED = auto()
    EFFECTS = auto()


class _Drawing(NamedTuple):
    """One of the page's texts, pictures or shapes."""

    handle: Any
    kind: int
    order: int
    box: Box
    in_form: bool


class Canvas:
    """What is drawn on one page. Make it before taking the page's text, which may lack some CJK until then."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self._paper: Box = page.get_bbox()
        self._texts: dict[int, _Drawing] = {}
        self._fills: list[_Drawing] = []
        self._has_lines = False
        self.rules: list[Box] = []
        """The thin, level lines."""
        self.misplaced: dict[int, pdfium.PdfMatrix] = {}
        """The texts that PDFium places within their form and not on the page, each with the form's matrix."""
        for order, (handle, kind, box, form) in enumerate(_objects(page.raw, None, 0)):
            drawing = _Drawing(handle, kind, order, box, bool(form))
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._texts[address_of(handle)] = drawing
                if box[0] == box[2]:
                    _give_width(handle)
                if form and _has_actual_text(handle):
                    self.misplaced[address_of(handle)] = form
            elif kind != raw.FPDF_PAGEOBJ_PATH or _is_filled(handle):
                self._fills.append(drawing)
            else:
                self._has_lines = True
            if kind == raw.FPDF_PAGEOBJ_PATH and box[3] - box[1] < _THIN < box[2] - box[0]:
                self.rules.append(box)
        self._pictures = [drawing.box for drawing in self._fills if drawing.kind == raw.FPDF_PAGEOBJ_IMAGE]
        covered = sum(_area(_common(box, self._paper)) for box in self._pictures)
        self.has_picture = any(_area(_common(box, self._paper)) > _LOGO * _area(self._paper) for box in self._pictures)
        self._has_large_picture = covered > _LARGE_PICTURE * _area(self._paper)
        self.has_picture |= self._has_large_picture
        self._is_mostly_picture = covered > _WHOLE_PAGE * _area(self._paper)

    def is_scan(self, characters: int) -> bool:
        """Whether the page has to be seen to be read, given how much text it shows."""
        if characters:
            return characters < STAMP_CHARACTERS and self._has_large_picture
        return bool(self._fills) or self._has_lines

    def sort(self, words: list[Word]) -> Sight:
        placed = [word for word in words if self._is_legible(word)]
        unmarked = self._unmarked(placed)
        sight = Sight([word for word in placed if word not in unmarked] if unmarked else placed)
        if unmarked and self._fills:
            has_text = bool(_characters(sight.visible))
            sight.scan_layer = [word for word in placed if word in unmarked and self._is_layer(word, has_text)]
        if len(sight.visible) < len(words):
            sight.visible = _closed_up(words, set(sight.visible))
            sight.hidden = _characters(words) - _characters(sight.visible) - _characters(sight.scan_layer)
        sight.visible = _once(sight.visible)
        return sight

    def _is_legible(self, word: Word) -> bool:
        left, bottom, right, top = word.box
        paper = self._paper
        if not (right > paper[0] and left < paper[2] and top > paper[1] and bottom < paper[3]):
            return False
        is_squeezed = (len(word.text) > 2 or word.text.isalnum()) and word.right - word.left < _NARROW * len(word.text)
        return word.size > _TINY and not is_squeezed and math.isfinite(left + bottom + right + top + word.baseline)

    def _is_layer(self, word: Word, has_text: bool) -> bool:
        """Whether the word stands for what a picture or a drawn outline shows.

        On a page that has text of its own, a picture may be only stationery, so the word must lie on ink.
        """
        if has_text:
            return self._is_mostly_picture and self._has_ink(word)
        return any(_overlap(word.box, picture) for picture in self._pictures) or self._has_ink(word)

    def _has_ink(self, word: Word) -> bool:
        return any(high - low > 2 * _FAINT for low, high in _extremes(self._crop(self._ground, word.box)))

    def _unmarked(self, words: list[Word]) -> set[Word]:
        by_text: dict[int, list[Word]] = {}
        for word in words:
            by_text.setdefault(word.drawing, []).append(word)
        unmarked: set[Word] = set()
        doubted: dict[_Doubt, list[Word]] = {}
        for address, own in by_text.items():
            if (text := self._texts.get(address)) is None:
                continue
            mode = raw.FPDFTextObj_GetTextRenderMode(text.handle)
            if mode in _UNPAINTED:  # text that clips shows through whatever is painted next
                unmarked.update(word for word in own if mode == _UNPAINTED[0] or not self._has_ink(word))
            elif doubt := self._doubt(text, own):
                checked = (word for word in own if doubt is _Doubt.COLOR or _can_be_drawn(text, word))
                doubted.setdefault(doubt, []).extend(word for word in checked if not word.text.isspace())
        for own in doubted.values():
            marks = ImageChops.difference(self._draw(self._with_copies(own, by_text)), self._ground)
            blank = [word for word in own if max(high for _, high in _extremes(self._crop(marks, word.box))) < _FAINT]
            unmarked.update(set(blank) - self._traced(blank))
        return unmarked

    def _with_copies(self, words: list[Word], with_words: Container[int]) -> set[int]:
        """The texts that draw these words. Of a text that is drawn twice in one place, PDFium gives only the first."""
        addresses = {word.drawing for word in words}
        boxes = {self._texts[address].box for address in addresses}
        return addresses | {each for each, text in self._texts.items() if text.box in boxes and each not in with_words}

    def _traced(self, words: list[Word]) -> set[Word]:
        """Those of the clear words whose letters show in the ink behind them."""
        colors = {word.drawing: _fill_color(self._texts[word.drawing].handle) for word in words}
        clear = [word for word in words if colors[word.drawing][3] < _FAINT and self._has_ink(word)]
        if not clear:
            return set()
        handles = {word.drawing: self._texts[word.drawing].handle for word in clear}

        def drawn_in(grey: int) -> Image.Image:
            for handle in handles.values():
                raw.FPDFPageObj_SetFillColor(handle, grey, grey, grey, 255)
            return self._draw(handles)

        letters = ImageChops.difference(drawn_in(0), drawn_in(255)).convert("L")
        for address, handle in handles.items():
            raw.FPDFPageObj_SetFillColor(handle, *colors[address])
        return {word for word in clear if _shows(self._crop(self._ground, word.box), self._crop(letters, word.box))}

    def _doubt(self, text: _Drawing, words: list[Word]) -> _Doubt | None:
        *color, opacity = _fill_color(text.handle)
        is_busy = len(self._fills) * len(self._texts) > _MAX_GEOMETRY
        fills = [] if is_busy else [fill for fill in self._fills if _overlap(fill.box, text.box)]
        ground: Any = (255, 255, 255)
        if fills or is_busy:
            ground = self._crop(self._ground, text.box).resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))
        if opacity < 2 * _FAINT or all(abs(a - b) < 2 * _FAINT for a, b in zip(color, ground, strict=True)):
            return _Doubt.COLOR
        later = [fill.box for fill in fills if fill.order > text.order]
        if any(_area(_common(word.box, box)) > _area(word.box) / 2 for box in later for word in words):
            return _Doubt.COVERED
        has_effects = (
            text.in_form
            or self._has_lines
            or raw.FPDFPageObj_HasTransparency(text.handle)
            or raw.FPDFPageObj_CountMarks(text.handle) > 0
            or raw.FPDFTextObj_GetTextRenderMode(text.handle) != raw.FPDF_TEXTRENDERMODE_FILL
            or raw.FPDFClipPath_CountPaths(raw.FPDFPageObj_GetClipPath(text.handle)) > 0
        )
        return _Doubt.EFFECTS if has_effects or fills or is_busy else None

    @cached_property
    def _ground(self) -> Image.Image:
        return self._draw([])

    @cached_property
    def _scale(self) -> float:
        longer_side: float = max(*self._page.get_size(), 1)
        return min(max(longer_side, _LEAST_PIXELS), _MOST_PIXELS) / longer_side

    def _draw(self, addresses: Iterable[int]) -> Image.Image:
        """The page, unturned, with only those of its texts."""
        left_out = [self._texts[address].handle for address in self._texts.keys() - set(addresses)]
        for handle in left_out:
            raw.FPDFPageObj_SetIsActive(handle, False)
        bitmap = self._page.render(self._scale, -self._page.get_rotation() % 360, draw_annots=False)
        for handle in left_out:
            raw.FPDFPageObj_SetIsActive(handle, True)
        image: Image.Image = bitmap.to_pil()
        return image

    def _crop(self, image: Image.Image, box: Box) -> Image.Image:
        """The part of a drawing of the page that lies in the box: at least one pixel."""
        left, bottom, right, top = _common(box, self._paper)
        x, y, scale = self._paper[0], self._paper[3], self._scale
        first_x, first_y = min(int((left - x) * scale), image.width - 1), min(int((y - top) * scale), image.height - 1)
        last_x, last_y = (
            min(int((right - x) * scale), image.width - 1),
            min(int((y - bottom) * scale), image.height - 1),
        )
        return image.crop((first_x, first_y, max(first_x, last_x) + 1, max(first_y, last_y) + 1))


def _objects(parent: Any, matrix: pdfium.PdfMatrix | None, depth: int) -> Iterator[tuple[Any, int, Box, Any]]:
    """Each object of a page, or of a form in it: its handle, its kind, its box on the page, and its form's matrix."""
    count, get = (
        (raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)
        if matrix
        else (raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)
    )
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for index in range(count(parent)):
        handle = get(parent, index)
        kind = raw.FPDFPageObj_GetType(handle)
        if kind != raw.FPDF_PAGEOBJ_FORM:
            raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
            box = left.value, bottom.value, right.value, top.value
            yield handle, kind, matrix.on_rect(*box) if matrix else box, matrix
        elif depth < _MAX_FORM_DEPTH:
            own = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(handle, own)
            yield from _objects(
                handle, pdfium.PdfMatrix.from_raw(own).multiply(matrix or pdfium.PdfMatrix()), depth + 1
            )


def _give_width(text: Any) -> None:
    """Outline a lone blank, or glyphs that this machine lacks. PDFium leaves a text without width out."""
    if raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_FILL:
        raw.FPDFTextObj_SetTextRenderMode(text, raw.FPDF_TEXTRENDERMODE_FILL_STROKE)
        raw.FPDFPageObj_SetStrokeWidth(text, 1)
        raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 0, 0)  # which measures it again


def _has_actual_text(text: Any) -> bool:
    """Whether the file spells out what the glyphs stand for, as it does for ligatures and small capitals."""
    marks = (raw.FPDFPageObj_GetMark(text, index) for index in range(raw.FPDFPageObj_CountMarks(text)))
    return any(raw.FPDFPageObjMark_GetParamValueType(mark, b"ActualText") == raw.FPDF_OBJECT_STRING for mark in marks)


def _shows(ink: Image.Image, letters: Image.Image) -> bool:
    """Whether the ink within the letters stands out from that around them."""
    within = ImageStat.Stat(ink, letters.point(lambda cover: 255 * (cover > 160)))
    around = ImageStat.Stat(ink, letters.point(lambda cover: 255 * (cover < 8)))
    if not within.count[0] or not around.count[0]:
        return False
    channels = zip(within.mean, around.mean, around.stddev, strict=True)
    return any(abs(inner - outer) > max(2 * _FAINT, 2 * spread) for inner, outer, spread in channels)


def _closed_up(words: list[Word], kept: set[Word]) -> list[Word]:
    """The kept words. Only its place can tell whether one that followed a dropped word stands apart."""
    pairs = pairwise([words[0], *words])
    return [word if before in kept else word._replace(spaced=None) for before, word in pairs if word in kept]


def _once(words: list[Word]) -> list[Word]:
    """The words, without those that another text has drawn in the same place for a bolder or a masked look."""
    first: dict[tuple[str, Box], int] = {}
    return [word for word in words if first.setdefault((word.text, word.box), word.drawing) == word.drawing]


def _is_filled(path: Any) -> bool:
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    return bool(fill.value)


def _fill_color(handle: Any) -> list[int]:
    """Red, green, blue and opacity."""
    channels = [ctypes.c_uint() for _ in range(4)]
    raw.FPDFPageObj_GetFillColor(handle, *channels)
    return [channel.value for channel in channels]


def _can_be_drawn(text: _Drawing, word: Word) -> bool:
    """Whether the glyphs are at hand. PDFium brings Latin ones, and this machine may lack the rest."""
    return max(word.text) <= LAST_LATIN or raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(text.handle)) == 1


def _extremes(image: Image.Image) -> Any:
    """The lowest and highest value of each channel."""
    return image.getextrema()


def _characters(words: list[Word]) -> int:
    return sum(len(word.text) for word in words if not word.text.isspace())


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _common(one: Box, other: Box) -> Box:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
