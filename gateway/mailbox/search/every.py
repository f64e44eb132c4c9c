"""Every match of a query, in no order: for counting, and for acting on them all."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.content.pacing import paced
from gateway.imap.fetch import Row
from gateway.imap.session import Pending, Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.search import scope
from gateway.mailbox.search.candidates import Asking, Candidates, InOneFolder, candidates, loosening
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.hits import IDENTITY_HEADERS, ROW_BYTES, STRUCTURE, Copies, Hit
from gateway.mailbox.search.local_filter import LocalFilter
from gateway.mailbox.search.matching import row_items
from gateway.mailbox.search.query import Query

_ROWS_AT_ONCE = 1000
_BATCHES_AHEAD = 3
_BYTES_PER_ROW = 10_000  # of the download budget, so that the rows on their way cannot use it up


@dataclass(slots=True)
class Tally:
    searched: scope.Searched
    narrowing: Narrowing
    count: int
    skipped: list[str]
    """Not empty if a match may have been missed."""

    @property
    def found_nothing(self) -> bool:
        return not self.count and not self.skipped


async def every_match(
    mailbox: Mailbox, query: Query, uidvalidity: int | None, headers: Sequence[str], take: Callable[[Hit], object]
) -> Tally:
    """Hand each match to `take`, once however many copies it has. The query must be resolved."""
    return await loosening(mailbox, query, partial(_tally, mailbox, query, uidvalidity, headers, take))


async def _tally(
    mailbox: Mailbox,
    query: Query,
    uidvalidity: int | None,
    headers: Sequence[str],
    take: Callable[[Hit], object],
    narrowing: Narrowing,
) -> Tally:
    session = await mailbox.imap()
    found = await candidates(mailbox, query, narrowing, Asking(uidvalidity))
    copies = Copies() if len(found.folders) > 1 else None
    downloads = query.needs_body or query.needs_structure
    items = row_items(session, query, (*headers, *(IDENTITY_HEADERS if copies else ["Date"])))
    at_once = min(_ROWS_AT_ONCE, mailbox.download_limit // _BYTES_PER_ROW + 1)
    ahead = 0 if downloads else _BATCHES_AHEAD
    await mailbox.memory.add(ROW_BYTES * min(found.count, at_once * (1 + ahead)))
    local = LocalFilter(mailbox, session, query, patient=True)
    count, skipped = 0, []
    async for hits in _fetched(session, _batches(found, at_once), items + (STRUCTURE,) * downloads, ahead):
        while hits and not local.spent:
            examined, passed = await local.sift(hits)
            del hits[:examined]
            for hit in passed:
                if not copies or copies.is_first(hit):
                    count += 1
                    await paced(hit.row.length, take, hit)
        if hits:
            skipped.append(f"{local.ran_out(found.count)} Narrow with dates or other filters.")
            break
    return Tally(found.searched, found.narrowing, count, skipped + local.skipped + found.searched.skipped)


_Batch = list[tuple[InOneFolder, list[int]]]


def _batches(found: Candidates, size: int) -> Iterator[_Batch]:
    """The candidates in batches of `size`. The folders of the highest rank, and the mail filed last, come first."""
    batch, room = [], size
    for one in sorted(found.folders, key=lambda one: -one.rank):
        end = len(one.uids)
        while end:
            taken = one.uids[max(0, end - room) : end]
            batch.append((one, taken))
            end, room = end - len(taken), room - len(taken)
            if not room:
                yield batch
                batch, room = [], size
    if batch:
        yield batch


async def _fetched(
    session: Session, batches: Iterator[_Batch], items: Sequence[str], ahead: int
) -> AsyncIterator[list[Hit]]:
    """The hits of each batch. While one is worked through, `ahead` more are on their way."""
    sent: deque[list[tuple[InOneFolder, Pending[dict[int, Row]]]]] = deque()
    while True:
        while len(sent) <= ahead and (batch := next(batches, None)):
            # Opening the folder again keeps one command's rows from being read for the others too.
            sent.append([(one, fetch_in(session, one.folder, uids, *items, reopen=bool(sent))) for one, uids in batch])
        if not sent:
            return
        answers = [(one, await answer) for one, answer in sent.popleft()]
        yield [Hit(one.folder, row, one.rank) for one, rows in answers for row in reversed(rows.values())]
