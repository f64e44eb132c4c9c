"""Moving and erasing messages of the folder that is open for writing, without ever touching others.

An original is erased only once the server has named its copy, so a cut at any step leaves at least one of the two.
"""

from collections.abc import Collection

from gateway.errors import Code, GatewayError
from gateway.imap import changes
from gateway.imap.changes import Arrived
from gateway.imap.session import Session

_USE_A_MAIL_PROGRAM = "Nothing was changed. The person can do it in their mail program."


def require_move(session: Session) -> None:
    if not session.capabilities & {"MOVE", "UIDPLUS"}:
        reason = "This server has neither MOVE nor UIDPLUS, so a move could erase other mail."
        raise GatewayError(Code.NOT_ALLOWED, f"{reason} {_USE_A_MAIL_PROGRAM}")


def require_erase(session: Session) -> None:
    if "UIDPLUS" not in session.capabilities:
        reason = "This server lacks UIDPLUS, so erasing these messages could erase others."
        raise GatewayError(Code.NOT_ALLOWED, f"{reason} {_USE_A_MAIL_PROGRAM}")


async def move(session: Session, uids: Collection[int], destination: bytes) -> Arrived:
    """Move with MOVE, or else by copying and erasing."""
    require_move(session)
    if "MOVE" in session.capabilities:
        return await changes.transfer(session, "MOVE", uids, destination)
    arrived = await changes.transfer(session, "COPY", uids, destination)
    if not arrived.uids.keys() >= set(uids):
        raise GatewayError(
            Code.CONNECTION_FAILED,
            "The server did not confirm a copy of every message, so all the originals were kept. "
            "The destination may now hold copies: search it before trying again.",
        )
    await erase(session, uids)
    return arrived


async def erase(session: Session, uids: Collection[int]) -> None:
    require_erase(session)
    await changes.store(session, uids, "+", ["\\Deleted"])
    await changes.expunge(session, uids)
