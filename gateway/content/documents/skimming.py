"""Passes over the rows of a large sheet that nobody asked for, without parsing them.

The sheet's XML is cut into batches of whole rows. A reader parses the batches that it is handed as if the others were
not there. That is how row 30,000, a sheet's length and a word in a search are reached quickly.

Rules:
- A batch is left out only when that is surely right. XML that is written in an unusual way is all parsed.
- The reader keeps `Skimmer.row` and `Skimmer.filled_rows` up to date before it asks for the next batch.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from gateway.content.documents.output import TOP_ROWS, Wanted, bare
from gateway.content.limits import note_progress

_PLAIN_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:<\?xml(?![^>]*encoding\s*=\s*.(?!utf-8))[^>]*>|(?=<\w))", re.I)
_LONGEST_BATCH = 1 << 20


class Dialect(NamedTuple):
    """How a format writes rows."""

    row_ends: tuple[bytes, ...]
    structure: tuple[bytes, ...]
    """Parts of the tags that lie around rows."""
    content: re.Pattern[bytes]
    """Matches in a batch that has a value."""
    last_row: Callable[[bytes, int], int]
    """The number of a batch's last row, given that of the row before the batch."""


class _Batch(NamedTuple):
    xml: bytes
    is_rows: bool
    """Whether it holds whole rows and nothing else."""


class Skimmer:
    def __init__(self, pieces: Callable[[], Iterable[bytes]], dialect: Dialect) -> None:
        self._pieces = pieces
        self._dialect = dialect
        self.row = 0
        """The number of the last row that was read or passed over."""
        self.filled_rows = 0
        """How many rows that are not empty were read in this sheet."""
        self.is_wanted = True
        """Whether this sheet is."""

    def wanted(self, wanted: Wanted, words_in: Callable[[bytes], Iterable[str]]) -> Iterator[bytes]:
        """The batches that may hold what is wanted. `words_in` gives those of its words that a batch may show."""
        matching = self._matching(set(wanted.words), words_in) if wanted.words else None
        first = wanted.rows.start if wanted.rows else 0
        for place, (xml, is_rows) in enumerate(self._batches()):
            needless = not self.is_wanted or (matching is not None and place not in matching)
            if is_rows and (needless or (self.row < first and self.filled_rows >= TOP_ROWS)):
                last = self._dialect.last_row(xml, self.row)
                if needless or last < first:
                    self.row = last
                    continue
            yield xml

    def ends(self) -> Iterator[bytes]:
        """The batches that may hold a sheet's last value."""
        has_value = self._dialect.content.search
        for batch, following in pairwise(chain(self._batches(), [_Batch(b"", False)])):
            if batch.is_rows and (not has_value(batch.xml) or (following.is_rows and has_value(following.xml))):
                self.row = self._dialect.last_row(batch.xml, self.row)
            else:
                yield batch.xml

    def _matching(self, words: set[str], words_in: Callable[[bytes], Iterable[str]]) -> set[int]:
        """The batches that may hold part of a match. A phrase of n words can run over n rows, and so n batches."""
        found = [
            (place, set(words_in(xml)) if is_rows else words)
            for place, (xml, is_rows) in enumerate(self._batches())
            if not is_rows or self._dialect.content.search(xml)
        ]
        reach = len(words) - 1
        return {
            place
            for index, (place, held) in enumerate(found)
            if held and words <= set().union(*(near for _, near in found[max(index - reach, 0) : index + reach + 1]))
        }

    def _batches(self) -> Iterator[_Batch]:
        rest, at_row, is_plain = b"", False, True
        for place, piece in enumerate(self._pieces()):
            note_progress()
            if place == 0:
                start = _PLAIN_START.match(piece)
                is_plain = start is not None and not _has_aside(piece[start.end() :])
            else:
                is_plain = is_plain and not _has_aside(rest[-1:] + piece)
            rest += piece
            cut = max(found + len(end) if (found := rest.rfind(end)) >= 0 else 0 for end in self._dialect.row_ends)
            if cut:
                xml, rest = rest[:cut], rest[cut:]
                yield _Batch(xml, is_plain and at_row and not any(tag in xml for tag in self._dialect.structure))
                at_row = True
            elif len(rest) > _LONGEST_BATCH:
                yield _Batch(rest[:-1], False)
                rest, at_row = rest[-1:], False
        yield _Batch(rest, False)


def searched_form(xml_text: Iterable[bytes]) -> str:
    """Text from between tags, in the form of `Wanted.words`."""
    return bare(html.unescape(b"\n".join(xml_text).decode(errors="replace")))


def _has_aside(xml: bytes) -> bool:
    """Whether there is a comment, CDATA or an instruction, in which a tag is no tag. One byte is found fastest."""
    return (b"!" in xml and b"<!" in xml) or (b"?" in xml and b"<?" in xml)
