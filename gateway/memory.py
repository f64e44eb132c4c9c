"""The budget for mail, files and request bodies in flight: `--memory-mb`.

Rules:
- A call reserves memory before it downloads, reads or builds anything large, and gives all of it back when it ends.
- Calls share five eighths of the budget and request bodies a quarter. Workers get what those do not hold, up to three
  quarters. A call has its body before it asks for more, and workers never queue for memory, so no share can wait for
  another in a circle.
- A small call never waits. Large calls leave room for middling ones, and one mailbox leaves room for the others.
- The queue has a length, and each wait a time. Past either, the answer is SERVER_BUSY.
- When the calls that hold nearly all the memory wait for more, one goes over their share. So a single call
  always fits.
"""

import asyncio
import ctypes
import gc
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Self

from gateway.errors import Cause, Code, GatewayError
from gateway.monitoring.metrics import Metrics
from gateway.settings.model import MEGABYTE

SMALL_BYTES = 2 * MEGABYTE

MOST_WAITING = 128
_LARGE = 1 / 16  # like the next two, of a share
_SHARE_OF_LARGE_CALLS = 7 / 8
_SHARE_OF_ONE_OWNER = 1 / 2
_WORTH_A_SWEEP = 8 * MEGABYTE
_SWEEP_SECONDS = 0.5
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Reservation:
    """What one call holds of the budget. Use it as a context manager, or close it."""

    def __init__(self, share: "Share", owner: Hashable) -> None:
        self._share = share
        self.owner = owner
        self.size = 0
        self._ahead = 0
        self.before_waiting: Callable[[], Awaitable[float]] | None = None
        """Lets its call prepare for a wait, and say how many seconds it can spare in place of the share's own limit."""

    async def add(self, size: int, *, ahead: int = 0) -> None:
        """Wait until `size` more bytes may be used. A `size` of zero or less reserves nothing. Raises SERVER_BUSY.

        `ahead` is reserved too, and later additions draw on it. Else many calls would start, and all wait halfway.
        """
        drawn = min(max(size, 0), self._ahead)
        self._ahead -= drawn
        await self._share.grant(self, size - drawn + ahead)
        self._ahead += ahead

    def give_back(self, size: int) -> None:
        self._share.take_back(self, min(size, self.size))
        self._ahead = min(self._ahead, self.size)

    def close(self) -> None:
        self.give_back(self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(eq=False, slots=True)
class _Request:
    reservation: Reservation
    size: int
    granted: asyncio.Future[None]


class MemoryBudget:
    def __init__(self, total: int = 1024 * MEGABYTE, longest_wait: float = 15, metrics: Metrics | None = None) -> None:
        self.total = total
        self.calls = Share(total * 5 // 8, longest_wait, metrics)
        self.bodies = Share(total // 4, longest_wait, metrics)

    @property
    def for_workers(self) -> int:
        free = self.total - self.calls.reserved - self.bodies.reserved
        return min(max(free, self.total // 8), self.total * 3 // 4)


class Share:
    """A part of the budget, and the queue for it."""

    def __init__(self, limit: int, longest_wait: float, metrics: Metrics | None = None) -> None:
        self.reserved = 0
        self._metrics = metrics or Metrics()
        self._sweep: asyncio.TimerHandle | None = None
        self._limit = limit
        self._longest_wait = longest_wait
        self._holders: set[Reservation] = set()  # those that are no longer small
        self._in_small_calls: Counter[Hashable] = Counter()  # bytes, by owner
        self._waiting: list[_Request] = []

    def reservation(self, owner: Hashable) -> Reservation:
        """A new, empty reservation. `owner` is the same for all calls of one mailbox."""
        return Reservation(self, owner)

    async def grant(self, reservation: Reservation, size: int) -> None:
        if size <= 0:
            return
        if reservation.size + size <= SMALL_BYTES:
            if self._in_small_calls[reservation.owner] > self._limit * _SHARE_OF_ONE_OWNER:
                raise _busy()
            self._change(reservation, size)
            return
        request = _Request(reservation, size, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._serve()
        if not request.granted.done():
            await self._wait(request)

    def take_back(self, reservation: Reservation, size: int) -> None:
        self._change(reservation, -size)
        self._serve()
        if size > _WORTH_A_SWEEP and not self._sweep:
            self._sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep_up)

    async def _wait(self, request: _Request) -> None:
        began = time.monotonic()
        try:
            if len(self._waiting) > MOST_WAITING and request.reservation not in self._holders:
                raise _busy()
            prepare = request.reservation.before_waiting
            async with asyncio.timeout(await prepare() if prepare else self._longest_wait):
                await request.granted
        except TimeoutError:
            raise _busy() from None
        finally:
            self._metrics.waited_for_memory(time.monotonic() - began)
            if request in self._waiting:
                self._waiting.remove(request)
                self._serve()

    def _sweep_up(self) -> None:
        """Free what a large call left in reference cycles. The collector counts objects, not bytes, so it would not."""
        self._sweep = None
        gc.collect()
        _glibc("malloc_trim", 0)

    def _change(self, reservation: Reservation, size: int) -> None:
        before, after = reservation.size, reservation.size + size
        reservation.size = after
        self.reserved += size
        if after > SMALL_BYTES:
            self._holders.add(reservation)
        else:
            self._holders.discard(reservation)
        self._in_small_calls[reservation.owner] += after * (after <= SMALL_BYTES) - before * (before <= SMALL_BYTES)
        if not self._in_small_calls[reservation.owner]:
            del self._in_small_calls[reservation.owner]

    def _serve(self) -> None:
        """Grant what fits: first to the calls that hold most, so that they can finish, and then in order of arrival."""
        self._waiting = [request for request in self._waiting if not request.granted.done()]
        queue = sorted(self._waiting, key=lambda r: -r.reservation.size if r.reservation in self._holders else 0)
        large_may_go = True
        for request in queue:
            is_large = request.reservation.size + request.size > self._limit * _LARGE
            if not self._fits_owner(request):
                continue
            if (large_may_go or not is_large) and self._fits(request, is_large):
                self._admit(request)
            elif is_large:
                large_may_go = False
        if self._waiting:
            running = self._holders - {request.reservation for request in self._waiting}
            if sum(holder.size for holder in running) <= self._limit * _LARGE:  # waiting would free next to nothing
                self._admit(next(request for request in queue if not request.granted.done()))

    def _fits(self, request: _Request, is_large: bool) -> bool:
        return self.reserved + request.size <= self._limit * (_SHARE_OF_LARGE_CALLS if is_large else 1)

    def _fits_owner(self, request: _Request) -> bool:
        """Whether the request keeps its mailbox within half of this share. A mailbox's largest call always passes."""
        mine = request.reservation
        others = [held.size for held in self._holders if held.owner == mine.owner and held is not mine]
        within_share = sum(others) + mine.size + request.size <= self._limit * _SHARE_OF_ONE_OWNER
        return within_share or mine.size >= max(others, default=0)

    def _admit(self, request: _Request) -> None:
        self._waiting.remove(request)
        self._change(request.reservation, request.size)
        request.granted.set_result(None)


def return_freed_memory() -> None:
    """Have glibc give each large block back to the system as it is freed. Left alone, it keeps those under 32 MB."""
    _glibc("mallopt", _M_MMAP_THRESHOLD, MEGABYTE)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 8 * MEGABYTE)


def _glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):  # other C libraries have neither the habit nor the cure
        function(*arguments)


def _busy() -> GatewayError:
    message = "The gateway is busy with other large mail. Wait 10 seconds and try again."
    return GatewayError(Code.SERVER_BUSY, message, cause=Cause.NO_MEMORY_FREE)
