"""SELECT and EXAMINE."""

from dataclasses import dataclass

from gateway.errors import Code
from gateway.imap.session import Pending, Session


@dataclass(frozen=True, slots=True)
class Selected:
    exists: int
    uidvalidity: int
    writable: bool
    uidnext: int = 0


def select(session: Session, folder: bytes, *, write: bool = False) -> Pending[Selected]:
    """Open a folder. Without `write`, nothing that follows can change it."""
    selection = session.select("SELECT" if write else "EXAMINE", folder)

    async def read() -> Selected:
        reply = (await session.reply_to(selection.exchange, folder)).require("open the folder", Code.FOLDER_NOT_FOUND)
        counts = [0, *(response.number for response in reply.data if response.kind == "EXISTS")]
        writable = write and reply.status.code[0] != "READ-ONLY"
        return Selected(counts[-1], selection.reported("UIDVALIDITY"), writable, selection.reported("UIDNEXT"))

    return Pending(read)
