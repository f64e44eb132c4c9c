"""Finds a phrase, or words that stand together, in a file and in the files inside it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import NamedTuple

from gateway.content.clean import clean
from gateway.content.documents.driver import Refusal, member_of, walk
from gateway.content.documents.output import File, Note, Reordered, Row, Scan, Section, Wanted, bare, fold
from gateway.content.documents.selection import Pieces, WantedPieces

_SNIPPET_CONTEXT, _LONGEST_SNIPPET = 70, 400
_NEAR = 1500  # characters
_PASSAGE = 200_000  # characters that are searched at a time
_MAX_NAMED = 20  # of the scanned pages, and of the members that were not searched
_NO_SECTION = Section("")
_LONGEST_WHERE, _LONGEST_NAME = 400, 150
_BETWEEN_WORDS = r"(?:~~|\[\^\w+\]| <\S+>)*\s+(?:~~)?"  # with the marks of struck text, a footnote or a link
_NUMBER = re.compile(r"(?<![\w.,-])[1-9][0-9]{3,8}(?![\w-])")  # which a file may write as 12,006
_UNSPACED = re.compile("[\u0e00-\u0eff\u1100-\u11ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")  # Thai, CJK


class Match(NamedTuple):
    where: str
    """The member, the page, slide or sheet, and the row, as far as the file has them."""
    snippet: str


@dataclass
class Findings:
    matches: list[Match] = field(default_factory=list)
    count: int = 0
    """Of all the matches, listed or not."""
    complete: bool = True
    """False if some of the file could not be searched, so that it may hold matches unseen."""
    gaps: list[str] = field(default_factory=list)
    """What could not be searched, in our own words."""
    unsearched: list[str] = field(default_factory=list)
    """The first few members with such a gap, named like `Match.where`."""
    is_phrase: bool = True
    """False if the words were found only apart, or in another order."""


def find(file: File, phrase: str, most: int = 3) -> Findings:
    """The first `most` places of a phrase, in any letter case and across line ends, and the count of them all."""
    search = _Search(phrase, range(most), apart=False)
    return search.run(walk(replace(file, wanted=Wanted(words=search.words))))


def find_words(file: File, text: str, listed: range, member: str, wanted: Wanted) -> Findings | Refusal:
    """The `listed` matches of a phrase. If it has none and is not in quotes, the places that hold all its words."""
    opened = member_of(file, member)
    if isinstance(opened, Refusal):
        return opened
    quoted = re.fullmatch(r'\s*["“„](.*\S.*)["”“]\s*', text)
    search = _Search(quoted[1] if quoted else text, listed, apart=not quoted)
    # A reader of sheets that rules the words out does not name its sheets, and a selection needs those.
    wanted = replace(wanted, extent=True) if wanted.sheet or wanted.rows else replace(wanted, words=search.words)
    selection = WantedPieces(walk(replace(opened, wanted=wanted)), wanted)
    findings = search.run(selection)
    return selection.refusal or findings


class _Passage:
    """Text from one place in a file, which remembers where its rows start."""

    def __init__(self, where: str, searched: str = "") -> None:
        """`searched` is the end of the passage before, so that a match may lie across the two."""
        self.where = where
        self.searched = len(fold(searched))
        self.lines, self.size = [searched], len(searched) + 1
        self.starts: list[int] = [0]
        self.rows: list[int | None] = [None]
        self.reordered: Reordered | None = None

    def add(self, text: str, row: int | None) -> None:
        text = clean(text) + " " * (row is not None)  # a word never runs on into the next row
        if row is not None or self.rows[-1] is not None:
            self.starts.append(self.size)
            self.rows.append(row)
        self.lines.append(text)
        self.size += len(text) + 1

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def match_at(self, folded_start: int, folded_end: int) -> Match:
        text = self.text
        start, end = _unfolded(text, folded_start), _unfolded(text, folded_end)
        index = bisect_right(self.starts, start) - 1
        row, first, last = self.rows[index], 0, len(text)
        if row is not None:
            first, last = self.starts[index], [*self.starts, last][bisect_left(self.starts, end)]
        snippet = text[
            max(start - _SNIPPET_CONTEXT, first) : min(end + _SNIPPET_CONTEXT, last, start + _LONGEST_SNIPPET)
        ]
        where = ", ".join(filter(None, [self.where, f"row {row}" if row else ""]))
        return Match(where[-_LONGEST_WHERE:], " ".join(snippet.split()))


class _Search:
    def __init__(self, phrase: str, listed: range, *, apart: bool) -> None:
        words = fold(clean(phrase)).split()
        self.words = tuple(map(bare, words))
        self._listed = listed
        self._phrase = re.compile(_BETWEEN_WORDS.join(map(_pattern, words)) or "(?!)")
        longest_first = sorted(set(words), key=lambda word: (-len(word), word))
        self._each = [re.compile(_pattern(word)) for word in longest_first] if apart and len(words) > 1 else []
        self._overlap = 4 * len(phrase) + _SNIPPET_CONTEXT
        self._exact, self._apart = Findings(), Findings(is_phrase=False)
        self._previous = _Passage("")

    def run(self, pieces: Pieces) -> Findings:
        gaps: dict[str, None] = {}
        scans: list[int] = []
        unsearched: dict[str, None] = {}
        sections: dict[str, Section] = {}
        passage = _Passage("")
        for path, piece in pieces:
            if isinstance(piece, Section):
                sections[path] = piece
            section = sections.get(path, _NO_SECTION)
            where = f"{path}, {section.label[:100]}" if path and section.label else path or section.label[:100]
            if where != passage.where or passage.size > _PASSAGE:
                self._look(passage)
                passage = _Passage(where, passage.text[-self._overlap :] if where == passage.where else "")
            if isinstance(piece, str):
                passage.add(piece, None)
            elif isinstance(piece, Row):
                passage.add(piece.text, piece.number)
            elif isinstance(piece, Reordered):
                passage.reordered = piece
            elif isinstance(piece, Note) and piece.is_gap:
                gaps[piece.text] = None
                unsearched[path] = None
            elif isinstance(piece, Scan) and not piece.has_text:
                if section.page and not path:
                    scans.append(section.page)
                else:
                    gaps["A picture or a scanned page was not searched."] = None
                    unsearched[where if path else ""] = None
        self._look(passage)
        if scans:
            named = ", ".join(map(str, scans[:_MAX_NAMED])) + " and more" * (len(scans) > _MAX_NAMED)
            gaps[f"Scanned pages were not searched: {named}. Pass them as pages to see them."] = None
        findings = self._apart if self._apart.count and not self._exact.count else self._exact
        members = [name[-_LONGEST_NAME:] for name in unsearched if name][:_MAX_NAMED]
        return replace(findings, complete=not gaps, gaps=list(gaps), unsearched=members)

    def _look(self, passage: _Passage) -> None:
        self._look_across(self._previous, passage)
        self._previous = passage
        folded = fold(passage.text)
        if passage.reordered:
            other = _Passage(passage.where)
            other.add(passage.reordered.as_drawn, None)
            other_folded = fold(other.text)
            if len(self._phrase.findall(other_folded)) > len(self._phrase.findall(folded)):
                passage, folded = other, other_folded
        self._record(self._exact, passage, self._phrase.finditer(folded))
        if self._each and not self._exact.count:
            self._record(self._apart, passage, self._together(folded, in_rows=len(passage.rows) > 1))

    def _look_across(self, page: _Passage, following: _Passage) -> None:
        """Finds the phrase where it runs from one page on to the next, with or without their margins."""
        if not (page.reordered and following.reordered):
            return
        for end, start in product((page.text, page.reordered.running), (following.text, following.reordered.running)):
            joined = _Passage(page.where, clean(end).rstrip()[-self._overlap :])
            joined.add(start.lstrip()[: self._overlap], None)
            found = self._phrase.finditer(fold(joined.text))
            if across := [match for match in found if match.start() < joined.searched < match.end()]:
                self._record(self._exact, joined, iter(across))
                return

    def _record(self, findings: Findings, passage: _Passage, found: Iterator[re.Match[str]]) -> None:
        for match in found:
            if match.end() > passage.searched:
                if findings.count in self._listed:
                    findings.matches.append(passage.match_at(*match.span()))
                findings.count += 1

    def _together(self, folded: str, *, in_rows: bool) -> Iterator[re.Match[str]]:
        """The longest word, wherever the others stand in its row or near it."""
        end = 0
        while match := self._each[0].search(folded, end):
            if in_rows:
                first = folded.rfind("\n", 0, match.start()) + 1
                last = max(folded.find("\n", match.end()), 0) or len(folded)
            else:
                first, last = max(match.start() - _NEAR, 0), match.end() + _NEAR
            if all(word.search(folded, first, last) for word in self._each[1:]):
                yield match
            end = last if in_rows else match.end()


def _pattern(word: str) -> str:
    """Matches the word. A number in it matches with separators between its thousands too."""
    number = _NUMBER.search(word)
    if not number:
        return _across_lines(word)
    grouped = r"(?<!\d)" + f"{int(number[0]):,}".replace(",", "[,.']") + r"(?!\d)"
    return f"{re.escape(word[: number.start()])}(?:{number[0]}|{grouped}){re.escape(word[number.end() :])}"


def _across_lines(word: str) -> str:
    """Matches the word even where a line ends within it: at a hyphen, or anywhere in a script without spaces."""
    pattern = re.escape(word[0])
    for before, letter in pairwise(word):
        if before == "-" or _UNSPACED.search(before + letter):
            pattern += "\n?"
        elif before.isalpha() and letter.isalpha():
            pattern += "(?:-\n)?"
        pattern += re.escape(letter)
    return pattern


def _unfolded(text: str, folded_position: int) -> int:
    """The position in `text` for one in `fold(text)`, which may be longer (ß is ss) or shorter."""
    if text.isascii():
        return folded_position
    for start in range(0, len(text), 2000):
        block = text[start : start + 2000]
        if folded_position <= (length := len(fold(block))):
            return start + bisect_left(range(len(block)), folded_position, key=lambda end: len(fold(block[:end])))
        folded_position -= length
    return len(text)
