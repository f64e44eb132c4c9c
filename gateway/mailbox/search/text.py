"""Comparing text as a person would: in any case, across line ends, and whatever the style of quotation marks."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from gateway.content.clean import clean
from gateway.content.documents.output import fold

_QUOTE_MARKS = re.compile(r" >[> ]*(?<= )| >+")
_SNIPPET, _BEFORE_A_MATCH, _NEAR = 140, 40, 400  # characters
_MOST_SOUGHT, _PLACES_TRIED = 12, 10  # phrases, and places for each


def comparable(text: str) -> str:
    return fold(" ".join(clean(text).split()))


class Text:
    """Text that is searched. It has been cleaned already, as all that a reader is shown has."""

    def __init__(self, shown: str) -> None:
        self._line = " ".join(shown.split())
        self.folded = fold(self._line)

    @cached_property
    def _unmarked(self) -> str:
        """Without the marks of quoted lines and struck text, which a person who types a phrase leaves out."""
        return _QUOTE_MARKS.sub(" ", self.folded).replace("~~", "")

    def __contains__(self, phrase: str) -> bool:
        """`phrase` comes from `comparable`."""
        return phrase in self.folded or (("~~" in self.folded or " " in phrase) and phrase in self._unmarked)

    def has_word(self, word: str) -> bool:
        """Whether `word` stands by itself, and not only inside a longer one."""
        return re.search(rf"{re.escape(word)}(?<![^\W_]{re.escape(word)})(?![^\W_])", self.folded) is not None

    def has_together(self, words: Sequence[str]) -> bool:
        """Whether some stretch of a few sentences holds all these words."""
        rarest = min(words, key=self.folded.count, default="")
        places = (found.start() for found in islice(re.finditer(re.escape(rarest), self.folded), _PLACES_TRIED))
        stretches = (self.folded[max(0, place - _NEAR) : place + _NEAR] for place in places)
        return any(all(word in stretch for word in words) for stretch in stretches)

    def snippet(self, phrases: Sequence[str]) -> str:
        """A short stretch around the place that shows the most of these phrases, or "" if it has none."""
        present = [phrase for phrase in phrases if phrase in self]
        sought = [part for phrase in present for part in ([phrase] if phrase in self.folded else phrase.split())][
            :_MOST_SOUGHT
        ]
        places = [
            found.start()
            for phrase in sought
            for found in islice(re.finditer(re.escape(phrase), self.folded), _PLACES_TRIED)
        ]
        if not places:
            return ""

        def shown_from(place: int) -> int:
            return sum(phrase in self.folded[place : place + _SNIPPET - _BEFORE_A_MATCH] for phrase in sought)

        place, line = max(places, key=shown_from), self._line
        if len(line) != len(self.folded):  # folding spells ß as ss
            place = bisect_left(range(len(line)), place, key=lambda end: len(fold(line[:end])))
        start = max(0, place - _BEFORE_A_MATCH)
        end = start + _SNIPPET
        if start:
            start = line.find(" ", start, place) + 1 or start
        if end < len(line) and (space := line.rfind(" ", end - 20, end + 1)) > 0:
            end = space
        return "…" * bool(start) + line[start:end] + "…" * (end < len(line))
