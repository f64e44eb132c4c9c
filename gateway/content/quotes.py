"""Removes from a reply what it repeats of the messages before it.

Only text that was already shown is removed, with the lines that introduce it: a quote of something else, or
one that was altered, stays.
"""

import re
from itertools import groupby, pairwise

_NOT_WORDS = re.compile(r"<(?:https?://|mailto:)[^<>\s]*+>|\W+")
_SEPARATOR = re.compile(r"-{2,}[^-]{3,40}-{2,}|_{10,}")
_FIELD = re.compile(
    r"\*?(?:From|Sent|Date|To|Cc|Subject|Von|Gesendet|Datum|An|Betreff|De|Envoyé|À|Objet|Enviado|Para|Asunto|Van"
    r"|Verzonden|Aan|Onderwerp|Da|Inviato|A|Oggetto) ?:\*? "
)
# "On 2 March 2026 Ann <ann@example.org> wrote:", or either half of it where it was wrapped.
_ATTRIBUTION = re.compile(
    r"(?=.*\d)(?=.*(?:wrote|schrieb|écrit|escribió|scritto|schreef|написал)).*:"
    r"|(?:On|Am|Le|El) (?=.*\d:\d\d).*[<>]|(?:\S+@\S+ )?wrote:"
)
_FROM_FIELD = re.compile(r"\*?(?:From|Von|De|Da|Van) ?:")
_MARK = "[quoted text removed]"
_CONTEXT_LINES = 3
_SHORTEST_SURE_QUOTE = 16  # letters
_LONGEST_INTRODUCTION = 300
_MAX_SEEN = 60_000
_MAX_LINES = 2000


class QuoteRemover:
    """Strip and then remember each of a conversation's messages, oldest first."""

    def __init__(self) -> None:
        self._seen = ""

    def strip(self, text: str) -> str:
        lines = text.split("\n", _MAX_LINES)
        history = _history_start(lines)
        repeated = self._repeated(lines[:_MAX_LINES], history)
        repeated += [False] * (len(lines) - len(repeated))
        end = _trailing_quote_start(lines, repeated, history)
        kept: list[str] = []
        for is_repeated, group in groupby(range(end), key=repeated.__getitem__):
            run = [lines[number] for number in group]
            # What follows this quote answers it, and would make no sense without its last lines.
            kept += _removed(run[:-_CONTEXT_LINES]) + run[-_CONTEXT_LINES:] if is_repeated else run
        return "\n".join(kept + _removed(lines[end:]))

    def remember(self, shown: str) -> str:
        """Note that this text was shown, and give it back."""
        # Compared without spaces or line ends, since a quote is wrapped anew.
        self._seen = (self._seen + _letters(shown))[-_MAX_SEEN:]
        return shown

    def _repeated(self, lines: list[str], history: int) -> list[bool]:
        letters = [_letters(line) for line in lines]
        said = ["", *filter(None, letters), ""]
        repeated, position = [], 0
        for number, (line, own) in enumerate(zip(lines, letters, strict=True)):
            position += bool(own)
            phrases = [own]
            if not line.startswith(">") and 0 < len(own) < _SHORTEST_SURE_QUOTE:
                # An answer such as "No", typed into an unmarked quote, occurs in almost any earlier text.
                phrases = [pair for pair in (said[position - 1] + own, own + said[position + 1]) if pair != own]
            quoted = number >= history or line.startswith(">")
            repeated.append(quoted and any(phrase in self._seen for phrase in phrases))
        return repeated


def own_words(text: str) -> str:
    """Without its marked quotes and the lines that introduce them, unless that leaves nothing."""
    lines = [line for line in text.split("\n") if line.strip()]
    own = [
        line
        for line, following in pairwise([*lines, ""])
        if not line.startswith(">") and not (following.startswith(">") and _is_attribution(line))
    ]
    return "\n".join(own) or text


def _is_attribution(line: str) -> bool:
    return len(line) < _LONGEST_INTRODUCTION and bool(_ATTRIBUTION.fullmatch(line.rstrip()))


def _trailing_quote_start(lines: list[str], repeated: list[bool], history: int) -> int:
    """Where the repeated quote that ends a message begins, with the lines that introduce it."""
    start, has_words = len(lines), False
    for number in reversed(range(len(lines))):
        line = lines[number].lstrip("> ").rstrip()
        in_quote = number >= history or lines[number].startswith(">")
        introduces = _ATTRIBUTION.fullmatch(line) or (in_quote and (_FIELD.match(line) or _SEPARATOR.fullmatch(line)))
        if line and not repeated[number] and not (has_words and introduces and len(line) < _LONGEST_INTRODUCTION):
            break
        start, has_words = number, has_words or bool(_letters(line))
    return start if has_words else len(lines)


def _removed(run: list[str]) -> list[str]:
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
