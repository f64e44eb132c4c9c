"""Recognises the signature or disclaimer that ends a message, once an earlier message has ended with it.

Repeating is not enough: two messages may both end in "Approved." So what is dropped must also start like a footer.
"""

import re

from gateway.content.wording import wording

_RULE = re.compile(r"--|[-_=*]{8,}")
_CLOSING = re.compile(
    r"(?:(?:with |many |kind(?:est)? |best |warm(?:est)? |all the |yours |thanks (?:and|&) )*"
    r"(?:regards|wishes|best|thanks|thank you|cheers|sincerely|faithfully)"
    r"|.{0,30}(?:grü(?:ß|ss)en?|gruß|cordialement|saludos?|saluti|groet(?:en)?|hälsningar|hilsen|atentamente))[,.!]?"
    r"|sent from .{1,40}|get outlook for .*",
    re.IGNORECASE,
)
_SMALL_PRINT = re.compile(
    r"intended (?:recipient|solely|only)|in error|privileged|disclaimer|unsubscribe|mailing list|before printing"
    r"|(?:e-?mail|message|attachments)\b.{0,80}confidential|registered (?:in|office)|vertrauliche|geschäftsführ"
    r"|destinata(?:ire|rio)",
    re.IGNORECASE,
)
_CONTACT = re.compile(
    r"@\w|www\.|https?://|\+\d[\d ()./-]{7}|\b(?:tel|phone|mobile?|fax|[tmp])\b\W{1,3}\d", re.IGNORECASE
)
_MAX_LINES = 60
_MAX_REMEMBERED = 100


class Footers:
    def __init__(self) -> None:
        self._endings: list[str] = []

    @staticmethod
    def opens(lines: list[str]) -> bool:
        """Whether the first of these lines that holds anything starts a footer."""
        first = next((number for number, line in enumerate(lines) if line.strip()), None)
        return first is not None and len(lines) <= _MAX_LINES and _starts_footer(lines, first, sure=True)

    def remember(self, lines: list[str]) -> None:
        self._endings = [*self._endings[-_MAX_REMEMBERED:], "".join(map(wording, lines[-_MAX_LINES:]))]

    def without(self, lines: list[str], *, alone: bool = False) -> list[str]:
        """The lines above a footer that was seen before. Unless a footer may be `alone`, some words always stay."""
        first = 0 if alone else next((number + 1 for number, line in enumerate(lines) if line.strip()), 0)
        start, ending, endings = len(lines), "", self._endings
        for number in reversed(range(max(first, len(lines) - _MAX_LINES), len(lines))):
            ending = wording(lines[number]) + ending
            endings = [earlier for earlier in endings if earlier.endswith(ending)]
            if not endings:
                break
            if len(ending) > 20 and _starts_footer(lines, number, sure=False):
                start = number
        while 0 < start < len(lines) and not lines[start - 1].strip():
            start -= 1
        return lines[:start]


def _starts_footer(lines: list[str], number: int, *, sure: bool) -> bool:
    """Whether this line starts a footer: a rule or small print; unless `sure`, also a closing or contact details."""
    line = lines[number].strip()
    if _RULE.fullmatch(line) or (not sure and len(line) < 100 and _CLOSING.fullmatch(line)):
        return True
    if not line or (number and lines[number - 1].strip()):
        return False
    paragraph = "\n".join(lines[number : number + 12]).partition("\n\n")[0][:2000]
    if len(paragraph) > 80 and _SMALL_PRINT.search(paragraph):
        return True
    is_name = len(line) < 60 and not line.endswith((".", "!", "?", ":")) and not re.search(r"[\d[>]", line)
    return not sure and is_name and "\n" in paragraph and bool(_CONTACT.search(paragraph))
