"""OpenDocument: text (ODT), slides (ODP) and sheets (ODS), zipped or flat, and OpenOffice 1's forms of them.

The content is streamed, so that a large sheet never lies in memory. `opendocument_text.py` turns it into text.
"""

import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial

from odf.odfmanifest import manifestlist

from gateway.content.documents.archive import is_locked, open_package
from gateway.content.documents.markup import (
    Element,
    attribute,
    attributes,
    name_of,
    number,
    parse,
    release,
    salvage,
    stream,
)
from gateway.content.documents.opendocument_text import Walker
from gateway.content.documents.output import LOCKED, Extent, File, Note, Output, Row, Wanted, sheet, sheet_row, slide
from gateway.content.documents.package import MAX_XML_MB, Package
from gateway.content.documents.runs import Writer, labelled
from gateway.content.documents.skimming import Dialect, Skimmer, searched_form

_MAX_REPEATS = 1000
_MANIFEST = "META-INF/manifest.xml"
_BODY = re.compile(rb"<(?:\w+:)?body\b[^>]*>\s*<(?:\w+:)?(\w+)|:class=.(spreadsheet|presentation)")
_ROW_REPEATS = re.compile(rb"number-rows-repeated\s*=\s*.(\d{1,10})")
_SHOWN = re.compile(rb"<text:p(?: [^>]*)?>([^<]+)</text:p>")
_DATE = re.compile(rb'date-value="([^"]*)')
_DIALECT = Dialect(
    row_ends=(b"</table:table-row>",),
    structure=(b"table:table ", b"table:table>", b"-row-group", b"-rows>", b"-rows "),
    content=re.compile(rb"</text:|value="),
    last_row=lambda xml, before: (
        before + xml.count(b"<table:table-row") + sum(int(repeats) - 1 for repeats in _ROW_REPEATS.findall(xml))
    ),
)


def read(file: File) -> Output:
    writer = Writer()
    if not file.data.startswith(b"PK"):
        document = parse(file.data)
        walker = Walker(writer, [document], lambda path: None)
        if _kind(file.data) == "spreadsheet":
            yield from writer.reporting(_sheets(lambda: _cut(file.data.lstrip()), walker, file.wanted))
        else:
            yield from writer.reporting(_document(document, walker, _kind(file.data), file.wanted))
        return
    archive = open_package(file.data)
    if is_locked(archive):
        yield LOCKED
        return
    package = Package(file.data)

    def load(path: str) -> Element | None:
        part = package.part(path)
        return salvage(part.data()) if part else None

    content = partial(package.pieces, "content.xml")
    styles = [found for found in [load("styles.xml")] if found is not None]
    kind = _declared_kind(archive) or _kind(b"".join(content()))
    if kind == "spreadsheet":
        yield from writer.reporting(_sheets(content, Walker(writer, styles, load), file.wanted))
    else:
        open_package(file.data, max_xml_mb=MAX_XML_MB)
        document = parse(b"".join(content()))
        yield from writer.reporting(_document(document, Walker(writer, [*styles, document], load), kind, file.wanted))


def _declared_kind(archive: zipfile.ZipFile) -> str:
    names = archive.namelist()
    if "mimetype" in names:
        media_type = archive.read("mimetype").decode(errors="replace")
    else:
        media_type = (
            manifestlist(archive.read(_MANIFEST)).get("/", {}).get("media-type", "") if _MANIFEST in names else ""
        )
    return str(media_type).strip().partition("opendocument.")[2].removesuffix("-template")


def _kind(content: bytes) -> str:
    found = _BODY.search(content)
    return (found[1] or found[2]).decode() if found else ""


def _cut(data: bytes, size: int = 32 * 1024) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def _document(document: Element, walker: Walker, kind: str, wanted: Wanted) -> Output:
    [body] = document.iterchildren("{*}body")
    if kind in ("presentation", "graphics", "drawing"):
        pages = [*body.iterfind("{*}page"), *body.iterfind("*/{*}page")]
        if wanted.extent:
            yield Extent(page_count=len(pages))
        for place, page in enumerate(pages, 1):
            if wanted.has_page(place):
                yield slide(place, hidden=walker.properties(page).get("visibility") == "hidden")
                yield from walker.slide(page)
        return
    yield from labelled("Header", walker.margins("header"))
    yield from walker.text(body)
    yield from labelled("Footer", walker.margins("footer"))


def _sheets(content: Callable[[], Iterator[bytes]], walker: Walker, wanted: Wanted) -> Output:
    if wanted.extent:
        yield Extent(sheets=_lengths(Skimmer(content, _DIALECT)))
    skimmer = Skimmer(content, _DIALECT)
    for element, repeats in _tables(skimmer, skimmer.wanted(wanted, partial(_words_in, wanted.words))):
        name = name_of(element)
        if name == "automatic-styles":
            walker.learn(element)
        elif name == "table":
            yield sheet(attribute(element, "name"), hidden=walker.properties(element).get("display") == "false")
            skimmer.is_wanted = wanted.has_sheet(attribute(element, "name"))
        elif not skimmer.is_wanted:
            continue
        elif name == "forms":
            walker.learn(element)
        elif name == "shapes":
            yield from (f"Text box: {line}" for line in walker.slide(element))
        elif text := sheet_row(_cells(element, walker)):
            rows = range(skimmer.row - repeats + 1, skimmer.row + 1)
            if wanted.rows and skimmer.filled_rows and repeats > _MAX_REPEATS:
                rows = rows[max(wanted.rows.start - rows.start, 0) : max(wanted.rows.stop - rows.start, 0)]
            if len(rows) > _MAX_REPEATS:
                yield Note(f"A row that repeats is shown only {_MAX_REPEATS} times.", is_gap=False)
            skimmer.filled_rows += repeats
            yield from (Row(place, text) for place in rows[:_MAX_REPEATS])


def _tables(skimmer: Skimmer, batches: Iterator[bytes]) -> Iterator[tuple[Element, int]]:
    """The styles, the start of each sheet and what is in it. With a row comes how often it repeats."""
    depth = 0
    for event, element in stream(batches, "automatic-styles", "table", "table-row", "shapes", "forms", starts=True):
        name = name_of(element)
        if name == "table":
            depth += 1 if event == "start" else -1
            if event == "start" and depth == 1 and name_of(element.getparent()) in ("spreadsheet", "body"):
                skimmer.row = skimmer.filled_rows = 0
                yield element, 1
        elif event == "end" and name != "table-row":
            yield element, 1
        elif event == "end" and depth == 1 and name_of(element.getparent().getparent()) != "dde-link":
            repeats = max(int(number(attribute(element, "number-rows-repeated"), 1)), 1)
            skimmer.row += repeats
            yield element, repeats
            release(element)


def _lengths(skimmer: Skimmer) -> tuple[tuple[str, int], ...]:
    lengths: list[tuple[str, int]] = []
    for element, _ in _tables(skimmer, skimmer.ends()):
        if name_of(element) == "table":
            lengths.append((attribute(element, "name"), 0))
        elif name_of(element) == "table-row" and any(len(cell) or attribute(cell, "value-type") for cell in element):
            lengths[-1] = (lengths[-1][0], skimmer.row)
    return tuple(lengths)


def _words_in(words: tuple[str, ...], xml: bytes) -> list[str]:
    """Those of the words that these rows may show: all of them, unless each value is shown by a plain paragraph."""
    shown = _SHOWN.findall(xml)
    if not len(shown) == xml.count(b"<text:") == xml.count(b"office:value-type") == xml.count(b"</text:p></table:"):
        return list(words)
    text = searched_form(shown + [date.replace(b"T", b" ") for date in _DATE.findall(xml)])
    return [word for word in words if word.strip("~") in text]


def _cells(row: Element, walker: Walker) -> Iterator[tuple[int, str]]:
    """Each filled cell's column and text. The file holds the text as it is shown, so no number format is applied."""
    column = 0
    for cell in row.iterchildren("{*}*"):
        given = attributes(cell)
        repeats = int(number(given.get("number-columns-repeated"), 1))
        date = given.get("date-value", "").removesuffix("T00:00:00").replace("T", " ")
        if text := walker.cell(cell, date) or _value(given):
            yield from ((column + step, text) for step in range(min(repeats, _MAX_REPEATS)))
        column += repeats


def _value(given: dict[str, str]) -> str:
    """A cell's stored value as text. Some programs write only that, and leave showing it to the reader."""
    kind = given.get("value-type")
    if kind == "percentage":
        return f"{number(given.get('value')) * 100:.12g}%"
    return given.get("value") or given.get(f"{kind}-value", "")
