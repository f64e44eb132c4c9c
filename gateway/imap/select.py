"""SELECT and EXAMINE."""

from dataclasses import dataclass

from gateway.errors import Code
from gateway.imap.responses import number
from gateway.imap.session import Pending, Session


@dataclass(frozen=True, slots=True)
class Selected:
    exists: int
    uidvalidity: int
    writable: bool


def select(session: Session, folder: bytes, *, write: bool = False) -> Pending[Selected]:
    """Open a folder. Without `write`, nothing that follows can change it."""
    answer = session.send("SELECT" if write else "EXAMINE", folder, collect=("EXISTS", "OK"))
    session.selected = folder

    async def read() -> Selected:
        reply = (await answer).require("open the folder", Code.FOLDER_NOT_FOUND)
        codes = dict(response.code for response in reply.data if response.kind == "OK")
        counts = [0, *(response.number for response in reply.data if response.kind == "EXISTS")]
        return Selected(counts[-1], number(codes.get("UIDVALIDITY")), write and reply.status.code[0] != "READ-ONLY")

    return Pending(read)
