"""The `search` tool."""

import re
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.arguments import Arguments, Line, Uid
from gateway.content.pacing import paced
from gateway.mailbox.reading.bodies import previews
from gateway.mailbox.search import scope
from gateway.mailbox.search.cursor import Cursor
from gateway.mailbox.search.find import SearchPage, find
from gateway.mailbox.search.query import Query
from gateway.tools.framing import Result, fitting
from gateway.tools.search_rows import TRIAGE_HEADERS, search_row, triage
from gateway.tools.tool import READS, Call, Tool


def _day(value: Any) -> date | None:
    if value == "":
        return None
    try:
        if parts := re.fullmatch(r"\s*(\d{4})[-/](\d\d?)[-/](\d\d?)(?:T00:00(?::00)?Z?)?\s*", str(value)):
            return date(*map(int, parts.groups()))
    except ValueError:
        pass
    raise ValueError("must be a day that exists, written as YYYY-MM-DD")


def _address_alone(term: str) -> str:
    """A row shows `Name <address>`, which the header may quote or encode otherwise."""
    person = re.fullmatch(r"[^<>]*<([^<>@\s]+@[^<>@\s]+)>", term)
    return person[1] if person else term


Day = Annotated[date | None, BeforeValidator(_day)]
Term = Annotated[Line, AfterValidator(str.strip)]
Person = Annotated[Term, AfterValidator(_address_alone)]
Preview = Annotated[int, Field(ge=0, le=2000), BeforeValidator(lambda value: 150 if value is True else value)]


class Search(Arguments):
    folder: Line = Field(
        "INBOX", description="Name, role (sent, drafts, archive, trash, junk), or * for all but the last two"
    )
    sender: Person = Field("", alias="from")
    to: Person = ""
    subject: Term = ""
    text: Term = Field("", description="Phrase in subject or body")
    since: Day = Field(None, description="YYYY-MM-DD")
    before: Day = None
    unseen: bool = False
    flagged: bool = False
    has_attachments: bool = False
    attachment_text: Term = Field("", description="Phrase inside attached files")
    preview: Preview = Field(0, description="Characters of each body, e.g. 150 to triage")
    limit: int = Field(20, ge=1, le=100)
    cursor: Line = Field("", description="next_cursor, with the same filters")
    uidvalidity: Uid | None = None

    @model_validator(mode="after")
    def _days_in_order(self) -> Self:
        if self.since and self.before and self.since >= self.before:
            raise ValueError("before must be later than since, as that day itself is left out")
        return self

    @property
    def query(self) -> Query:
        terms = {"from": self.sender, "to": self.to, "subject": self.subject, "text": self.text}
        return Query(
            folder="INBOX" if self.folder.upper() in ("", "INBOX") else self.folder,
            terms={name: term for name, term in terms.items() if term},
            since=self.since,
            before=self.before,
            unseen=self.unseen,
            flagged=self.flagged,
            has_attachments=self.has_attachments,
            attachment_text=self.attachment_text,
        )


async def run(call: Call, arguments: Search) -> Result:
    query = arguments.query
    this_search = f"{call.login.imap_key} {query}"
    cursor = Cursor.decode(arguments.cursor, this_search) if arguments.cursor else None
    headers = ["To"] if query.folder != "INBOX" or arguments.preview or "to" in query.terms else []
    headers += TRIAGE_HEADERS if arguments.preview else ()
    page = await find(call.mailbox, query, arguments.limit, cursor, arguments.uidvalidity, headers)

    rows = await _rows(call, page, arguments.preview)
    shown = fitting(rows)
    end = page.hits[shown - 1].place if shown < len(rows) else page.end
    skipped = (
        page.skipped
        + page.searched.skipped
        + await scope.provider_limits(call.mailbox, query, page.searched, bool(rows))
    )
    if shown < len(rows):
        skipped.append(f"Only {shown} messages fit in one result. Go on with next_cursor.")
    folder = page.searched.single
    return Result(
        {
            "folder": folder.name if folder else query.folder,
            "uidvalidity": folder.uidvalidity if folder else None,
            "total": page.total,
            "next_cursor": page.cursor_at(end).encode(this_search) if end else None,
            "skipped": " ".join(skipped),
            "messages": rows[:shown],
        }
    )


async def _rows(call: Call, page: SearchPage, preview: int) -> list[dict[str, Any]]:
    outgoing = set()
    if any(hit.folder.wire != b"INBOX" for hit in page.hits):
        roles = (await call.mailbox.folders()).roles
        outgoing = {roles[role].wire for role in ("sent", "drafts") if role in roles}
    everywhere = page.searched.single is None
    rows = [
        await paced(hit.headers.size, search_row, hit, name_folder=everywhere, outgoing=hit.folder.wire in outgoing)
        for hit in page.hits
    ]
    if preview:
        texts = await previews(call.mailbox, [hit.message for hit in page.hits], preview)
        for row, hit, text in zip(rows, page.hits, texts, strict=True):
            row |= await paced(hit.headers.size, triage, hit, text or "", call.login)
    return rows


TOOL = Tool("search", "Find mail, newest first. Filters combine with AND; false is no filter.", Search, run, READS)
