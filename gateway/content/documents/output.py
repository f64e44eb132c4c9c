"""The contract between the readers of file formats and `driver.py`, which runs them.

A reader is a module with `read(file: File) -> Output`, a generator, so a file is parsed only as far as someone reads.

Rules:
- `file.wanted` says what the caller asked for. A reader may skip the rest to save time, and need not: the driver
  drops what was not asked for.
- A reader never calls the driver. It yields a file inside its own as a `Member`, which the driver opens.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gateway.content.clean import clean


@dataclass(frozen=True)
class Wanted:
    """Which of a file the caller needs. By default all of it."""

    __pydantic_config__ = {"arbitrary_types_allowed": True}  # noqa: RUF012  # for `range`, when a worker returns a `File`

    pages: range | None = None
    """Pages or slides, counted from 1."""
    sheet: str | None = None
    """Even of another sheet, yield the `Section`: the driver names the sheets when none matches."""
    rows: range | None = None
    """As the sheet numbers them. Yield its `TOP_ROWS` too, which hold the header."""
    extent: bool = False
    """Whether an `Extent` will be shown. If not, do not pay for one."""
    words: tuple[str, ...] = ()
    """In a search, the words looked for, after `bare`. A match holds them all, each perhaps within a longer word.

    A reader that is sure that one of them is nowhere in the text that it would yield may return at once.
    """

    @property
    def is_part(self) -> bool:
        return self.pages is not None or self.sheet is not None or self.rows is not None

    def has_page(self, number: int) -> bool:
        return self.pages is None or number in self.pages

    def has_sheet(self, name: str) -> bool:
        return self.sheet is None or fold(name).split() == fold(self.sheet).split()


@dataclass(frozen=True)
class File:
    data: bytes
    name: str = ""
    content_type: str = ""
    charset: str = ""
    wanted: Wanted = Wanted()


@dataclass(frozen=True)
class Extent:
    """How long the file is. It comes before the first `Section`."""

    page_count: int | None = None
    sheets: tuple[tuple[str, int], ...] = ()
    """Each sheet's name, and the number of its last row."""


@dataclass(frozen=True)
class Section:
    """The start of a page, slide or sheet. The label, if there is one, is shown in brackets."""

    label: str
    page: int | None = None
    sheet: str | None = None
    hidden: bool = False


@dataclass(frozen=True)
class Row:
    """A row that is not empty, with the number that the sheet gives it. Rows come in rising order."""

    number: int
    text: str
    filled: int = 0
    """How many of its cells are not empty, unless tabs part them."""


@dataclass(frozen=True)
class Hidden:
    """So many characters were dropped because a person would not see them. The driver adds these up, and warns."""

    characters: int


@dataclass(frozen=True)
class Member:
    """A file inside this one, such as a message's attachment. `load` is called only if it is to be read."""

    name: str
    size: int
    load: Callable[[], File]
    """May raise `Locked`."""
    inline: bool = True
    """Whether its text follows that of the file around it. If not, it is only listed, in a row that ends in `about`."""
    about: str = ""


class Locked(Exception):
    """A member is password-protected."""


class Picture(NamedTuple):
    data: bytes
    content_type: str


@dataclass(frozen=True)
class Reordered:
    """The current page's text again, in other ways that a person may read it. They are searched, never shown."""

    as_drawn: str
    """In this order a table's cell of several lines is whole."""
    running: str
    """Without header, footer and footnotes: what runs on from the page before, and on to the next."""


@dataclass(frozen=True)
class Scan:
    """The current page is a picture. `render` works until the reader is resumed."""

    render: Callable[[], Picture]
    has_text: bool = False
    """Whether the page has text as well, such as the layer that a scanner adds. Then it is shown only if asked for."""


@dataclass(frozen=True)
class Note:
    """Something to tell the caller. Always our own words: it is shown outside the file's frame."""

    text: str
    is_gap: bool = True
    """Whether it means that some of the file was not read."""


Output = Iterator[str | Row | Section | Extent | Hidden | Member | File | Scan | Reordered | Note]
"""Each string is one or more whole lines, without the last line end. A bare `File` is read in place, unnamed."""

LOCKED = Note("The file is password-protected, so its text cannot be read.")
TOP_ROWS = 5
"""A sheet's header row is looked for among so many of its first rows that are not empty."""
_WIDEST_GAP = 50
_AS_TYPED = {"'": re.compile("[‘’‚ʼ]"), '"': re.compile("[“”„]"), "-": re.compile("[\u2010-\u2013\u2212]")}


def table_row(cells: Iterable[str]) -> str:
    return "\t".join(" ".join(cell.split()) for cell in cells).rstrip("\t")


def sheet_row(cells: Iterable[tuple[int, str]]) -> str:
    """Tab-separated text from (column from 0, text). A wide gap is named instead of being filled with tabs."""
    row: list[str] = []
    expected = 0
    for column, text in cells:
        if text:
            gap = column - expected
            row += [""] * gap if gap <= _WIDEST_GAP else [f"[{gap} empty columns]"]
            row.append(text)
            expected = column + 1
    return table_row(row)


def sheet(name: str, *, hidden: bool) -> Section:
    return Section(f"Sheet {name}{' (hidden)' if hidden else ''}", sheet=name, hidden=hidden)


def slide(number: int, *, hidden: bool = False) -> Section:
    return Section(f"Slide {number}{' (hidden)' if hidden else ''}", page=number, hidden=hidden)


def bare(text: str) -> str:
    """Text as it is compared to rule a file out: folded, and without the signs that a match may or may not have."""
    return fold(clean(text)).replace(",", "").replace(".", "").replace("'", "").replace("-", "")


def fold(text: str) -> str:
    """Text as it is compared in a search: in one letter case, and with ligatures, quotes and dashes as people type."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    for typed, typeset in _AS_TYPED.items():
        text = typeset.sub(typed, text)
    return text
