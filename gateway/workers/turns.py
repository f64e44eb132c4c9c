"""Decides which busy workers run, so that a quick job never waits for a slow one.

Rules:
- Every turn starts as a quick one. It waits only for other quick ones, which soon end or become slow.
  If that takes long, its call steps aside, so that waiting calls cannot use up the IMAP sessions.
- Of the slow turns, one for each core runs and the others are paused. Mailboxes with least CPU of late go first.
- A call holds an IMAP session all the while, so slow turns are few. One too many is ended with SERVER_BUSY.
- When workers hold more memory than the budget leaves them, the largest is ended with SERVER_BUSY too.
"""

import asyncio
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from gateway.errors import GatewayError
from gateway.workers.processes import Usage, Worker

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKER_BYTES = 7 << 20
"""About what a worker costs before it has parsed anything: the pages that it copies from the fork server."""

StepAside = Callable[[], Awaitable[None]]
"""Frees what a call holds that others need, when it has to wait long for a turn."""

_TICK_SECONDS = 0.025
_SHORT_WAIT_SECONDS = 0.25
_QUICK_SECONDS = 0.05
_LITTLE_SECONDS = 0.6
_MOST_QUICK = min(4 * CORES, 24)
_MOST_SLOW = 48  # this leaves a mail server half of its 100 sessions
_HALF_LIFE_SECONDS = 30
_SHARE_OF_CLOCK = 0.1  # a turn that uses no CPU ages too, or a worker that sleeps would keep its place for ever


@dataclass(eq=False, slots=True)
class Turn:
    """One call's use of one worker at a time."""

    owner: Hashable
    kind: Hashable
    """Alike for jobs of one function."""
    worker: Worker | None = None
    seconds: float = 0
    """How much it has been served."""
    usage: Usage = field(default_factory=Usage)
    evicted: bool = False
    used_since: float = 0
    """When it got its worker, which may have run earlier jobs."""

    def use(self, worker: Worker) -> None:
        self.worker, self.usage, self.used_since = worker, Usage(), time.monotonic()
        if self.evicted:
            worker.kill()

    @property
    def is_slow(self) -> bool:
        return self.seconds > _QUICK_SECONDS


class Turns:
    def __init__(self, make_room: Callable[[int], bool]) -> None:
        """`make_room` is told how many bytes the busy workers hold, and says whether they fit."""
        self._make_room = make_room
        self._turns: list[Turn] = []  # oldest first
        self._waiting: dict[Turn, asyncio.Future[None]] = {}
        self._oldest_next = False
        self._served: dict[Hashable, float] = {}  # seconds of slow turns, by owner, fading
        self._ticked_at = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def are_over(self) -> bool:
        return not self._turns

    @property
    def free_cores(self) -> int:
        return max(CORES - sum(turn.is_slow for turn in self._turns), 0)

    @asynccontextmanager
    async def take(self, owner: Hashable, kind: Hashable, step_aside: StepAside | None = None) -> AsyncIterator[Turn]:
        turn, started = Turn(owner, kind), asyncio.get_running_loop().create_future()
        self._waiting[turn] = started
        try:
            self._admit()
            if step_aside and not started.done():
                await asyncio.wait([started], timeout=_SHORT_WAIT_SECONDS)
                if not started.done():
                    with suppress(GatewayError):  # then it keeps its slot
                        await step_aside()
            await started
            yield turn
        finally:
            self._waiting.pop(turn, None)
            if turn in self._turns:
                self._turns.remove(turn)
                self._admit()

    def _admit(self) -> None:
        """Start waiting turns, alternating between the oldest, so that none waits for ever, and the likeliest quick."""
        while self._waiting and sum(not turn.is_slow for turn in self._turns) < _MOST_QUICK:
            self._oldest_next = not self._oldest_next
            turn = next(iter(self._waiting)) if self._oldest_next else self._likeliest_quick()
            started = self._waiting.pop(turn)
            if not started.cancelled():
                self._turns.append(turn)
                started.set_result(None)
        if self._turns and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def _likeliest_quick(self) -> Turn:
        """The waiting turn least like a flood: its mailbox has had least CPU, its kind is rarest, and it is newest."""
        kinds = Counter(turn.kind for turn in self._waiting)
        return min(reversed(self._waiting), key=lambda turn: (self._level(turn), kinds[turn.kind]))

    def _tick(self) -> None:
        self._timer = None
        kept = 0.5 ** ((time.monotonic() - self._ticked_at) / _HALF_LIFE_SECONDS)
        self._ticked_at = time.monotonic()
        self._served = {owner: seconds * kept for owner, seconds in self._served.items() if seconds > 0.001}
        for turn in self._turns:
            used = _measure(turn)
            if turn.is_slow:
                self._served[turn.owner] = self._served.get(turn.owner, 0) + used
        self._evict()
        self._share_cores()
        self._admit()

    def _evict(self) -> None:
        living = [turn for turn in self._turns if not turn.evicted]
        slow = [turn for turn in living if turn.is_slow]
        costly = [turn for turn in living if turn.is_slow or turn.usage.memory > WORKER_BYTES]
        fit = self._make_room(sum(WORKER_BYTES + turn.usage.memory for turn in living))
        if len(slow) > _MOST_SLOW:
            counts = Counter(turn.owner for turn in slow)
            # Of the mailbox that has most, and the most served: a newcomer that is only a little slow gets its chance.
            victim = max(slow, key=lambda turn: (counts[turn.owner], self._served[turn.owner]))
        elif not fit and len(costly) > 1:
            victim = max(costly, key=lambda turn: turn.usage.memory)
        else:
            return
        victim.evicted = True
        self._served[victim.owner] = self._served.get(victim.owner, 0) + 2 * _LITTLE_SECONDS  # its retry is no newcomer
        if victim.worker:
            victim.worker.kill()
        self._evict()

    def _share_cores(self) -> None:
        slow = [turn for turn in self._turns if turn.is_slow and not turn.evicted]
        # A newcomer may be nearly done, so it goes first. Among the rest the oldest does, so that some finish early.
        light = [turn for turn in reversed(slow) if not self._level(turn)]
        for place, turn in enumerate(light + sorted(filter(self._level, slow), key=self._level)):
            if turn.worker and turn.worker.began:
                turn.worker.pause(place >= CORES)

    def _level(self, turn: Turn) -> int:
        """How much CPU the turn's mailbox has had of late: 0 for little, and one more for each fourfold."""
        return (int(self._served.get(turn.owner, 0) / _LITTLE_SECONDS).bit_length() + 1) // 2


def _measure(turn: Turn) -> float:
    """Add to a turn what it has used since the last tick. Its first tick is free, so most turns never cost a look."""
    worker = turn.worker
    if not (worker and worker.began) or worker.paused:
        return 0
    used = _TICK_SECONDS * _SHARE_OF_CLOCK
    if turn.seconds:
        usage = worker.usage()
        own = min(usage.seconds - turn.usage.seconds, time.monotonic() - turn.used_since)
        used, turn.usage = max(own, used), usage
    turn.seconds += used
    if turn.is_slow:
        worker.yield_cpu()
    return used
