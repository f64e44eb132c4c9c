"""Rich Text Format: the text with its headers, notes, text boxes, tables, form fields and equations.

The groups are walked here, with striprtf's tables of control words. Its own walker drops headers and text boxes, and
cannot tell which text is hidden or struck out.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from lxml import etree
from striprtf.striprtf import charset_map, destinations, specialchars

from gateway.content.body import Body, html_body
from gateway.content.charset import decode
from gateway.content.documents.equations import equation
from gateway.content.documents.markup import Element
from gateway.content.documents.output import File, Note, Output, table_row
from gateway.content.documents.runs import (
    PAPER,
    PERHAPS_PAPER,
    PLAIN,
    TICKED,
    UNKNOWN,
    UNTICKED,
    Colour,
    Grounds,
    Look,
    Run,
    Writer,
    labelled,
    with_target,
)
from gateway.content.limits import TooLarge, note_progress
from gateway.content.warnings import remark_warnings

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?"
    rb"|(?P<text>(?:[^\\{}]++|\\'[0-9a-fA-F]{2})++)|\\(?P<symbol>.)|(?P<brace>[{}])",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\'(..)")
_ESCAPED = frozenset({b"\\", b"{", b"}"})  # also the second byte of some Japanese and Chinese characters
_LINK = re.compile(r'HYPERLINK\s+"([^"]*)"')
_BEHIND_TEXT = re.compile(rb"\\shpfblwtxt1|\\background\b|\\dobx")
_MARGINS = {f"{area}{side}": area for area in ("header", "footer") for side in ("", "l", "r", "f")}
_ASIDES = {"footnote": " [Note: {}]", "annotation": " [Comment: {}]", "shptxt": "\n{}\n", "dptxbxtext": "\n{}\n"}
# Groups that only hold others, and whose own text is read or not as their parent's is.
_HOLDERS = frozenset({"shp", "shpgrp", "shpinst", "do", "object", "result", "cs", "formfield"})
_UNREAD = destinations - _HOLDERS - {"upr", "pntext"}
_DESTINATIONS = destinations | {*_MARGINS, *_ASIDES, "field", "fldinst", "ffl", "htmltag", "mmath"}
_CHARACTERS = specialchars | {"\r": "\n", "-": "", "_": "-", "nestcell": " "}
_DEEPEST = 1000
_NO_RESULT = 25


@dataclass
class _Field:
    instruction: list[Run] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)

    def shown(self, result: list[Run]) -> list[Run]:
        instruction = _plain(self.instruction)
        chosen = self.numbers.get("ffres", _NO_RESULT)
        chosen = self.numbers.get("ffdefres", 0) if chosen == _NO_RESULT else chosen
        if "FORMCHECKBOX" in instruction:
            return [(TICKED if chosen else UNTICKED, PLAIN)]
        if "FORMDROPDOWN" in instruction and 0 <= chosen < len(self.entries):
            return [(self.entries[chosen], PLAIN)]
        link = _LINK.search(instruction)
        return with_target(result, link[1]) if link else result


@dataclass
class _Group:
    """What holds between a pair of braces. An inner group starts with a copy."""

    runs: list[Run] | None
    """Where its text goes. None if it is not read."""
    look: Look = PLAIN
    page: Grounds = PAPER
    paragraph_shading: Grounds = frozenset()
    letter_shading: Grounds = frozenset()
    in_table: bool = False
    font: int = 0
    fallback_length: int = 1
    """How many characters follow a Unicode escape, for programs that do not know it."""
    deleted: bool = False
    rtf_only: bool = False
    table: str = ""
    field: _Field | None = None
    math: Element | None = None
    on_close: Callable[[], object] | None = None


def read(file: File) -> Output:
    document = _Document(file.data)
    body = _body(document)
    document.writer.dropped = body.hidden
    yield from (Note(warning, is_gap=False) for warning in remark_warnings(body))
    yield from document.writer.reporting([body.text])


def body_of(data: bytes) -> Body:
    return _body(_Document(data))


def _body(document: "_Document") -> Body:
    """The document's text. If it is an HTML mail that Outlook wrapped in RTF, the HTML is read, as Outlook shows it."""
    if document.wraps_html:
        return html_body(_whole_characters(_plain(document.body)))
    text = "\n".join(document.lines()).replace("\uf0b7", "•")  # Symbol's bullet, often written without its font
    return Body(_whole_characters(text).strip("\0\n "), document.writer.dropped)


class _Document:
    def __init__(self, data: bytes) -> None:
        self.writer = Writer()
        self.body: list[Run] = []
        self.wraps_html = b"\\fromhtml" in data[:200]
        self._margins: dict[str, list[Run]] = {"header": [], "footer": []}
        self._group = _Group(self.body, page=PERHAPS_PAPER if _BEHIND_TEXT.search(data) else PAPER)
        self._code_page = "cp1252"
        self._default_font = 0
        self._font_names: dict[int, str] = {}
        self._font_code_pages: dict[int, str] = {}
        self._colours: list[Colour | None] = []
        self._channels: dict[str, int] = {}
        self._cell_shadings: list[Grounds] = [frozenset()]
        self._column = 0
        self._fallback = 0
        self._bytes = bytearray()
        self._walk(data)

    def lines(self) -> Iterator[str]:
        def margin(area: str) -> Iterator[str]:
            return labelled(area.capitalize(), filter(None, self._text(self._margins[area]).split("\n")))

        yield from margin("header")
        yield self._text(self.body)
        yield from margin("footer")

    def _text(self, runs: list[Run]) -> str:
        """Write runs as lines of text. In the runs, a table's cell ends with U+001F."""
        lines = self.writer.text(runs).split("\n")
        return "\n".join(table_row(line.split("\x1f")) if "\x1f" in line else line.rstrip() for line in lines).strip()

    def _walk(self, data: bytes) -> None:
        outer: list[_Group] = []
        position, opened, starred = 0, False, False
        while token := _TOKEN.search(data, position):
            position = token.end()
            name, digits, text, symbol, brace = token.groups()
            if text or symbol in _ESCAPED:
                self._add_bytes(text or symbol)
                continue
            if self._bytes:
                self._flush()
            if brace == b"{":
                if len(outer) > _DEEPEST:
                    raise TooLarge("it is nested too deeply")
                outer.append(self._group)
                self._group = _Group(**vars(self._group))
                self._group.on_close = None
            elif brace:
                self._close(outer)
                if not outer:
                    break
            elif symbol == b"*":
                starred = opened  # in the middle of a group, it marks only the next word as optional
                continue
            else:
                word, number = (name or symbol).decode("latin-1"), int(digits) if digits else 1
                self._fallback = 0
                if word == "bin":
                    position += max(number, 0)
                elif not ((starred or word in _DESTINATIONS) and self._begin(word, starred)):
                    self._control(word, number)
            opened, starred = brace == b"{", False
        self._flush()
        while outer:
            self._close(outer)

    def _close(self, outer: list[_Group]) -> None:
        closed, self._fallback = self._group, 0
        self._group = outer.pop() if outer else closed
        if closed.on_close:
            closed.on_close()

    def _begin(self, word: str, starred: bool) -> bool:
        """Send the group's text where this word says. False if the word is no destination."""
        group = self._group
        if group.runs is None:
            return False
        parent = group.runs
        inner: list[Run] = []

        def collect(finish: Callable[[], object]) -> None:
            group.runs, group.on_close = inner, finish

        if word in ("fonttbl", "colortbl"):
            group.runs, group.table = None, word
        elif word in _MARGINS:
            collect(lambda: self._margins[_MARGINS[word]].extend([*inner, ("\n", PLAIN)]))
        elif word in _ASIDES:
            look = Look(hidden=group.look.hidden and word != "annotation")
            group.look, group.in_table = look, False
            group.page = group.page if word in ("footnote", "annotation") else UNKNOWN
            collect(lambda: parent.append((_ASIDES[word].format(text) if (text := self._text(inner)) else "", PLAIN)))
        elif word == "field":
            group.field = own = _Field()
            collect(lambda: parent.extend(own.shown(inner)))
        elif word == "fldinst" and group.field:
            group.runs = group.field.instruction
        elif word == "ffl" and group.field:
            entries = group.field.entries
            collect(lambda: entries.append(_plain(inner)))
        elif word == "htmltag" and self.wraps_html:
            group.rtf_only = False
        elif word == "mmath":
            group.math = root = etree.Element("math")
            collect(lambda: parent.append((equation(root), PLAIN)))
        elif group.math is not None and word.startswith("m") and word in destinations and word != "mmathPict":
            group.math = node = etree.SubElement(group.math, word[1:])
            collect(lambda: setattr(etree.SubElement(node, "t"), "text", _printable(self.writer.text(inner))))
        elif word in _UNREAD or (starred and word not in _HOLDERS):
            group.runs = None
        else:
            return False
        return True

    def _control(self, word: str, number: int) -> None:
        group = self._group
        if word == "u":
            self._add(chr(number % 0x10000))
            self._fallback = group.fallback_length
        elif word == "uc":
            group.fallback_length = max(number, 0)
        elif word == "f":
            group.font = number
        elif group.table:
            self._declare(word, number)
        elif group.runs is None:
            return
        elif word in ("ansicpg", "mac", "pc", "pca"):
            self._code_page = {"mac": "mac_roman", "pc": "cp437", "pca": "cp850"}.get(word, f"cp{number}")
        elif word == "deff":
            group.font = self._default_font = number
        elif word == "htmlrtf":
            group.rtf_only = bool(number)
        elif word.startswith("ff") and group.field:
            group.field.numbers[word] = number
        elif not self._table(word, number):
            self._format(word, number)
            if word in _CHARACTERS:
                text = _CHARACTERS[word]
                self._add(" " if group.in_table and text.isspace() else text)
                note_progress()

    def _declare(self, word: str, number: int) -> None:
        if word in ("red", "green", "blue"):
            self._channels[word] = number
        elif word == "fcharset" and number in charset_map:
            self._font_code_pages[self._group.font] = charset_map[number]
        elif word == "falt":
            self._group.table = ""

    def _table(self, word: str, number: int) -> bool:
        match word:
            case "trowd":
                self._cell_shadings = [frozenset()]
            case "clcbpat" | "clcbpatraw":
                self._cell_shadings[-1] |= self._shading(number)
            case "clshdng" if number:
                self._cell_shadings[-1] = UNKNOWN
            case "cellx":
                self._cell_shadings.append(frozenset())
            case "intbl":
                self._group.in_table = True
            case "itap" if number > 1:  # an inner table's shading comes only after its text
                self._group.paragraph_shading = UNKNOWN
            case "cell":
                self._column += 1
                self._add("\x1f", PLAIN)
            case "row":
                self._column = 0
                self._add("\n", PLAIN)
            case _:
                return False
        return True

    def _format(self, word: str, number: int) -> None:
        group, look = self._group, self._group.look
        match word:
            case "plain":
                group.look, group.letter_shading, group.deleted = PLAIN, frozenset(), False
                group.font = self._default_font
            case "pard":
                group.in_table, group.paragraph_shading = False, frozenset()
            case "strike" | "striked":
                group.look = look._replace(struck=bool(number))
            case "super" | "sub" | "nosupersub":
                group.look = look._replace(shift={"super": 1, "sub": -1}.get(word, 0) if number else 0)
            case "up" | "dn":  # in half points; less than a quarter of the size only lines text up
                group.look = look._replace(shift=(number >= look.points / 2) * (1 if word == "up" else -1))
            case "v":
                group.look = look._replace(hidden=bool(number))
            case "deleted":
                group.deleted = bool(number)
            case "fs" if number:
                group.look = look._replace(points=number / 2)
            case "cf":
                group.look = look._replace(colour=next(iter(self._shading(number)), None))
            case "highlight" | "cb" | "chcbpat":
                group.letter_shading = self._shading(number)
            case "cbpat":
                group.paragraph_shading |= self._shading(number)
            case "shading" | "chshdng" if number:
                group.paragraph_shading = UNKNOWN

    def _shading(self, number: int) -> Grounds:
        colour = self._colours[number] if 0 <= number < len(self._colours) else None
        return frozenset({colour} if colour else ())

    def _add_bytes(self, written: bytes) -> None:
        group = self._group
        if group.table == "fonttbl":
            self._font_names[group.font] = written.decode("latin-1").strip("; \r\n") or self._font_names.get(
                group.font, ""
            )
        elif group.table == "colortbl":
            for _ in range(written.count(b";")):
                red, green, blue = (self._channels.get(name, 0) for name in ("red", "green", "blue"))
                self._colours.append((red, green, blue) if self._channels else None)
                self._channels = {}
        elif group.runs is not None:
            data = written.translate(None, b"\r\n")
            if b"\\" in data:
                data = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), data)
            self._bytes += data[self._fallback :]
            self._fallback = max(self._fallback - len(data), 0)

    def _flush(self) -> None:
        if self._bytes:
            data, code_page = bytes(self._bytes), self._font_code_pages.get(self._group.font, self._code_page)
            self._bytes.clear()
            try:
                self._add(data.decode(code_page, "replace"))
            except LookupError:
                self._add(decode(data))

    def _add(self, text: str, look: Look | None = None) -> None:
        group = self._group
        if group.runs is None or group.deleted or group.rtf_only:
            return
        cell: Grounds = frozenset()
        if group.in_table:  # the last entry is that of a cell not yet declared
            cell = self._cell_shadings[self._column] if self._column < len(self._cell_shadings) - 1 else UNKNOWN
        grounds = group.letter_shading or group.paragraph_shading or cell or group.page
        group.runs.append(
            (text, look or group.look._replace(grounds=grounds, font=self._font_names.get(group.font, "")))
        )


def _plain(runs: list[Run]) -> str:
    return "".join(text for text, _ in runs)


def _whole_characters(text: str) -> str:
    """Join surrogate pairs: RTF writes an emoji as its two UTF-16 halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, _whole_characters(text)))
