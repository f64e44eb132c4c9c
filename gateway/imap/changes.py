"""The commands that change a mailbox. Plain EXPUNGE and CLOSE are absent: they erase whatever is flagged deleted."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from gateway.errors import Cause, Code, GatewayError
from gateway.imap import encode
from gateway.imap.fetch import LABELS
from gateway.imap.reply import Reply
from gateway.imap.responses import expand_set, number
from gateway.imap.session import Session


@dataclass(frozen=True, slots=True)
class Arrived:
    """Where messages landed, as far as the server says (UIDPLUS)."""

    uidvalidity: int
    uids: dict[int, int]  # the new UID, by the old one
    refusal: GatewayError | None = None
    """What the server said of the others, if it moved only some."""


async def append(session: Session, folder: bytes, message: bytes, flags: Sequence[str]) -> tuple[int, int] | None:
    """Store a message. Returns its UIDVALIDITY and UID, where the server says."""
    if session.selection and (session.selection.folder, session.selection.exchange.name) == (folder, "EXAMINE"):
        session.select("SELECT", folder)  # Courier stores nothing in a folder that is open only to read
    with _doubt_if_cut():
        reply = await session.send("APPEND", folder, list(flags), encode.Literal(message))
    reply.require("store the message")
    match reply.status.code[0], reply.status.code[1].split():
        case "APPENDUID", [uidvalidity, uid]:
            return number(uidvalidity), number(uid)
    return None


async def store(session: Session, uids: Collection[int], sign: Literal["+", "-"], flags: Sequence[str]) -> None:
    await _change(session, "STORE", uids, [f"{sign}FLAGS.SILENT", list(flags)], "change the flags")


async def store_labels(session: Session, uids: Collection[int], sign: Literal["+", "-"], labels: Sequence[str]) -> None:
    """Add or remove Gmail's labels. It ignores the label of the open folder."""
    names = [encode.encode_folder(label) for label in labels]
    await _change(session, "STORE", uids, [f"{sign}{LABELS}.SILENT", names], "change the labels")


async def transfer(session: Session, verb: Literal["COPY", "MOVE"], uids: Collection[int], folder: bytes) -> Arrived:
    """Copy or move messages. A move that the server refuses in part is no error, as the rest needs its undo."""
    replies, refusal = await _run(session, verb, uids, [folder], f"{verb.lower()} the mail")
    uidvalidity = 0
    landed: dict[int, int] = {}
    for response in (response for reply in replies for response in (*reply.data, reply.status)):
        match response.code[0], response.code[1].split():
            case "COPYUID", [validity, old, new]:
                uidvalidity = number(validity)
                landed |= dict(zip(expand_set(old, len(uids)), expand_set(new, len(uids)), strict=False))
    if refusal and not (verb == "MOVE" and landed):
        raise _with_doubt(refusal, replies, uids)
    return Arrived(uidvalidity, landed, refusal)


async def expunge(session: Session, uids: Collection[int]) -> None:
    """Erase these messages, if they are flagged deleted, and no others. Needs UIDPLUS."""
    await _change(session, "EXPUNGE", uids, [], "erase the mail")


async def create(session: Session, folder: bytes) -> None:
    (await session.send("CREATE", folder)).require("create the folder", Code.INVALID_ARGUMENT)
    await session.send("SUBSCRIBE", folder)  # many clients show only subscribed folders


async def rename(session: Session, folder: bytes, new_name: bytes) -> None:
    (await session.send("RENAME", folder, new_name)).require("rename the folder", Code.INVALID_ARGUMENT)
    session.send("UNSUBSCRIBE", folder)
    await session.send("SUBSCRIBE", new_name)


async def delete(session: Session, folder: bytes) -> None:
    (await session.send("DELETE", folder)).require("delete the folder", Code.INVALID_ARGUMENT)
    await session.send("UNSUBSCRIBE", folder)


async def _change(
    session: Session, verb: str, uids: Collection[int], arguments: Sequence[encode.Argument], action: str
) -> None:
    replies, refusal = await _run(session, verb, uids, arguments, action)
    if refusal:
        raise _with_doubt(refusal, replies, uids)


async def _run(
    session: Session, verb: str, uids: Collection[int], arguments: Sequence[encode.Argument], action: str
) -> tuple[list[Reply], GatewayError | None]:
    """Run a UID command on all these messages, and give the replies and the first refusal.

    Messages that the server left out at its limit get a further command.
    """
    replies: list[Reply] = []
    while uids:
        sets = session.uid_sets(uids, *arguments)
        answers = [session.send(f"UID {verb}", part, *arguments, collect=("OK",)) for part in sets]
        with _doubt_if_cut():
            replies += [await answer for answer in answers]
        left: list[int] = []
        for part, reply in zip(sets, replies[-len(sets) :], strict=True):
            if not reply.ok:
                return replies, reply.error(action)
            if limit := reply.message_limit:
                session.message_limit, lowest = limit
                named = expand_set(part.encode(), len(uids))
                if not 0 < lowest <= named[-1]:
                    return replies, reply.refusal(f"{action} beyond its limit", Code.TOO_LARGE)
                left += [uid for uid in named if uid < lowest]
        uids = left
    return replies, None


@contextmanager
def _doubt_if_cut() -> Iterator[None]:
    """Warn that a command whose reply was lost may have run. Repeating it could double a draft or a copy."""
    try:
        yield
    except GatewayError as error:
        if error.cause not in (Cause.DROPPED, Cause.PROTOCOL):
            raise
        advice = "The change may or may not have been made: look before repeating it."
        raise error.reworded(f"The connection to the IMAP server broke. {advice}") from None


def _with_doubt(refusal: GatewayError, replies: list[Reply], uids: Collection[int]) -> GatewayError:
    """The refusal, which also says so if some of the messages may have been changed all the same."""
    if len(uids) > 1 and any(reply.ok or reply.reason == "EXPUNGEISSUED" for reply in replies):
        return refusal.reworded(f"Some of the messages may have been changed: look before repeating. {refusal.message}")
    return refusal
