"""DOCX, and Word 2003's XML.

The XML is walked directly, since python-docx's paragraphs leave out text boxes, insertions and content controls.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from gateway.content.documents.drawing import ON_ANYTHING, Drawing, Theme
from gateway.content.documents.equations import equation
from gateway.content.documents.markup import Element, attribute, child, is_on, name_of, number, parse, value_of
from gateway.content.documents.output import File, Member, Output, Section, table_row
from gateway.content.documents.package import MAX_XML_MB, Package, PackagePart
from gateway.content.documents.runs import PLAIN, TICKED, UNTICKED, Look, Run, Writer, apart, labelled, with_target
from gateway.content.documents.word_looks import Looks, Place, size_of
from gateway.content.documents.word_numbering import Numbering

# Deleted text, the source of a move, the second copy of a drawing, and formatting.
_SKIPPED = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "tblPr", "tcPr", "sectPr"})
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MARKS = {"footnoteReference": "[^{}]", "endnoteReference": "[^e{}]", "commentReference": "[^c{}]"}
_NOTES = {"footnotes": "[^{}]", "endnotes": "[^e{}]", "comments": "[^c{}]"}
_LARGE_PICTURE = 100_000  # square points: a fifth of a page


def read(file: File) -> Output:
    writer = Writer()
    yield from writer.reporting((_packaged if file.data.startswith(b"PK") else _single_xml)(file.data, writer))


def _packaged(data: bytes, writer: Writer) -> Output:
    main = Package(data, max_xml_mb=MAX_XML_MB).main()
    styles, theme = main.first("styles"), Theme(main.first("theme"))
    looks = Looks(main.xml, styles.xml if styles else None, theme)
    numbering = Numbering([part.xml for part in main.all("numbering") + main.all("styles")])

    def walker(part: PackagePart) -> _Walker:
        return _Walker(writer, looks, numbering, part, Drawing(part, writer, theme))

    def margins(kind: str) -> Iterator[str]:
        lines = (line for part in main.all(kind) for line in walker(part).pages(part.xml, Place(looks.paper)))
        return labelled(kind.capitalize(), lines)

    on_every_page = (part.xml for part in main.all("header") + main.all("footer"))
    page = looks.under_floats(on_every_page, Place(looks.paper), page_sized=True)
    yield from margins("header")
    for body in main.xml.iterchildren("{*}body"):
        yield from walker(main).pages(body, page)
    for part in main.all("aFChunk"):  # report generators embed a web page, and leave converting it to Word
        yield _file(part)
    yield from margins("footer")
    for kind, mark in _NOTES.items():
        for part in main.all(kind):
            notes = [(note, " ".join(walker(part).blocks(note, page))) for note in part.xml]
            if any(text for _, text in notes):
                yield Section(kind.capitalize())
                yield from (f"{mark.format(attribute(note, 'id'))} {text}" for note, text in notes if text)
    yield from _large_pictures(main)


def _large_pictures(main: PackagePart) -> Iterator[Member]:
    """List the large pictures as members, since people paste scans and screenshots into a document."""
    links = []
    for picture in main.xml.iter("{*}blip", "{*}imagedata"):
        width, height = size_of(next(picture.iterancestors("{*}inline", "{*}anchor", "{*}shape"), picture))
        if width * height >= _LARGE_PICTURE and next(picture.iterancestors("{*}Fallback"), None) is None:
            links.append(attribute(picture, "embed") or attribute(picture, "id"))
    for part in dict.fromkeys(filter(None, map(main.linked, links))):
        yield Member(part.path.rpartition("/")[2], part.size, partial(_file, part), inline=False, about="a picture")


def _file(part: PackagePart) -> File:
    return File(part.data(), part.path)


def _single_xml(data: bytes, writer: Writer) -> Output:
    document = parse(data)
    looks = Looks(document, child(document, "styles"), Theme(None))
    walker, page = _Walker(writer, looks, Numbering([])), Place(looks.paper)

    def margins(label: str, tag: str) -> Iterator[str]:
        return labelled(label, (line for area in document.iter(tag) for line in walker.pages(area, page)))

    yield from margins("Header", "{*}hdr")
    for body in document.iterchildren("{*}body"):
        yield from walker.pages(body, page)
    yield from margins("Footer", "{*}ftr")


class _Walker:
    """Gives one string for each paragraph and table row."""

    def __init__(
        self,
        writer: Writer,
        looks: Looks,
        numbering: Numbering,
        part: PackagePart | None = None,
        drawing: Drawing | None = None,
    ) -> None:
        self._writer = writer
        self._looks = looks
        self._numbering = numbering
        self._links = part.links if part else {}
        self._drawing = drawing

    def pages(self, body: Element, place: Place) -> Iterator[str]:
        """Like `blocks`, with the floating shapes of each page behind its text."""
        page: list[Element] = []
        for block in body:
            page.append(block)
            if block.getnext() is None or any(attribute(mark, "type") == "page" for mark in block.iter("{*}br")):
                # The block that holds a page break lies on both pages.
                before = [] if page[0].getprevious() is None else [page[0].getprevious()]
                yield from self.blocks(page, self._looks.under_floats(before + page, place))
                page = []

    def blocks(self, elements: Element, place: Place) -> Iterator[str]:
        for element in elements:
            name = name_of(element)
            if name == "p":
                if text := self._writer.text(self._runs(element, self._looks.paragraph(element, place))).strip():
                    yield self._numbering.label(element) + text
            elif name == "tbl":
                yield from self.blocks(element, self._looks.table(element, place))
            elif name == "tr":
                deleted = child(element, "trPr/del") is not None
                if not deleted and (row := table_row(self._cells(element, self._looks.row(element, place)))):
                    yield row
            elif name not in _SKIPPED:
                yield from self.blocks(element, place)

    def _cells(self, row: Element, place: Place) -> Iterator[str]:
        for element in row:
            if name_of(element) == "tc":
                yield " ".join(self.blocks(element, self._looks.cell(element, place)))
                yield from [""] * (min(int(number(value_of(element, "tcPr/gridSpan"), 1)), 64) - 1)
            else:
                yield from self._cells(element, place)

    def _runs(self, parent: Element, place: Place, look: Look = PLAIN) -> Iterator[Run]:
        for element in parent:
            name = name_of(element)
            if name == "t":
                yield element.text or "", look
            elif name == "r":
                yield from self._runs(element, place, self._looks.run(element, place))
            elif name in _SKIPPED:
                continue
            elif name in _CHARACTERS:
                yield _CHARACTERS[name], look
            elif name in _MARKS:
                yield _MARKS[name].format(attribute(element, "id")), PLAIN
            elif name == "sym":
                with suppress(ValueError, OverflowError):
                    yield chr(int(attribute(element, "char"), 16)), look._replace(font=attribute(element, "font"))
            elif name == "ffData":
                yield _form_value(element), look._replace(font="")
            elif name in ("oMath", "oMathPara"):
                yield self._equation(element, place), PLAIN
            elif name == "textpath":  # WordArt, and watermarks such as DRAFT
                yield apart([attribute(element, "string")]), Look(hidden=place.hidden or look.hidden)
            elif name == "txbxContent":
                yield apart(list(self.blocks(element, place._replace(hidden=place.hidden or look.hidden)))), PLAIN
            elif name in ("chart", "relIds") and self._drawing:
                lines = self._drawing.lines(element, ON_ANYTHING._replace(hidden=place.hidden or look.hidden))
                yield apart(list(lines)), PLAIN
            elif name in ("hyperlink", "hlink"):
                link = self._links.get(attribute(element, "id"))
                runs = list(self._runs(element, place, look))
                yield from with_target(runs, link.target if link else attribute(element, "dest"))
            else:
                yield from self._runs(element, self._looks.shape(element, place), look)

    def _equation(self, element: Element, place: Place) -> str:
        for text in element.iterfind(".//{*}r/{*}t"):
            look = self._looks.run(text.getparent(), place)
            text.text = self._writer.text([(text.text or "", look)])
        return equation(element)


def _form_value(field: Element) -> str:
    """The state of a tick box or a drop-down list. A text field's value follows as ordinary text."""
    if (box := child(field, "checkBox")) is not None:
        checked = value_of(box, "checked")
        return TICKED if is_on(value_of(box, "default") if checked is None else checked) else UNTICKED
    entries = [attribute(entry, "val") for entry in field.iter("{*}listEntry")]
    chosen = int(number(value_of(field, "ddList/result") or value_of(field, "ddList/default")))
    return entries[chosen] if 0 <= chosen < len(entries) else ""
