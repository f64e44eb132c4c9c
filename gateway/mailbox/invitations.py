"""Finds the message that has since cancelled or replaced an invitation.

Only mail from the invitation's own sender or organizer counts, or any stranger could call a meeting off. Servers
cannot be trusted to search inside calendar data, so that mail's calendars are fetched and compared here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from gateway.content.documents.revision import Revision
from gateway.content.pacing import paced
from gateway.content.parts import MAX_INVITATION_BYTES, calendar_part
from gateway.imap.bodystructure import to_part
from gateway.imap.encode import Argument
from gateway.imap.fetch import header_fields, peek
from gateway.imap.search import SearchRefused, imap_date, search
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.reading.message import Message, Want, load_parts
from gateway.mailbox.search_each import search_each
from gateway.workers import jobs

NOT_ALL_CHECKED = "Not all later mail could be checked: this invitation may have been cancelled or replaced."
_MAX_PER_FOLDER = 500  # of the sender's later mail
_MAX_CALENDARS = 200
_MAX_ADDRESS = 254
_ITEMS = ("BODYSTRUCTURE", peek(header_fields("From"), 0, 2000))


@dataclass(frozen=True, slots=True)
class Newer:
    folder: str
    uid: int
    cancelled: bool

    @property
    def sentence(self) -> str:
        return f"This invitation has since been {'cancelled' if self.cancelled else 'replaced'}, by uid {self.uid}"


@dataclass(frozen=True, slots=True)
class _Calendar:
    """A message with calendar data, and the event that it is about."""

    message: Message
    sender: str
    revision: Revision


async def superseding(mailbox: Mailbox, messages: Sequence[Message]) -> tuple[dict[Message, Newer], bool]:
    """For each of `messages` whose invitation no longer holds, the latest message that voids it. Trash counts too.

    The second result is false if some later mail could not be looked at.
    """
    invitations = [
        found
        for found in await _calendars(mailbox, messages)
        if found.revision.method == "REQUEST" and found.revision.uid and not found.revision.cancelled
    ]
    if not invitations:
        return {}, True
    mail, complete = await _later_mail(mailbox, invitations)
    later = await _calendars(mailbox, mail)
    void = {}
    for invitation in invitations:
        if newer := [other for other in later if _supersedes(other, invitation)]:
            newest = max(newer, key=lambda other: _version(other.revision))
            void[invitation.message] = Newer(newest.message.folder.name, newest.message.uid, newest.revision.cancelled)
    return void, complete


def _version(revision: Revision) -> tuple[int, str, bool]:
    """The order of an event's versions, as in RFC 5546, 2.1.5."""
    return revision.sequence, revision.stamp, revision.cancelled


def _supersedes(other: _Calendar, invitation: _Calendar) -> bool:
    new, old = other.revision, invitation.revision
    same_event = (new.uid, new.organizer) == (old.uid, old.organizer)
    # A change to one meeting of a series leaves the series standing. Cancelling the series takes each meeting along.
    covers = new.recurrence_id == old.recurrence_id or (new.cancelled and not new.recurrence_id)
    is_change = new.method in ("REQUEST", "CANCEL") and other.sender in _authors(invitation)
    return same_event and covers and is_change and _version(new) > _version(old)


def _authors(invitation: _Calendar) -> set[str]:
    """The addresses that may change this invitation."""
    named = (invitation.sender, invitation.revision.organizer)
    return {address for address in named if "@" in address and address.isprintable() and len(address) <= _MAX_ADDRESS}


async def _later_mail(mailbox: Mailbox, invitations: Sequence[_Calendar]) -> tuple[list[Message], bool]:
    """The mail with calendar data that the invitations' authors have sent since, and whether that is all of it."""
    if not (authors := sorted(set().union(*map(_authors, invitations)))):
        return [], True
    criteria: list[Argument] = ["OR"] * (len(authors) - 1)
    for address in authors:
        criteria += ["FROM", address.encode()]
    dates = [date for invitation in invitations if (date := invitation.message.headers.date())]
    if len(dates) == len(invitations):
        criteria += ["SINCE", imap_date(min(*dates, datetime.now(UTC)) - timedelta(days=2))]
    session, folders = await mailbox.imap(), await mailbox.folders()
    places = [
        folder
        for folder in folders.selectable
        if not any(folders.is_under(role, folder.name) for role in ("junk", "drafts"))
    ]
    try:
        found = await search_each(session, places, partial(search, criteria=criteria))
    except SearchRefused:
        return [], False
    fetches = [
        (folder, fetch_in(session, folder, uids[-_MAX_PER_FOLDER:], *_ITEMS)) for folder, uids in found.uids if uids
    ]
    later = []
    for folder, fetching in fetches:
        for uid, row in sorted((await fetching).items(), reverse=True):
            root = await paced(row.length, to_part, row.structure)
            if calendar_part(root):
                later.append(Message(folder, uid, root, prefix=row.section("HEADER.FIELDS") or b""))
    cut = len(later) > _MAX_CALENDARS or any(len(uids) > _MAX_PER_FOLDER for _, uids in found.uids)
    return later[:_MAX_CALENDARS], not (cut or found.skipped)


async def _calendars(mailbox: Mailbox, messages: Sequence[Message]) -> list[_Calendar]:
    parts = ((message, calendar_part(message.root)) for message in messages)
    wants = [Want(message, part) for message, part in parts if part and part.size <= MAX_INVITATION_BYTES]
    await load_parts(mailbox, wants)
    files = [(want.part, want.message.data.get(want.part, b"")) for want in wants]
    return [
        _Calendar(
            want.message, "".join(address.lower() for _, address in want.message.headers.people("From")[:1]), revision
        )
        for want, revision in zip(wants, await mailbox.parser.run_each(jobs.revision, files), strict=True)
        if isinstance(revision, Revision)
    ]
