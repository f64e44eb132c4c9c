"""From a request to a message.

`plan` settles who gets it, so that policy can judge that before `compose` downloads anything large.
"""

import asyncio
import hashlib
import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime

from gateway.address import Address
from gateway.content.compose import preview, replies
from gateway.content.compose.mime import is_lines
from gateway.content.compose.order import Content, Order, Original, Rsvp, Shown
from gateway.content.compose.outgoing_headers import OutgoingHeaders, header_block
from gateway.content.parts import calendar_part
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.message import Message, open_message
from gateway.mailbox.writing import addressing, sources
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Allowance, Files, gather
from gateway.mailbox.writing.request import Addresses, Request
from gateway.monitoring.audit import Record
from gateway.workers import jobs

_MAX_INVITATION = 1024 * 1024


@dataclass(slots=True)
class Plan:
    outgoing: OutgoingHeaders
    draft: Message | None
    original: Message | None
    rsvp_sentence: str = ""
    calendar_reply: str = ""
    warnings: list[str] = field(default_factory=list)


async def plan(mailbox: Mailbox, author: Author, request: Request, record: Record) -> Plan:
    """Load the draft and the original that the request names, and work out the headers."""
    sender = author.login.require_sender()
    own = author.addresses
    record.uids = [uid for uid in (request.draft_uid, request.original_uid) if uid]
    if request.draft_uid:
        draft = await sources.open_draft(mailbox, request.draft_uid, request.uidvalidity)
        planned = Plan(addressing.over_draft(request, sender, draft.headers), draft, None)
    else:
        planned = Plan(addressing.as_given(request, sender), None, None)
    if request.original_uid:
        uidvalidity = None if request.draft_uid else request.uidvalidity
        original = planned.original = await open_message(mailbox, request.folder, request.original_uid, uidvalidity)
        if request.forward:
            planned.outgoing = addressing.as_forward(planned.outgoing, original.headers)
        else:
            await _plan_reply(mailbox, request, planned, original, own)
    planned.outgoing = addressing.without_repeats(planned.outgoing)
    return planned


async def compose(mailbox: Mailbox, author: Author, request: Request, planned: Plan, files: Files) -> Content:
    """Build the body and the attachments."""
    draft, original = planned.draft, planned.original
    allowance = Allowance(author.max_attachments_mb, files)
    if draft and not request.changes_content:
        allowance.expect(sum(map(sources.least_size, draft.attachments)))
        entity = await sources.saved_entity(mailbox, draft)
        if await asyncio.to_thread(is_lines, entity):  # else SMTP would refuse or damage it, so it is encoded anew
            return Content(entity, None)
    saved = await sources.text_and_html(mailbox, draft, whole=True) if draft else None
    forwarded = original if request.forward else None
    attachments = await gather(mailbox, request, files, draft, saved.html if saved else "", forwarded, allowance)
    quoted = None
    if original and (request.forward or (request.quote and not request.rsvp)):
        quoted = Original(original.prefix, await sources.text_and_html(mailbox, original, whole=bool(request.forward)))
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
        calendar_reply=planned.calendar_reply,
    )
    return await mailbox.parser.compose(order)


def assemble(outgoing: OutgoingHeaders, message_id: str, content: Content) -> bytes:
    return header_block(outgoing, message_id, datetime.now().astimezone()) + content.entity


def new_message_id(sender: Address, seed: str = "") -> str:
    """The same for the same `seed`, in any process; without one, never the same."""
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


async def _plan_reply(mailbox: Mailbox, request: Request, planned: Plan, original: Message, own: Addresses) -> None:
    outgoing, headers = planned.outgoing, original.headers
    if request.rsvp:
        rsvp = await _answer_invitation(mailbox, original, request.rsvp, own)
        planned.rsvp_sentence, planned.calendar_reply = rsvp.sentence, rsvp.calendar
        outgoing = replace(outgoing, to=(rsvp.organizer, *outgoing.to), subject=outgoing.subject or rsvp.subject)
    if not outgoing.to and replies.is_redirected(headers, own):
        planned.warnings.append("The reply goes to the original's Reply-To address, which is not its sender's.")
    planned.outgoing = addressing.as_reply(outgoing, headers, own, reply_all=request.reply_all)


async def _answer_invitation(mailbox: Mailbox, original: Message, answer: str, own: Addresses) -> Rsvp:
    part = calendar_part(original.root)
    rsvp: Rsvp | str = "This message holds no invitation that can be answered."
    if part and part.size <= _MAX_INVITATION:
        [invitation] = await sources.attachments_of(mailbox, original, [part])
        rsvp = await mailbox.parser.run(jobs.rsvp, invitation.data, part.charset, answer, own)
    if isinstance(rsvp, str):
        raise GatewayError(Code.INVALID_ARGUMENT, f"{rsvp} Reply without `rsvp`.")
    return rsvp
