"""A section of the store in this process's memory."""

import bisect
import time

from gateway.state.store import Entries, Tally
from gateway.state.table import Table


class MemorySection(Entries):
    """Entries in bounded tables. The memory storage of `limits` would have no bound."""

    def __init__(self) -> None:
        self._values: Table[str] = Table()
        self._windows: Table[list[float]] = Table()

    async def get(self, key: str) -> str | None:
        return self._values.get(key)

    async def set(self, key: str, value: str, ttl: float) -> None:
        self._values.put(key, value, ttl)

    async def add(self, key: str, value: str, ttl: float) -> bool:
        if absent := self._values.get(key) is None:
            self._values.put(key, value, ttl)
        return absent

    async def swap(self, key: str, old: str, new: str, ttl: float) -> bool:
        if unchanged := self._values.get(key) == old:
            self._values.put(key, new, ttl)
        return unchanged

    async def take(self, key: str) -> str | None:
        value = self._values.get(key)
        self._values.delete(key)
        return value

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        total = int(self._values.get(key) or 0) + change
        if total <= 0:
            self._values.delete(key)
            return Tally(0, 0)
        seconds_left = self._values.seconds_left(key) or ttl
        self._values.put(key, str(total), seconds_left)
        return Tally(total, seconds_left)

    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        returns = self._window(key)
        if len(returns) + amount > limit:
            return False
        self._windows.put(key, returns, seconds)
        returns.extend([time.monotonic() + seconds] * amount)
        return True

    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        returns = self._window(key)[-newest:]
        return Tally(len(returns), returns[0] - time.monotonic() if returns else 0)

    def _window(self, key: str) -> list[float]:
        """When each spent unit comes back, soonest first."""
        returns = self._windows.get(key) or []
        del returns[: bisect.bisect(returns, time.monotonic())]
        return returns
