"""From a request to a message.

`plan` settles who gets it, so that policy can judge that before `compose` downloads anything large.
"""

import asyncio
import hashlib
import secrets
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from gateway.accounts.login import address_of
from gateway.address import Address
from gateway.content.compose import preview, replies
from gateway.content.compose.heading import Heading, header_block
from gateway.content.compose.mime import Attachment, is_lines
from gateway.content.parts import calendar_part
from gateway.errors import Code, GatewayError
from gateway.mailbox.call import Call
from gateway.mailbox.reading.message import Message, open_message, parser_of
from gateway.mailbox.writing import addressing, sources
from gateway.mailbox.writing.files import Allowance, Files, gather
from gateway.mailbox.writing.request import Addresses, Request

_QUICK_TEXT = 4000
_QUICK_MARKS = 100  # tables and links are what makes short Markdown slow
_QUICK_FILES = 256 * 1024
_MAX_INVITATION = 1024 * 1024


@dataclass(slots=True)
class Plan:
    heading: Heading
    draft: Message | None
    original: Message | None
    rsvp_sentence: str = ""
    calendar_reply: str = ""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Content:
    entity: bytes
    shown: dict[str, Any] | None
    """Its `text`, `html` and `files`, for the person. None for a saved draft's, which has not been read."""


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
    attachments = await gather(call, request, files, draft, saved["html"] if saved else "", forwarded)
    quoted = None
    if original and (request.forward or (request.quote and not request.rsvp)):
        quoted = await sources.text_and_html(call, original, whole=bool(request.forward))
    written = planned.rsvp_sentence if request.rsvp and not request.body else request.body
    data = b"".join(file.data for file in attachments)
    order = {
        "written": written,
        "form": "text" if request.rsvp and not request.body else request.format,
        "signature": call.login.signature,
        "quote": request.quote,
        "forward": bool(request.forward),
        "original": original and quoted and quoted | {"headers": original.piece.decode("latin-1")},
        "draft": saved,
        "files": [_described(file) for file in attachments],
        "calendar_reply": planned.calendar_reply,
    }
    # A short note is written here, which saves starting a worker. HTML, being anyone's, never is.
    drawn_on = [body for body in (saved, quoted) if body]
    quick = (
        request.format != "html"
        and not any(body["html"] or len(body["text"]) > _QUICK_FILES for body in drawn_on)
        and len(written or "") <= _QUICK_TEXT
        and sum(map((written or "").count, "|[")) <= _QUICK_MARKS
        and len(data) <= _QUICK_FILES
    )
    shown, entity = await (
        asyncio.to_thread(_compose_here, data, order) if quick else _job(call, "compose", data, order)
    )
    return Content(entity, shown)


def assemble(heading: Heading, message_id: str, content: Content) -> bytes:
    return header_block(heading, message_id, datetime.now().astimezone()) + content.entity


def new_message_id(sender: Address, seed: str = "") -> str:
    """The same for the same `seed`, in any process; without one, never the same."""
    unique = hashlib.sha256(seed.encode()).hexdigest()[:32] if seed else secrets.token_hex(16)
    return f"<{unique}@{sender.domain}>"


async def question(call: Call, planned: Plan, content: Content) -> str:
    shown: dict[str, Any] | None = content.shown
    if shown is None:
        assert planned.draft
        files = [(part.name, part.decoded_size) for part in planned.draft.attachments]
        shown = {"files": files, **await sources.text_and_html(call, planned.draft, whole=True)}
    hidden = []
    if shown["html"]:
        hidden = (await _job(call, "hidden_words", shown["html"].encode(), {"text": shown["text"]}))[0]["words"]
    return await asyncio.to_thread(preview.question, planned.heading, shown["text"], shown["files"], hidden)


async def _plan_reply(call: Call, request: Request, planned: Plan, original: Message, own: Addresses) -> None:
    heading, headers = planned.heading, original.headers
    if request.rsvp:
        rsvp = await _answer_invitation(call, original, request.rsvp, own)
        planned.rsvp_sentence, planned.calendar_reply = rsvp["sentence"], rsvp["calendar"]
        to = (Address(**rsvp["organizer"]), *heading.to)
        heading = replace(heading, to=to, subject=heading.subject or rsvp["subject"])
    if not heading.to and replies.is_redirected(headers, own):
        planned.warnings.append("The reply goes to the original's Reply-To address, which is not its sender's.")
    planned.heading = addressing.as_reply(heading, headers, own, reply_all=request.reply_all)


async def _answer_invitation(call: Call, original: Message, answer: str, own: Addresses) -> dict[str, Any]:
    part = calendar_part(original.root)
    if part and part.size <= _MAX_INVITATION:
        [invitation] = await sources.attachments_of(call, original, [part])
        order = {"charset": part.charset, "answer": answer, "own": [asdict(address) for address in own]}
        rsvp, _ = await _job(call, "rsvp", invitation.data, order)
    else:
        rsvp = {"unanswerable": "This message holds no invitation that can be answered."}
    if reason := rsvp.get("unanswerable"):
        raise GatewayError(Code.INVALID_ARGUMENT, f"{reason} Reply without `rsvp`.")
    return rsvp


def _described(file: Attachment) -> dict[str, Any]:
    names = ("name", "content_type", "parameters", "content_id")
    return {"size": len(file.data), **{name: getattr(file, name) for name in names}}


def _compose_here(data: bytes, order: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    from gateway.content.compose import jobs  # its libraries would slow start-up

    return jobs.run(data, "compose", **order)


async def _job(call: Call, task: str, data: bytes, order: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    return await call.workers.run(parser_of(call).owner, "writing", data, task=task, **order)
