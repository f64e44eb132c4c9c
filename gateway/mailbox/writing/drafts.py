"""Saving a draft. A new version is stored before the old one is touched, and the old one only goes to Trash."""

import asyncio
from dataclasses import dataclass, replace

from gateway.content.compose.heading import ADOPTED, Heading, with_bcc
from gateway.errors import GatewayError
from gateway.imap import changes
from gateway.mailbox.call import Call
from gateway.mailbox.folders import ensure_role
from gateway.mailbox.writing import addressing, filing
from gateway.mailbox.writing.files import local_files
from gateway.mailbox.writing.outgoing import Plan, assemble, compose, new_message_id, plan
from gateway.mailbox.writing.request import Request
from gateway.mailbox.writing.sources import is_from
from gateway.policy import approval
from gateway.policy.rights import Rights

_SECONDS_TO_ANSWER = 0.5
_MAX_NAMED = 25


@dataclass(frozen=True, slots=True)
class Saved:
    folder: str
    uid: int | None
    uidvalidity: int | None
    recipients: list[str]
    message_id: str
    warnings: list[str]


async def save_draft(call: Call, request: Request) -> Saved:
    sender = call.login.require_sender()
    approval.check_sender(sender, call.rights, call.login.credentials.user)
    approval.check_reply_to(request.reply_to or (), sender, call.rights)
    files = await local_files(call, request)
    session = await call.imap()
    listing = call.folders(session)
    planned = await plan(call, request)
    heading, warnings = _heading(call, planned), planned.warnings
    if planned.draft and not is_from(planned.draft, sender):
        warnings.append("The draft was from another address. The new version is from this login's sender.")
    message_id = new_message_id(sender)
    call.record.recipients, call.record.message_id = [address.bare for address in heading.recipients], message_id
    await call.charge("drafts")
    content = await compose(call, request, planned, files)
    message = with_bcc(await asyncio.to_thread(assemble, heading, message_id, content), heading)

    folder = await ensure_role(session, await listing, "drafts")
    stored = await changes.append(session, folder.wire, message, ["\\Draft", "\\Seen"])
    # The draft is safe. Whatever fails from here on must not read as "try again".
    old_version_left = planned.draft is not None
    try:
        async with asyncio.timeout(call.seconds_left - _SECONDS_TO_ANSWER):
            stored = stored or await filing.find(call, folder, message_id)
            if planned.draft:
                await filing.trash(call, planned.draft)
                old_version_left = False
    except (GatewayError, TimeoutError):
        pass
    if not stored:
        warnings.append("The server did not tell the draft's UID: search Drafts for it.")
    if old_version_left:
        warnings.append("The old version could not be moved to Trash, and may still be in Drafts.")
    uidvalidity, uid = stored or (None, None)
    warnings += _send_would_refuse(heading, call.rights)
    return Saved(folder.name, uid, uidvalidity, call.record.recipients, message_id, warnings)


def _heading(call: Call, planned: Plan) -> Heading:
    heading = planned.heading
    approval.check_draft_size(heading, call.rights)
    if not (planned.draft and addressing.begun_elsewhere(planned.draft.headers)):
        return heading
    approval.check_additions(addressing.saved_recipients(planned.draft.headers), heading, call.rights)
    return replace(heading, marks=(*heading.marks, (ADOPTED, "yes")))


def _send_would_refuse(heading: Heading, rights: Rights) -> list[str]:
    warnings = []
    if refused := approval.outside_allow_list(heading.recipients, rights):
        why = "outside --send-allow" if rights.allow_send else "sending is off"
        named = ", ".join(refused[:_MAX_NAMED]) + " and others" * (len(refused) > _MAX_NAMED)
        warnings.append(f"`send` would refuse {named} ({why}). The person can send it from their mail program.")
    if rights.allow_send and len(heading.recipients) > rights.max_recipients:
        warnings.append(f"`send` would refuse more than {rights.max_recipients} recipients.")
    return warnings
