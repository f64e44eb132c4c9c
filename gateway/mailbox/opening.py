"""Opening the folder that a caller names, with the first command in it sent in the same round trip."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

from gateway.errors import Code, GatewayError
from gateway.imap.encode import decode_folder, encode_folder
from gateway.imap.fetch import Row, fetch
from gateway.imap.listing import Listed
from gateway.imap.select import Selected, select
from gateway.imap.session import Pending, Session, check_uidvalidity
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.roles import ROLES

T = TypeVar("T")

_MAX_NAMED = 10


@dataclass(frozen=True, slots=True)
class Opened:
    """A folder as it was when this call opened it."""

    name: str
    wire: bytes
    exists: int
    uidvalidity: int
    uidnext: int = 0
    """0 if the server did not say."""


async def open_with(
    mailbox: Mailbox, name: str, uidvalidity: int | None, first: Callable[[Session], Pending[T]], *, write: bool = False
) -> tuple[Opened, T]:
    """Open a folder by name or role, and run `first` in it. `first` must only read: it may be sent twice."""
    session = await mailbox.imap()
    is_role = name.lower() in ROLES
    # The likeliest folder is tried at once. The folder list is asked only where it could overrule that guess.
    guess = "INBOX" if name.upper() in ("INBOX", "") else name.title() if is_role else name
    wire = encode_folder(guess)
    if is_role:
        mailbox.ask_for_folders(session)
    selecting, answer = select(session, wire, write=write), first(session)
    selected = await _unless_missing(selecting)
    if selected is None or is_role:
        folder = (await mailbox.folders()).require(name)
        if folder.wire != wire:
            guess, wire = folder.name, folder.wire
            selecting, answer = select(session, wire, write=write), first(session)
        selected = await selecting
    check_uidvalidity(uidvalidity, selected.uidvalidity)
    if write and not selected.writable:
        raise GatewayError(Code.NOT_ALLOWED, "The mail server lets this login read the folder, but not change it.")
    return Opened(guess, wire, selected.exists, selected.uidvalidity, selected.uidnext), await answer


async def open_folder(mailbox: Mailbox, name: str, uidvalidity: int | None = None, *, write: bool = False) -> Opened:
    opened, _ = await open_with(mailbox, name, uidvalidity, lambda _: Pending(_nothing), write=write)
    return opened


def visit(session: Session, folder: Listed, job: Callable[[Session], Pending[T]]) -> Pending[tuple[Opened, T]]:
    """Open a listed folder to read, and run `job` in it. Visits to many folders can share one round trip."""
    selecting, answer = select(session, folder.wire), job(session)

    async def read() -> tuple[Opened, T]:
        selected = await selecting
        return Opened(folder.name, folder.wire, selected.exists, selected.uidvalidity, selected.uidnext), await answer

    return Pending(read)


def revisit(
    session: Session, folder: Opened, job: Callable[[Session], Pending[T]], *, reopen: bool = False
) -> Pending[T]:
    """Run `job` in a folder that this call opened before, opening it again if told to or if another came between."""
    selecting = select(session, folder.wire) if reopen or session.selected != folder.wire else None
    answer = job(session)

    async def read() -> T:
        if selecting:
            check_uidvalidity(folder.uidvalidity, (await selecting).uidvalidity)
        return await answer

    return Pending(read)


def fetch_in(
    session: Session, folder: Opened, uids: Collection[int], *items: str, reopen: bool = False
) -> Pending[dict[int, Row]]:
    return revisit(session, folder, lambda _: fetch(session, uids, *items), reopen=reopen)


def refusal_notes(session: Session) -> list[str]:
    """A sentence for each folder, naming the messages that the server would not fetch in this call."""
    return [
        f"The server would not give {len(uids)} message(s) in {decode_folder(wire)[:100]}, which may be damaged: "
        f"uid {', '.join(map(str, sorted(uids)[:_MAX_NAMED]))}. The person can look in their mail program."
        for wire, uids in list(session.refused.items())[:_MAX_NAMED]
        if uids
    ]


async def _unless_missing(selecting: Awaitable[Selected]) -> Selected | None:
    try:
        return await selecting
    except GatewayError as error:
        if error.code not in (Code.FOLDER_NOT_FOUND, Code.INVALID_ARGUMENT):
            raise
        return None


async def _nothing() -> None:
    return None
