"""What calls remember of each other: in this process, or with --state-url in Redis for every replica.

- It holds no mail and no secret. Whatever comes from a user goes through `digest` first.
- The store itself never forgets a value early: when it is full or out of reach, it raises `StoreDown`.
- A `section` is for what strangers can fill, or what a call can do without. It has room of its own, forgets its
  oldest entries when full, and never raises.
- What is `apart` keeps the store's promises, but filling it fills nothing else.
"""

import bisect
import hmac
import secrets
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from gateway.secret import Secret
from gateway.state.table import Table, TableFull


class StoreDown(Exception):
    """The store cannot be reached, or is full. A write that raised this may have been made."""


class Tally(NamedTuple):
    total: int
    seconds_left: float


class Store(ABC):
    """Times to live are in seconds."""

    def __init__(self, key: Secret | None) -> None:
        self._hash_key = key.value.encode() if key else secrets.token_bytes(32)

    def digest(self, *parts: object) -> str:
        """A keyed hash of strings, bytes and numbers. Without MAIL_STATE_KEY, no guess can be tested against it."""
        return hmac.digest(self._hash_key, ascii(parts).encode(), "sha256")[:20].hex()

    @abstractmethod
    def section(self, name: str) -> "Store": ...

    def apart(self) -> "Store":
        """A shared store has no bound but its server's memory, so it is not divided."""
        return self

    @abstractmethod
    async def get(self, key: str) -> str | None: ...

    @abstractmethod
    async def set(self, key: str, value: str, ttl: float) -> None: ...

    @abstractmethod
    async def add(self, key: str, value: str, ttl: float) -> bool:
        """Set the key if it is absent, in one step. True if this call set it."""

    @abstractmethod
    async def delete(self, key: str) -> None: ...

    @abstractmethod
    async def count(self, key: str, change: int, ttl: int) -> Tally:
        """Change a counter. It lasts `ttl` from its first count, or until it is back at zero."""

    @abstractmethod
    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        """Spend all of `amount` or none, so that no stretch of `seconds` ever holds more than `limit`."""

    @abstractmethod
    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        """How many of the `newest` units were spent in the last `seconds`, and when the oldest of them comes back."""

    @abstractmethod
    async def ping(self) -> None:
        """Raises StoreDown, with the reason."""

    @abstractmethod
    async def close(self) -> None: ...


class MemoryStore(Store):
    """The memory storage of `limits` has no bound, and starts a thread job for every key on every hit."""

    def __init__(self, key: Secret | None = None, *, forgets: bool = False) -> None:
        super().__init__(key)
        self._values: Table[str] = Table(forgets=forgets)
        self._windows: Table[list[float]] = Table()  # refusing new ones would let strangers stop all sending

    def section(self, name: str) -> Store:
        return MemoryStore(forgets=True)

    def apart(self) -> Store:
        return MemoryStore()

    async def get(self, key: str) -> str | None:
        return self._values.get(key)

    async def set(self, key: str, value: str, ttl: float) -> None:
        try:
            self._values.put(key, value, ttl)
        except TableFull:
            raise StoreDown("the store in memory is full") from None

    async def add(self, key: str, value: str, ttl: float) -> bool:
        absent = self._values.get(key) is None
        if absent:
            await self.set(key, value, ttl)
        return absent

    async def delete(self, key: str) -> None:
        self._values.delete(key)

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        total = int(self._values.get(key) or 0) + change
        if total <= 0:
            self._values.delete(key)
            return Tally(0, 0)
        seconds_left = self._values.seconds_left(key) or ttl
        await self.set(key, str(total), seconds_left)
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

    async def ping(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def _window(self, key: str) -> list[float]:
        """When each spent unit comes back, soonest first."""
        returns = self._windows.get(key) or []
        del returns[: bisect.bisect(returns, time.monotonic())]
        return returns
