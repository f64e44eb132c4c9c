"""Updates the mailbox after a send: files the Sent copy, removes the draft, and marks the original."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Sequence
from datetime import date, timedelta

from gateway.content.compose.order import Content
from gateway.content.headers import Headers
from gateway.errors import Code, GatewayError
from gateway.imap import changes
from gateway.imap.encode import Argument
from gateway.imap.fetch import fetch, header_fields, peek
from gateway.imap.habits import OwnCopy
from gateway.imap.listing import Listed
from gateway.imap.search import SearchRefused, imap_date, search
from gateway.imap.session import Pending, Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import open_folder, visit
from gateway.mailbox.reading.message import Message
from gateway.mailbox.tidying.moving import erase, move
from gateway.mailbox.writing.outgoing import Plan
from gateway.mailbox.writing.request import Request
from gateway.policy.ledger import Receipt

log = logging.getLogger(__name__)

_MAX_NAMESAKES = 20
_MAX_CHECKED = 500  # of the newest
_PAUSES = (0, 0.25, 0.75, 1, 2)  # seconds before each look for the server's own copy
_ID_FIELDS = ("Message-ID", "X-Microsoft-Original-Message-ID")  # Outlook.com moves ours to the second


async def after_sending(
    mailbox: Mailbox, request: Request, planned: Plan, content: Content, copy: bytes | None, receipt: Receipt
) -> None:
    """File the Sent `copy` if there is one, remove the draft, and mark the original.

    The mail has gone, so each step is tried whatever became of the others, and a failure is only a warning.
    """

    async def attempt(step: Awaitable[None], warning: str) -> None:
        try:
            await step
        except GatewayError as error:
            log.warning(warning, extra={"fields": {"outcome": error.code, **error.diagnosis}})
            receipt.warnings.append(f"{warning} ({error.code}). Do not send it again.")

    if copy is not None:
        await attempt(
            _file_copy(mailbox, planned, copy, receipt),
            "The mail was sent, but its copy may be missing from Sent",
        )
    if planned.draft:
        went_as_saved = content.shown is None and not request.changes_headers
        removing = remove(mailbox, planned.draft, copy_is_safe=went_as_saved and bool(receipt.sent_folder))
        await attempt(removing, "The mail was sent, but its draft may still be in Drafts")
    await attempt(_mark_original(mailbox, request, planned), "The mail was sent, but the original was not marked")


async def find(mailbox: Mailbox, folder: Listed, message_id: str, *more: Argument) -> tuple[int, int] | None:
    """The UIDVALIDITY and UID of the newest message with this Message-ID. It leaves the folder open."""
    session = await mailbox.imap()
    opened, uids = await visit(session, folder, lambda _: with_message_id(session, [message_id], *more))
    return (opened.uidvalidity, max(uids)) if uids else None


async def _trash(mailbox: Mailbox, draft: Message) -> None:
    session = await mailbox.imap()
    destination = (await mailbox.folders()).require("trash")
    await mailbox.charge("removals")
    await _open_to_change(mailbox, draft)
    await move(session, [draft.uid], destination.wire)


async def _file_copy(mailbox: Mailbox, planned: Plan, copy: bytes, receipt: Receipt) -> None:
    """File the copy in the sender's shared mailbox if that takes it, else in the person's own Sent.

    The login's own mail never goes to a shared folder, which a colleague could have made under its name.
    """
    session, folders = await mailbox.imap(), await mailbox.folders()
    if planned.from_other_mailbox and (shared := folders.shared_sent(planned.outgoing.sender)):
        try:
            await changes.append(session, shared.wire, copy, ["\\Seen"])
        except GatewayError as error:
            if error.code not in (Code.NOT_ALLOWED, Code.TOO_LARGE, Code.FOLDER_NOT_FOUND):
                raise
            receipt.warnings.append("The shared mailbox's Sent folder refused the copy.")
        else:
            receipt.sent_folder = shared.name
            return
    folder = folders.roles.get("sent")
    if folder is None:
        raise GatewayError(Code.FOLDER_NOT_FOUND, "There is no Sent folder.")
    if not await _server_has_filed(mailbox, folder, receipt.message_id):
        await changes.append(session, folder.wire, copy, ["\\Seen"])
    receipt.sent_folder = folder.name


async def _server_has_filed(mailbox: Mailbox, sent: Listed, message_id: str) -> bool:
    """Whether the server has put its own copy in Sent, as DavMail does.

    Some do so a moment late. A login's second send shows that, by two copies of its first; from then on the server's
    copy is waited for. A login whose first two sends show no such copy is spared the look.
    """
    session = await mailbox.imap()
    facts = session.facts
    if facts.own_copy is OwnCopy.NOT_FILED:
        return False
    wanted = list(filter(None, (message_id, facts.first_filed)))
    recently = imap_date(date.today() - timedelta(days=2))
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            _, found = await visit(session, sent, lambda _: with_message_id(session, wanted, "SINCE", recently))
        except GatewayError:
            return False  # two copies are better than none
        copies = Counter(found.values())
        if copies[message_id] or copies[facts.first_filed] > 1:
            facts.own_copy, facts.first_filed = OwnCopy.FILED, ""
        if copies[message_id]:
            return True
        if facts.own_copy is not OwnCopy.FILED:
            break
    if facts.first_filed:
        facts.own_copy = OwnCopy.NOT_FILED
    else:
        facts.own_copy, facts.first_filed = OwnCopy.UNKNOWN, message_id
    return False


async def remove(mailbox: Mailbox, draft: Message, *, copy_is_safe: bool) -> None:
    """Move a draft to Trash, or erase it if another message is known to hold all of it."""
    session = await mailbox.imap()
    if copy_is_safe and "UIDPLUS" in session.capabilities:
        await _open_to_change(mailbox, draft)
        await erase(session, [draft.uid])
    else:
        await _trash(mailbox, draft)


async def _mark_original(mailbox: Mailbox, request: Request, planned: Plan) -> None:
    if planned.original:
        await _open_to_change(mailbox, planned.original)
        flag = "$Forwarded" if request.forward else "\\Answered"
        await changes.store(await mailbox.imap(), [planned.original.uid], "+", [flag])
    elif planned.outgoing.in_reply_to:  # a saved draft knows its original only by Message-ID
        session = await mailbox.imap()
        await open_folder(mailbox, request.folder, write=True)
        uids = list(await with_message_id(session, planned.outgoing.in_reply_to[:1]))
        await changes.store(session, uids[:_MAX_NAMESAKES], "+", ["\\Answered"])


async def _open_to_change(mailbox: Mailbox, source: Message) -> None:
    await open_folder(mailbox, source.folder.name, source.folder.uidvalidity, write=True)


def with_message_id(session: Session, beginnings: Sequence[str], *more: Argument) -> Pending[dict[int, str]]:
    """The open folder's messages whose Message-ID is, or begins with, one of these, and that meet `more` criteria.

    It gives each one's Message-ID by ascending UID. Their headers decide: QQ matches everything, and Yahoo refuses to
    search headers.
    """
    selection = session.selection
    tests = [("HEADER", name, text.encode()) for name in _ID_FIELDS for text in beginnings]
    answer = search(session, [*more, *["OR"] * (len(tests) - 1), *(part for test in tests for part in test)])

    async def read() -> dict[int, str]:
        try:
            uids = await answer
        except SearchRefused:
            uids = await search(session, more, back_in=selection)
        rows = await fetch(session, uids[-_MAX_CHECKED:], peek(header_fields(*_ID_FIELDS), 0, 4096), back_in=selection)
        headers = {uid: Headers(row.section("HEADER.FIELDS") or b"") for uid, row in sorted(rows.items())}
        ids = ((uid, each) for uid, own in headers.items() for name in _ID_FIELDS for each in own.message_ids(name))
        return {uid: each for uid, each in ids if each.startswith(tuple(beginnings))}

    return Pending(read)
