"""A dictionary whose entries expire, and whose size is bounded."""

import time
from collections import OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")

_MAX_ENTRIES = 50_000


class TableFull(Exception):
    pass


class Table(Generic[V]):
    """When full, a table that `forgets` drops the entry written longest ago. Any other refuses the new one."""

    def __init__(self, *, forgets: bool = True, size: int = _MAX_ENTRIES) -> None:
        self._forgets = forgets
        self._size = size
        self._entries: OrderedDict[str, tuple[V, float]] = OrderedDict()
        self._next_sweep = 0.0

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry and entry[1] > time.monotonic() else None

    def seconds_left(self, key: str) -> float:
        entry = self._entries.get(key)
        return max(0.0, entry[1] - time.monotonic()) if entry else 0.0

    def put(self, key: str, value: V, ttl: float) -> None:
        now = time.monotonic()
        if self._entries.pop(key, None) is None:
            self._make_room(now)
        self._entries[key] = value, now + ttl

    def delete(self, key: str) -> None:
        self._entries.pop(key, None)

    def _make_room(self, now: float) -> None:
        while self._entries and next(iter(self._entries.values()))[1] <= now:
            self._entries.popitem(last=False)
        if len(self._entries) < self._size:
            return
        if self._forgets:
            self._entries.popitem(last=False)
            return
        if now >= self._next_sweep:  # short-lived entries may have expired behind a long-lived one
            self._next_sweep = now + 10
            self._entries = OrderedDict(item for item in self._entries.items() if item[1][1] > now)
        if len(self._entries) >= self._size:
            raise TableFull
