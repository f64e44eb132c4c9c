"""Saving a draft. A new version is stored before the old one is touched, and the old one goes to Trash."""

import asyncio
from dataclasses import dataclass, replace

from gateway.content.compose.mime import Attachment
from gateway.content.compose.outgoing_headers import ADOPTED, OutgoingHeaders, with_bcc
from gateway.errors import GatewayError
from gateway.imap import changes
from gateway.mailbox.folders import ensure_role
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.writing import addressing, filing
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Files, local_files
from gateway.mailbox.writing.outgoing import Plan, assemble, compose, new_message_id, plan
from gateway.mailbox.writing.request import Request
from gateway.monitoring.audit import Record
from gateway.policy import approval
from gateway.settings.model import Rights

_SECONDS_TO_ANSWER = 0.5
_MAX_NAMED = 25


@dataclass(frozen=True, slots=True)
class Saved:
    """A draft that was stored."""

    folder: str
    uid: int | None
    uidvalidity: int | None
    recipients: list[str]
    message_id: str
    warnings: list[str]
    unsendable: list[str]
    """Why `send` would refuse it. These name recipients, so the holder of an upload link must not see them."""
    derived: dict[str, str]


async def save_draft(mailbox: Mailbox, author: Author, request: Request, record: Record) -> Saved:
    return await _save(mailbox, author, request, await local_files(author, request), record)


async def add_to_draft(
    mailbox: Mailbox, author: Author, uid: int, uidvalidity: int, file: Attachment, record: Record, *, erase_old: bool
) -> Saved:
    """Save a new version of a draft, with one more file.

    `erase_old` is for a version that an earlier upload made. The new one holds all of it, and in Trash the versions
    of twenty files would take ten times their size.
    """
    request = Request.model_validate({"draft_uid": uid, "uidvalidity": uidvalidity})
    return await _save(mailbox, author, request, [file], record, erase_old=erase_old)


async def _save(
    mailbox: Mailbox, author: Author, request: Request, files: Files, record: Record, *, erase_old: bool = False
) -> Saved:
    sender = author.sender(request.sender)
    approval.check_sender(sender, author.rights, author.user)
    approval.check_reply_to(request.reply_to or (), sender, author.rights)
    session = await mailbox.imap()
    listing = mailbox.ask_for_folders(session)
    planned = await plan(mailbox, author, request, record)
    outgoing, warnings = _draft_headers(planned, author.rights), planned.warnings
    if planned.foreign_draft:
        warnings.append("The draft was from another address. The new version is from this login's sender.")
    message_id = new_message_id(outgoing.sender)
    record.recipients, record.message_id = [address.bare for address in outgoing.recipients], message_id
    await mailbox.charge("drafts")
    content = await compose(mailbox, author, request, planned, files, record)
    message = with_bcc(await asyncio.to_thread(assemble, outgoing, message_id, content), outgoing)

    folder = await ensure_role(session, await listing, "drafts")
    record.destination = folder.name
    stored = await changes.append(session, folder.wire, message, ["\\Draft", "\\Seen"])
    # The draft is safe. Whatever fails from here on must not read as "try again".
    old_version_left = planned.draft is not None
    try:
        async with asyncio.timeout(mailbox.deadline.seconds_left - _SECONDS_TO_ANSWER):
            stored = stored or await filing.find(mailbox, folder, message_id)
            if planned.draft:
                await filing.remove(mailbox, planned.draft, copy_is_safe=erase_old)
                old_version_left = False
    except (GatewayError, TimeoutError):
        pass
    if not stored:
        warnings.append("The server did not tell the draft's UID: search Drafts for it.")
    if old_version_left:
        warnings.append("The old version could not be moved to Trash, and may still be in Drafts.")
    uidvalidity, uid = stored or (None, None)
    unsendable = _send_would_refuse(outgoing, author.rights)
    return Saved(folder.name, uid, uidvalidity, record.recipients, message_id, warnings, unsendable, planned.derived)


def _draft_headers(planned: Plan, rights: Rights) -> OutgoingHeaders:
    """Check the planned recipients, and mark a draft that another mail program began."""
    outgoing = planned.outgoing
    approval.check_draft_size(outgoing, rights)
    if not (planned.draft and addressing.begun_elsewhere(planned.draft.headers)):
        return outgoing
    approval.check_additions(addressing.saved_recipients(planned.draft.headers), outgoing, rights)
    return replace(outgoing, marks=(*outgoing.marks, (ADOPTED, "yes")))


def _send_would_refuse(outgoing: OutgoingHeaders, rights: Rights) -> list[str]:
    warnings = []
    if refused := approval.outside_allow_list(outgoing.recipients, rights):
        why = "outside --send-allow" if rights.allow_send else "sending is off"
        named = ", ".join(refused[:_MAX_NAMED]) + " and others" * (len(refused) > _MAX_NAMED)
        warnings.append(f"`send` would refuse {named} ({why}). The person can send it from their mail program.")
    if rights.allow_send and len(outgoing.recipients) > rights.max_recipients:
        warnings.append(f"`send` would refuse more than {rights.max_recipients} recipients.")
    return warnings
