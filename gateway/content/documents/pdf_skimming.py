"""Tells from a PDF page's raw text whether a search has to lay it out, which costs ten times as much.

A page is passed over only if it can hold no part of a match. Raw text has hidden characters too, and may be out
of order.
"""

import re
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

import pypdfium2 as pdfium

from gateway.content.documents.output import bare
from gateway.content.documents.pdf_annotations import has_fields_or_comments
from gateway.content.documents.pdf_layout import RIGHT_TO_LEFT
from gateway.content.documents.pdf_visibility import LAST_LATIN, STAMP_CHARACTERS, Canvas
from gateway.content.documents.pdf_words import LINE_END_HYPHEN, is_garbled

_FIRST_CJK = "\u2e80"
_LONGEST = 60  # characters in a word, or hidden at one place within it


class _Glance(NamedTuple):
    held: frozenset[str]
    """The terms that the page may show."""
    is_plain: bool
    """Whether it has nothing else to report: no scan, garbled font, form field or comment."""


class PageSkimmer:
    def __init__(self, document: pdfium.PdfDocument, numbers: range, words: tuple[str, ...]) -> None:
        self._document, self._numbers = document, numbers
        letters = "".join(words)
        highest = max(letters, default="")
        self._is_latin = highest <= LAST_LATIN
        self._terms = tuple(letters) if highest >= _FIRST_CJK else words
        self._glances: dict[int, _Glance] = {}

    def passes_over(self, number: int) -> bool:
        held, is_plain = self._glance(number)
        if not is_plain or held.issuperset(self._terms):
            return False
        return not (self._may_run_on(number - 1) or self._may_run_on(number))

    def _may_run_on(self, number: int) -> bool:
        """Whether the phrase may start on this page and end on the next."""
        if number not in self._numbers or number + 1 not in self._numbers:
            return False
        if self._terms[0] not in (held := self._glance(number).held):
            return False
        following = self._glance(number + 1).held
        return self._terms[-1] in following and (held | following).issuperset(self._terms)

    def _glance(self, number: int) -> _Glance:
        if number not in self._glances:
            try:
                with closing(self._document[number - 1]) as page:
                    self._glances[number] = self._glance_at(page)
            except pdfium.PdfiumError:
                self._glances[number] = _Glance(frozenset(), is_plain=False)
        return self._glances[number]

    def _glance_at(self, page: pdfium.PdfPage) -> _Glance:
        canvas = None if self._is_latin else Canvas(page)
        text_page = page.get_textpage()
        raw_text = text_page.get_text_range().replace(LINE_END_HYPHEN, "").replace("\r\n", " ")
        text = bare(raw_text)
        letters = text.replace(" ", "") if text.isascii() and text.isprintable() else "".join(text.split())
        if not letters.isascii() and RIGHT_TO_LEFT.search(letters):
            held = (term for term in self._terms if all(letter in letters for letter in filter(str.isalnum, term)))
        else:
            held = (term for term in self._terms if term in letters or _is_interrupted(term, text))
        is_scan = len(letters) < STAMP_CHARACTERS and (canvas or Canvas(page)).is_scan(len(letters))
        return _Glance(frozenset(held), not (is_scan or is_garbled(text_page) or has_fields_or_comments(page)))


def _is_interrupted(word: str, text: str) -> bool:
    """Whether the text has the word with other characters inside it, which may prove to be hidden."""
    scattered, parted = _interruptions(word)
    has_half = word[: len(word) // 2] in text or word[len(word) // 2 :] in text
    return bool(scattered.search(text) or (has_half and parted.search(text)))


@lru_cache(maxsize=64)
def _interruptions(word: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for its letters with any others but blanks between them, and for two parts around one other word."""
    first, *rest = map(re.escape, word)
    scattered = first + "".join(f"[^ {letter}]{{0,{_LONGEST}}}+{letter}" for letter in rest)
    cuts = range(1, min(len(word), _LONGEST))
    parts = (f"{re.escape(word[:cut])} ?[^ ]{{1,{_LONGEST}}} ?{re.escape(word[cut:])}" for cut in cuts)
    return re.compile(scattered), re.compile(rf"\b(?:{'|'.join(parts) or '(?!)'})\b")
