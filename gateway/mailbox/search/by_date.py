"""The order of other folders, and of several together: by date, since old mail may have high UIDs.

A message's date is its Date header, or its arrival if that is earlier: a forged date cannot hold the top, and an
import does not make old mail new. The order is the gateway's own. The server's SORT only says which dates to fetch
first: a message is ready once nothing still unfetched could come before it. Without SORT, the dates of a bounded
number of each folder's highest UIDs are fetched, and `skipped` says if that left any out.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gateway.content.pacing import pace
from gateway.imap.encode import Argument
from gateway.imap.fetch import Row
from gateway.imap.search import imap_date, search, sort_by_date
from gateway.imap.session import Pending, Session
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.search.hits import Hit, Place, header_item, headers_of, identity_of, seconds_of

_DATE_ITEMS = ("INTERNALDATE", header_item("Date", "From", "Subject", "Message-ID"))
_DATES_PER_FOLDER, _DATES_IN_ALL = 2000, 10_000
_FIRST_DATES_IN_ALL = 1000
_MARGIN = 5  # rows past a page's end, for senders whose clocks run fast
_BEFORE_ALL = Place(2**62, 0, 0)
_INBOX_RANK = 2**32 - 1  # of copies of one message, the one in INBOX is shown


def candidates(criteria: Sequence[Argument], after: Place | None) -> Callable[[Session], Pending[list[int]]]:
    """The command that lists a folder's matches, the likeliest to be newest last."""
    if after and after.seconds > 0:
        # Servers compare days in the message's own time zone.
        day = imap_date(datetime.fromtimestamp(after.seconds, UTC) + timedelta(days=2))
        criteria = [*criteria, "OR", "BEFORE", day, "NOT", "SENTSINCE", day]
    return lambda session: (sort_by_date if "SORT" in session.capabilities else search)(session, criteria)


@dataclass(slots=True)
class _Lane:
    folder: Opened
    unfetched: list[int]
    rank: int
    horizon: Place = _BEFORE_ALL  # all that is unfetched comes after this
    fetched: int = 0
    usable: int = 0  # of those, how many lie past the cursor; with SORT, only until they are taken


class ByDate:
    def __init__(
        self, session: Session, found: Sequence[tuple[Opened, list[int]]], after: Place | None, items: Sequence[str]
    ) -> None:
        self.total = sum(len(uids) for _, uids in found)
        self.skipped: list[str] = []
        self._session = session
        self._sorted = "SORT" in session.capabilities
        self._lanes = [_Lane(folder, uids, _rank(folder)) for folder, uids in found if uids]
        self._most = min(_DATES_PER_FOLDER, max(100, _DATES_IN_ALL // max(1, len(self._lanes))))
        self._after = after or _BEFORE_ALL
        self._items = items
        self._waiting: list[tuple[Hit, bytes, _Lane]] = []  # ascending, each with its identity
        self._shown: dict[bytes, Opened] = {}

    @property
    def finished(self) -> bool:
        return not self._waiting and not any(lane.unfetched for lane in self._lanes)

    async def take(self, count: int) -> list[Hit]:
        taken: list[Hit] = []
        while len(taken) < count and not self.finished:
            await pace()
            unfinished = [lane for lane in self._lanes if lane.unfetched]
            next_place = self._waiting[-1][0].place if self._waiting else None
            if next_place is None:
                await self._fetch(unfinished, count)
            elif blocking := [lane for lane in unfinished if lane.horizon > next_place and self._may_fetch(lane)]:
                await self._fetch(blocking, count)
            else:
                hit, identity, lane = self._waiting.pop()
                lane.usable -= self._sorted
                self._after = hit.place
                if self._is_first_copy(hit.folder, identity):
                    taken.append(hit)
                else:
                    self.total -= 1
        return taken

    def _may_fetch(self, lane: _Lane) -> bool:
        if lane.usable >= self._most and not self.skipped:
            self.skipped.append(
                f"In large folders only the dates of the {self._most} matches filed last were compared, so newer mail "
                "may be missing. Narrow with since, before or other filters."
            )
        return lane.usable < self._most

    def _is_first_copy(self, folder: Opened, identity: bytes) -> bool:
        return not identity or self._shown.setdefault(identity, folder) is folder

    async def _fetch(self, lanes: Sequence[_Lane], count: int) -> None:
        batches = []
        for lane in lanes:
            size = self._most
            if self._sorted:
                first = min(count + _MARGIN, max(_MARGIN, _FIRST_DATES_IN_ALL // len(lanes)))
                size = min(size, max(first, 3 * lane.fetched))
            batches.append(lane.unfetched[-size:])
            del lane.unfetched[-size:]
        # Where most of these will be shown, fetching whole rows now saves a round trip.
        whole = sum(map(len, batches)) <= 2 * (count + _MARGIN)
        items = self._items if whole else _DATE_ITEMS
        answers = []
        for lane, uids in zip(lanes, batches, strict=True):
            answers.append(fetch_in(self._session, lane.folder, uids, *items))
            await pace()
        for lane, uids, answer in zip(lanes, batches, answers, strict=True):
            rows = await answer
            for uid in reversed(uids):
                lane.fetched += 1
                if uid in rows:
                    self._admit(lane, rows[uid], whole)
                await pace()
        self._waiting.sort(key=lambda entry: entry[0].place)

    def _admit(self, lane: _Lane, row: Row, whole: bool) -> None:
        headers = headers_of(row)
        dates = seconds_of(row, headers)
        place = Place(min(dates), lane.rank, row.uid)
        if self._sorted:
            lane.horizon = place._replace(seconds=dates[0])
        identity = identity_of(headers)
        if place < self._after:
            lane.usable += 1
            self._waiting.append((Hit(lane.folder, place, row if whole else None), identity, lane))
        else:
            self._is_first_copy(lane.folder, identity)  # an earlier page showed it


def _rank(folder: Opened) -> int:
    return _INBOX_RANK if folder.wire == b"INBOX" else zlib.crc32(folder.wire) // 2
