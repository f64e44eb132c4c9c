"""Works out how a DOCX's text looks: through its styles, against what lies behind it, and where on the page.

Word's layout is not repeated here. A floating shape or picture is taken to lie behind all the text boxes between the
page breaks around it, and behind the other text too if it is sent behind text. Text is off the page only if it cannot
reach the page.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gateway.content.documents.drawing import Theme
from gateway.content.documents.markup import Element, attribute, attributes, child, is_on, name_of, number, value_of
from gateway.content.documents.runs import BLACK, PAPER, SHIFTS, UNKNOWN, WHITE, Colour, Grounds, Look, colour_of

Properties = dict[str, Element]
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
_VML_TAGS = tuple(f"{{*}}{name}" for name in _VML_SHAPES)
_VML_RULE = re.compile(r"([\w-]+)\s*:\s*([^;]*)")
_SMALLEST_BACKDROP = 12
_PAGE_BACKDROP = 200
"""In points: a header's shape that is this high reaches behind the body."""
_DEEPEST_STYLE = 30
_LONGEST_SHIFTED = 3  # characters


class Place(NamedTuple):
    """What text takes from the paragraph, table, shape or page that it is in."""

    grounds: Grounds = PAPER
    hidden: bool = False
    table_style: str = ""
    paragraph_style: str = ""
    floating: Grounds = frozenset()
    """What floats on the page, and may lie behind a text box."""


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
        self._resolved: dict[tuple[str, str], Properties] = {}
        self._run_looks: dict[object, Look] = {}
        sizes = [attributes(size) for size in document.iter("{*}pgSz")]
        self._width = max((_points(size.get("w"), _TWIP) for size in sizes), default=0) or 612
        self._height = max((_points(size.get("h"), _TWIP) for size in sizes), default=0) or 842
        margins = (_points(attribute(margin, "left"), _TWIP) for margin in document.iter("{*}pgMar"))
        self._margin = max(margins, default=72)
        background = child(document, "background")
        self.paper = PAPER
        if background is not None:
            self.paper = UNKNOWN if len(background) else frozenset({colour_of(attribute(background, "color")) or WHITE})

    def paragraph(self, paragraph: Element, place: Place) -> Place:
        """Where a paragraph's runs stand."""
        own = _settings(child(paragraph, "pPr"))
        place = place._replace(paragraph_style=attribute(own.get("pStyle"), "val") or self._usual_paragraph)
        own = self._inherited(place, "pPr") | own
        if own.keys().isdisjoint(("ind", "framePr", "shd")):
            return place
        indent, frame = attributes(own.get("ind")), attributes(own.get("framePr"))
        left = _points(indent.get("left") or indent.get("start"), _TWIP) + _points(frame.get("x"), _TWIP)
        hidden = place.hidden or self._is_off_page(left, _points(frame.get("y"), _TWIP))
        if attribute(own.get("jc"), "val") in ("right", "end"):
            hidden = hidden or _points(indent.get("right") or indent.get("end"), _TWIP) < -self._width
        elif left < -self._margin:  # a short line ends before it reaches the paper; letters are about 6 points wide
            hidden = hidden or left + self._margin + 6 * sum(len(t.text or "") for t in paragraph.iter("{*}t")) < 0
        return place._replace(grounds=self._shading(own.get("shd")) or place.grounds, hidden=hidden)

    def run(self, run: Element, place: Place) -> Look:
        """The look of a run. It is cached, since most runs repeat the properties of an earlier one."""
        properties = list(run.iterchildren("{*}rPr"))  # a run in an equation has two sets
        written = tuple([(setting.tag, *setting.items()) for each in properties for setting in each.iter()])
        key = place, written, len(run.findtext("{*}t") or "") <= _LONGEST_SHIFTED
        if key not in self._run_looks:
            own = {name_of(setting): setting for each in properties for setting in each}
            self._run_looks[key] = self._look(own, place, is_short=key[2])
        return self._run_looks[key]

    def _look(self, own: Properties, place: Place, *, is_short: bool) -> Look:
        settings = self._inherited(place, "rPr") | self._style(attribute(own.get("rStyle"), "val"), "rPr") | own

        def value(name: str) -> str | None:
            return attribute(settings[name], "val") if name in settings else None

        points = _points(value("sz"), _HALF_POINT) if value("sz") else 11
        lift = _points(value("position"), _HALF_POINT)
        # Word also lifts ordinary text, to line it up with a picture or a bullet.
        shifted = points / 4 <= abs(lift) <= points and is_short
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
        style = value_of(table, "tblPr/tblStyle") or ""
        return place._replace(grounds=grounds, hidden=place.hidden or off_page, table_style=style)

    def row(self, row: Element, place: Place) -> Place:
        """The place of a table's row, with any shading that the table's style gives its first row, columns or bands."""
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
        """The place inside a drawing or a shape. For any other element it is `place` itself."""
        name = name_of(element)
        if name == "wsp":
            return place._replace(grounds=self._theme.shape_fill(element) or place.grounds)
        if name in ("anchor", "inline"):
            left, top = (number(element.findtext(f"{{*}}position{axis}/{{*}}posOffset")) * _EMU for axis in "HV")
            hidden = is_on(attributes(child(element, "docPr")).get("hidden"))
            hidden = hidden or self._is_off_page(left, top, *size_of(element))
            return Place(place.grounds.union(place.floating, *self._fills(element)), place.hidden or hidden)
        if name in _VML_SHAPES:
            rules = dict(_VML_RULE.findall(element.get("style", "")))
            left, top = (_points(rules.get(f"margin-{side}"), 0) for side in ("left", "top"))
            hidden = rules.get("visibility") == "hidden" or self._is_off_page(left, top, *size_of(element))
            grounds = _vml_fill(element) or place.grounds.union(place.floating, *self._fills(element))
            return Place(grounds, place.hidden or hidden)
        return place

    def under_floats(self, blocks: Iterable[Element], place: Place, *, page_sized: bool = False) -> Place:
        """The place, with what the floating shapes and pictures within these blocks may put behind text."""
        least_height = _PAGE_BACKDROP if page_sized else _SMALLEST_BACKDROP
        grounds, floating = place.grounds, place.floating
        for element in (found for block in blocks for found in block.iter("{*}anchor", *_VML_TAGS)):
            width, height = size_of(element)
            floats = name_of(element) == "anchor" or "absolute" in element.get("style", "")
            is_watermark = child(element, "textpath") is not None  # too pale to matter
            if floats and not is_watermark and width >= _SMALLEST_BACKDROP and height >= least_height:
                fills = frozenset().union(*self._fills(element))
                floating |= fills
                grounds |= fills if _is_behind_text(element) else frozenset()
        return place._replace(grounds=grounds, floating=floating)

    def _fills(self, drawing: Element) -> Iterator[Grounds]:
        yield from map(self._theme.shape_fill, drawing.iter("{*}wsp", "{*}pic"))
        yield from map(_vml_fill, drawing.iter(*_VML_TAGS))

    def _is_off_page(self, left: float, top: float, width: float = 0, height: float = 0) -> bool:
        """Whether a box at these offsets cannot reach the page.

        Offsets count from a margin, a column or a paragraph, which may itself lie anywhere on the page.
        """
        return not (-self._width - width < left < self._width and -self._height - height < top < self._height)

    def _lineage(self, style_id: str) -> list[Element]:
        """A style, after those that it is based on."""
        lineage: list[Element] = []
        while style_id in self._styles and len(lineage) < _DEEPEST_STYLE:
            lineage.insert(0, self._styles[style_id])
            style_id = value_of(lineage[0], "basedOn") or ""
        return lineage

    def _inherited(self, place: Place, kind: str) -> Properties:
        return self._defaults[kind] | self._style(place.table_style, kind) | self._style(place.paragraph_style, kind)

    def _style(self, style_id: str, kind: str) -> Properties:
        if (style_id, kind) not in self._resolved:
            layers = (_settings(child(style, kind)) for style in self._lineage(style_id))
            self._resolved[style_id, kind] = {name: found for layer in layers for name, found in layer.items()}
        return self._resolved[style_id, kind]

    def _colour(self, element: Element | None) -> Colour | None:
        given = attributes(element)
        name = "" if "themeTint" in given or "themeShade" in given else given.get("themeColor", "")
        return self._theme.named(_THEME_NAMES.get(name, name)) or colour_of(given.get("val"))

    def _shading(self, element: Element | None) -> Grounds:
        """The colours that a `shd` element paints. Empty if it paints nothing."""
        given = attributes(element)
        pattern, fill = given.get("val", "clear"), colour_of(given.get("fill"))
        if pattern == "solid":
            return frozenset({colour_of(given.get("color")) or BLACK})
        if pattern not in ("clear", "nil") or ("themeFill" in given and not fill):
            return UNKNOWN
        return frozenset({fill} if fill else ())


def _settings(properties: Element | None) -> Properties:
    return {} if properties is None else {name_of(element): element for element in properties}


def _points(length: str | None, bare_unit: float) -> float:
    """A length in points. `bare_unit` is the size in points of a length that names no unit."""
    text = (length or "").strip()
    return number(text[:-2]) * _POINTS[text[-2:]] if text[-2:] in _POINTS else number(text) * bare_unit


def size_of(shape: Element) -> tuple[float, float]:
    """Width and height, in points."""
    if extent := attributes(child(shape, "extent")):
        return number(extent.get("cx")) * _EMU, number(extent.get("cy")) * _EMU
    rules = dict(_VML_RULE.findall(shape.get("style", "")))
    return _points(rules.get("width"), 1), _points(rules.get("height"), 1)


def _is_behind_text(shape: Element) -> bool:
    """Whether the body's text runs over a floating shape, rather than around or under it."""
    if name_of(shape) != "anchor":
        return number(dict(_VML_RULE.findall(shape.get("style", ""))).get("z-index"), -1) < 0
    pushes_aside = any(child(shape, name) is not None for name in ("wrapSquare", "wrapTight", "wrapTopAndBottom"))
    return is_on(shape.get("behindDoc", "1")) and not pushes_aside


def _vml_fill(shape: Element) -> Grounds:
    if child(shape, "imagedata") is not None or attribute(child(shape, "fill"), "type"):
        return UNKNOWN
    if name_of(shape) == "group" or shape.get("filled") in ("f", "false"):
        return frozenset()
    fill = shape.get("fillcolor", "white")
    return frozenset({_NAMED_COLOURS.get(fill.partition(" ")[0]) or colour_of(fill)})
