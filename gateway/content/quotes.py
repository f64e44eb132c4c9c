"""Recognises what a reply quotes, and removes from a conversation what its messages repeat.

Only text that was already shown is removed, with the lines that introduce it: a quote of something else, or
one that was altered, stays.
"""

import re
from itertools import groupby, pairwise

from gateway.content.footers import Footers
from gateway.content.links import LONG_LINK

# Mail programs add, drop and rewrite links and the names of pictures as they quote.
_NOT_WORDS = re.compile(
    rf"<(?:https?://|mailto:|tel:)[^<>\s]*+>|{LONG_LINK.pattern}|\[cid:[^\s\[\]]*+\]|[\[(]image: [^\])]{{0,100}}+[\])]"
    r"|[^\w<\[(~]++|[<\[(]"  # the marks of struck-out text count: striking out a quote is an answer
)
_SEPARATOR = re.compile(r"-{2,}[^-]{3,40}-{2,}|_{10,}")
_FROM = "From|Von|De|Da|Van|Från|Fra|Od|От|差出人|发件人|寄件者|보낸 사람"
_SUBJECT = "Subject|Betreff|Objet|Asunto|Assunto|Onderwerp|Oggetto|Ämne|Emne|Temat|Тема|件名|主题|主旨|제목"
_OTHER_FIELDS = (
    "Sent|Date|To|Cc|Gesendet|Datum|An|Envoyé|À|Enviado(?: el)?|Enviada em|Para|Verzonden|Aan|Inviato|A|Skickat|Till"
    "|Sendt|Til|Wysłano|Do|Отправлено|Кому|送信日時|宛先|发送时间|收件人|보낸 날짜|받는 사람|Importance"
)
_FIELD, _FROM_FIELD, _SUBJECT_FIELD = (
    re.compile(rf"\*?(?:{names})\s?[:：]") for names in (f"{_FROM}|{_SUBJECT}|{_OTHER_FIELDS}", _FROM, _SUBJECT)
)
# "On 2 March 2026 Ann <ann@example.org> wrote:", or either half of it where it was wrapped.
_ATTRIBUTION = re.compile(
    r"(?=.*\d)(?=.*(?:wrote|schrieb|écrit|escribió|scritto|schreef|написал)).*:"
    r"|(?:On|Am|Le|El) (?=.*\d:\d\d).*[<>]|(?:\S+@\S+ )?wrote:"
)
_TAG = r"(?:\[[^\]]{1,30}\]\s*)*+"  # [EXTERNAL], or a list's name
_REPLY_PREFIX = re.compile(
    rf"{_TAG}(?:re|aw|sv|antw|odp|res|r|ynt|отв|回复|答复|回覆)(?:\[\d+\])?\s?[:：]\s*", re.IGNORECASE
)
_FORWARD_PREFIX = re.compile(rf"{_TAG}\[?(?:fwd?|wg|tr|rv|i|enc|doorst|vb|vs|pd|转发|轉寄|転送)\s?[:：]", re.IGNORECASE)
_FORWARD_LINE = re.compile(r"forwarded|weitergeleitet|transféré|reenviado|inoltrato|doorgestuurd", re.IGNORECASE)
_POINTS_BELOW = re.compile(
    r"\b(?:below|in-?line|interspersed|in (?:red|blue|green|bold|caps|capitals|italics)|highlighted|added"
    r"|answers|comments|replies|responses|Antworten|Kommentare|Anmerkungen|réponses|commentaires|respuestas"
    r"|unten|im Text|in rot|dessous|plus bas|en rouge|abajo|en rojo|abaixo|sotto|hieronder)\b",
    re.IGNORECASE,
)
_QUOTE_MARK = "[quoted text removed]"
_FOOTER_MARK = "[repeated footer removed]"
_BOTH_MARK = "[…]"  # ends nearly every message of an office thread
_CONTEXT_LINES = 3
_SHORTEST_SURE_QUOTE = 16  # letters
_LONGEST_INTRODUCTION = 300
_LONGEST_HEADER_BLOCK = 15  # lines
_MAX_SEEN = 60_000
_MAX_LINES = 4000
# How much of its history a reply's first page keeps. Answers that are typed into an unmarked quote look like the rest.
_KEPT_OF_MARKED, _KEPT_OF_UNMARKED = 500, 2000
_LEAST_SAVED = 300


class QuoteRemover:
    """Give `strip` each of a conversation's messages, oldest first, and `remember` those that are then shown."""

    def __init__(self) -> None:
        self._seen = ""
        self._openings: set[str] = set()
        self._footers = Footers()

    def strip(self, text: str) -> str:
        own, quote, after = self._split(text)
        # Servers and lists add their footer at the very end, and people theirs above the quote.
        kept, kept_after = self._footers.without(own), self._footers.without(after, alone=True)
        lost_footer = len(kept) < len(own) or len(kept_after) < len(after)
        mark = (_BOTH_MARK if quote else _FOOTER_MARK) if lost_footer else _QUOTE_MARK
        stripped = "\n".join([*kept, mark, *kept_after] if quote or lost_footer else own)
        return stripped if len(stripped) < len(text) else text

    def remember(self, text: str) -> None:
        own, _, after = self._split(text)
        self._footers.remember(own[: _history_start(own)])
        self._footers.remember(after or own)
        self._openings.add(next(filter(None, map(_letters, own)), ""))
        # Compared without spaces or line ends, since a quote is wrapped anew.
        self._seen = (self._seen + _letters("\n".join(own + after)))[-_MAX_SEEN:]

    def _split(self, text: str) -> tuple[list[str], list[str], list[str]]:
        """The lines before the repeated quote that ends a message, that quote, and any footer after it.

        In the first, each other repeated quote is replaced by a mark.
        """
        lines = text.split("\n", _MAX_LINES)
        repeated = self._repeated(lines[:_MAX_LINES]) + [False] * (len(lines) - _MAX_LINES)
        end = max((number + 1 for number, is_repeated in enumerate(repeated) if is_repeated), default=0)
        if not Footers.opens(lines[end:]):
            end = len(lines)
        start = end
        while start and (repeated[start - 1] or not lines[start - 1].strip()):
            start -= 1
        if not _is_worth_a_mark(lines[start:end]):
            start = end = len(lines)
        own: list[str] = []
        for is_repeated, group in groupby(range(start), key=repeated.__getitem__):
            run = [lines[number] for number in group]
            # What follows this quote answers it, and would make no sense without its last lines.
            if is_repeated and _is_worth_a_mark(run[:-_CONTEXT_LINES]):
                run[:-_CONTEXT_LINES] = [_QUOTE_MARK]
            own += run
        return own, lines[start:end], lines[end:]

    def _repeated(self, lines: list[str]) -> list[bool]:
        """Whether each line quotes what was shown, or introduces such a quote."""
        history, introduces = _history_start(lines), _introductions(lines)
        letters = [_letters(line) for line in lines]
        said = ["", *filter(None, letters), ""]
        repeated, position, is_opening = [], 0, False
        for number, (line, own) in enumerate(zip(lines, letters, strict=True)):
            position += bool(own)
            phrases = [own]
            is_short = not line.startswith(">") and 0 < len(own) < _SHORTEST_SURE_QUOTE
            if is_short and not (is_opening and own in self._openings):
                # An answer such as "No", typed into an unmarked quote, occurs in almost any earlier text.
                phrases = [pair for pair in (said[position - 1] + own, own + said[position + 1]) if pair != own]
            quoted = (number >= history or line.startswith(">")) and not introduces[number]
            repeated.append(quoted and any(phrase in self._seen for phrase in phrases))
            is_opening = introduces[number] or (is_opening and not own)
        leads_to_repeat = False
        for number in reversed(range(len(lines))):
            if introduces[number]:
                repeated[number] = leads_to_repeat
            elif letters[number]:
                leads_to_repeat = repeated[number]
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


def topic(subject: str) -> str:
    """The subject without its "Re:"."""
    while prefix := _REPLY_PREFIX.match(subject):
        subject = subject[prefix.end() :]
    return subject


def is_reply(subject: str, names_a_parent: bool) -> bool:
    """Whether a message is a reply and not a forward. A forward may name a parent too, so the subject decides."""
    return bool(_REPLY_PREFIX.match(subject)) or (names_a_parent and not _FORWARD_PREFIX.match(subject))


def early_end(reply: str) -> int | None:
    """Where a reply's first page may end: a little way into the quoted history that runs to its end.

    None if that would save little, or if the sender may have written or forwarded something down there.
    """
    lines = reply.split("\n")
    start, kept = _history_start(lines), _KEPT_OF_UNMARKED
    if start == len(lines):
        start, kept = _trailing_marked_quote(lines), _KEPT_OF_MARKED
    own = "\n".join(line for line in lines[:start] if not line.startswith(">") and not _is_attribution(line))
    announces = (line for line in lines[max(start - 3, 0) : start + 3] if len(line) < 60)
    if not _letters(own) or _POINTS_BELOW.search(own) or any(map(_FORWARD_LINE.search, announces)):
        return None
    end = start
    while end < len(lines) and kept > 0:
        # The message that is answered ends where the one before it begins.
        if end > start + _CONTEXT_LINES and _starts_header_block(lines, end):
            break
        kept -= len(lines[end]) + 1
        end += 1
    offset = sum(len(line) + 1 for line in lines[:end]) + (kept if kept < -_LEAST_SAVED else 0)
    return offset if len(reply) - offset >= _LEAST_SAVED and "~~" not in reply[offset:] else None


def _trailing_marked_quote(lines: list[str]) -> int:
    """Where the lines begin that are marked with `>` and have nothing after them but a signature."""
    end = max((number + 1 for number, line in enumerate(lines) if line.startswith(">")), default=0)
    after = [line for line in lines[end:] if line.strip()]
    if not end or (after and (after[0].rstrip() != "--" or len(after) > _LONGEST_HEADER_BLOCK)):
        return len(lines)
    while end and (lines[end - 1].startswith(">") or not lines[end - 1].strip()):
        end -= 1
    return end


def _history_start(lines: list[str]) -> int:
    """The line at which an unmarked quote begins, as Outlook writes it: a separator, or From, Sent and To lines."""
    return next((number for number in range(len(lines)) if _starts_header_block(lines, number)), len(lines))


def _starts_header_block(lines: list[str], number: int) -> bool:
    if not _FROM_FIELD.match(lines[number]) and not _SEPARATOR.fullmatch(lines[number].strip()):
        return False
    return any(_FIELD.match(line) for line in lines[number + 1 : number + 3])


def _introductions(lines: list[str]) -> list[bool]:
    """Whether each line is an attribution, or belongs to a block of From, Sent and To lines."""
    bare = [line.lstrip("> ").rstrip() for line in lines]
    found = [_is_attribution(line) for line in bare]
    for start in range(len(bare)):
        if _starts_header_block(bare, start):
            block = bare[start : start + _LONGEST_HEADER_BLOCK]
            last = next((at for at, line in enumerate(block) if _SUBJECT_FIELD.match(line)), -1)
            for at, line in enumerate(block):
                if at and not _FIELD.match(line) and not (at < last and (not line or "@" in line or ";" in line)):
                    break  # neither a field nor the rest of a long list of people
                found[start + at] = True
    return found


def _is_attribution(line: str) -> bool:
    line = line.rstrip()
    return len(line) < _LONGEST_INTRODUCTION and line.endswith((":", "<", ">")) and bool(_ATTRIBUTION.fullmatch(line))


def _is_worth_a_mark(quote: list[str]) -> bool:
    return sum(map(len, quote)) > len(_QUOTE_MARK) and any(map(_letters, quote))


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", text[:_MAX_SEEN])
