"""DrawingML, which Word, Excel and PowerPoint share: text in shapes, tables, charts, SmartArt and colours."""

from collections.abc import Iterator

from gateway.content.documents.equations import equation
from gateway.content.documents.markup import Element, attribute, attributes, child, is_on, name_of, number, value_of
from gateway.content.documents.output import table_row
from gateway.content.documents.package import PackagePart
from gateway.content.documents.runs import (
    BLACK,
    PLAIN,
    UNKNOWN,
    WHITE,
    Colour,
    Grounds,
    Look,
    Run,
    Writer,
    colour_of,
    with_target,
)

ON_ANYTHING = Look(grounds=UNKNOWN)
_USUAL_ROLES = {"bg1": "lt1", "tx1": "dk1", "bg2": "lt2", "tx2": "dk2"}
_FILLS = ("noFill", "solidFill", "gradFill", "blipFill", "pattFill", "grpFill")
_NEARLY_CLEAR = 5_000  # of 100,000


class Theme:
    def __init__(self, part: PackagePart | None, roles: dict[str, str] | None = None) -> None:
        """`roles` says which of the theme's colours is the background, which the text, and so on."""
        self._roles = _USUAL_ROLES | (roles or {})
        self._colours: dict[str, Colour | None] = {"lt1": WHITE, "dk1": BLACK}
        scheme = child(part.xml, "themeElements/clrScheme") if part else None
        for entry in () if scheme is None else scheme:
            self._colours[name_of(entry)] = self.colour(entry)

    def named(self, name: str) -> Colour | None:
        return self._colours.get(self._roles.get(name, name))

    def colour(self, holder: Element | None) -> Colour | None:
        """The colour inside an element such as `solidFill`. None if it is tinted or otherwise changed."""
        found = child(holder, "*")
        if found is None or len(found):
            return None
        value = attribute(found, "val")
        if name_of(found) == "schemeClr":
            return self.named(value)
        return {"white": WHITE, "black": BLACK}.get(value) or colour_of(attribute(found, "lastClr") or value)

    def fill(self, properties: Element | None) -> Grounds | None:
        """The colours that these properties paint: none for `noFill`. None if they do not say."""
        for kind in _FILLS:
            if (found := child(properties, kind)) is not None:
                return frozenset(() if kind == "noFill" else {self.colour(found) if kind == "solidFill" else None})
        return None

    def shape_fill(self, shape: Element) -> Grounds:
        """The colours that fill a shape. Empty if what lies behind the shape shows through."""
        if name_of(shape) in ("pic", "graphicFrame"):
            return UNKNOWN
        if (own := self.fill(child(shape, "spPr"))) is not None:
            return own
        styled = child(shape, "style/fillRef")
        return frozenset({self.colour(styled)} if number(attribute(styled, "idx")) else ())


def is_clear(properties: Element | None) -> bool:
    """Whether letters with these properties have neither fill nor outline."""
    alpha = value_of(properties, "solidFill/*/alpha")
    unfilled = child(properties, "noFill") is not None or number(alpha, _NEARLY_CLEAR) < _NEARLY_CLEAR
    return unfilled and child(properties, "ln/solidFill") is None


class Drawing:
    """The text in one part's drawings. The XML is walked, since shapes nest in groups and in alternate content."""

    def __init__(self, part: PackagePart, writer: Writer, theme: Theme) -> None:
        self._part = part
        self._writer = writer
        self._theme = theme

    def lines(self, element: Element, look: Look = ON_ANYTHING) -> Iterator[str]:
        name = name_of(element)
        if name == "p":
            if text := self._writer.text(self._runs(element, look)).strip():
                yield text
        elif name == "tr":
            yield table_row(" ".join(self.lines(cell, look)) for cell in element.iterchildren("{*}tc"))
        elif name in ("chart", "relIds"):
            if inner := self._part.linked(attribute(element, "id" if name == "chart" else "dm")):
                drawing, look = Drawing(inner, self._writer, self._theme), look._replace(grounds=UNKNOWN)
                yield from drawing._chart(look) if name == "chart" else drawing.lines(inner.xml, look)
        elif name != "Fallback":
            look = self._within(element, look)
            for inner_element in element.iterchildren("{*}*"):
                yield from self.lines(inner_element, look)

    def _within(self, element: Element, look: Look) -> Look:
        name = name_of(element)
        if name == "tc":
            return look._replace(grounds=self._theme.fill(child(element, "tcPr")) or UNKNOWN)
        if name in ("sp", "grpSp", "graphicFrame"):
            hidden = is_on(attributes(child(element, "*/cNvPr")).get("hidden"))
            return look._replace(hidden=look.hidden or hidden, grounds=self._theme.shape_fill(element) or look.grounds)
        return look

    def _runs(self, paragraph: Element, look: Look) -> Iterator[Run]:
        for element in paragraph:
            name = name_of(element)
            if name in ("r", "fld"):
                properties = child(element, "rPr")
                link = self._part.links.get(attribute(child(properties, "hlinkClick"), "id"))
                run = (element.findtext("{*}t") or "", self._look(properties, look))
                yield from with_target([run], link.target if link and link.kind == "hyperlink" else "")
            elif name == "br":
                yield "\n", PLAIN
            elif name == "m":
                yield equation(child(element, "*")), look
            elif name in ("AlternateContent", "Choice"):
                yield from self._runs(element, look)

    def _look(self, properties: Element | None, look: Look) -> Look:
        given = attributes(properties)
        baseline = number(given.get("baseline", "").removesuffix("%"))
        highlight = child(properties, "highlight")
        # A link takes the theme's colour, and an outline or a shadow shows letters of any colour.
        stands_out = any(child(properties, path) is not None for path in ("hlinkClick", "ln/solidFill", "effectLst/*"))
        return Look(
            struck=given.get("strike", "noStrike") != "noStrike",
            shift=(baseline > 0) - (baseline < 0),
            hidden=look.hidden or is_clear(properties),
            points=number(given.get("sz"), 1800) / 100,
            colour=None if stands_out else self._theme.colour(child(properties, "solidFill")),
            grounds=look.grounds if highlight is None else frozenset({self._theme.colour(highlight)}),
            font=attribute(child(properties, "latin"), "typeface"),
        )

    def _chart(self, look: Look) -> Iterator[str]:
        for title in self._part.xml.iter("{*}title"):
            yield from self.lines(title, look)
        for place, series in enumerate(self._part.xml.iter("{*}ser")):
            name, categories, values = (
                [
                    self._writer.text([(value.text or "", look)])
                    for tag in tags
                    for value in series.iterfind(f"{{*}}{tag}//{{*}}v")
                ]
                for tags in (["tx"], ["cat", "xVal"], ["val", "yVal"])
            )
            if place == 0 and categories:
                yield table_row(["", *categories])
            yield table_row([" ".join(name), *values])
