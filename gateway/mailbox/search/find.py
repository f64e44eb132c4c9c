"""One page of a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gateway.imap.search import SearchRefused
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import open_with
from gateway.mailbox.search import by_uid, scope
from gateway.mailbox.search.by_date import ByDate, candidates
from gateway.mailbox.search.cursor import Cursor
from gateway.mailbox.search.hits import Hit, Order, Place, row_items, with_rows
from gateway.mailbox.search.local_filter import LocalFilter
from gateway.mailbox.search.query import EVERYWHERE, Query

_FIRST_BATCH, _LATER_BATCHES = 250, 1000  # rows for the local filter


@dataclass(slots=True)
class SearchPage:
    searched: scope.Searched
    total: int | None
    """Of all pages; None where the gateway's own filters have not seen every message."""
    hits: list[Hit]
    end: Place | None = None
    """The last place looked at, if there is more after it."""
    local_terms: bool = False
    skipped: list[str] = field(default_factory=list)

    def cursor_at(self, place: Place) -> Cursor:
        folder = self.searched.single
        return Cursor(place, folder.uidvalidity if folder else 0, self.total, self.local_terms)


async def find(
    mailbox: Mailbox,
    query: Query,
    limit: int,
    cursor: Cursor | None,
    uidvalidity: int | None,
    headers: Sequence[str] = (),
) -> SearchPage:
    """Each hit's row holds the usual header fields and those in `headers`."""
    items = row_items(*headers)
    if cursor:
        page = await _page(mailbox, query, limit, cursor.place, cursor.uidvalidity, items, cursor.local_terms)
        return replace(page, total=cursor.total)
    if query.is_newest_of_inbox:
        folder, hits = await by_uid.newest(mailbox, limit, items, uidvalidity)
        end = hits[-1].place if folder.exists > limit and hits else None
        return SearchPage(scope.Searched([folder], folder), folder.exists, hits, end)
    # Some servers refuse a non-ASCII term, and others find nothing without saying that they could not look.
    try:
        page = await _page(mailbox, query, limit, None, uidvalidity, items, local_terms=False)
        if page.hits or page.end or not query.non_ascii_terms:
            return page
    except SearchRefused:
        if not query.non_ascii_terms:
            raise
    return await _page(mailbox, query, limit, None, uidvalidity, items, local_terms=True)


async def _page(
    mailbox: Mailbox,
    query: Query,
    limit: int,
    after: Place | None,
    uidvalidity: int | None,
    items: Sequence[str],
    local_terms: bool,
) -> SearchPage:
    session = await mailbox.imap()
    searched, order = await _start(mailbox, query, after, uidvalidity, items, local_terms)
    local = LocalFilter(mailbox, session, query, query.non_ascii_terms if local_terms else {})
    kept: list[Hit] = []
    waiting: list[Hit] = []
    end = after
    while len(kept) < limit and (waiting or not order.finished) and not local.spent:
        if not waiting:
            # One more than is shown tells whether there is a next page.
            count = (_LATER_BATCHES if local.examined else _FIRST_BATCH) if local.active else limit + 1 - len(kept)
            waiting = await with_rows(session, await order.take(count), items)
        else:
            examined, passed = await local.sift(waiting) if local.active else (len(waiting), waiting)
            kept += passed
            end, waiting = waiting[examined - 1].place, waiting[examined:]

    finished = not waiting and order.finished
    total = order.total if not local.active else len(kept) if finished else None
    skipped = order.skipped + local.skipped
    if len(kept) > limit:
        end = kept[limit - 1].place
    elif finished:
        end = None
    elif len(kept) < limit:
        reason = "The server found or accepted nothing for a non-ASCII term. " if local_terms else ""
        skipped.append(
            f"{reason}The gateway looked through {local.examined} of {order.total} messages before its budget ran out. "
            "Go on with next_cursor, or narrow with other filters."
        )
    return SearchPage(searched, total, kept[:limit], end, local_terms, skipped)


async def _start(
    mailbox: Mailbox,
    query: Query,
    after: Place | None,
    uidvalidity: int | None,
    items: Sequence[str],
    local_terms: bool,
) -> tuple[scope.Searched, Order]:
    session = await mailbox.imap()
    criteria = query.criteria(ascii_only=local_terms)
    if query.folder == "INBOX":
        inbox = await by_uid.ByUid.start(mailbox, criteria, after, uidvalidity)
        return scope.Searched([inbox.folder], inbox.folder), inbox
    folders = mailbox.ask_for_folders(session)
    if query.folder == EVERYWHERE:
        # A folder that refuses a non-ASCII term may yet be searched without it, but a later page cannot change ways.
        partly = local_terms or not query.non_ascii_terms or after is not None
        places = scope.everywhere(await folders)
        found = await scope.search_each(session, places, candidates(criteria, after), partly=partly)
        searched = scope.Searched([folder for folder, _ in found.uids], None, found.skipped)
        return searched, ByDate(session, found.uids, after, items)
    folder, uids = await open_with(mailbox, query.folder, uidvalidity, candidates(criteria, after))
    return scope.Searched([folder], folder), ByDate(session, [(folder, uids)], after, items)
