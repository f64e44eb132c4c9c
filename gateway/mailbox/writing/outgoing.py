"""From a request to a message.

`plan` settles who gets it, so that policy can judge that before `compose` downloads anything large.
"""

import asyncio
import hashlib
import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime

from gateway.accounts.login import address_of
from gateway.address import Address
from gateway.content.compose import preview, replies
from gateway.content.compose.heading import Heading, header_block
from gateway.content.compose.mime import is_lines
from gateway.content.compose.order import Content, Order, Original, Rsvp, Shown
from gateway.content.parts import calendar_part
from gateway.errors import Code, GatewayError
from gateway.mailbox.call import Call
from gateway.mailbox.reading.message import Message, open_message, parser_of
from gateway.mailbox.writing import addressing, sources
from gateway.mailbox.writing.files import Allowance, Files, gather
from gateway.mailbox.writing.request import Addresses, Request
from gateway.workers import jobs

_MAX_INVITATION = 1024 * 1024


@dataclass(slots=True)
class Plan:
    heading: Heading
    draft: Message | None
    original: Message | None
    rsvp_sentence: str = ""
    calendar_reply: str = ""
    warnings: list[str] = field(default_factory=list)


async def plan(call: Call, request: Request) -> Plan:
    sender = call.login.require_sender()
    own = (sender, *filter(None, [address_of(call.login.credentials.user)]))
    call.record.uids = [uid for uid in (request.draft_uid, request.original_uid) if uid]
    if request.draft_uid:
        draft = await sources.open_draft(call, request.draft_uid, request.uidvalidity)
        planned = Plan(addressing.over_draft(request, sender, draft.headers), draft, None)
    else:
        planned = Plan(addressing.as_given(request, sender), None, None)
    if request.original_uid:
        uidvalidity = None if request.draft_uid else request.uidvalidity
        original = planned.original = await open_message(call, request.folder, request.original_uid, uidvalidity)
        if request.forward:
            planned.heading = addressing.as_forward(planned.heading, original.headers)
        else:
            await _plan_reply(call, request, planned, original, own)
    planned.heading = addressing.without_repeats(planned.heading)
    return planned


async def compose(call: Call, request: Request, planned: Plan, files: Files) -> Content:
    draft, original = planned.draft, planned.original
    if draft and not request.changes_content:
        Allowance(call, []).expect(sum(map(sources.least_size, draft.attachments)))
        entity = await sources.saved_entity(call, draft)
        if await asyncio.to_thread(is_lines, entity):  # else SMTP would refuse or damage it, so it is encoded anew
            return Content(entity, None)
    saved = await sources.text_and_html(call, draft, whole=True) if draft else None
    forwarded = original if request.forward else None
    attachments = await gather(call, request, files, draft, saved.html if saved else "", forwarded)
    quoted = None
    if original and (request.forward or (request.quote and not request.rsvp)):
        quoted = Original(original.piece, await sources.text_and_html(call, original, whole=bool(request.forward)))
    only_rsvp = request.rsvp and not request.body
    order = Order(
        written=planned.rsvp_sentence if only_rsvp else request.body,
        form="text" if only_rsvp else request.format,
        signature=call.login.signature,
        quote=request.quote,
        forward=bool(request.forward),
        original=quoted,
        draft=saved,
        files=attachments,
        calendar_reply=planned.calendar_reply,
    )
    return await parser_of(call).compose(order)


def assemble(heading: Heading, message_id: str, content: Content) -> bytes:
    return header_block(heading, message_id, datetime.now().astimezone()) + content.entity


def new_message_id(sender: Address, seed: str = "") -> str:
    """The same for the same `seed`, in any process; without one, never the same."""
    unique = hashlib.sha256(seed.encode()).hexdigest()[:32] if seed else secrets.token_hex(16)
    return f"<{unique}@{sender.domain}>"


async def question(call: Call, planned: Plan, content: Content) -> str:
    shown = content.shown
    if shown is None:
        assert planned.draft
        body = await sources.text_and_html(call, planned.draft, whole=True)
        shown = Shown(body.text, body.html, [(part.name, part.decoded_size) for part in planned.draft.attachments])
    hidden = await parser_of(call).run(jobs.words_only_in_html, shown.html, shown.text) if shown.html else []
    return await asyncio.to_thread(preview.question, planned.heading, shown.text, shown.files, hidden)


async def _plan_reply(call: Call, request: Request, planned: Plan, original: Message, own: Addresses) -> None:
    heading, headers = planned.heading, original.headers
    if request.rsvp:
        rsvp = await _answer_invitation(call, original, request.rsvp, own)
        planned.rsvp_sentence, planned.calendar_reply = rsvp.sentence, rsvp.calendar
        heading = replace(heading, to=(rsvp.organizer, *heading.to), subject=heading.subject or rsvp.subject)
    if not heading.to and replies.is_redirected(headers, own):
        planned.warnings.append("The reply goes to the original's Reply-To address, which is not its sender's.")
    planned.heading = addressing.as_reply(heading, headers, own, reply_all=request.reply_all)


async def _answer_invitation(call: Call, original: Message, answer: str, own: Addresses) -> Rsvp:
    part = calendar_part(original.root)
    rsvp: Rsvp | str = "This message holds no invitation that can be answered."
    if part and part.size <= _MAX_INVITATION:
        [invitation] = await sources.attachments_of(call, original, [part])
        rsvp = await parser_of(call).run(jobs.rsvp, invitation.data, part.charset, answer, own)
    if isinstance(rsvp, str):
        raise GatewayError(Code.INVALID_ARGUMENT, f"{rsvp} Reply without `rsvp`.")
    return rsvp
