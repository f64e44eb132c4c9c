"""Hands out the candidates of any number of folders, newest first, fetching as few rows as that takes.

A message's date is its Date header, or its arrival if that is earlier: a forged date cannot hold the top, and neither
an import nor a move makes old mail new. A message is handed out once nothing still unfetched could be newer. What
says so is the server's SORT; or without that, in a folder that fills in order, a sample of the dates. Elsewhere the
dates of a bounded number of the highest UIDs are compared, and `skipped` says if that left any out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from gateway.content.pacing import pace
from gateway.imap.fetch import Row
from gateway.imap.search import imap_date
from gateway.imap.session import Pending
from gateway.mailbox.folders import GMAIL
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in, revisit
from gateway.mailbox.search.candidates import InOneFolder
from gateway.mailbox.search.criteria import Keys
from gateway.mailbox.search.hits import BEFORE_ALL, ROW_BYTES, STRUCTURE, Hit, Place
from gateway.mailbox.search.newest import MARGIN, sample_horizon

_DATES_PER_FOLDER, _DATES_IN_ALL = 2000, 10_000
_FIRST_DATES_IN_ALL = 1000
_WORTH_SAMPLING = 150


def past(place: Place) -> Keys:
    """Search keys that leave out most of what comes before `place`. Servers compare days in a zone of their own."""
    if not 0 < place.seconds < 2**32:
        return []
    day = imap_date(datetime.fromtimestamp(place.seconds, UTC) + timedelta(days=2))
    return [["OR", "BEFORE", day, "NOT", "SENTSINCE", day]]


def _share_of_dates(folders: int) -> int:
    return min(_DATES_PER_FOLDER, max(100, _DATES_IN_ALL // max(1, folders)))


@dataclass(slots=True)
class _Lane:
    found: InOneFolder
    unfetched: list[int]
    early: set[int]  # fetched with the first rows, wherever they stand
    horizon: Place = BEFORE_ALL  # all that is unfetched comes after this
    out_of_order: bool = False
    fetched: int = 0
    usable: int = 0  # of those, how many lie past the cursor; in a known order, only until they are taken


class ByDate:
    def __init__(
        self,
        mailbox: Mailbox,
        found: Sequence[InOneFolder],
        after: Place | None,
        items: Sequence[str],
        *,
        with_doubtful: bool,
    ) -> None:
        """`with_doubtful`, the first round trip also fetches every doubtful candidate, so that they can be counted."""
        self.skipped: list[str] = []
        self.earlier: list[Hit] = []
        """Those that were fetched, but come before the cursor."""
        self._mailbox, self._items = mailbox, items
        self._lanes = [_Lane(one, list(one.uids), set(one.doubtful) if with_doubtful else set()) for one in found]
        self._most = _share_of_dates(len(self._lanes))
        self._after = after or BEFORE_ALL
        self._waiting: list[tuple[Hit, _Lane]] = []  # ascending

    @property
    def finished(self) -> bool:
        return not self._waiting and not any(lane.unfetched for lane in self._lanes)

    @property
    def untaken(self) -> list[Hit]:
        """Those that have been fetched and not yet taken, newest first."""
        return [hit for hit, _ in reversed(self._waiting)]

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
                hit, lane = self._waiting.pop()
                lane.usable -= lane.horizon != BEFORE_ALL
                taken.append(hit)
        return taken

    def _may_fetch(self, lane: _Lane) -> bool:
        if lane.usable >= self._most and not self.skipped:
            self.skipped.append(
                f"In large folders only the dates of the {self._most} matches filed last were compared, so newer mail "
                "may be missing. Narrow with since, before or other filters."
            )
        return lane.usable < self._most

    async def _fetch(self, lanes: Sequence[_Lane], count: int) -> None:
        session = await self._mailbox.imap()
        sorts, gmail = "SORT" in session.capabilities, GMAIL in session.capabilities
        first = min(count + MARGIN, max(MARGIN, _FIRST_DATES_IN_ALL // len(lanes)))
        # Where most of the first will be shown, fetching their structures now saves a round trip.
        likely_shown = sum(min(first, len(lane.unfetched)) for lane in lanes) <= 2 * (count + MARGIN)
        asked = []
        for lane in lanes:
            folder = lane.found.folder
            fills_in_order = (gmail or folder.wire == b"INBOX") and not lane.out_of_order
            samples = not sorts and fills_in_order and len(lane.unfetched) > _WORTH_SAMPLING
            most = _share_of_dates(len(lanes)) if sorts else self._most
            size = min(most, max(first, 3 * lane.fetched)) if sorts or samples else most
            batch, rest = lane.unfetched[-size:], lane.unfetched[:-size]
            early, lane.early = lane.early.difference(batch), set()
            lane.unfetched = [uid for uid in rest if uid not in early] if early else rest
            whole = batch[-first:] if likely_shown else []
            light = [*batch[: len(batch) - len(whole)], *early]
            await self._mailbox.memory.add(ROW_BYTES * (len(whole) + len(light)))
            answers = [
                fetch_in(session, folder, uids, *self._items, *more)
                for uids, more in ((whole, [STRUCTURE]), (light, []))
                if uids
            ]
            sampling = None
            if samples and lane.unfetched:
                sampling = revisit(session, folder, partial(sample_horizon, folder=folder, numbers=lane.unfetched))
            asked.append((lane, batch, answers, sampling))
            await pace()
        for lane, batch, answers, sampling in asked:
            hits = await self._admit(lane, answers)
            lane.fetched += len(batch)
            if sorts and (oldest := next((hits[uid] for uid in batch if uid in hits), None)):
                lane.horizon = oldest.place._replace(seconds=oldest.written_seconds)
            elif sampling:
                horizon = await sampling
                lane.horizon = horizon._replace(folder_rank=lane.found.rank) if horizon else BEFORE_ALL
                lane.out_of_order = horizon is None
        self._waiting.sort(key=lambda entry: entry[0].place)

    async def _admit(self, lane: _Lane, answers: Sequence[Pending[dict[int, Row]]]) -> dict[int, Hit]:
        hits = {}
        for answer in answers:
            for uid, row in (await answer).items():
                hits[uid] = hit = Hit(lane.found.folder, row, lane.found.rank)
                if hit.place < self._after:
                    lane.usable += 1
                    self._waiting.append((hit, lane))
                else:
                    self.earlier.append(hit)
                await pace()
        return hits
