"""Finds the message that has since cancelled or replaced an invitation.

Only mail from the invitation's own sender or organizer counts, or any stranger could call a meeting off. Servers
cannot be trusted to search inside calendar data, so that mail's calendars are fetched and compared here.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from gateway.content.documents.revision import Revision
from gateway.content.headers import Headers
from gateway.content.pacing import paced
from gateway.content.parts import Part, calendar_part
from gateway.errors import GatewayError
from gateway.imap.bodystructure import to_part
from gateway.imap.encode import Argument
from gateway.imap.fetch import header_fields, peek
from gateway.imap.search import SearchRefused, imap_date, search
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.reading.message import Message, Want, load_parts
from gateway.mailbox.search_each import search_each
from gateway.workers import jobs

MAX_INVITATION_BYTES = 1024 * 1024
_MAX_PER_FOLDER = 500  # of the sender's later mail
_MAX_CALENDARS = 200
_ITEMS = ("BODYSTRUCTURE", peek(header_fields("From"), 0, 2000))


@dataclass(frozen=True, slots=True)
class Newer:
    folder: str
    uid: int
    cancelled: bool

    @property
    def sentence(self) -> str:
        return f"This invitation has since been {'cancelled' if self.cancelled else 'replaced'}, by uid {self.uid}"


async def superseding(mailbox: Mailbox, message: Message) -> Newer | None:
    """The latest message that makes the invitation in `message` void, in Trash too. None if it still holds."""
    part = calendar_part(message.root)
    if part is None or part.size > MAX_INVITATION_BYTES:
        return None
    [invitation] = await _revisions(mailbox, [(message, part)])
    if invitation is None or invitation.method != "REQUEST" or invitation.cancelled or not invitation.uid:
        return None
    later = await _later_calendars(mailbox, message, invitation.organizer)
    found = [
        (revision, other)
        for (other, _), revision in zip(later, await _revisions(mailbox, later), strict=True)
        if revision and _supersedes(revision, invitation)
    ]
    if not found:
        return None
    revision, newest = max(found, key=lambda pair: _version(pair[0]))
    return Newer(newest.folder.name, newest.uid, revision.cancelled)


def _version(revision: Revision) -> tuple[int, str, bool]:
    """The order of an event's versions, as in RFC 5546, 2.1.5."""
    return revision.sequence, revision.stamp, revision.cancelled


def _supersedes(other: Revision, invitation: Revision) -> bool:
    same_event = (other.uid, other.organizer) == (invitation.uid, invitation.organizer)
    # A change to one meeting of a series leaves the series standing. Cancelling the series takes each meeting along.
    covers = other.recurrence_id == invitation.recurrence_id or (other.cancelled and not other.recurrence_id)
    return same_event and covers and other.method in ("REQUEST", "CANCEL") and _version(other) > _version(invitation)


async def _later_calendars(mailbox: Mailbox, message: Message, organizer: str) -> list[tuple[Message, Part]]:
    """The calendar parts of the mail that the invitation's sender or organizer has sent since."""
    senders = {address.lower() for _, address in message.headers.people("From")[:1]} | {organizer}
    senders = {address for address in senders if "@" in address and address.isprintable()}
    if not senders:
        return []
    criteria: list[Argument] = ["OR"] * (len(senders) - 1)
    for address in sorted(senders):
        criteria += ["FROM", address.encode()]
    if written := message.headers.date():
        criteria += ["SINCE", imap_date(min(written, datetime.now(UTC)) - timedelta(days=2))]
    session, folders = await mailbox.imap(), await mailbox.folders()
    places = [
        folder
        for folder in folders.selectable
        if not any(folders.is_under(role, folder.name) for role in ("junk", "drafts"))
    ]
    try:
        found = await search_each(session, places, partial(search, criteria=criteria))
    except SearchRefused:
        return []
    fetches = [
        (folder, fetch_in(session, folder, uids[-_MAX_PER_FOLDER:], *_ITEMS)) for folder, uids in found.uids if uids
    ]
    calendars = []
    for folder, fetching in fetches:
        for uid, row in sorted((await fetching).items(), reverse=True):
            root = await paced(row.length, to_part, row.structure)
            part = calendar_part(root)
            if part and part.size <= MAX_INVITATION_BYTES and (folder.wire, uid) != (message.folder.wire, message.uid):
                authors = Headers(row.section("HEADER.FIELDS") or b"").people("From")
                if any(address.lower() in senders for _, address in authors):  # the server matched a substring
                    calendars.append((Message(folder, uid, root), part))
    return calendars[:_MAX_CALENDARS]


async def _revisions(mailbox: Mailbox, calendars: list[tuple[Message, Part]]) -> list[Revision | None]:
    await load_parts(mailbox, [Want(message, part) for message, part in calendars])
    outcomes = await mailbox.parser.run_each(
        jobs.revision, [(part, message.data.get(part, b"")) for message, part in calendars]
    )
    return [None if isinstance(outcome, GatewayError) else outcome for outcome in outcomes]
