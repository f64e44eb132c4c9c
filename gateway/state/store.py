"""The store: what calls remember of each other. It is SQLite in --state-dir, or Redis at --state-url for replicas.

Rules:
- It holds no mail and no readable secret. A name that comes from a user goes through `digest` first, and anything
  made from a password goes through `password_digest`.
- It never forgets a value early. When it is full, stalled or out of reach, it raises `StoreDown`.
- A value that was set, swapped or deleted is on the embedded store's disk when the call returns. Counters and windows
  outlive the process, but perhaps not a power cut.
- A `section` is for what strangers can fill, or what a call can do without. It has room of its own, forgets its
  oldest entries when full, and never raises.
"""

import hmac
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple


class StoreDown(Exception):
    """The store failed. A write that raised this may have been made, or may yet be.

    `reason` and `remedy` are our own words, safe to log and to show. `holds_up` says which commands would only wait
    in vain until the store is back.
    """

    def __init__(self, reason: str, remedy: str, holds_up: Literal["nothing", "writes", "all"] = "nothing") -> None:
        super().__init__(reason)
        self.reason, self.remedy, self.holds_up = reason, remedy, holds_up


class Tally(NamedTuple):
    total: int
    seconds_left: float


class Entries(ABC):
    """Values, counters and moving windows that expire. Times to live are in seconds."""

    @abstractmethod
    async def get(self, key: str) -> str | None: ...

    @abstractmethod
    async def set(self, key: str, value: str, ttl: float) -> None: ...

    @abstractmethod
    async def add(self, key: str, value: str, ttl: float) -> bool:
        """Set the key if it is absent, in one step. True if this call set it."""

    @abstractmethod
    async def swap(self, key: str, old: str, new: str, ttl: float) -> bool:
        """Set the key if it still holds `old`, in one step. True if this call set it."""

    @abstractmethod
    async def take(self, key: str) -> str | None:
        """Delete the key and return what it held, in one step: of several callers, one gets it."""

    async def delete(self, key: str) -> None:
        await self.take(key)

    @abstractmethod
    async def count(self, key: str, change: int, ttl: int) -> Tally:
        """Change a counter. It lasts `ttl` from its first count, or until it is back at zero."""

    @abstractmethod
    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        """Spend all of `amount` or none, so that no stretch of `seconds` ever holds more than `limit`."""

    @abstractmethod
    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        """How many of the `newest` units were spent in the last `seconds`, and when the oldest of them comes back."""


class Store(Entries):
    @abstractmethod
    def digest(self, *parts: object) -> str:
        """A keyed hash of strings, bytes and numbers, the same in every process and after a restart.

        The embedded store keeps this key in its folder, so whoever reads the folder can test a guess at the parts.
        """

    @abstractmethod
    def password_digest(self, *parts: object) -> str:
        """As `digest`, under a key that the gateway never writes down.

        With the embedded store, that key is made anew at each start, so these digests do not outlive the server.
        """

    @abstractmethod
    def section(self, name: str, *, brief: bool = False) -> Entries:
        """A named part of the store that never raises, and forgets its oldest entries when full.

        What is `brief` need not outlive a restart, so a lone server keeps it in memory.
        """

    def apart(self, name: str) -> "Store":
        """The same store, for entries that strangers can add but that must not be forgotten.

        On the embedded store they have a bound of their own, past which only they are refused. Redis has no bound
        but its server's memory.
        """
        return self

    @abstractmethod
    async def ping(self) -> None:
        """Try a write. Raises StoreDown."""

    @abstractmethod
    async def close(self) -> None: ...


def keyed_hash(key: bytes, parts: tuple[object, ...]) -> str:
    return hmac.digest(key, ascii(parts).encode(), "sha256")[:20].hex()
