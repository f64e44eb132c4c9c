"""What a reader yields. Readers are generators, so a file is parsed only as far as someone reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    data: bytes
    name: str = ""
    content_type: str = ""
    charset: str = ""
    depth: int = 0
    """How many attached messages it lies within."""


@dataclass(frozen=True)
class Section:
    """The start of a page, slide or sheet."""

    label: str


@dataclass(frozen=True)
class Note:
    """Something to tell the caller. Always our own words: it is shown outside the file's frame."""

    text: str
    is_gap: bool = True
    """Whether it means that some of the file was not read."""


Output = Iterator[str | Section | Note]
"""Each string is one or more whole lines, without the last line end."""

LOCKED = Note("The file is password-protected, so its text cannot be read.")
_WIDEST_GAP = 50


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
    return Section(f"Sheet {name}{' (hidden)' if hidden else ''}")
