"""The newest messages of INBOX, where mail mostly lies in the order of its dates, at a cost that its size leaves alone.

The last ones are fetched, and in the same round trip the server shows that nothing before them is newer. That fails
after old mail has been moved in, and the caller then orders the folder like any other.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, takewhile

from gateway.imap.fetch import fetch, fetch_positions, fetch_sample
from gateway.imap.search import imap_date, search, sort_by_date
from gateway.imap.session import Pending, Session
from gateway.mailbox.opening import Opened
from gateway.mailbox.search.hits import STRUCTURE, Hit, Place, header_item

MARGIN = 5  # rows past a page's end, for mail that was slow on its way
_WINDOW = 20_000  # the messages filed last: twice what one move can bring
_DATE_ITEMS = ("INTERNALDATE", header_item("Date"))
_SPACING = 16  # samples lie this share of their distance apart
_DAY = 86_400
_STRAYS = 2  # sampled messages that may be over a day out of order


async def newest(session: Session, folder: Opened, count: int, items: Sequence[str]) -> list[Hit] | None:
    """The `count` newest of the open folder, or None if they are not those filed last."""
    if not folder.exists:
        return []
    first, window = max(1, folder.exists - count - MARGIN + 1), max(1, folder.exists - _WINDOW + 1)
    fetching = fetch_positions(session, first, folder.exists, *items, STRUCTURE)
    sorting = sampling = None
    if first > 1 and "SORT" in session.capabilities:
        sorting = sort_by_date(session, [f"{window}:{folder.exists}"])
    elif first > 1:
        sampling = sample_horizon(session, folder, range(window, first), by_position=True)
    hits = {uid: Hit(folder, row) for uid, row in (await fetching).items()}
    page = sorted(hits.values(), key=lambda hit: hit.place, reverse=True)[:count]
    horizon = None
    if sorting:
        if on_top := [hits[uid] for uid in takewhile(hits.__contains__, reversed(await sorting))]:
            horizon = on_top[-1].place._replace(seconds=on_top[-1].written_seconds)
    elif sampling:
        horizon = await sampling
    else:
        return page
    return page if horizon and len(page) == count and page[-1].place >= horizon else None


def sample_horizon(
    session: Session, folder: Opened, numbers: Sequence[int], *, by_position: bool = False
) -> Pending[Place | None]:
    """The place of the newest of these messages in the open folder, or None if they do not lie in order of date.

    It is for servers without SORT. It goes by the last few dozen, ever fewer of the older ones, and a search for
    recent mail, so that old mail never stands above today's.
    """
    chosen = list(_spaced(numbers))
    fetching = (fetch_sample if by_position else fetch)(session, chosen, *_DATE_ITEMS)
    lately = datetime.now(UTC) - timedelta(days=1)
    span = [*([] if by_position else ["UID"]), f"{numbers[0]}:{numbers[-1]}"]
    searching = search(session, [*span, "SINCE", imap_date(lately), "SENTSINCE", imap_date(lately)])

    async def read() -> Place | None:
        rows, recent = await fetching, await searching
        places = [Hit(folder, rows[uid]).place for uid in sorted(rows)]
        newest_so_far = accumulate(places, max)
        strays = sum(place.seconds < top.seconds - _DAY for place, top in zip(places, newest_so_far, strict=True))
        if not places or strays > _STRAYS or (recent and max(places).seconds < lately.timestamp() - 2 * _DAY):
            return None
        return max(places)

    return Pending(read)


def _spaced(numbers: Sequence[int]) -> Iterator[int]:
    distance = 1
    while distance < len(numbers):
        yield numbers[-distance]
        distance += max(1, distance // _SPACING)
    yield numbers[0]
