"""Turns a request into a message, in two steps.

`plan` settles who gets it, so that policy can judge that before `compose` downloads anything large.
"""

import asyncio
import hashlib
import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime

from gateway.address import Address
from gateway.content.compose import preview, replies
from gateway.content.compose.mime import BINARY, file_name, is_lines
from gateway.content.compose.order import Content, Order, Original, Rsvp, Shown
from gateway.content.compose.outgoing_headers import OutgoingHeaders, header_block
from gateway.content.headers import header_end
from gateway.content.pacing import paced
from gateway.content.parts import MAX_INVITATION_BYTES, calendar_part
from gateway.errors import Code, GatewayError
from gateway.mailbox.invitations import NOT_ALL_CHECKED, superseding
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.message import COPIES_OF_A_DOWNLOAD, Message, open_message
from gateway.mailbox.writing import addressing, sources
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Allowance, Files, gather, quoted_pictures
from gateway.mailbox.writing.request import Addresses, Request
from gateway.monitoring.audit import Record
from gateway.workers import jobs

_MAX_SUBJECT_SHOWN = 300
_COPIES_OF_A_MESSAGE = 4  # its content; with its headers; with Bcc, to be filed; on its way to a server


@dataclass(slots=True)
class Plan:
    """A message's headers, and the mail that it draws on."""

    outgoing: OutgoingHeaders
    draft: Message | None = None
    original: Message | None = None
    foreign_draft: bool = False
    """The draft is from an address that this login may not write from, and the call named no other."""
    from_other_mailbox: bool = False
    """The sender is not the login, so it may be a shared mailbox with a Sent folder of its own."""
    rsvp_sentence: str = ""
    calendar_reply: str = ""
    warnings: list[str] = field(default_factory=list)
    derived: dict[str, str] = field(default_factory=dict)
    """The `subject` and `from` that the gateway chose, for the result: the caller cannot know them."""


async def plan(mailbox: Mailbox, author: Author, request: Request, record: Record) -> Plan:
    """Load the draft and the original that the request names, and work out the headers."""
    sender = author.sender(request.sender)
    draft = original = None
    if request.draft_uid:
        draft = await sources.open_draft(mailbox, request.draft_uid, request.uidvalidity)
    if request.original_uid:
        uidvalidity = None if request.draft_uid else request.uidvalidity
        original = await open_message(mailbox, request.folder, request.original_uid, uidvalidity)
    for message in filter(None, (original, draft)):
        record.touched(message.folder.name, [message.uid])
    planned = Plan(addressing.as_given(request, sender), draft, original)
    size = sum(len(message.prefix[: header_end(message.prefix)]) for message in (draft, original) if message)
    await paced(size, _choose_sender, planned, author, request)  # a sender can make headers slow to decode
    if original and request.rsvp:
        rsvp = await _answer_invitation(mailbox, original, request.rsvp, (planned.outgoing.sender, *author.addresses))
        planned.warnings += await _require_standing(mailbox, original)
        planned.rsvp_sentence, planned.calendar_reply = rsvp.sentence, rsvp.calendar
        given = planned.outgoing
        planned.outgoing = replace(given, to=(rsvp.organizer, *given.to), subject=given.subject or rsvp.subject)
    await paced(size, _address, planned, author, request)
    planned.from_other_mailbox = not author.is_login(planned.outgoing.sender)
    return planned


def _choose_sender(planned: Plan, author: Author, request: Request) -> None:
    """Choose the sender where the call gives none: a draft's own, or the address that the original was written to."""
    if request.sender:
        return
    sender = None
    if planned.draft:
        sender = addressing.sender_of_draft(planned.draft.headers, author)
        planned.foreign_draft = sender is None
    elif planned.original and request.in_reply_to:
        sender = replies.addressee(planned.original.headers, author.senders)
    if sender and sender != planned.outgoing.sender:
        planned.outgoing = replace(planned.outgoing, sender=sender)
        planned.derived["from"] = sender.bare


def _address(planned: Plan, author: Author, request: Request) -> None:
    """Fill in the recipients, the subject and the thread from the draft and the original."""
    outgoing = planned.outgoing
    if planned.draft:
        outgoing = addressing.over_draft(request, outgoing.sender, planned.draft.headers)
    if planned.original:
        original = planned.original.headers
        if request.forward:
            outgoing = addressing.as_forward(outgoing, original)
        else:
            outgoing, warnings = addressing.as_reply(outgoing, original, author, reply_all=request.reply_all)
            planned.warnings += warnings
            if not replies.is_addressed_to(original, outgoing.sender):
                planned.derived["from"] = outgoing.sender.bare
        planned.derived["subject"] = outgoing.subject[:_MAX_SUBJECT_SHOWN]
    planned.outgoing = addressing.without_repeats(outgoing)


async def compose(
    mailbox: Mailbox, author: Author, request: Request, planned: Plan, files: Files, record: Record
) -> Content:
    """Build the body and the attachments."""
    draft, original = planned.draft, planned.original
    if draft and draft.attachments and request.attachments is None:
        record.attached("message", folder=draft.folder.name, uid=draft.uid)
    allowance = Allowance(author.max_attachments_mb, files)
    forwarded = original if request.forward else None
    # Reserved before the download, so that a call does not hold its files while it waits for room to compose.
    expected = min(sum(source.size for source in (draft, forwarded) if source), allowance.left * 7 // 5)
    await mailbox.memory.add(_COPIES_OF_A_MESSAGE * expected, ahead=COPIES_OF_A_DOWNLOAD * expected)
    if draft and not request.changes_content and not files:
        allowance.expect(sum(map(sources.least_size, draft.attachments)))
        entity = await sources.saved_entity(mailbox, draft)
        await mailbox.memory.add(_COPIES_OF_A_MESSAGE * (len(entity) - expected))
        if await asyncio.to_thread(is_lines, entity):  # else SMTP would refuse or damage it, so it is encoded anew
            return Content(entity, None)
    saved = await sources.text_and_html(mailbox, draft, whole=True) if draft else None
    attachments = await gather(
        mailbox, request, files, draft, saved.html if saved else "", forwarded, allowance, record
    )
    quoted, pictures = None, []
    if original and (request.forward or (request.quote and not request.rsvp)):
        quoted = Original(original.prefix, await sources.text_and_html(mailbox, original, whole=bool(request.forward)))
        if request.in_reply_to and request.format != "text":
            pictures = await quoted_pictures(mailbox, original, quoted.body.html, allowance)
    planned.warnings += [
        f"{file_name(file.name)} goes as {BINARY}, not {file.unsafe_type}, so that no mail program opens it unasked."
        for file in attachments
        if file.unsafe_type
    ]
    only_rsvp = request.rsvp and not request.body
    order = Order(
        written=planned.rsvp_sentence if only_rsvp else request.body,
        form="text" if only_rsvp else request.format,
        signature=author.login.signature,
        quote=request.quote,
        forward=bool(request.forward),
        original=quoted,
        draft=saved,
        files=attachments,
        quoted_pictures=pictures,
        calendar_reply=planned.calendar_reply,
    )
    await mailbox.memory.add(_COPIES_OF_A_MESSAGE * (_encoded_size(order) - expected))
    return await mailbox.parser.compose(order)


def _encoded_size(order: Order) -> int:
    """About how large the message will be."""
    bodies = [body for body in (order.draft, order.original and order.original.body) if body]
    text = 2 * len(order.written or "") + sum(len(body.text) + len(body.html) for body in bodies)
    return (text + sum(len(file.data) for file in (*order.files, *order.quoted_pictures))) * 7 // 5


def assemble(outgoing: OutgoingHeaders, message_id: str, content: Content) -> bytes:
    return header_block(outgoing, message_id, datetime.now().astimezone()) + content.entity


def new_message_id(sender: Address, seed: str = "") -> str:
    """Make a Message-ID: a random one, or with `seed` one that any process makes alike."""
    unique = hashlib.sha256(seed.encode()).hexdigest()[:32] if seed else secrets.token_hex(16)
    return f"<{unique}@{sender.domain}>"


async def question(mailbox: Mailbox, planned: Plan, content: Content) -> str:
    """The text that asks the person to confirm a send."""
    shown = content.shown
    if shown is None:
        assert planned.draft
        body = await sources.text_and_html(mailbox, planned.draft, whole=True)
        shown = Shown(body.text, body.html, [(part.name, part.decoded_size) for part in planned.draft.attachments])
    hidden = await mailbox.parser.run(jobs.words_only_in_html, shown.html, shown.text) if shown.html else []
    return await asyncio.to_thread(preview.question, planned.outgoing, shown.text, shown.files, hidden)


async def _answer_invitation(mailbox: Mailbox, original: Message, answer: str, own: Addresses) -> Rsvp:
    part = calendar_part(original.root)
    rsvp: Rsvp | str = "This message holds no invitation that can be answered."
    if part and part.size <= MAX_INVITATION_BYTES:
        [invitation] = await sources.attachments_of(mailbox, original, [part])
        rsvp = await mailbox.parser.run(jobs.rsvp, invitation.data, part.charset, answer, own)
    if isinstance(rsvp, str):
        raise GatewayError(Code.INVALID_ARGUMENT, f"{rsvp} Reply without `rsvp`.")
    return rsvp


async def _require_standing(mailbox: Mailbox, original: Message) -> list[str]:
    """Refuse an invitation that has been cancelled or replaced. Returns a warning if that is not certain."""
    void, complete = await superseding(mailbox, [original])
    if newer := void.get(original):
        advice = "Tell the person." if newer.cancelled else "Read that one, and answer it."
        message = f"Nothing was answered. {newer.sentence} in the folder below. {advice}"
        raise GatewayError(Code.INVALID_ARGUMENT, message, quoted=newer.folder, redact=False)
    return [] if complete else [NOT_ALL_CHECKED]
