"""The newest messages of INBOX, where mail mostly lies in the order of its dates, at a cost that its size leaves alone.

The last ones are fetched, and in the same round trip the server shows that nothing before them is newer. That fails
after old mail has been moved in, and the caller then orders the folder like any other.
"""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, takewhile

from gateway.imap.encode import Argument
from gateway.imap.fetch import Row, fetch, fetch_positions, fetch_sample
from gateway.imap.responses import pairs
from gateway.imap.search import imap_date, search, sort_by_date
from gateway.imap.session import Pending, Session
from gateway.mailbox.opening import Opened
from gateway.mailbox.search.hits import STRUCTURE, Hit, Place, header_item

MARGIN = 5  # rows past a page's end, for mail that was slow on its way
_WINDOW = 4000  # the messages filed last, which are sorted whatever their dates
_DATE_ITEMS = ("INTERNALDATE", header_item("Date"))
_SPACING = 16  # samples lie this share of their distance apart
_DAY = 86_400
_WEEK, _MONTH = 7 * _DAY, 30 * _DAY
_MOST_UNSEEN = 200
_STRAYS = 2  # sampled messages that may be over a day out of order


def last_arrival(session: Session) -> Pending[float]:
    """When the open folder's last message arrived, for `newest`. Send it with the opening, so that it costs no wait."""
    # Not by UID: a UID command lets the server announce erased mail, which would shift the positions that follow.
    sorts = "SORT" in session.capabilities
    answer = session.send("FETCH", "*", ["INTERNALDATE"], collect=("FETCH",)) if sorts else None

    async def read() -> float:
        if answer is None:
            return time.time()
        if (reply := await answer).throttled and not reply.server_fault:
            reply.require("fetch the mail")
        rows = (Row(0, 0, pairs(each.values[0]), 0) for each in reply.data if each.values)
        return min([time.time(), *(row.arrived.timestamp() for row in rows if row.arrived)])

    return Pending(read)


async def newest(session: Session, folder: Opened, last: float, count: int, items: Sequence[str]) -> list[Hit] | None:
    """The `count` newest of the open folder, or None if they are not those filed last. `last` is `last_arrival`."""
    if not folder.exists:
        return []
    first, window = max(1, folder.exists - count - MARGIN + 1), max(1, folder.exists - _WINDOW + 1)
    fetching = fetch_positions(session, first, folder.exists, *items, STRUCTURE)
    sorting = sampling = None
    if first > 1 and "SORT" in session.capabilities:
        sorting = sort_by_date(session, _filed_or_dated(window, folder, last - _MONTH))
    elif first > 1:
        sampling = sample_horizon(session, folder, range(1, first), by_position=True)
    hits = {uid: Hit(folder, row) for uid, row in (await fetching).items()}
    page = sorted(hits.values(), key=lambda hit: hit.place, reverse=True)[:count]
    horizon = None
    if sorting:
        if window > 1 and page and page[-1].seconds < last - _MONTH:
            await sorting
            sorting = sort_by_date(session, _filed_or_dated(window, folder, page[-1].seconds))
        if on_top := [hits[uid] for uid in takewhile(hits.__contains__, reversed(await sorting))]:
            horizon = on_top[-1].place._replace(seconds=on_top[-1].written_seconds)
    elif sampling:
        horizon = await sampling
    else:
        return page
    return page if horizon and len(page) == count and page[-1].place >= horizon else None


def _filed_or_dated(window: int, folder: Opened, seconds: float) -> list[Argument]:
    """Search keys for the messages from position `window` on, and for all others that may be of this date or later."""
    if window == 1 or seconds < 3 * _DAY:
        return []
    return ["OR", f"{window}:{folder.exists}", _since(seconds - _DAY)]


def _since(seconds: float) -> list[Argument]:
    day = imap_date(datetime.fromtimestamp(max(seconds, _DAY), UTC))
    return ["SINCE", day, "NOT", "SENTBEFORE", day]


def sample_horizon(
    session: Session, folder: Opened, numbers: Sequence[int], *, by_position: bool = False
) -> Pending[Place | None]:
    """The place of the newest of these messages in the open folder, or None if they do not lie in order of date.

    It is for servers without SORT. It goes by the last few dozen and ever fewer of the older ones. A search then
    finds any message of a later day between the samples: in the same round trip if the last ones are of this week.
    """
    chosen = list(_spaced(numbers))
    fetching = (fetch_sample if by_position else fetch)(session, chosen, *_DATE_ITEMS)
    lately, selection = time.time() - _WEEK, session.selection
    span = [*([] if by_position else ["UID"]), f"{numbers[0]}:{numbers[-1]}"]
    searching = search(session, [*span, *_since(lately)])

    async def read() -> Place | None:
        rows, recent = await fetching, await searching
        places = [Hit(folder, rows[uid]).place for uid in sorted(rows)]
        newest_so_far = accumulate(places, max)
        strays = sum(place.seconds < top.seconds - _DAY for place, top in zip(places, newest_so_far, strict=True))
        if not places or strays > _STRAYS:
            return None
        horizon = max(places)
        if horizon.seconds < lately + _DAY:
            unseen = await search(session, [*span, *_since(horizon.seconds + _DAY)], back_in=selection)
        else:  # all that is recent should stand behind the last sample that is not
            last_old = max((place.uid for place in places if place.seconds < lately - _DAY), default=0)
            unseen = [uid for uid in recent if uid < last_old]
        unseen = list((set(unseen) if by_position else set(unseen).intersection(numbers)).difference(rows))
        if len(unseen) > _MOST_UNSEEN:
            return None
        rows = await fetch(session, unseen, *_DATE_ITEMS, back_in=selection) if unseen else {}
        return max([horizon, *(Hit(folder, row).place for row in rows.values())])

    return Pending(read)


def _spaced(numbers: Sequence[int]) -> Iterator[int]:
    distance = 1
    while distance < len(numbers):
        yield numbers[-distance]
        distance += max(1, distance // _SPACING)
    yield numbers[0]
