"""Removes from a reply what it repeats of the messages before it.

Only text that was already shown is removed: a quote of something else, or one that was altered, stays.
"""

import re

_NOT_WORDS = re.compile(r"<(?:https?://|mailto:)[^<>\s]*+>|\W+")
_SEPARATOR = re.compile(r"-{2,}[^-]{3,40}-{2,}|_{10,}")
_FIELD = re.compile(r"\*?[^\W\d]{1,12}(?: [^\W\d]{1,8})? ?:\*? ")
_FROM_FIELD = re.compile(r"\*?(?:From|Von|De|Da|Van|Fra|Från|Od|От) ?:")
_MARK = "[quoted text removed]"
_MAX_SEEN = 60_000
_MAX_LINES = 2000


class QuoteRemover:
    """Strip and then remember each of a conversation's messages, oldest first."""

    def __init__(self) -> None:
        self._seen = ""

    def strip(self, text: str) -> str:
        lines = text.split("\n", _MAX_LINES)
        history = _history_start(lines)
        kept: list[str] = []
        run: list[str] = []
        for number, line in enumerate(lines):
            is_quoted = (line.startswith(">") or number >= history) and number < _MAX_LINES
            if is_quoted and self._is_repeated(line, bool(run)):
                run.append(line)
                continue
            kept += [*_replacement(run), line]
            run = []
        return "\n".join(kept + _replacement(run))

    def remember(self, shown: str) -> str:
        """Note that this text was shown, and give it back."""
        # Compared without spaces or line ends, since a quote is wrapped anew.
        self._seen = (self._seen + _letters(shown))[-_MAX_SEEN:]
        return shown

    def _is_repeated(self, line: str, in_run: bool) -> bool:
        letters = _letters(line)
        return letters in self._seen if letters else in_run or line.startswith(">")


def _replacement(run: list[str]) -> list[str]:
    """A quote no longer than the mark may as well stay."""
    return [_MARK] if len("".join(run)) > len(_MARK) and any(map(_letters, run)) else run


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", text[:_MAX_SEEN])


def _history_start(lines: list[str]) -> int:
    """Outlook quotes without marks, below a separator or a block of From, Sent and To lines."""
    for number, line in enumerate(lines[:-1]):
        if _SEPARATOR.fullmatch(line.strip()) or (_FROM_FIELD.match(line) and _FIELD.match(lines[number + 1])):
            return number
    return len(lines)
