"""Formatted text as a person sees it. Each office reader says how a run of text looks, and this writes it out.

Struck-out, raised and lowered runs are marked. Hidden, tiny and white-on-white runs are dropped and counted. Where a
reader cannot tell what lies behind a run, it stays, with a warning if the paper alone would hide it.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

from gateway.content import marks
from gateway.content.documents.output import Hidden, Note

Colour = tuple[int, int, int]
Grounds = frozenset[Colour | None]
"""Every colour that may lie behind some text. None is a picture, or a colour that could not be worked out."""

WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
PAPER: Grounds = frozenset({WHITE})
UNKNOWN: Grounds = frozenset({None})
PERHAPS_PAPER = PAPER | UNKNOWN
SHIFTS = {"superscript": 1, "subscript": -1}
TICKED, UNTICKED = "☒", "☐"

_SMALLEST_POINTS = 2.5
_SAME_COLOUR = 20
"""The most by which red, green and blue may each differ, out of 255."""
_HEX_COLOUR = re.compile(r"#?([0-9a-fA-F]{6})\b")
# These fonts draw signs in the places of letters.
_SIGNS = {
    "wingdings": str.maketrans("\xa8opqr\xfe\xfdx\xfc\xfb\xa1l\xa7\xe0JL", "☐☐☐☐☐☑☒☒✓✗○●▪→☺☹"),
    "wingdings 2": str.maketrans("\xa3*RQSTPO", "☐☐☑☒☒☒✓✗"),
    "symbol": str.maketrans("abgdelmpqrstwDSW\xa3\xb3\xb1\xb4\xb9\xbb\xae\xb7", "αβγδελμπθρστωΔΣΩ≤≥±×≠≈→•"),
}
_FROM_PRIVATE_USE = {0xF000 + code: code for code in range(0x20, 0x100)}
_DOUBTFUL = Note(
    "Some text has the colour of the page: a person sees it only if something lies behind it.", is_gap=False
)
_Piece = TypeVar("_Piece")


class Look(NamedTuple):
    struck: bool = False
    shift: int = 0
    """Above zero for raised text, below for lowered."""
    hidden: bool = False
    points: float = 11
    colour: Colour | None = None
    """None where it is automatic or unknown."""
    grounds: Grounds = PAPER
    font: str = ""

    def is_seen(self) -> bool:
        if self.hidden or self.points < _SMALLEST_POINTS:
            return False
        return self.colour is None or not all(is_same_colour(self.colour, ground) for ground in self.grounds)

    def is_doubtful(self) -> bool:
        """Whether it is seen only if a picture or a shape lies behind it, which is not known."""
        return bool(self.colour and None in self.grounds and any(is_same_colour(self.colour, g) for g in self.grounds))


Run = tuple[str, Look]
PLAIN = Look()


class Writer:
    """Writes one file's runs, and keeps count of what it dropped."""

    def __init__(self) -> None:
        self.dropped = 0
        self._kept_doubtful = False

    def text(self, runs: Iterable[Run]) -> str:
        seen = []
        for text, look in runs:
            if look.is_seen() or text.isspace():
                self._kept_doubtful |= look.is_doubtful() and bool(text.strip())
                signs = _SIGNS.get(look.font.lower())
                seen.append((text.translate(_FROM_PRIVATE_USE).translate(signs) if signs else text, look))
            else:
                self.dropped += len(text.strip())
        return marked(seen)

    def reporting(self, pieces: Iterable[_Piece]) -> Iterator[_Piece | Hidden | Note]:
        """The same pieces, each after a count of what was dropped on the way to it."""
        for piece in pieces:
            yield from self._report()
            yield piece
        yield from self._report()

    def _report(self) -> Iterator[Hidden | Note]:
        if self._kept_doubtful:
            yield _DOUBTFUL
            self._kept_doubtful = False
        if self.dropped:
            yield Hidden(self.dropped)
            self.dropped = 0


def marked(runs: Iterable[Run]) -> str:
    """The runs' text, with one mark around each stretch that is struck out, raised or lowered."""
    pieces = []
    for is_struck, stretch in groupby((run for run in runs if run[0]), lambda run: run[1].struck):
        text = ""
        for shift, same in groupby(stretch, lambda run: run[1].shift):
            joined = "".join(piece for piece, _ in same)
            text += marks.raised(joined) if shift > 0 else marks.lowered(joined) if shift < 0 else joined
        pieces.append(marks.struck(text) if is_struck else text)
    return "".join(pieces)


def with_target(runs: list[Run], target: str) -> list[Run]:
    """A link's runs, followed by its address unless they show it already or are not seen."""
    shown = "".join(text for text, look in runs if look.is_seen())
    return runs if not target or target.startswith("#") or shown in target else [*runs, (f" <{target}>", PLAIN)]


def apart(lines: list[str]) -> str:
    """Lines that stand apart from the paragraph that holds them."""
    return "\n" + "\n".join(lines) + "\n" if any(lines) else ""


def labelled(label: str, lines: Iterable[str]) -> Iterator[str]:
    """Each different line once, after a label. A document's headers often repeat each other."""
    return (f"{label}: {line}" for line in dict.fromkeys(lines))


def colour_of(text: str | None) -> Colour | None:
    """The colour that is written as `FF0000` or `#ff0000`, else None."""
    found = _HEX_COLOUR.match(text or "")
    if not found:
        return None
    red, green, blue = bytes.fromhex(found[1])
    return red, green, blue


def is_same_colour(one: Colour, other: Colour | None) -> bool:
    return other is not None and all(abs(a - b) <= _SAME_COLOUR for a, b in zip(one, other, strict=True))
