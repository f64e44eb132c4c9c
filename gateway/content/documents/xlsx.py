"""XLSX and XLSM, streamed row by row, with their comments, text boxes and tick boxes.

openpyxl says what number formats, dates and references mean. Its loader is not used: it refuses odd styles and part
names that Excel opens, reads every shared string first, and fills the gaps between far-apart cells.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601
from openpyxl.utils.escape import unescape

from gateway.content.documents.cells import built_in_format, formatter, letters_of, show
from gateway.content.documents.drawing import Drawing, Theme
from gateway.content.documents.markup import (
    Element,
    attribute,
    child,
    is_on,
    name_of,
    number,
    release,
    salvage,
    stream,
    value_of,
)
from gateway.content.documents.output import Extent, File, Note, Output, Row, Wanted, bare, sheet, sheet_row
from gateway.content.documents.package import Package, PackagePart
from gateway.content.documents.runs import SHIFTS, TICKED, UNTICKED, Look, Writer, marked
from gateway.content.documents.skimming import Dialect, Skimmer, searched_form
from gateway.content.marks import struck

_NUMBERED_ROW = re.compile(rb"""<(?:x:)?row\s(?:[^>]*\s)?r\s*=\s*["'](\d{1,10})""")
_ATTRIBUTE = re.compile(rb"""\s(\w+)\s*=\s*["']([^"']*)""")
_VALUE_CELL = re.compile(rb'<c(?: r="\w+")?([^>]*)>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]*)</v>')
_OWN_TEXT = re.compile(rb"<[tf](?:\s[^>]*)?>([^<]*)")
_INDEX = re.compile(rb"0|[1-9]\d*")


def _last_row(xml: bytes, before: int) -> int:
    """The number of the last row in `xml`, after row `before`. A row that has no number follows the one before it."""
    tag = b"<x:row" if xml.endswith(b"</x:row>") else b"<row"
    numbered = _NUMBERED_ROW.match(xml, xml.rfind(tag)) or next(reversed([*_NUMBERED_ROW.finditer(xml)]), None)
    return int(numbered[1]) + xml.count(tag, numbered.end()) if numbered else before + xml.count(tag)


_DIALECT = Dialect((b"</row>", b"</x:row>"), (b"sheetData",), re.compile(rb"</(?:\w+:)?(?:v|is|f)\s*>"), _last_row)


class _Style(NamedTuple):
    show: Callable[[float], str]
    letters: frozenset[str]
    struck: bool = False


def read(file: File) -> Output:
    workbook = Package(file.data).main()
    entries = [
        (entry, workbook.linked(attribute(entry, "id"))) for entry in workbook.xml.iterfind("{*}sheets/{*}sheet")
    ]
    if file.wanted.extent:
        yield Extent(sheets=tuple((entry.get("name", ""), _length(part)) for entry, part in entries if part))
    cells, writer = _Cells(workbook, file.wanted.words), Writer()
    for entry, part in entries:
        name = entry.get("name", "")
        yield sheet(name, hidden=entry.get("state", "visible") != "visible")
        if not file.wanted.has_sheet(name):
            continue
        if part is None:
            if attribute(entry, "id"):
                yield Note("A sheet is missing from the file.")
            continue
        yield from _rows(part, cells, file.wanted)
        yield from writer.reporting(_text_boxes(part, writer))
        yield from _tick_boxes(part)
        yield from _comments(part)


def _numbered(skimmer: Skimmer, batches: Iterator[bytes]) -> Iterator[Element]:
    """Each row's element, with its number in `skimmer.row`."""
    for _, row in stream(batches, "row"):
        if name_of(row.getparent()) == "sheetData":
            skimmer.row = int(number(row.get("r"), skimmer.row + 1))
            yield row
            release(row)


def _length(part: PackagePart) -> int:
    """The last row that has a value. The size that a sheet states is often wrong."""
    skimmer, last = Skimmer(part.pieces, _DIALECT), 0
    for row in _numbered(skimmer, skimmer.ends()):
        if any(value.text for value in row.iter("{*}v", "{*}t", "{*}f")):
            last = skimmer.row
    return last


def _rows(part: PackagePart, cells: "_Cells", wanted: Wanted) -> Iterator[Row]:
    skimmer = Skimmer(part.pieces, _DIALECT)
    for row in _numbered(skimmer, skimmer.wanted(wanted, cells.words_in)):
        if text := sheet_row(cells.of(row)):
            skimmer.filled_rows += 1
            yield Row(skimmer.row, text)


class _Cells:
    """Turns a workbook's cells into text, through its styles and its shared strings."""

    def __init__(self, workbook: PackagePart, words: tuple[str, ...]) -> None:
        def part(kind: str) -> PackagePart | None:
            return workbook.first(kind) or workbook.package.part(f"xl/{kind}.xml")

        self._styles = _styles(workbook, part("styles"))
        self._unread = _shared_strings(part("sharedStrings"))
        self._strings: list[str] = []
        self._words = words
        self._holders: dict[str, set[bytes]] = {}

    def of(self, row: Element) -> Iterator[tuple[int, str]]:
        column = -1
        for cell in row:
            column = _column(letters) if (letters := cell.get("r", "").rstrip("0123456789")) else column + 1
            kind, style = cell.get("t"), self._styles.get(cell.get("s", "0"), _UNSTYLED)
            text = formula = ""
            for inner in cell:
                name = name_of(inner)
                if name == "v" and inner.text:
                    text = self._value(inner.text, kind, style)
                elif name == "is":
                    text = _rich_text(inner)
                elif name == "f" and inner.text and kind != "str":
                    formula = f"={inner.text}"  # programs that write formulas often store no result
            text = text or formula
            yield column, struck(text) if style.struck and "~~" not in text else text

    def _value(self, stored: str, kind: str | None, style: _Style) -> str:
        try:
            if kind in (None, "n"):
                return style.show(float(stored))
            if kind == "s":
                return self._string(int(stored))
            if kind == "d":
                return show(from_ISO8601(stored))
        except ValueError:  # some programs put text in a number's cell
            return stored
        return show(is_on(stored)) if kind == "b" else _unescaped(stored)

    def _string(self, index: int) -> str:
        """The shared string with this index. The table is read only as far as cells have asked."""
        if index >= len(self._strings):
            self._strings.extend(islice(self._unread, index + 1 - len(self._strings)))
        return self._strings[index]

    def words_in(self, xml: bytes) -> list[str]:
        """Those of the words searched for that these rows may show."""
        if xml.endswith(b"</x:row>"):
            xml = xml.replace(b"<x:", b"<").replace(b"</x:", b"</")
        values = _VALUE_CELL.findall(xml)
        if len(values) != xml.count(b"</v") or b"</r>" in xml or b"_x" in xml or b":t>" in xml:
            return list(self._words)
        by_attributes: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for written, stored in values:
            by_attributes[written].append(stored)
        texts = _OWN_TEXT.findall(xml) if b"</t" in xml or b"</f" in xml else []
        shown, shared = [], set()
        for written, group in by_attributes.items():
            kind, style_id = _kind_and_style(written)
            style = self._styles.get(style_id, _UNSTYLED)
            if kind == "s":
                shared.update(group)
            elif kind in (None, "n") and not any(style.letters.issuperset(word) for word in self._words):
                texts += group
            else:
                shown += [self._value(stored.decode(), kind, style).encode() for stored in set(group)]
        text = searched_form(texts + shown)
        if not all(map(_INDEX.fullmatch, shared)):
            return list(self._words)
        return [word for word in self._words if word.strip("~=") in text or not shared.isdisjoint(self._holding(word))]

    def _holding(self, word: str) -> set[bytes]:
        """The indexes of the shared strings that hold a word."""
        if not self._holders:
            self._strings.extend(self._unread)
            folded = bare("\n".join(" ".join(text.split()) for text in self._strings)).split("\n")
            for each in self._words:
                unmarked = each.strip("~")
                self._holders[each] = {b"%d" % index for index, text in enumerate(folded) if unmarked in text}
        return self._holders[word]


_UNSTYLED = _Style(formatter("General"), letters_of("General"))


def _styles(workbook: PackagePart, part: PackagePart | None) -> dict[str, _Style]:
    """The cell styles, by the index that cells name."""
    if part is None:
        return {}
    epoch = MAC_EPOCH if is_on(attribute(child(workbook.xml, "workbookPr"), "date1904") or "0") else WINDOWS_EPOCH
    sheet = salvage(part.data())
    formats = {own.get("numFmtId"): own.get("formatCode") for own in sheet.iterfind("{*}numFmts/{*}numFmt")}
    fonts = enumerate(_listed(sheet, "fonts", "font"))
    struck_fonts = {str(index) for index, font in fonts if is_on(value_of(font, "strike"))}
    styles = {}
    for index, style in enumerate(_listed(sheet, "cellXfs", "xf")):
        code = formats.get(style.get("numFmtId")) or built_in_format(int(number(style.get("numFmtId"))))
        letters = letters_of(code)
        styles[str(index)] = _Style(formatter(code, epoch), letters, style.get("fontId") in struck_fonts)
    return styles


def _listed(styles: Element, table: str, name: str) -> list[Element]:
    """The entries of one table of styles, without fallbacks: some programs write an entry twice."""
    return [
        entry for entry in styles.iterfind(f"{{*}}{table}//{{*}}{name}") if name_of(entry.getparent()) != "Fallback"
    ]


def _shared_strings(part: PackagePart | None) -> Iterator[str]:
    for _, item in stream(part.pieces(), "si") if part else ():
        yield _rich_text(item)
        release(item)


def _rich_text(item: Element) -> str:
    """The text of a string or comment, with its marks. Guides to pronunciation (`rPh`) are not shown, so left out."""
    if len(item) == 1 and not len(only := item[0]):
        return _unescaped(only.text or "")
    runs = []
    for text in item.iter("{*}t"):
        if name_of(run := text.getparent()) != "rPh":
            shift = SHIFTS.get(value_of(run, "rPr/vertAlign") or "", 0)
            runs.append((_unescaped(text.text or ""), Look(is_on(value_of(run, "rPr/strike")), shift)))
    return marked(runs)


def _unescaped(text: str) -> str:
    return str(unescape(text)) if "_x" in text else text


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    return int(column_index_from_string(letters.strip("$"))) - 1


@lru_cache(maxsize=1024)
def _kind_and_style(attributes: bytes) -> tuple[str | None, str]:
    given = dict(_ATTRIBUTE.findall(attributes))
    return given[b"t"].decode() if b"t" in given else None, given.get(b"s", b"0").decode()


def _text_boxes(part: PackagePart, writer: Writer) -> Iterator[str]:
    """The text of a sheet's text boxes and SmartArt. Charts are left out, since they repeat the cells."""
    for drawn in part.all("drawing"):
        drawing = Drawing(drawn, writer, Theme(None))
        for shape in drawn.xml.iter("{*}sp", "{*}relIds"):
            is_control = next(shape.iter("{*}compatExt"), None) is not None
            is_copy = next(shape.iterancestors("{*}Fallback"), None) is not None
            if not is_control and not is_copy and (text := " ".join(drawing.lines(shape))):
                yield f"Text box: {text}"


def _tick_boxes(part: PackagePart) -> Iterator[str]:
    """A form's tick boxes and option buttons. Excel keeps them in VML, which is often not well-formed."""
    for drawn in part.all("vmlDrawing"):
        for control in salvage(drawn.data().replace(b"<br>", b" ")).iter("{*}ClientData"):
            if control.get("ObjectType") in ("Checkbox", "Radio"):
                label = [word for box in control.itersiblings("{*}textbox", preceding=True) for word in box.itertext()]
                mark = TICKED if number(control.findtext("{*}Checked")) == 1 else UNTICKED
                where = ""
                with suppress(IndexError):
                    where = f" in row {int(number(control.findtext('{*}Anchor', '').split(',')[2])) + 1}"
                yield f"Tick box{where}: {mark} {' '.join(''.join(label).split())}".rstrip()


def _comments(part: PackagePart) -> Iterator[str]:
    for comments in part.all("comments"):
        for _, item in stream(comments.pieces(), "comment"):
            yield f"Comment on {item.get('ref')}: {' '.join(_rich_text(item).split())}"
            release(item)
