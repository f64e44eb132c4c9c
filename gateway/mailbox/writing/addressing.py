"""Who a message is from and goes to, and under what subject and thread. No I/O.

What the caller gives wins, then what the saved draft has, then what follows from the original.
"""

from dataclasses import replace

from gateway.accounts.login import address_of
from gateway.address import Address
from gateway.content.compose import replies
from gateway.content.compose.outgoing_headers import ADOPTED, MAILER, OutgoingHeaders, distinct
from gateway.content.headers import Headers
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.request import Addresses, Request

_KEPT_MARKS = ("Importance", "X-Priority", "Priority", "Sensitivity", "Thread-Index")
_MAX_IDS = 50


def as_given(request: Request, sender: Address) -> OutgoingHeaders:
    fields = (request.to, request.cc, request.bcc, request.reply_to)
    to, cc, bcc, reply_to = (field or () for field in fields)
    return OutgoingHeaders(sender, to, cc, bcc, reply_to, request.subject or "")


def over_draft(request: Request, sender: Address, draft: Headers) -> OutgoingHeaders:
    """The headers of a saved draft, with each field that the request gives in its place."""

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


def as_reply(
    outgoing: OutgoingHeaders, original: Headers, author: Author, *, reply_all: bool
) -> tuple[OutgoingHeaders, list[str]]:
    """The headers of a reply, and warnings about who gets it."""
    own = (outgoing.sender, *author.login.addresses)
    others, warnings = replies.everyone_else(original, author.addresses) if reply_all else ((), [])
    if not outgoing.to and replies.is_redirected(original, own):
        warnings.append("The reply goes to the original's Reply-To address, which is not its sender's.")
    reply = replace(
        outgoing,
        to=outgoing.to or replies.answered_to(original, own),
        cc=outgoing.cc + distinct(others, outgoing.bcc),
        subject=outgoing.subject or replies.reply_subject(original.text("Subject")),
        in_reply_to=tuple(original.message_ids("Message-ID")[:1]),
        references=replies.references(original),
    )
    if not reply.to:
        warnings.append("The original names no address to answer, so To is empty.")
    return reply, warnings


def sender_of_draft(draft: Headers, author: Author) -> Address | None:
    """The allowed sender that a saved draft is from; None if it is from anyone else."""
    named = {found.key if (found := address_of(written)) else written for _, written in draft.people("From")}
    return next((sender for sender in author.senders if named <= {sender.key}), None)


def as_forward(outgoing: OutgoingHeaders, original: Headers) -> OutgoingHeaders:
    subject = outgoing.subject or replies.forward_subject(original.text("Subject"))
    return replace(outgoing, subject=subject, in_reply_to=(), references=replies.references(original))


def without_repeats(outgoing: OutgoingHeaders) -> OutgoingHeaders:
    to = distinct(outgoing.to)
    cc = distinct(outgoing.cc, to)
    return replace(outgoing, to=to, cc=cc, bcc=distinct(outgoing.bcc, to + cc), reply_to=distinct(outgoing.reply_to))


def begun_elsewhere(draft: Headers) -> bool:
    """Whether another mail program began this draft. Our own versions of such a draft carry a mark that says so."""
    return bool(draft.raw(ADOPTED)) or bool(draft.raw("User-Agent")) or not draft.text("X-Mailer").startswith(MAILER)


def saved_recipients(draft: Headers) -> list[Address]:
    """A draft's recipients, without any that `parse_address` refuses."""
    return [found for field in ("To", "Cc", "Bcc") for _, text in draft.people(field) if (found := address_of(text))]
