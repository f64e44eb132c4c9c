"""Runs one search in many folders, in one round trip, and names those that refuse."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from gateway.content.pacing import pace
from gateway.errors import Code, GatewayError
from gateway.imap.listing import Listed
from gateway.imap.search import SearchRefused
from gateway.imap.session import Pending, Session
from gateway.mailbox.opening import Opened, visit

T = TypeVar("T")

_FOLDER_REFUSED = (Code.FOLDER_NOT_FOUND, Code.NOT_ALLOWED, Code.INVALID_ARGUMENT)
_FOLDERS_AHEAD = 1000


@dataclass
class Found(Generic[T]):
    uids: list[tuple[Opened, T]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


async def search_each(
    session: Session, folders: Sequence[Listed], job: Callable[[Session], Pending[T]], *, partly: bool = True
) -> Found[T]:
    """Run a search in each folder. Raises SearchRefused if no folder takes it; without `partly`, if any does not."""
    found, closed, refusal = Found[T](), [], None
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
    session: Session, folders: Sequence[Listed], job: Callable[[Session], Pending[T]]
) -> AsyncIterator[tuple[Listed, Pending[tuple[Opened, T]]]]:
    """Each folder with its answer. Commands are sent well ahead, but not for many thousand folders at once."""
    sent: deque[tuple[Listed, Pending[tuple[Opened, T]]]] = deque()
    for folder in folders:
        await pace()
        sent.append((folder, visit(session, folder, job)))
        if len(sent) > _FOLDERS_AHEAD:
            yield sent.popleft()
    while sent:
        await pace()
        yield sent.popleft()
