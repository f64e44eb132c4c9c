"""Recognises what a reply quotes, and removes from a conversation what its messages repeat.

Only text that was already shown is removed, with the lines that introduce it: a quote of something else, or
one that was altered, stays.
"""

import re
from itertools import groupby, pairwise

from gateway.content.footers import Footers
from gateway.content.links import LONG_LINK
from gateway.content.wording import wording

_SEPARATOR = re.compile(r"-{2,}[^-]{3,40}-{2,}|_{10,}")
_FROM = "From|Von|De|Da|Van|Från|Fra|Od|Lähettäjä|Kimden|От|差出人|发件人|寄件者|보낸 사람"
_SUBJECT = (
    "Subject|Betreff|Objet|Sujet|Asunto|Assunto|Onderwerp|Oggetto|Ämne|Emne"
    "|Temat|Předmět|Aihe|Konu|Тема|件名|主题|主旨|제목"
)
_OTHER_FIELDS = (
    "Sent|Date|To|Cc|Gesendet|Datum|An|Envoyé|À|Enviado(?: el)?|Enviada em|Para|Verzonden|Aan|Inviato|A|Skickat|Till"
    "|Sendt|Til|Wysłano|Do|Отправлено|Кому|送信日時|宛先|发送时间|收件人|보낸 날짜|받는 사람|Importance"
    "|Data|Fecha|CC|Kopie|Kopia|Odesláno|Komu|Lähetetty|Vastaanottaja|Gönderildi|Kime|Копия|抄送|寄件日期|收件者|참조"
)
_FIELD, _FROM_FIELD, _SUBJECT_FIELD = (
    re.compile(rf"\*?(?:{names})\s?[:：]") for names in (f"{_FROM}|{_SUBJECT}|{_OTHER_FIELDS}", _FROM, _SUBJECT)
)
_WROTE = "wrote|a écrit|escribió|escreveu|ha scritto|geschreven|napisał|napsal|kirjoitti|yazdı|написал|пишет|写道|작성"
# "On 2 March 2026 Ann <ann@example.org> wrote:", or either half of it where it was wrapped.
_ATTRIBUTION = re.compile(
    rf"(?=.*(?:\d:\d\d|\d{{4}}|\d/\d)).*(?:{_WROTE})(?:\(?[aа]\)?)?\s?[:：]"
    r"|(?:Am|Op|Den|\w{3,4}\.) (?=.*\d)(?=.*(?:schrieb|schreef|skrev) ).*:"
    r"|(?=.*\d[:.]\d\d).*@[\w.-]++>\s?(?:のメール)?[:：]"
    rf"|(?:On|Am|Le|El|Il|Em|Op) (?=.*\d:\d\d).*[<>]|(?:\S+@\S+ )?(?:{_WROTE})\s?:"
)
_TAG = r"(?:\[[^\]]{1,30}\]\s*)*+"  # [EXTERNAL], or a list's name
_TAGS = re.compile(f"^{_TAG}")
_REPLY_PREFIX = re.compile(
    rf"{_TAG}(?:re|aw|sv|antw|odp|res|r|ynt|отв|回复|答复|回覆)(?:\[\d+\])?\s?[:：]\s*", re.IGNORECASE
)
_FORWARD_PREFIX = re.compile(rf"{_TAG}\[?(?:fwd?|wg|tr|rv|i|enc|doorst|vb|vs|pd|转发|轉寄|転送)\s?[:：]", re.IGNORECASE)
_FORWARD_LINE = re.compile(
    r"forwarded|weitergeleitet|transféré|réexpédié|reenviad|encaminhad|inoltrato|doorgestuurd|vidarebefordra|videresend"
    r"|przekazan|přeposlan|välitet|iletilen|пересыла|переслан|переадресов|перенаправл|転送|转发|轉寄|전달",
    re.IGNORECASE,
)
_POINTS_BELOW = re.compile(
    r"\b(?:below|in-?line|interspersed|in (?:red|blue|green|bold|caps|capitals|italics)|highlighted|added"
    r"|answers|comments|replies|responses|Antworten|Kommentare|Anmerkungen|réponses|commentaires|respuestas|comentarios"
    r"|risposte|respostas|antwoorden|odpowiedzi|ответы|unten|im Text|in rot|dessous|plus bas|dans le texte|en rouge"
    r"|abajo|en rojo|abaixo|sotto|in rosso|hieronder|nedan|nedenfor|poniżej|níže|ниже)\b"
    r"|インライン|下記|以下|赤字|如下|下面|下方|红色|아래",
    re.IGNORECASE,
)
# How people set off what they type into a quote: "[Tom] Yes", "TB: Yes", "--> Yes".
_TAGGED_ANSWER = re.compile(
    r"(?:^[>* ]*+|[.?!] ++)(?:\[(?!cid:|image|long link|EXT)[^\W\d][\w .,'-]{1,30}\]:? *+\w|(?:-+>|=+>|→) *+\w)"
    r"|^[>* ]*+(?!CC|PS|NB)[A-Z]{2,3}[:>] ++[^\W\d]",
    re.MULTILINE,
)
_QUOTE_MARK = "[quoted text removed]"
_FOOTER_MARK = "[repeated footer removed]"
_BOTH_MARK = "[…]"  # ends nearly every message of an office thread
_CONTEXT_LINES = 3
_OPENING_LINES = 3
_SHORTEST_SURE_QUOTE = 40  # letters
_LONGEST_INTRODUCTION = 300
_LONGEST_HEADER_BLOCK = 15  # lines
_MAX_SEEN = 60_000
_MAX_LINES = 4000
# How much of its history a reply's first page keeps. Answers that are typed into an unmarked quote look like the rest.
_KEPT_OF_MARKED, _KEPT_OF_UNMARKED = 500, 2000
_LEAST_SAVED = 300


class QuoteRemover:
    """Removes from each message of a conversation the quotes and footers that repeat earlier ones.

    Give `strip` each of a conversation's messages, oldest first, and `remember` those that are then shown.
    """

    def __init__(self) -> None:
        self._seen = ""
        self._openings: set[str] = set()
        self._links: set[str] = set()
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
        self._openings.add(next(filter(None, map(wording, own)), ""))
        self._links.update(LONG_LINK.findall(text))
        self._seen = (self._seen + "".join(map(wording, own + after)))[-_MAX_SEEN:]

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
        is_quoted = [(at >= history or line.startswith(">")) and not introduces[at] for at, line in enumerate(lines)]
        words = [wording(line) for line in lines]
        said = ["", *filter(None, words), ""]
        repeated, position, is_opening = [], 0, True
        for number, (line, own) in enumerate(zip(lines, words, strict=True)):
            position += bool(own)
            if not is_quoted[number]:
                repeated.append(False)
            elif not own:
                repeated.append(self._links.issuperset(LONG_LINK.findall(line)))
            elif len(own) >= _SHORTEST_SURE_QUOTE or (is_opening and own in self._openings):
                repeated.append(own in self._seen)
            else:
                # An answer such as "No", typed into a quote, occurs in almost any earlier text: a neighbour must too.
                pairs = (said[position - 1] + own, own + said[position + 1])
                repeated.append(any(pair != own and pair in self._seen for pair in pairs))
            is_opening = not is_quoted[number] or (is_opening and not own)
        # An introduction goes with the first lines of its quote. One would not do: many mails open with "Hi Bob,".
        opening: list[bool] = []
        for number in reversed(range(len(lines))):
            if introduces[number]:
                repeated[number] = bool(opening) and all(opening)
            elif words[number]:
                following = [] if any(introduces[number + 1 : number + 3]) else opening[: _OPENING_LINES - 1]
                opening = [repeated[number], *following] if is_quoted[number] else []
        return repeated


def own_words(text: str) -> str:
    """The text without its marked quotes and the lines that introduce them, unless that leaves nothing."""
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


def early_end(reply: str, subject: str) -> int | None:
    """Where a reply's first page may end: a little way into the quoted history that runs to its end.

    None if that would save little, or if the sender may have written or forwarded something down there.
    """
    lines = reply.split("\n")
    start, kept = _history_start(lines), _KEPT_OF_UNMARKED
    if start < len(lines) and not _quotes_the_same_subject(lines, start, subject):
        return None
    if start == len(lines) or _marks_its_quote(lines, start):
        start, kept = _trailing_marked_quote(lines), _KEPT_OF_MARKED
    own = "\n".join(line for line in lines[:start] if not line.startswith(">") and not _is_attribution(line))
    announces = (line for line in lines[max(start - 3, 0) : start + 3] if len(line) < 60)
    if not wording(own) or _POINTS_BELOW.search(own) or any(map(_FORWARD_LINE.search, announces)):
        return None
    # The message that is answered ends where the one before it begins.
    older = _history_start(lines, start + _CONTEXT_LINES + 1)
    answered = "\n".join(lines[start:older])
    if _TAGGED_ANSWER.search(answered):
        kept = len(answered) + 1
    end = start
    while end < older and kept > 0:
        kept -= len(lines[end]) + 1
        end += 1
    offset = sum(len(line) + 1 for line in lines[:end]) + (kept if kept < -_LEAST_SAVED else 0)
    return offset if len(reply) - offset >= _LEAST_SAVED and "~~" not in reply[offset:] else None


def _quotes_the_same_subject(lines: list[str], start: int, subject: str) -> bool:
    """Whether the header block at `start` is of this conversation. If not, the sender passes another mail on."""
    line = lines[start + _header_block_length(lines, start) - 1]
    own, quoted = (
        wording(_TAGS.sub("", topic(text.strip("* ")))) for text in (subject, _SUBJECT_FIELD.sub("", line, count=1))
    )
    return own.startswith(quoted)  # a long one is wrapped


def _marks_its_quote(lines: list[str], start: int) -> bool:
    """Whether the header block at `start` has a `>` quote under it, so that what is unmarked there is an answer."""
    return next(filter(str.strip, lines[start + _header_block_length(lines, start) :]), "").startswith(">")


def _trailing_marked_quote(lines: list[str]) -> int:
    """Where the lines begin that are marked with `>` and have nothing after them but a signature."""
    end = max((number + 1 for number, line in enumerate(lines) if line.startswith(">")), default=0)
    after = [line for line in lines[end:] if line.strip()]
    if not end or (after and (after[0].rstrip() != "--" or len(after) > _LONGEST_HEADER_BLOCK)):
        return len(lines)
    while end and (lines[end - 1].startswith(">") or not lines[end - 1].strip()):
        end -= 1
    return end


def _history_start(lines: list[str], first: int = 0) -> int:
    """The line at which an unmarked quote begins, as Outlook writes it: a separator, or From, Sent and To lines."""
    return next((number for number in range(first, len(lines)) if _header_block_length(lines, number)), len(lines))


def _header_block_length(lines: list[str], start: int) -> int:
    """The lines from `start` through the Subject of a block of From, Sent and To lines. 0 if none starts there.

    Without a Subject it is no mail's: journeys and bookings have From, To and Date too.
    """
    if not _FROM_FIELD.match(lines[start]) and not _SEPARATOR.fullmatch(lines[start].strip()):
        return 0
    block = lines[start : start + _LONGEST_HEADER_BLOCK]
    if not any(map(_FIELD.match, block[1:3])):
        return 0
    for length, line in enumerate(block[1:], 2):
        if _SUBJECT_FIELD.match(line):
            return length
        if length > 3 and _FROM_FIELD.match(line):
            break
    return 0


def _introductions(lines: list[str]) -> list[bool]:
    """Whether each line is an attribution, or belongs to a block of From, Sent and To lines."""
    bare = [line.lstrip("> ").rstrip() for line in lines]
    found = [_is_attribution(line) for line in bare]
    for start in range(len(bare)):
        if length := _header_block_length(bare, start):
            for at, line in enumerate(bare[start : start + _LONGEST_HEADER_BLOCK]):
                if at and not _FIELD.match(line) and not (at < length and (not line or "@" in line or ";" in line)):
                    break  # neither a field nor the rest of a long list of people
                found[start + at] = True
    return found


def _is_attribution(line: str) -> bool:
    line = line.rstrip()
    return (
        len(line) < _LONGEST_INTRODUCTION
        and line.endswith((":", "：", "<", ">"))
        and bool(_ATTRIBUTION.fullmatch(line))
    )


def _is_worth_a_mark(quote: list[str]) -> bool:
    return sum(map(len, quote)) > len(_QUOTE_MARK) and any(map(wording, quote))
