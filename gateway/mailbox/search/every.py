"""Every match of a query, in no order: for counting, and for acting on them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.content.pacing import pace
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.search import scope
from gateway.mailbox.search.candidates import Asking, Candidates, InOneFolder, candidates, loosening
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.hits import IDENTITY_HEADERS, ROW_BYTES, STRUCTURE, Copies, Hit
from gateway.mailbox.search.local_filter import LocalFilter
from gateway.mailbox.search.matching import row_items
from gateway.mailbox.search.query import Query

_ROWS_AT_ONCE, _STRUCTURES_AT_ONCE = 5000, 1000
_BYTES_PER_ROW = 4000  # that must be left of the download budget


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
    items = (
        row_items(session, query, (*headers, *(IDENTITY_HEADERS if copies else ["Date"]))) + (STRUCTURE,) * downloads
    )
    at_once = min(_STRUCTURES_AT_ONCE if downloads else _ROWS_AT_ONCE, mailbox.download_limit // _BYTES_PER_ROW + 1)
    await mailbox.memory.add(ROW_BYTES * min(found.count, at_once))
    local = LocalFilter(mailbox, session, query, patient=True)
    count, skipped = 0, []
    for batch in _batches(found, at_once):
        hits: list[Hit] = []
        if not local.spent:
            answers = [(one, fetch_in(session, one.folder, uids, *items)) for one, uids in batch]
            for one, answer in answers:
                hits += (Hit(one.folder, row, one.rank) for row in reversed((await answer).values()))
            while hits:
                examined, passed = await local.sift(hits)
                del hits[:examined]
                for hit in passed:
                    if not copies or copies.is_first(hit):
                        count += 1
                        take(hit)
                    await pace()
                if local.spent:
                    break
            if not hits:
                continue
        skipped.append(
            f"The gateway looked through {local.examined} of {found.count} messages before its budget ran out. "
            "Narrow with dates or other filters."
        )
        break
    return Tally(found.searched, found.narrowing, count, skipped + local.skipped + found.searched.skipped)


def _batches(found: Candidates, size: int) -> Iterator[list[tuple[InOneFolder, list[int]]]]:
    """The candidates in batches of `size`, each a round trip: the first folders and those filed last come first."""
    batch, room = [], size
    for one in sorted(found.folders, key=lambda one: -one.rank):
        left = one.uids
        while left:
            taken, left = left[-room:], left[:-room]
            batch.append((one, taken))
            if not (room := room - len(taken)):
                yield batch
                batch, room = [], size
    if batch:
        yield batch
