"""A message as one row of a search result."""

from datetime import timedelta
from typing import Any

from gateway.accounts.login import Login
from gateway.address import fold
from gateway.content.headers import Person
from gateway.content.parts import calendar_part, has_attachments
from gateway.mailbox.search.hits import Hit
from gateway.tools.sizing import list_people, shorten

TRIAGE_HEADERS = ("List-Id", "List-Unsubscribe", "Precedence", "Auto-Submitted")
_LONGEST_SUBJECT, _LONGEST_NAME = 200, 80
_CLOCK_ERROR = timedelta(days=1)


def search_row(hit: Hit, *, name_folder: bool, outgoing: bool) -> dict[str, Any]:
    message, headers = hit.message, hit.headers
    row: dict[str, Any] = {"folder": hit.folder.name, "uidvalidity": hit.folder.uidvalidity} if name_folder else {}
    row["uid"] = hit.uid
    row["date"] = _date(hit)
    row["from"] = _people(headers.people("from"))
    if outgoing:
        row["to"] = _people(headers.people("to"))
    row["subject"] = shorten(headers.text("subject"), _LONGEST_SUBJECT)
    row["size"] = message.size
    row["has_attachments"] = has_attachments(message.root)
    row["unseen"] = "\\SEEN" not in message.flags
    row["flagged"] = "\\FLAGGED" in message.flags
    row["answered"] = "\\ANSWERED" in message.flags
    row["matches"] = [
        {"index": index, "name": shorten(name, _LONGEST_SUBJECT), "where": where, "snippet": snippet}
        for index, name, where, snippet in hit.matches
    ]
    return row


def triage(hit: Hit, preview: str, login: Login) -> dict[str, Any]:
    """Needs To and TRIAGE_HEADERS. `to_me` is for To alone: a copy rarely asks for an answer."""
    headers = hit.headers
    own = {fold(login.credentials.user), login.sender.key if login.sender else None}
    return {
        "preview": preview,
        "to_me": any(fold(address) in own for _, address in headers.people("to")),
        "bulk": bool(headers.raw("list-id") or headers.raw("list-unsubscribe"))
        or headers.raw("precedence").lower() in (b"bulk", b"list", b"junk")
        or headers.raw("auto-submitted").lower().startswith(b"auto-"),
        "invite": calendar_part(hit.message.root) is not None,
    }


def _date(hit: Hit) -> str:
    """The sender's date, unless it is missing or lies well after the mail arrived."""
    assert hit.row
    written, arrived = hit.headers.date(), hit.row.arrived
    moment = written if written and not (arrived and written - arrived > _CLOCK_ERROR) else arrived
    return moment.isoformat() if moment else ""


def _people(people: list[Person]) -> str:
    return list_people(people, 3, _LONGEST_NAME)
