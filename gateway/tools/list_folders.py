"""The `list_folders` tool."""

from typing import Any

from pydantic import Field

from gateway.arguments import Arguments, Line, Uid
from gateway.imap import listing
from gateway.imap.listing import Counts, Listed
from gateway.mailbox.folders import Folders, list_folders
from gateway.mailbox.opening import refusal_notes
from gateway.mailbox.search.find import find
from gateway.mailbox.search.query import Flag, Not, Query
from gateway.tools.framing import Result, fitting
from gateway.tools.search import asker
from gateway.tools.search_rows import Rows
from gateway.tools.tool import READS, Call, Tool, abilities

_MOST_FOLDERS = 1200  # more never fit in a result, so they are not counted
_UNREAD_SHOWN = 10


class ListFolders(Arguments):
    folder: Line = Field("", description="Just this one, with its newest unread")
    uidvalidity: Uid | None = None
    offset: int = Field(0, ge=0)


async def run(call: Call, arguments: ListFolders) -> Result:
    session = await call.mailbox.imap()
    found: dict[str, Any]
    if arguments.folder in ("", "*"):
        folders = await list_folders(session, counts=True)
        remaining = folders.selectable[arguments.offset :]
        chosen = remaining[:_MOST_FOLDERS]
        rows = _rows(folders, chosen, await listing.status(session, [each.wire for each in chosen if not each.counts]))
        shown = fitting(rows)
        found = {"folders": rows[:shown], "next_offset": arguments.offset + shown if shown < len(remaining) else None}
    else:
        folders = await call.mailbox.folders()
        folder = folders.require(arguments.folder)
        counting = listing.status(session, [folder.wire])
        unread = Query(folder.name, (Not(Flag("SEEN")),))
        page = await find(call.mailbox, unread, _UNREAD_SHOWN, None, arguments.uidvalidity)
        found = {
            "folders": _rows(folders, [folder], await counting),
            "uidvalidity": page.searched.folders[0].uidvalidity,
            "newest_unread": await Rows(call.mailbox, asker(call)).of(page.hits),
            "skipped": " ".join(page.skipped + refusal_notes(session)),
        }
    accounts = call.principal.accounts
    about = {"account": call.login.account, "accounts": accounts if len(accounts) > 1 else None}
    return Result({**about, "can": abilities(call), **found})


def _rows(folders: Folders, chosen: list[Listed], counted: dict[bytes, Counts]) -> list[dict[str, Any]]:
    rows = []
    for folder in chosen:
        counts = folder.counts or counted.get(folder.wire)
        role = folders.role_of(folder.wire)
        rows.append({"name": folder.name, "special_use": role, **(counts._asdict() if counts else {})})
    return rows


TOOL = Tool("list_folders", "Folders with roles and counts, and what this login can do.", ListFolders, run, READS)
