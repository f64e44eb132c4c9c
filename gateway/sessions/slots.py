"""A limit on what runs at once under each key, with a bounded queue that is served in order."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass

from gateway.errors import Cause, Code, GatewayError

_LONGEST_WAIT = 15


def longest_wait(call_timeout: float) -> float:
    """How long a call may queue: briefly enough that the caller hears SERVER_BUSY, not TIMEOUT."""
    return min(_LONGEST_WAIT, call_timeout / 2)


def queue_deadline(call_timeout: float) -> float:
    return asyncio.get_running_loop().time() + longest_wait(call_timeout)


@dataclass(slots=True)
class _Line:
    semaphore: asyncio.Semaphore
    members: int = 0  # holding a slot, or waiting for one


class Slots:
    def __init__(self, limit: int, *, queue: int, crowded: str) -> None:
        self.limit = limit
        self._queue = queue
        self._crowded = crowded
        self._lines: dict[Hashable, _Line] = {}

    def free(self, key: Hashable) -> int:
        return max(0, self.limit - self._lines[key].members) if key in self._lines else self.limit

    async def take(self, key: Hashable, deadline: float) -> None:
        """Raises SERVER_BUSY when the queue is full or the deadline passes."""
        line = self._lines.get(key) or self._lines.setdefault(key, _Line(asyncio.Semaphore(self.limit)))
        if line.members >= self.limit + self._queue:
            raise self._busy()
        line.members += 1
        try:
            async with asyncio.timeout_at(deadline if line.semaphore.locked() else None):
                await line.semaphore.acquire()
        except BaseException as error:
            self._leave(key)
            if isinstance(error, TimeoutError):
                raise self._busy() from None
            raise

    def give_back(self, key: Hashable) -> None:
        self._lines[key].semaphore.release()
        self._leave(key)

    def _leave(self, key: Hashable) -> None:
        self._lines[key].members -= 1
        if not self._lines[key].members:
            del self._lines[key]

    def _busy(self) -> GatewayError:
        return GatewayError(
            Code.SERVER_BUSY, f"{self._crowded} Wait 5 seconds and try again.", cause=Cause.NO_SESSION_FREE
        )
