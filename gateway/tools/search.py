"""The `search` tool."""

import re
from dataclasses import replace
from datetime import date, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.arguments import Arguments, Line, Lines, Uid
from gateway.errors import Code, GatewayError
from gateway.mailbox.opening import refusal_notes
from gateway.mailbox.search import scope
from gateway.mailbox.search.closest import with_closest
from gateway.mailbox.search.cursor import Cursor
from gateway.mailbox.search.find import SearchPage, find
from gateway.mailbox.search.groups import GroupBy, group_matches
from gateway.mailbox.search.query import EVERYWHERE, Condition, FiledAfter, Flag, Not, Phrase, Query, Since, Trait
from gateway.mailbox.search.resolve import Resolved, resolve, with_folder
from gateway.mailbox.search.syntax import Asker, parse_day, parse_query, person, start_of
from gateway.mailbox.search.waiting import Mark, wait_for_match
from gateway.settings.values import AnyCase
from gateway.tools.framing import Result, fitting
from gateway.tools.search_rows import TRIAGE_HEADERS, Rows, group_row
from gateway.tools.tool import READS, Call, Tool

_QUERY = (
    'Gmail syntax: words "phrase" OR -not () from: to: cc: subject: filename: after:2026-03-02 before: newer_than:2d '
    "older_than: larger:5M has:attachment|invite label: in:inbox|anywhere is:unread|starred|important|bulk|direct"
    "|needs-reply|awaiting-reply. Give several remembered words: near misses come too, with `lacks`. "
    "Triage: in:inbox is:unread is:direct"
)
_TRY_QUERY = "`text` is one exact phrase. Give the words in `query` to find them in any order, or the closest messages."


def _day(value: Any) -> date | None:
    if value == "":
        return None
    try:
        return parse_day(re.sub(r"T00:00(?::00)?Z?\s*$", "", str(value)))
    except ValueError:
        raise ValueError("must be a day that exists, written as YYYY-MM-DD") from None


def _mark(text: str) -> str:
    return text.strip() and str(Mark.parse(text))


Day = Annotated[date | None, BeforeValidator(_day)]
Term = Annotated[Line, AfterValidator(str.strip)]
Preview = Annotated[int, Field(ge=0, le=2000), BeforeValidator(lambda value: 150 if value is True else value)]


class Search(Arguments):
    query: Lines = Field("", description=_QUERY)
    folder: Line = Field(
        "",
        description="Name, role (sent, drafts, archive, trash, junk), or * for all but the last two. "
        "Default: INBOX; with query, *",
    )
    sender: Term = Field("", alias="from")
    to: Term = ""
    subject: Term = ""
    text: Annotated[Lines, Field(max_length=1000)] = Field("", description="Phrase in subject or body")
    since: Day = Field(None, description="YYYY-MM-DD")
    before: Day = None
    unseen: bool = False
    flagged: bool = False
    has_attachments: bool = False
    attachment_text: Term = Field("", description="Phrase inside attached files")
    preview: Preview = Field(0, description="Characters of each body, e.g. 150 to triage")
    group_by: Annotated[GroupBy, AnyCase] | None = Field(
        None, description="Count all matches by address: top senders, or with query from:maria, her address"
    )
    new_since: Annotated[Line, AfterValidator(_mark)] = Field("", description="An earlier mark: only newer mail")
    wait: float = Field(0, ge=0, allow_inf_nan=False, description="With new_since: seconds to await a match")
    limit: int = Field(20, ge=1, le=100, description="Up to 100")
    cursor: Line = Field("", description="next_cursor, with the same filters")
    uidvalidity: Uid | None = None

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.since and self.before and self.since >= self.before:
            raise ValueError("before must be later than since, as that day itself is left out")
        if self.wait and not self.new_since:
            raise ValueError("wait needs new_since. Search the folder first, and pass the `mark` of that result")
        if self.group_by and (self.cursor or self.wait):
            raise ValueError("group_by counts every match at once, so it takes no cursor and no wait")
        return self

    @property
    def mark(self) -> Mark | None:
        return Mark.parse(self.new_since) if self.new_since else None


def asker(call: Call) -> Asker:
    timezone = call.principal.timezone
    return Asker(call.author.addresses, datetime.now(timezone).astimezone(timezone), timezone)


async def run(call: Call, arguments: Search) -> Result:
    who = asker(call)
    query, mark = _query(arguments, who), arguments.mark
    call.record.folder = call.record.folder or query.folder
    filters = arguments.model_dump(exclude={"folder", "preview", "wait", "limit", "cursor", "uidvalidity"})
    this_search = f"{call.login.imap_key} {query.folder} {filters}"
    cursor = Cursor.decode(arguments.cursor, this_search) if arguments.cursor else None
    if arguments.group_by:
        return await _groups(call, arguments, await resolve(call.mailbox, query), arguments.group_by, who)

    headers = ["To"] if query.folder != "INBOX" or arguments.preview else []
    headers += TRIAGE_HEADERS if arguments.preview else ()
    resolved = Resolved(query)

    async def search() -> SearchPage:
        nonlocal resolved
        resolved = await resolve(call.mailbox, query)
        page = await find(call.mailbox, resolved.query, arguments.limit, cursor, arguments.uidvalidity, headers)
        _check_mark(mark, page.searched)
        return page

    page = await wait_for_match(call.mailbox, search, 0 if cursor else arguments.wait)
    if not (cursor or mark or query.attachment_text):
        page = await with_closest(call.mailbox, resolved.query, arguments.limit, page, headers)

    name_folders = arguments.folder == EVERYWHERE or bool(arguments.query and not arguments.folder)
    maker = Rows(call.mailbox, who, name_folders=name_folders, answers=resolved.last_words.answers)
    rows = await maker.of([*page.hits, *page.closest], arguments.preview)
    fit = fitting(rows)
    rows, closest = rows[: len(page.hits)], [row | {"approximate": True} for row in rows[len(page.hits) : fit]]
    shown = min(fit, len(rows))
    end = page.hits[shown - 1].place if shown < len(rows) and not page.approximate else page.end
    skipped = page.skipped + page.searched.skipped + maker.skipped
    skipped += await other_gaps(call, resolved, page.searched, found_any=bool(rows))
    if shown < len(rows):
        skipped.append(f"Only {shown} messages fit in one result." + " Go on with next_cursor." * bool(end))
    if arguments.text and page.found_nothing and not (cursor or mark):
        skipped.append(_TRY_QUERY)
    folder = page.searched.single
    return Result(
        {
            **_where(query, page.searched, who),
            "mark": str(Mark.of(folder, page.last_uid)) if folder and page.last_uid is not None else None,
            "total": None if resolved.last_words.skipped else page.total,
            "approximate": page.approximate,
            "next_cursor": page.cursor_at(end).encode(this_search) if end else None,
            "skipped": " ".join(dict.fromkeys(skipped)),
            "messages": rows[:shown] + closest,
        }
    )


async def other_gaps(call: Call, resolved: Resolved, searched: scope.Searched, *, found_any: bool) -> list[str]:
    """What a search left out beyond its own budgets: for the server's reasons, and the provider's."""
    limits = await scope.provider_limits(call.mailbox, resolved.query, searched, found_any)
    return resolved.last_words.skipped + refusal_notes(await call.mailbox.imap()) + limits


def _query(arguments: Search, who: Asker) -> Query:
    conditions: list[Condition] = parse_query(arguments.query, who) if arguments.query else []
    conditions += [person("from", arguments.sender)] if arguments.sender else []
    conditions += [person("to", arguments.to)] if arguments.to else []
    conditions += [Phrase(("subject",), arguments.subject)] if arguments.subject else []
    conditions += [Phrase(("subject", "body"), arguments.text)] if arguments.text else []
    conditions += [Since(start_of(arguments.since, who.timezone), arrival=True)] if arguments.since else []
    conditions += [Not(Since(start_of(arguments.before, who.timezone), arrival=True))] if arguments.before else []
    conditions += [Not(Flag("SEEN"))] * arguments.unseen + [Flag("FLAGGED")] * arguments.flagged
    conditions += [Trait("attachment")] * arguments.has_attachments
    conditions += [FiledAfter(arguments.mark.uid)] if arguments.mark else []
    query = Query(arguments.folder, tuple(conditions), arguments.attachment_text, who.own)
    if query.folder in ("", EVERYWHERE):
        query = with_folder(query, query.folder or (EVERYWHERE if arguments.query and not arguments.mark else "INBOX"))
    if arguments.mark and query.folder == EVERYWHERE:
        raise GatewayError(Code.INVALID_ARGUMENT, "new_since needs the one folder that its mark came from.")
    return replace(query, folder="INBOX") if query.folder.upper() == "INBOX" else query


async def _groups(call: Call, arguments: Search, resolved: Resolved, by: GroupBy, who: Asker) -> Result:
    groups, tally = await group_matches(call.mailbox, resolved.query, by, arguments.uidvalidity)
    _check_mark(arguments.mark, tally.searched)
    rows = [group_row(group, who.timezone) for group in groups[: arguments.limit]]
    rows = rows[: fitting(rows)]
    skipped = tally.skipped + await other_gaps(call, resolved, tally.searched, found_any=bool(groups))
    return Result(
        {
            **_where(resolved.query, tally.searched, who),
            "total": None if tally.skipped or resolved.last_words.skipped else tally.count,
            "more_groups": len(groups) - len(rows) or None,
            "skipped": " ".join(skipped),
            "groups": rows,
        }
    )


def _check_mark(mark: Mark | None, searched: scope.Searched) -> None:
    if mark and searched.single:
        mark.require_of(searched.single)


def _where(query: Query, searched: scope.Searched, who: Asker) -> dict[str, Any]:
    folder = searched.single
    return {
        "folder": folder.name if folder else query.folder,
        "uidvalidity": folder.uidvalidity if folder else None,
        "now": datetime.now().astimezone(who.timezone).isoformat(timespec="seconds"),
    }


TOOL = Tool(
    "search",
    "Find mail, newest first. Filters combine with AND; false is no filter. Pass a row's folder along with its uid.",
    Search,
    run,
    READS,
)
