"""Parses Gmail's search syntax into conditions. As there, OR binds more tightly than the AND between two words."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from gateway.address import Address
from gateway.errors import Code, GatewayError
from gateway.mailbox.search.query import (
    ALL_FIELDS,
    ANYWHERE,
    AddressField,
    All,
    Condition,
    Either,
    Flag,
    InFolder,
    Label,
    Larger,
    Not,
    Own,
    Person,
    Phrase,
    Since,
    Trait,
    Unanswered,
    conjuncts,
)
from gateway.mailbox.search.text import comparable

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

MAX_LENGTH, MAX_TERMS, MAX_DEPTH = 1000, 40, 8

_OPERATORS = "from to cc subject filename after before newer_than older_than larger smaller has label in is"
_SYNONYMS = {"newer": "after", "since": "after", "older": "before", "size": "larger"}
_GRAMMAR = rf"""
    all: (_either _AND?)+
    _either: unary | either
    either: unary (_OR unary)+
    ?unary: NOT unary -> negated
          | OPERATOR value -> operated
          | value
    ?value: WORD -> term
          | PHRASE -> term
          | OPEN all ")" -> bracketed
          | BRACE (unary _OR?)+ "}}" -> braced
    OPEN: "("
    BRACE: "{{"
    _AND.3: /AND(?![^\s("])|and(?=\s+\w+:)/
    _OR.3: /OR(?![^\s("])|\|(?=\s)|or(?=\s+\w+:)/
    NOT.3: /-(?=[^\s-])|NOT(?=[\s("])/
    OPERATOR.2: /(?i:{_OPERATORS.replace(" ", "|")}):|[A-Za-z][A-Za-z0-9_]+:(?!\/\/)(?=[^\s)])|AROUND\s(?=\s*\d)/
    PHRASE.1: /"[^"]*"|[“„][^“”"]*[“”"]|'[^'"]+'(?![^\s)}}])/
    WORD: /[^\s(){{}}"“”„]+/
    %ignore /\s+/
"""
_STATES: dict[str, Condition] = {
    "unread": Not(Flag("SEEN")),
    "read": Flag("SEEN"),
    "starred": Flag("FLAGGED"),
    "answered": Flag("ANSWERED"),
    "important": Trait("important"),
    "bulk": Trait("bulk"),
    "needs-reply": Unanswered(own=False),
    "awaiting-reply": Unanswered(own=True),
}
_OTHER_SPELLINGS = {"unseen": "unread", "seen": "read", "flagged": "starred", "attachments": "attachment"}
_FOLDER_SPELLINGS = {"spam": "junk", "draft": "drafts", "bin": "trash", "inbox": "INBOX", ANYWHERE: ANYWHERE}
_ADDRESS = re.compile(r"[^\s@<>]+@[\w-]+(?:\.[\w-]+)+")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}
_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


@dataclass(frozen=True, slots=True)
class Asker:
    """What words such as `me`, `2d` and `2026-03-02` mean for one caller."""

    own: tuple[Address, ...]
    now: datetime
    timezone: ZoneInfo | None


def parse_query(text: str, asker: Asker) -> list[Condition]:
    """The conditions that must all hold. Raises INVALID_ARGUMENT, which shows the place."""
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise _error(text, MAX_LENGTH, f"It is over {MAX_LENGTH} characters long")
    try:
        tree = _parser().parse(text)
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise _error(text, len(text), "It ends where a word or a closing bracket should follow") from None
        raise _error(
            text, error.pos_in_stream or 0, "This is out of place. To search for it, put it in quotes"
        ) from None
    except UnexpectedInput as error:
        raise _error(text, error.pos_in_stream or 0, "This quotation mark has no partner") from None
    return list(conjuncts(_Builder(text, asker).build(tree, "", 0)))


def parse_day(text: str) -> date:
    """Raises ValueError unless it is a day that exists, with the year first."""
    if parts := re.fullmatch(r"\s*(\d{4})[-/](\d\d?)[-/](\d\d?)\s*", text):
        return date(*map(int, parts.groups()))
    raise ValueError(text)


def start_of(day: date, timezone: ZoneInfo | None) -> float:
    return datetime.combine(min(max(day, date(1900, 1, 1)), date(9000, 1, 1)), time(), timezone).timestamp()


def person(field: AddressField, text: str) -> Person:
    """Of `Name <address>`, as a row shows it, only the address counts: the name may differ from mail to mail."""
    named = re.fullmatch(r"[^<>]*<([^<>@\s]+@[^<>@\s]+)>", text)
    return Person(field, named[1] if named else text)


def _people(field: AddressField, text: str) -> Condition:
    """A name or a part of an address; or whole addresses, which may be listed with commas."""
    term = person(field, text)
    addresses = [each.strip() for each in term.text.strip(",").split(",")]
    if not all(map(_ADDRESS.fullmatch, addresses)):
        return term
    terms = tuple(Person(field, address, exact=True) for address in addresses)
    return Either(terms) if len(terms) > 1 else terms[0]


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", start="all")


class _Builder:
    def __init__(self, text: str, asker: Asker) -> None:
        self._text, self._asker = text, asker
        self._terms = 0

    def build(self, tree: "Tree[Token]", operator: str, depth: int) -> Condition:
        """`operator` is the one in front of the brackets that `tree` stands in, as in `from:(ann OR bob)`."""
        children: list[Any] = tree.children
        if tree.data == "term":
            return self._term(operator, children[0])
        if tree.data == "operated":
            return self.build(children[1], self._operator(children[0]), depth)
        if tree.data in ("negated", "bracketed", "braced"):
            opening, *children = children
            if (depth := depth + 1) > MAX_DEPTH:
                raise _error(self._text, opening.start_pos, f"It is nested more than {MAX_DEPTH} deep")
        conditions = tuple(self.build(child, operator, depth) for child in children)
        if tree.data == "negated":
            return Not(conditions[0])
        return Either(conditions) if tree.data in ("either", "braced") else All(conditions)

    def _operator(self, token: "Token") -> str:
        name = _SYNONYMS.get(token[:-1].lower(), token[:-1].lower())
        if name not in _OPERATORS.split():
            known = " ".join(f"{each}:" for each in _OPERATORS.split())
            problem = f"This operator is not supported. Put text with a colon in quotes, or use one of {known}"
            raise _error(self._text, token.start_pos or 0, problem)
        return name

    def _term(self, operator: str, token: "Token") -> Condition:
        self._terms += 1
        quoted = token.type == "PHRASE"
        value = token[1:-1].strip() if quoted else str(token)
        try:
            if self._terms > MAX_TERMS:
                raise ValueError(f"It has more than {MAX_TERMS} terms")
            if not comparable(value):
                raise ValueError("There is nothing to search for")
            if operator:  # any text may stand around a value, so a wildcard there adds nothing
                return self._operated(operator, value.strip("*") or value, quoted)
        except ValueError as problem:
            raise _error(self._text, token.start_pos or 0, str(problem)) from None
        if quoted:
            return Phrase(ALL_FIELDS, value)
        word = value.lstrip("+*").rstrip(",.;:!?*")
        return Phrase(ALL_FIELDS, word if comparable(word) else value, bare=True)

    def _operated(self, operator: str, value: str, quoted: bool) -> Condition:
        word = value.lower().replace("_", "-")
        word = _OTHER_SPELLINGS.get(word, word)
        match operator:
            case "from" | "to" | "cc":
                return Own(operator, self._own()) if word == "me" and not quoted else _people(operator, value)
            case "subject":
                return Phrase(("subject",), value)
            case "filename":
                return Phrase(("filename",), value)
            case "after" | "before" | "newer_than" | "older_than":
                since = Since(self._ago(word) if operator.endswith("_than") else self._moment(value))
                return since if operator in ("after", "newer_than") else Not(since)
            case "larger":
                return Larger(_size(word))
            case "smaller":
                return Not(Larger(_size(word) - 1))
            case "label":
                return Label(value)
            case "in":
                if word in ("unread", "starred"):
                    return _STATES[word]
                return InFolder(_FOLDER_SPELLINGS.get(word, value))
            case "has":
                if word not in ("attachment", "invite"):
                    raise ValueError("has: takes attachment or invite. For a kind of file, use filename:pdf")
                return Trait("attachment" if word == "attachment" else "invite")
        if word in ("sent", "draft"):
            return InFolder(_FOLDER_SPELLINGS.get(word, word))
        if word == "direct":
            return All((Own("to", self._own()), Not(Trait("bulk"))))
        if word not in _STATES:
            raise ValueError(f"is: takes {', '.join(_STATES)} or direct")
        return _STATES[word]

    def _own(self) -> tuple[Address, ...]:
        if not self._asker.own:
            raise ValueError("The person's address is not known (X-Mail-From or MAIL_FROM). Write it out instead")
        return self._asker.own

    def _moment(self, value: str) -> float:
        if re.fullmatch(r"[0-9]{9,10}", value):
            return int(value)
        with suppress(ValueError):
            return start_of(parse_day(value), self._asker.timezone)
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value.upper())
            return moment.replace(tzinfo=moment.tzinfo or self._asker.timezone).timestamp()
        raise ValueError("A day that exists is needed, as 2026-03-02, or a time, as 2026-03-02T09:30")

    def _ago(self, value: str) -> float:
        if not (span := re.fullmatch(r"([0-9]{1,4})([hdwmy])", value)):
            raise ValueError("A number of hours, days, months or years is needed: 2h, 7d, 3m or 1y")
        count, unit, now = int(span[1]), span[2], self._asker.now
        if unit in _HOURS:
            return now.timestamp() - count * _HOURS[unit] * 3600
        year, month = divmod(now.year * 12 + now.month - 1 - count * (12 if unit == "y" else 1), 12)
        return (now.replace(year=max(year, 1900), month=month + 1, day=1) + timedelta(days=now.day - 1)).timestamp()


def _size(value: str) -> int:
    if not (size := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([kmg]?)b?", value)):
        raise ValueError("A size is needed, as 5M, 200K or a number of bytes")
    return int(float(size[1]) * _BYTES[size[2]])


def _error(text: str, position: int, problem: str) -> GatewayError:
    around = f"{text[max(0, position - 40) : position]}▶{text[position : position + 40]}"
    message = f"query, at character {position + 1}, marked ▶ below: {problem}."
    return GatewayError(Code.INVALID_ARGUMENT, message, quoted=around, redact=False)
