"""Searching many folders in one round trip, and saying what that could not cover."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from gateway.accounts.providers import provider_at
from gateway.content.pacing import pace
from gateway.errors import Code, GatewayError
from gateway.imap.listing import Listed
from gateway.imap.search import SearchRefused
from gateway.imap.session import Pending, Session
from gateway.mailbox.folders import GMAIL, Folders
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, visit
from gateway.mailbox.search.query import Query

_FOLDER_REFUSED = (Code.FOLDER_NOT_FOUND, Code.NOT_ALLOWED, Code.INVALID_ARGUMENT)
_FOLDERS_AHEAD = 1000


@dataclass(slots=True)
class Found:
    uids: list[tuple[Opened, list[int]]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Searched:
    folders: list[Opened]
    single: Opened | None  # None for a search of every folder
    skipped: list[str] = field(default_factory=list)


def everywhere(folders: Folders) -> list[Listed]:
    """All but Trash and Junk. Where folders are labels, one folder holds exactly that."""
    if folders.labels and "all" in folders.roles:
        return [folders.roles["all"]]
    return [
        folder
        for folder in folders.selectable
        if not folder.attributes & {"\\TRASH", "\\JUNK"}
        and not any(folders.is_under(role, folder.name) for role in ("trash", "junk"))
    ]


async def search_each(
    session: Session, folders: Sequence[Listed], job: Callable[[Session], Pending[list[int]]], *, partly: bool = True
) -> Found:
    """Raises SearchRefused if no folder takes the search; without `partly`, if any does not."""
    found, closed, refusal = Found(), [], None
    async for folder, answer in _visits(session, folders, job):
        try:
            found.uids.append(await answer)
        except GatewayError as error:
            if error.code not in _FOLDER_REFUSED:
                raise
            closed.append(folder.name[:100])
            refusal = error if isinstance(error, SearchRefused) else refusal
    if refusal and not (partly and found.uids):
        raise refusal
    if closed:
        found.skipped.append(f"{len(closed)} folder(s) would not open or be searched: {', '.join(closed[:10])}.")
    return found


async def _visits(
    session: Session, folders: Sequence[Listed], job: Callable[[Session], Pending[list[int]]]
) -> AsyncIterator[tuple[Listed, Pending[tuple[Opened, list[int]]]]]:
    """Commands are sent well ahead of the answer that is read, but not for many thousand folders at once."""
    sent: deque[tuple[Listed, Pending[tuple[Opened, list[int]]]]] = deque()
    for folder in folders:
        await pace()
        sent.append((folder, visit(session, folder, job)))
        if len(sent) > _FOLDERS_AHEAD:
            yield sent.popleft()
    while sent:
        await pace()
        yield sent.popleft()


async def provider_limits(mailbox: Mailbox, query: Query, searched: Searched, found_any: bool) -> list[str]:
    """What the provider is known to leave out of a search without saying so."""
    notes = []
    provider = provider_at(mailbox.server.host)
    shown = provider.visible_messages if provider else None
    if shown and any(folder.exists >= shown for folder in searched.folders):
        notes.append(f"This provider shows only the newest {shown} messages of a folder; older ones were not searched.")
    if query.terms and not found_any and GMAIL in (await mailbox.imap()).capabilities:
        notes.append("This server matches whole words only, so parts of words were not searched.")
    return notes
