"""One page of a search, newest first, with a total that is true or absent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.content.pacing import pace
from gateway.imap.fetch import fetch_positions
from gateway.imap.session import Pending, Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, open_with
from gateway.mailbox.search import scope
from gateway.mailbox.search.by_date import ByDate, past
from gateway.mailbox.search.candidates import Asking, Candidates, ask, candidates, loosening
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.cursor import Cursor
from gateway.mailbox.search.hits import ROW_BYTES, Copies, Hit, Place, with_structures
from gateway.mailbox.search.local_filter import MOST_BODIES, LocalFilter
from gateway.mailbox.search.matching import ROW_HEADERS, Evidence, row_items
from gateway.mailbox.search.newest import last_arrival, newest
from gateway.mailbox.search.query import Query

_SMALLEST_SCAN, _LARGEST_SCAN = 250, 1000  # rows at a time, where many fail
_BODIES_OF_A_SECOND_TRY = 500
_COUNTED_ROWS, _COUNTED_DOWNLOADS = 2000, 250  # the most doubtful candidates that are looked at for the sake of a total


@dataclass(slots=True)
class SearchPage:
    searched: scope.Searched
    total: int | None
    """Of all pages."""
    hits: list[Hit]
    end: Place | None = None
    """The last place looked at, if there is more after it."""
    narrowing: Narrowing = Narrowing.WORDS
    skipped: list[str] = field(default_factory=list)
    last_uid: int | None = None
    """Of a single folder: whatever has a higher UID came after this search."""
    approximate: bool = False
    closest: Sequence[Hit] = ()
    """Messages that lack a word, to follow matches that may have them all by chance. `total` leaves them out."""

    @property
    def found_nothing(self) -> bool:
        return not self.hits and not self.end

    def cursor_at(self, place: Place) -> Cursor:
        folder = self.searched.single
        return Cursor(place, folder.uidvalidity if folder else 0, self.total, self.last_uid, self.narrowing)


async def find(
    mailbox: Mailbox,
    query: Query,
    limit: int,
    cursor: Cursor | None,
    uidvalidity: int | None,
    headers: Sequence[str] = (),
) -> SearchPage:
    """Each hit has its structure, the usual header fields and those in `headers`. The query must be resolved."""
    session = await mailbox.imap()
    items = row_items(session, query, (*ROW_HEADERS, *headers))
    if cursor:
        found = await ask(mailbox, query, cursor.narrowing, Asking(cursor.uidvalidity, True, bound=past(cursor.place)))
        page = await _Walk(mailbox, query, found, items, cursor.place).page(limit)
        return replace(page, total=cursor.total, last_uid=cursor.last_uid)
    if query.is_plain and query.folder == "INBOX":
        folder, last = await open_with(mailbox, "INBOX", uidvalidity, last_arrival)
        last_uid = _last_uid(session, folder, [])
        if (hits := await newest(session, folder, last, limit, items)) is not None:
            searched = scope.Searched([folder], folder)
            end = hits[-1].place if folder.exists > limit and hits else None
            hits = await with_structures(mailbox, hits)
            return SearchPage(searched, folder.exists, hits, end, last_uid=await last_uid)
    return await loosening(mailbox, query, partial(_first_page, mailbox, query, limit, uidvalidity, items))


async def _first_page(
    mailbox: Mailbox, query: Query, limit: int, uidvalidity: int | None, items: Sequence[str], narrowing: Narrowing
) -> SearchPage:
    found = await candidates(mailbox, query, narrowing, Asking(uidvalidity, by_date=True, counting=True))
    folder = found.searched.single
    last_uid = folder and _last_uid(await mailbox.imap(), folder, found.folders[0].uids if found.folders else [])
    page = await _Walk(mailbox, query, found, items, None).page(limit)
    return replace(
        page, total=None if found.searched.skipped else page.total, last_uid=await last_uid if last_uid else None
    )


def _last_uid(session: Session, folder: Opened, seen: Sequence[int]) -> Pending[int]:
    """The highest UID that a search of the open folder covered. Courier names no UIDNEXT, so it is asked for."""
    last = (
        fetch_positions(session, folder.exists, folder.exists, "FLAGS")
        if folder.exists and not folder.uidnext
        else None
    )

    async def read() -> int:
        return max(0, folder.uidnext - 1, max(seen, default=0), *(await last if last else ()))

    return Pending(read)


class _Walk:
    """Goes through the candidates, newest first, until a page is full."""

    def __init__(
        self, mailbox: Mailbox, query: Query, found: Candidates, items: Sequence[str], after: Place | None
    ) -> None:
        self._mailbox, self._query, self._found, self._after = mailbox, query, found, after
        downloads = query.needs_body or query.needs_structure
        countable = _COUNTED_DOWNLOADS if downloads or query.is_plain else _COUNTED_ROWS
        self._doubtful = {each.folder: set(each.doubtful) for each in found.folders}
        doubtful = sum(map(len, self._doubtful.values()))
        self._counts = after is None and not query.attachment_text and doubtful <= countable
        self._order = ByDate(mailbox, found.folders, after, items, with_doubtful=self._counts)
        self._copies = Copies() if len(found.folders) > 1 else None
        self._dropped = 0
        self._server_erred = False  # a candidate that it was certain of failed: QQ ignores search terms

    async def page(self, limit: int) -> SearchPage:
        found, order = self._found, self._order
        second_try = found.narrowing is Narrowing.HALVES
        most_bodies = _BODIES_OF_A_SECOND_TRY if second_try else MOST_BODIES
        local = LocalFilter(self._mailbox, await self._mailbox.imap(), self._query, most_bodies=most_bodies)
        kept: list[Hit] = []
        waiting: list[Hit] = []
        end = self._after
        while len(kept) < limit and (waiting or not order.finished) and not local.spent:
            if not waiting:
                waiting = await order.take(self._batch_size(limit, local.examined))
            else:
                count, passed = await self._sift(local, waiting)
                kept += passed
                end, waiting = waiting[count - 1].place, waiting[count:]

        finished = not waiting and order.finished
        skipped = list(order.skipped)
        if len(kept) < limit and not finished:
            reason = "The server found or accepted nothing for this text. " if second_try else ""
            skipped.append(f"{reason}{local.ran_out(found.count)} Go on with next_cursor, or narrow the search.")
        total = len(kept) if finished else await self._count(local, waiting) if self._counts else None
        if len(kept) > limit:
            end = kept[limit - 1].place
        elif finished or total == len(kept):
            end = None
        if not local.judged_all:
            total = None
        hits = await with_structures(self._mailbox, kept[:limit])
        return SearchPage(found.searched, total, hits, end, found.narrowing, skipped + local.skipped)

    def _batch_size(self, limit: int, examined: int) -> int:
        all_are_read = self._query.needs_body and self._found.count <= _COUNTED_DOWNLOADS and self._counts
        if not (examined or self._query.needs_structure or all_are_read):
            return limit + 1  # one more shows whether a page follows
        return max(_SMALLEST_SCAN, min(_LARGEST_SCAN, 3 * examined))

    async def _sift(self, local: LocalFilter, hits: list[Hit]) -> tuple[int, list[Hit]]:
        """Like `LocalFilter.sift`, but each message passes only once, whichever page showed its first copy."""
        count, passed = await local.sift(hits)
        if self._copies:
            while self._order.earlier:
                await pace()
                if Evidence(shown := self._order.earlier.pop()).satisfies(self._query.condition) is not False:
                    self._copies.is_first(shown)
            passed = list(filter(self._copies.is_first, passed))
        dropped = set(hits[:count]).difference(passed)
        self._dropped += len(dropped)
        self._server_erred |= not all(map(self._is_doubtful, dropped))
        self._mailbox.memory.give_back(ROW_BYTES * len(dropped))
        return count, passed

    async def _count(self, local: LocalFilter, waiting: list[Hit]) -> int | None:
        """The number of matches, from the server's count less the doubtful candidates that fail."""
        unseen = list(filter(self._is_doubtful, waiting + self._order.untaken))
        while unseen and not local.spent:
            count, _ = await self._sift(local, unseen)
            del unseen[:count]
        return None if unseen or self._server_erred else self._found.count - self._dropped

    def _is_doubtful(self, hit: Hit) -> bool:
        return hit.uid in self._doubtful[hit.folder]
