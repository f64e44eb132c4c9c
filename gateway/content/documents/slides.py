"""PPTX: each slide's text, tables, charts, diagrams and speaker notes. One with only a picture is a scan."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gateway.content.documents import picture
from gateway.content.documents.drawing import Drawing, Theme
from gateway.content.documents.markup import Element, attribute, attributes, child, is_on, number
from gateway.content.documents.output import Extent, File, Note, Output, Picture, Scan, slide
from gateway.content.documents.package import MAX_XML_MB, Package, PackagePart
from gateway.content.documents.runs import PAPER, UNKNOWN, Grounds, Look, Writer

_SHAPES = ("{*}sp", "{*}pic", "{*}graphicFrame")
_MOST_SHAPES_COMPARED = 300


class _Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def meets(self, other: "_Box") -> bool:
        across = self.left <= other.left + other.width and other.left <= self.left + self.width
        return across and self.top <= other.top + other.height and other.top <= self.top + self.height


def read(file: File) -> Output:
    deck = Package(file.data, max_xml_mb=MAX_XML_MB).main()
    size = attributes(child(deck.xml, "sldSz"))
    page = _Box(0, 0, number(size.get("cx")), number(size.get("cy"))) if size else None
    # A slide's entry has two attributes named id. The one in a namespace is the link.
    entries = deck.xml.iterfind("{*}sldIdLst/{*}sldId")
    links = [value for entry in entries for key, value in entry.items() if key.endswith("}id")]
    if file.wanted.extent:
        yield Extent(page_count=len(links))
    writer = Writer()
    for place, link in enumerate(links, 1):
        if not file.wanted.has_page(place):
            continue
        if part := deck.linked(link):
            yield slide(place, hidden=not is_on(part.xml.get("show", "1")))
            lines = list(_lines(part, page, writer))
            yield from writer.reporting(lines)
            if not any(lines) and (pictures := part.all("image")):
                yield Scan(partial(_picture, max(pictures, key=lambda each: each.size)))
        else:
            yield slide(place)
            yield Note("A slide is missing from the file.")


def _picture(part: PackagePart) -> Picture:
    return picture.scaled(part.data())


def _lines(part: PackagePart, page: _Box | None, writer: Writer) -> Iterator[str]:
    layout = part.first("slideLayout")
    master = layout and layout.first("slideMaster")
    layers = [layer.xml for layer in (part, layout, master) if layer]
    maps = (child(layer, path) for layer in layers for path in ("clrMapOvr/overrideClrMapping", "clrMap"))
    theme = Theme(master and master.first("theme"), next(filter(None, map(attributes, maps)), None))
    background = _background(layers, theme)
    shapes = (shape for layer in layers for shape in layer.iter(*_SHAPES))
    painted = [(_box(shape), fill) for shape in shapes if (fill := theme.shape_fill(shape))]
    if len(painted) > _MOST_SHAPES_COMPARED:
        painted = [(None, UNKNOWN)]
    drawing = Drawing(part, writer, theme)
    for shape in part.xml.iterfind("{*}cSld/{*}spTree/{*}*"):
        box = _box(shape)
        grounds = background.union(*(fill for other, fill in painted if not box or not other or box.meets(other)))
        yield from drawing.lines(shape, Look(hidden=bool(box and page and not box.meets(page)), grounds=grounds))
    for notes in part.all("notesSlide"):
        for shape in notes.xml.iter("{*}sp"):
            is_body = attribute(child(shape, "nvSpPr/nvPr/ph"), "type") == "body"
            if is_body and (text := "\n".join(Drawing(notes, writer, theme).lines(shape))):
                yield f"Notes: {text}"


def _background(layers: list[Element], theme: Theme) -> Grounds:
    """The colours of a slide's background: its own, or else its layout's or its master's."""
    for layer in layers:
        if (own := child(layer, "cSld/bg/bgPr")) is not None:
            return theme.fill(own) or UNKNOWN
        if (themed := child(layer, "cSld/bg/bgRef")) is not None:
            return frozenset({theme.colour(themed)}) if themed.get("idx") == "1001" else UNKNOWN
    return PAPER


def _box(shape: Element) -> _Box | None:
    """Where a shape lies. None if it is turned, or takes its place from the layout or from a group."""
    if shape.getparent().tag.endswith("}grpSp"):
        return None
    for path in ("spPr/xfrm", "grpSpPr/xfrm", "xfrm"):
        frame = child(shape, path)
        corner, size = attributes(child(frame, "off")), attributes(child(frame, "ext"))
        if corner and size and not number(attribute(frame, "rot")):
            return _Box(
                number(corner.get("x")), number(corner.get("y")), number(size.get("cx")), number(size.get("cy"))
            )
    return None
