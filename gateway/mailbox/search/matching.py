"""Judges one message against a query, by what has been fetched of it. This, not the server, decides what matches."""

import re
from collections.abc import Iterable, Iterator

from gateway.accounts.login import is_own
from gateway.address import Address
from gateway.content.body import Body
from gateway.content.clean import clean
from gateway.content.headers import Headers, show_person
from gateway.content.parts import calendar_part, has_attachments
from gateway.imap.fetch import LABELS
from gateway.imap.session import Session
from gateway.mailbox.search.hits import IDENTITY_HEADERS, Hit, flag_items, header_item
from gateway.mailbox.search.query import (
    AddressField,
    Among,
    Condition,
    Field,
    FiledAfter,
    Flag,
    Label,
    Larger,
    Own,
    Person,
    Phrase,
    Query,
    Since,
    Term,
    Trait,
    evaluate,
)
from gateway.mailbox.search.text import Text, comparable

BULK_HEADERS = ("From", "List-Id", "List-Unsubscribe", "Precedence", "Auto-Submitted")
IMPORTANCE_HEADERS = ("Importance", "X-Priority")
ROW_HEADERS = (*IDENTITY_HEADERS, *IMPORTANCE_HEADERS)

_LONG_BODY = 2000  # characters
_UNATTENDED = re.compile(rb"\b(?:(?:no|do[-_.]?not)[-_.]?reply[\w.+-]{0,64}|mailer-daemon)@|_no-?reply@", re.IGNORECASE)


class Evidence:
    """What is known of one message. A term that needs its structure or its body cannot be judged before they come."""

    def __init__(self, hit: Hit, body: Body | None = None) -> None:
        self._hit, self._body = hit, body
        self._texts: dict[Field, Text] = {}

    def satisfies(self, condition: Condition) -> bool | None:
        return evaluate(condition, self._judge)

    def text(self, field: Field) -> Text:
        if field not in self._texts:
            self._texts[field] = Text(self._shown(field))
        return self._texts[field]

    def snippet(self, phrases: Iterable[Phrase]) -> str:
        """Where the phrases stand: in the body if they do there, else in another field."""
        folded = [phrase.folded for phrase in phrases]
        fields: list[Field] = ["body", "subject", "filename", "from", "to", "cc"]
        return next(filter(None, (self.text(field).snippet(folded) for field in fields)), "") if folded else ""

    def is_scattered(self, words: Iterable[Phrase]) -> bool:
        """Whether these words lie far apart in a long body, as any few words may by chance."""
        body, subject = self.text("body"), self.text("subject")
        in_body = [word.folded for word in words if word.folded in body and word.folded not in subject]
        return len(body.folded) > _LONG_BODY and not body.has_together(in_body)

    def _judge(self, term: Term) -> bool | None:
        hit = self._hit
        match term:
            case Phrase(fields):
                if any(term.folded in self.text(field) for field in fields):
                    return True
                lacks_body = "body" in fields and (not self._body or self._body.cut)
                return None if lacks_body or ("filename" in fields and not hit.message) else False
            case Person(field):
                return any(is_named(person, term) for person in hit.headers.people(field))
            case Own(field, addresses):
                return names_own(hit.headers, field, addresses)
            case Since(seconds, arrival):
                return (hit.arrived.timestamp() if arrival and hit.arrived else hit.seconds) >= seconds
            case Larger(size):
                return hit.row.size > size
            case Flag(name):
                return f"\\{name}" in hit.row.flags
            case Label(name):
                return name.casefold() in map(str.casefold, (*hit.row.keywords, *hit.row.labels))
            case FiledAfter(uid):
                return hit.uid > uid
            case Among():
                return term.holds(hit.folder.wire, hit.uid)
            case Trait("bulk"):
                return is_bulk(hit.headers)
            case Trait("important"):
                return is_important(hit)
            case Trait("attachment"):
                return bool(hit.uuencoded) or has_attachments(hit.message.root) if hit.message else None
            case Trait("invite"):
                return calendar_part(hit.message.root) is not None if hit.message else None
        raise AssertionError(f"{type(term).__name__} was not resolved")

    def _shown(self, field: Field) -> str:
        headers, message = self._hit.headers, self._hit.message
        match field:
            case "body":
                return self._body.text if self._body else ""
            case "subject":
                return clean(headers.text(field))
            case "filename":
                names = [part.filename for part in message.attachments] if message else []
                return clean(" | ".join([*names, *self._hit.uuencoded]))
        return clean(", ".join(map(show_person, headers.people(field))))


def row_items(session: Session, query: Query, headers: Iterable[str]) -> tuple[str, ...]:
    """The FETCH items for these header fields and all else that the query is judged by, short of the structure."""
    return *flag_items(session), "INTERNALDATE", "RFC822.SIZE", header_item(*headers, *_headers_for(query))


def is_named(person: tuple[str, str], term: Person) -> bool:
    if term.exact:
        return comparable(person[1]) == comparable(term.text)
    shown = comparable(f"{person[0]} <{person[1]}>")
    return all(word in shown for word in term.words)


def names_own(headers: Headers, field: AddressField, own: Iterable[Address]) -> bool:
    return any(is_own(address, own) for _, address in headers.people(field))


def is_bulk(headers: Headers) -> bool:
    """Whether it comes from a list or a machine. Needs BULK_HEADERS."""
    return (
        bool(headers.raw("list-id") or headers.raw("list-unsubscribe"))
        or headers.raw("precedence").lower() in (b"bulk", b"list", b"junk")
        or headers.raw("auto-submitted").lower().startswith(b"auto-")
        or _UNATTENDED.search(headers.raw("from")[-300:]) is not None
    )


def is_important(hit: Hit) -> bool:
    """On Gmail, whether it has that label. Elsewhere, whether its sender or a mail program marked it so."""
    if LABELS in hit.row.items:
        return "\\Important" in hit.row.labels
    return (
        hit.headers.raw("importance").lower() == b"high"
        or hit.headers.raw("x-priority").startswith((b"1", b"2"))
        or "$IMPORTANT" in hit.row.flags
    )


def _headers_for(query: Query) -> Iterator[str]:
    for term in query.terms:
        match term:
            case Phrase(fields):
                yield from (field for field in fields if field not in ("body", "filename"))
            case Person(field) | Own(field):
                yield field
            case Since():
                yield "Date"
            case Trait("bulk"):
                yield from BULK_HEADERS
            case Trait("important"):
                yield from IMPORTANCE_HEADERS
