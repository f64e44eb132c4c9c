"""The commands that change a mailbox. Plain EXPUNGE and CLOSE are absent: they erase whatever is flagged deleted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from gateway.errors import Code
from gateway.imap import encode
from gateway.imap.responses import expand_set, number
from gateway.imap.session import Pending, Reply, Session


@dataclass(frozen=True, slots=True)
class Arrived:
    """Where messages landed, as far as the server says (UIDPLUS)."""

    uidvalidity: int
    uids: dict[int, int]  # the new UID, by the old one


async def append(session: Session, folder: bytes, message: bytes, flags: Sequence[str]) -> tuple[int, int] | None:
    """Store a message. Returns its UIDVALIDITY and UID, where the server says."""
    reply = (await session.send("APPEND", folder, list(flags), encode.Literal(message))).require("store the message")
    match reply.status.code[0], reply.status.code[1].split():
        case "APPENDUID", [uidvalidity, uid]:
            return number(uidvalidity), number(uid)
    return None


async def store(session: Session, uids: Collection[int], sign: Literal["+", "-"], flags: Sequence[str]) -> None:
    answers = [session.send("UID STORE", part, f"{sign}FLAGS.SILENT", list(flags)) for part in encode.uid_sets(uids)]
    await _all_ok(answers, "change the flags")


async def transfer(session: Session, verb: Literal["COPY", "MOVE"], uids: Collection[int], folder: bytes) -> Arrived:
    answers = [session.send(f"UID {verb}", part, folder, collect=("OK",)) for part in encode.uid_sets(uids)]
    uidvalidity = 0
    landed: dict[int, int] = {}
    for reply in await _all_ok(answers, f"{verb.lower()} the mail"):
        for response in (*reply.data, reply.status):
            match response.code[0], response.code[1].split():
                case "COPYUID", [validity, old, new]:
                    uidvalidity = number(validity)
                    landed |= dict(zip(expand_set(old, len(uids)), expand_set(new, len(uids)), strict=False))
    return Arrived(uidvalidity, landed)


async def expunge(session: Session, uids: Collection[int]) -> None:
    """Erase these messages, if they are flagged deleted, and no others. Needs UIDPLUS."""
    await _all_ok([session.send("UID EXPUNGE", part) for part in encode.uid_sets(uids)], "erase the mail")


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


async def _all_ok(answers: Sequence[Pending[Reply]], job: str) -> list[Reply]:
    replies = [await answer for answer in answers]
    return [reply.require(job) for reply in replies]
