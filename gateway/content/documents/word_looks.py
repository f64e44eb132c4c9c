"""Works out how a DOCX's text looks: through its styles, against what lies behind it, and where on the page.

Word's layout is not repeated here. A floating shape or picture is taken to lie behind all the text between the page
breaks around it, and text is off the page only if it cannot reach the page.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.content.documents.drawing import Theme
from gateway.content.documents.markup import Element, attribute, attributes, child, is_on, name_of, number, value_of
from gateway.content.documents.runs import BLACK, PAPER, SHIFTS, UNKNOWN, WHITE, Colour, Grounds, Look, colour_of

Settings = dict[str, Element]
"""The properties of a run or paragraph, by name."""

_THEME_NAMES = {"background1": "bg1", "text1": "tx1", "background2": "bg2", "text2": "tx2"}
_THEME_NAMES |= {"light1": "lt1", "dark1": "dk1", "light2": "lt2", "dark2": "dk2"}
_NAMED_COLOURS = {
    "white": WHITE,
    "black": BLACK,
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
}
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pc": 12, "px": 0.75}
_TWIP, _HALF_POINT, _EMU = 1 / 20, 1 / 2, 1 / 12_700
_VML_SHAPES = ("shape", "rect", "roundrect", "oval", "group")
_VML_RULE = re.compile(r"([\w-]+)\s*:\s*([^;]*)")
_SMALLEST_BACKDROP = 12
_PAGE_BACKDROP = 200
"""In points: a header's shape that is this high reaches behind the body."""
_DEEPEST_STYLE = 30


class Place(NamedTuple):
    """What a paragraph takes from the table, shape or page that it is in."""

    grounds: Grounds = PAPER
    hidden: bool = False
    table_style: str = ""


class Looks:
    def __init__(self, document: Element, styles: Element | None, theme: Theme) -> None:
        self._theme = theme
        listed = list(styles.iterfind("{*}style")) if styles is not None else []
        self._styles = {attribute(style, "styleId"): style for style in listed}
        usual = {attribute(s, "type"): attribute(s, "styleId") for s in listed if is_on(attributes(s).get("default"))}
        self._usual_paragraph = usual.get("paragraph", "")
        self._defaults = {
            kind: _settings(child(styles, f"docDefaults/{kind}Default/{kind}")) for kind in ("rPr", "pPr")
        }
        self._resolved: dict[tuple[str, str], Settings] = {}
        sizes = [attributes(size) for size in document.iter("{*}pgSz")]
        self._width = max((_points(size.get("w"), _TWIP) for size in sizes), default=0) or 612
        self._height = max((_points(size.get("h"), _TWIP) for size in sizes), default=0) or 842
        margins = (_points(attribute(margin, "left"), _TWIP) for margin in document.iter("{*}pgMar"))
        self._margin = max(margins, default=72)
        background = child(document, "background")
        self.paper = PAPER
        if background is not None:
            self.paper = UNKNOWN if len(background) else frozenset({colour_of(attribute(background, "color")) or WHITE})

    def paragraph(self, paragraph: Element, place: Place) -> tuple[Place, Settings]:
        """Where a paragraph's runs stand, and the settings that they inherit."""
        style = value_of(paragraph, "pPr/pStyle") or self._usual_paragraph
        inherited, own = (
            self._defaults[kind] | self._style(place.table_style, kind) | self._style(style, kind)
            for kind in ("rPr", "pPr")
        )
        own |= _settings(child(paragraph, "pPr"))
        indent, frame = attributes(own.get("ind")), attributes(own.get("framePr"))
        left = _points(indent.get("left") or indent.get("start"), _TWIP) + _points(frame.get("x"), _TWIP)
        hidden = place.hidden or self._is_off_page(left, _points(frame.get("y"), _TWIP))
        if attribute(own.get("jc"), "val") in ("right", "end"):
            hidden = hidden or _points(indent.get("right") or indent.get("end"), _TWIP) < -self._width
        elif left < -self._margin:  # a short line ends before it reaches the paper; letters are about 6 points wide
            hidden = hidden or left + self._margin + 6 * sum(len(t.text or "") for t in paragraph.iter("{*}t")) < 0
        return place._replace(grounds=self._shading(own.get("shd")) or place.grounds, hidden=hidden), inherited

    def run(self, run: Element, place: Place, inherited: Settings) -> Look:
        # A run in an equation has two sets of properties.
        own = {name_of(setting): setting for settings in run.iterchildren("{*}rPr") for setting in settings}
        settings = inherited | self._style(attribute(own.get("rStyle"), "val"), "rPr") | own

        def value(name: str) -> str | None:
            return attribute(settings[name], "val") if name in settings else None

        points = _points(value("sz"), _HALF_POINT) if value("sz") else 11
        lift = _points(value("position"), _HALF_POINT)
        # Word also lifts ordinary text, to line it up with a picture or a bullet.
        shifted = points / 4 <= abs(lift) <= points and len(run.findtext("{*}t") or "") <= 3
        shift = (lift > 0) - (lift < 0) if shifted else 0
        grounds = self._shading(settings.get("shd")) or place.grounds
        if (highlight := value("highlight")) not in (None, "none"):
            grounds = frozenset({_NAMED_COLOURS.get(highlight or "")})
        outlined = is_on(value("outline")) or child(settings.get("textOutline"), "solidFill") is not None
        fill = settings.get("textFill")
        # Unlike DrawingML's, this alpha counts how clear the letters are.
        clear = child(fill, "noFill") is not None or number(value_of(fill, "solidFill/*/alpha")) > 95_000
        colour = self._colour(settings.get("color")) if fill is None else self._theme.colour(child(fill, "solidFill"))
        if highlight == "black" and fill is None:  # automatic letters turn white on shading, but not on a highlight
            colour = colour or BLACK
        return Look(
            struck=is_on(value("strike")) or is_on(value("dstrike")),
            shift=SHIFTS.get(value("vertAlign") or "", shift),
            hidden=place.hidden or is_on(value("vanish")) or abs(lift) > self._height or (clear and not outlined),
            points=points * min(number((value("w") or "").removesuffix("%"), 100) / 50, 1),
            colour=None if outlined else colour,
            grounds=grounds,
            font=attribute(settings.get("rFonts"), "ascii"),
        )

    def table(self, table: Element, place: Place) -> Place:
        floating = attributes(child(table, "tblPr/tblpPr"))
        left = _points(floating.get("tblpX") or attribute(child(table, "tblPr/tblInd"), "w"), _TWIP)
        off_page = self._is_off_page(left, _points(floating.get("tblpY"), _TWIP))
        grounds = self._shading(child(table, "tblPr/shd")) or place.grounds
        return Place(grounds, place.hidden or off_page, value_of(table, "tblPr/tblStyle") or "")

    def row(self, row: Element, place: Place) -> Place:
        """A table's style may shade its first row, its columns or its bands."""
        is_first = next(row.itersiblings("{*}tr", preceding=True), None) is None
        grounds = place.grounds | self._shading(child(row, "tblPrEx/shd"))
        for style in self._lineage(place.table_style):
            for shading in style.iter("{*}shd"):
                if is_first or attribute(shading.getparent().getparent(), "type") != "firstRow":
                    grounds |= self._shading(shading)
        return place._replace(grounds=grounds)

    def cell(self, cell: Element, place: Place) -> Place:
        return place._replace(grounds=self._shading(child(cell, "tcPr/shd")) or place.grounds)

    def shape(self, element: Element, place: Place) -> Place:
        """Inside a drawing or a shape. Any other element changes nothing."""
        name = name_of(element)
        if name == "wsp":
            return place._replace(grounds=self._theme.shape_fill(element) or place.grounds)
        if name in ("anchor", "inline"):
            left, top = (number(element.findtext(f"{{*}}position{axis}/{{*}}posOffset")) * _EMU for axis in "HV")
            hidden = is_on(attributes(child(element, "docPr")).get("hidden"))
            hidden = hidden or self._is_off_page(left, top, *_size(element))
            return Place(place.grounds.union(*self._fills(element)), place.hidden or hidden)
        if name in _VML_SHAPES:
            rules = dict(_VML_RULE.findall(element.get("style", "")))
            left, top = (_points(rules.get(f"margin-{side}"), 0) for side in ("left", "top"))
            hidden = rules.get("visibility") == "hidden" or self._is_off_page(left, top, *_size(element))
            return Place(_vml_fill(element) or place.grounds.union(*self._fills(element)), place.hidden or hidden)
        return place

    def backdrops(self, block: Element, *, page_sized: bool = False) -> Grounds:
        """What the floating shapes and pictures within a block may put behind text."""
        least_height = _PAGE_BACKDROP if page_sized else _SMALLEST_BACKDROP
        found: Grounds = frozenset()
        for element in block.iter("{*}anchor", *(f"{{*}}{name}" for name in _VML_SHAPES)):
            width, height = _size(element)
            floats = name_of(element) == "anchor" or "absolute" in element.get("style", "")
            # A shape that pushes text aside has none in front of it, and a watermark is too pale to matter.
            wraps = any(child(element, name) is not None for name in ("wrapSquare", "wrapTopAndBottom", "textpath"))
            if floats and not wraps and width >= _SMALLEST_BACKDROP and height >= least_height:
                found = found.union(*self._fills(element))
        return found

    def _fills(self, drawing: Element) -> Iterator[Grounds]:
        yield from map(self._theme.shape_fill, drawing.iter("{*}wsp", "{*}pic"))
        yield from map(_vml_fill, drawing.iter(*(f"{{*}}{name}" for name in _VML_SHAPES)))

    def _is_off_page(self, left: float, top: float, width: float = 0, height: float = 0) -> bool:
        """Offsets count from a margin, a column or a paragraph, which may itself lie anywhere on the page."""
        return not (-self._width - width < left < self._width and -self._height - height < top < self._height)

    def _lineage(self, style_id: str) -> list[Element]:
        """A style, after those that it is based on."""
        lineage: list[Element] = []
        while style_id in self._styles and len(lineage) < _DEEPEST_STYLE:
            lineage.insert(0, self._styles[style_id])
            style_id = value_of(lineage[0], "basedOn") or ""
        return lineage

    def _style(self, style_id: str, kind: str) -> Settings:
        if (style_id, kind) not in self._resolved:
            layers = (_settings(child(style, kind)) for style in self._lineage(style_id))
            self._resolved[style_id, kind] = {name: found for layer in layers for name, found in layer.items()}
        return self._resolved[style_id, kind]

    def _colour(self, element: Element | None) -> Colour | None:
        given = attributes(element)
        name = "" if "themeTint" in given or "themeShade" in given else given.get("themeColor", "")
        return self._theme.named(_THEME_NAMES.get(name, name)) or colour_of(given.get("val"))

    def _shading(self, element: Element | None) -> Grounds:
        """Empty if it paints nothing."""
        given = attributes(element)
        pattern, fill = given.get("val", "clear"), colour_of(given.get("fill"))
        if pattern == "solid":
            return frozenset({colour_of(given.get("color")) or BLACK})
        if pattern not in ("clear", "nil") or ("themeFill" in given and not fill):
            return UNKNOWN
        return frozenset({fill} if fill else ())


def _settings(properties: Element | None) -> Settings:
    return {} if properties is None else {name_of(element): element for element in properties}


def _points(length: str | None, bare_unit: float) -> float:
    """`bare_unit` is the size in points of a length that names no unit."""
    text = (length or "").strip()
    return number(text[:-2]) * _POINTS[text[-2:]] if text[-2:] in _POINTS else number(text) * bare_unit


def _size(shape: Element) -> tuple[float, float]:
    if extent := attributes(child(shape, "extent")):
        return number(extent.get("cx")) * _EMU, number(extent.get("cy")) * _EMU
    rules = dict(_VML_RULE.findall(shape.get("style", "")))
    return _points(rules.get("width"), 1), _points(rules.get("height"), 1)


def _vml_fill(shape: Element) -> Grounds:
    if child(shape, "imagedata") is not None or attribute(child(shape, "fill"), "type"):
        return UNKNOWN
    if name_of(shape) == "group" or shape.get("filled") in ("f", "false"):
        return frozenset()
    fill = shape.get("fillcolor", "white")
    return frozenset({_NAMED_COLOURS.get(fill.partition(" ")[0]) or colour_of(fill)})
