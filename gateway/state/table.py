"""A dictionary whose entries expire, and whose size is bounded."""

import time
from collections import OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")

MAX_ENTRIES = 50_000


class Table(Generic[V]):
    """Values by key, each with a time to live. When full, it drops the entry that was written longest ago."""

    def __init__(self, *, size: int = MAX_ENTRIES) -> None:
        self._size = size
        self._entries: OrderedDict[str, tuple[V, float]] = OrderedDict()

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry and entry[1] > time.monotonic() else None

    def seconds_left(self, key: str) -> float:
        entry = self._entries.get(key)
        return max(0.0, entry[1] - time.monotonic()) if entry else 0.0

    def put(self, key: str, value: V, ttl: float) -> None:
        now = time.monotonic()
        self._entries.pop(key, None)
        while self._entries and (len(self._entries) >= self._size or next(iter(self._entries.values()))[1] <= now):
            self._entries.popitem(last=False)
        self._entries[key] = value, now + ttl

    def delete(self, key: str) -> None:
        self._entries.pop(key, None)
