"""The rows of a search result: one for each message, or for each address that `group_by` counted."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from gateway.content.headers import Person
from gateway.content.pacing import paced
from gateway.content.parts import calendar_part, paper_clips
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.bodies import previews
from gateway.mailbox.search.groups import Group
from gateway.mailbox.search.hits import Hit
from gateway.mailbox.search.matching import BULK_HEADERS, is_bulk, is_important, names_own
from gateway.mailbox.search.syntax import Asker
from gateway.tools.sizing import list_people, shorten

TRIAGE_HEADERS = BULK_HEADERS
_LONGEST_SUBJECT, _LONGEST_NAME, _LONGEST_ADDRESS = 200, 80, 254
_MOST_FILES, _MOST_KEYWORDS, _MOST_NAMED = 5, 20, 10
_CLOCK_ERROR = timedelta(days=1)
# The row says these in other ways, or they say nothing.
_UNLISTED = {"$hasattachment", "$hasnoattachment", "$important", "\\important", "\\starred"}


class Rows:
    def __init__(
        self,
        mailbox: Mailbox,
        asker: Asker,
        *,
        name_folders: bool = False,
        answers: Mapping[tuple[bytes, int], Collection[str]] | None = None,
    ) -> None:
        """`answers` names, by folder and UID, what came back to a mail: `bounced` or `auto_reply`."""
        self.skipped: list[str] = []
        self._mailbox, self._asker, self._name_folders, self._answers = mailbox, asker, name_folders, answers or {}

    async def of(self, hits: Sequence[Hit], preview: int = 0) -> list[dict[str, Any]]:
        """With a `preview`, the hits need To and TRIAGE_HEADERS."""
        outgoing = set()
        if any(hit.folder.wire != b"INBOX" for hit in hits):
            roles = (await self._mailbox.folders()).roles
            outgoing = {roles[role].wire for role in ("sent", "drafts") if role in roles}
        rows = [await paced(hit.row.length, self._row, hit, hit.folder.wire in outgoing) for hit in hits]
        if any(hit.match_count > len(hit.matches) for hit in hits):
            self.skipped.append("Not all of match_count are listed: read_attachment with `find` gives a file's all.")
        if preview:
            texts = await previews(self._mailbox, [hit.loaded for hit in hits], preview)
            for row, hit, text in zip(rows, hits, texts, strict=True):
                row |= {"preview": text} | await paced(hit.headers.size, self._hints, hit)
            if lost := [hit.name for hit, text in zip(hits, texts, strict=True) if text is None]:
                named = "; ".join(lost[:_MOST_NAMED])
                self.skipped.append(f"{len(lost)} preview(s) are missing, as the body could not be parsed: {named}.")
        return rows

    def _row(self, hit: Hit, outgoing: bool) -> dict[str, Any]:
        message, headers = hit.loaded, hit.headers
        row: dict[str, Any] = {}
        if self._name_folders:
            row = {"folder": hit.folder.name, "uidvalidity": hit.folder.uidvalidity}
        row["uid"] = hit.uid
        row["date"] = _date(hit, self._asker.timezone)
        row["from"] = _people(headers.people("from"))
        if outgoing or (hit.folder.wire != b"INBOX" and names_own(headers, "from", self._asker.own)):
            row["to"] = _people(headers.people("to"))
        row["subject"] = shorten(headers.text("subject"), _LONGEST_SUBJECT)
        row["size"] = message.size
        keywords = [name for name in (*hit.row.keywords, *hit.row.labels) if name.lower() not in _UNLISTED]
        files = [part.name for part in paper_clips(message.root)] + list(hit.uuencoded)
        optional = {
            "has_attachments": bool(files),
            "files": _first(files, _MOST_FILES),
            "unseen": "\\SEEN" not in message.flags,
            "flagged": "\\FLAGGED" in message.flags,
            "answered": "\\ANSWERED" in message.flags,
            "deleted": "\\DELETED" in message.flags,
            "important": is_important(hit),
            "keywords": _first([name.removeprefix("\\") for name in keywords], _MOST_KEYWORDS),
            "snippet": hit.snippet,
            "lacks": hit.lacks,
            "match_count": hit.match_count,
            "matches": [
                {"index": index, "name": shorten(name, _LONGEST_SUBJECT), "where": where, "snippet": snippet}
                for index, name, where, snippet in hit.matches
            ],
        }
        row |= {name: value for name, value in optional.items() if value}
        return row | dict.fromkeys(sorted(self._answers.get((hit.folder.wire, hit.uid), ())), True)

    def _hints(self, hit: Hit) -> dict[str, Any]:
        """`to_me` is for To alone: a copy rarely asks for an answer."""
        return {
            "to_me": names_own(hit.headers, "to", self._asker.own),
            "bulk": is_bulk(hit.headers),
            "invite": calendar_part(hit.loaded.root) is not None,
        }


def group_row(group: Group, timezone: ZoneInfo | None) -> dict[str, Any]:
    return {
        "address": shorten(group.address, _LONGEST_ADDRESS),
        "name": shorten(group.name, _LONGEST_NAME),
        "count": group.count,
        "unseen": group.unseen,
        "size": group.size,
        "last": _shown(datetime.fromtimestamp(group.last, UTC), timezone) if group.last else "",
        "unsubscribe": group.unsubscribe,
    }


def _date(hit: Hit, timezone: ZoneInfo | None) -> str:
    """The sender's date, unless it is missing or lies well after the mail arrived."""
    written, arrived = hit.written, hit.arrived
    moment = written if written and not (arrived and written - arrived > _CLOCK_ERROR) else arrived
    return _shown(moment, timezone) if moment else ""


def _shown(moment: datetime, timezone: ZoneInfo | None) -> str:
    return (moment.astimezone(timezone) if 1 < moment.year < 9999 else moment).isoformat()


def _people(people: list[Person]) -> str:
    return list_people(people, 3, _LONGEST_NAME)


def _first(names: list[str], most: int) -> list[str]:
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return [shorten(name, _LONGEST_NAME) for name in names[:most]] + more
