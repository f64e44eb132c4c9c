"""Who a message goes to, and under what subject and thread. No I/O.

What the caller gives wins, then what the saved draft has, then what follows from the original.
"""

from dataclasses import replace

from gateway.accounts.login import address_of
from gateway.address import Address
from gateway.content.compose import replies
from gateway.content.compose.outgoing_headers import ADOPTED, MAILER, OutgoingHeaders, distinct
from gateway.content.headers import Headers
from gateway.mailbox.writing.request import Addresses, Request

_KEPT_MARKS = ("Importance", "X-Priority", "Priority", "Sensitivity", "Thread-Index")
_MAX_IDS = 50


def as_given(request: Request, sender: Address) -> OutgoingHeaders:
    fields = (request.to, request.cc, request.bcc, request.reply_to)
    to, cc, bcc, reply_to = (field or () for field in fields)
    return OutgoingHeaders(sender, to, cc, bcc, reply_to, request.subject or "")


def over_draft(request: Request, sender: Address, draft: Headers) -> OutgoingHeaders:
    def people(given: Addresses | None, field: str) -> Addresses:
        argument = f"`{field.lower().replace('-', '_')}`"
        return replies.addresses_in(draft, field, argument) if given is None else given

    return OutgoingHeaders(
        sender,
        people(request.to, "To"),
        people(request.cc, "Cc"),
        people(request.bcc, "Bcc"),
        people(request.reply_to, "Reply-To"),
        draft.text("Subject") if request.subject is None else request.subject,
        tuple(draft.message_ids("In-Reply-To")[:_MAX_IDS]),
        tuple(draft.message_ids("References")[-_MAX_IDS:]),
        tuple((name, draft.text(name)) for name in _KEPT_MARKS),
    )


def as_reply(outgoing: OutgoingHeaders, original: Headers, own: Addresses, *, reply_all: bool) -> OutgoingHeaders:
    to = outgoing.to or replies.answered_to(original, own)
    others = distinct(replies.everyone_else(original), (*own, *outgoing.bcc)) if reply_all else ()
    return replace(
        outgoing,
        to=to,
        cc=outgoing.cc + others,
        subject=outgoing.subject or replies.reply_subject(original.text("Subject")),
        in_reply_to=tuple(original.message_ids("Message-ID")[:1]),
        references=replies.references(original),
    )


def as_forward(outgoing: OutgoingHeaders, original: Headers) -> OutgoingHeaders:
    subject = outgoing.subject or replies.forward_subject(original.text("Subject"))
    return replace(outgoing, subject=subject, in_reply_to=(), references=replies.references(original))


def without_repeats(outgoing: OutgoingHeaders) -> OutgoingHeaders:
    to = distinct(outgoing.to)
    cc = distinct(outgoing.cc, to)
    return replace(outgoing, to=to, cc=cc, bcc=distinct(outgoing.bcc, to + cc), reply_to=distinct(outgoing.reply_to))


def begun_elsewhere(draft: Headers) -> bool:
    """A new version of such a draft carries the gateway's stamp, so it is marked: two updates gain nothing."""
    return bool(draft.raw(ADOPTED)) or bool(draft.raw("User-Agent")) or not draft.text("X-Mailer").startswith(MAILER)


def saved_recipients(draft: Headers) -> list[Address]:
    """Those that the strict grammar takes. No other could be given again."""
    return [found for field in ("To", "Cc", "Bcc") for _, text in draft.people(field) if (found := address_of(text))]
