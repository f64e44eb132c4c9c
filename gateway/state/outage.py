"""What both stores do when they fail: say so once, spare later calls the wait, and keep the sections going."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import TypeVar

from gateway.monitoring.metrics import Metrics
from gateway.state.memory import MemorySection
from gateway.state.store import Entries, StoreDown, Tally

T = TypeVar("T")
log = logging.getLogger(__name__)

_PROBE_SECONDS = 0.5


class Breaker:
    """A circuit breaker. After a stall, commands fail at once until `probe` succeeds in the background."""

    def __init__(self, probe: Callable[[], Awaitable[object]], metrics: Metrics) -> None:
        self._probe, self._metrics = probe, metrics
        self._failure: StoreDown | None = None
        self._probing: asyncio.Task[None] | None = None

    async def run(self, command: Callable[[], Awaitable[T]], *, writes: bool) -> T:
        try:
            if (last := self._failure) and (last.holds_up == "all" or (writes and last.holds_up == "writes")):
                raise StoreDown(last.reason, last.remedy, last.holds_up)
            return await command()
        except StoreDown as failure:
            self._metrics.store_failed()
            if self._failure is None:
                fields = {"reason": failure.reason, "remedy": failure.remedy}
                log.error("The state store is down: sending refuses", extra={"fields": fields})
                self._probing = asyncio.create_task(self._await_return(), context=Context())
            self._failure = failure
            raise

    def close(self) -> None:
        if self._probing:
            self._probing.cancel()

    async def _await_return(self) -> None:
        while self._failure:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(StoreDown):
                await self._probe()
                self._failure = None
        log.info("The state store is back")


class SectionWithStandIn(Entries):
    """A section of a store, for which this process's memory stands in while the store is down."""

    def __init__(self, stored: Entries) -> None:
        self._stored, self._stand_in = stored, MemorySection()

    async def get(self, key: str) -> str | None:
        # A store that is full or locked still answers, but lacks what was written meanwhile.
        return await self._run(lambda entries: entries.get(key)) or await self._stand_in.get(key)

    async def set(self, key: str, value: str, ttl: float) -> None:
        await self._run(lambda entries: entries.set(key, value, ttl))

    async def add(self, key: str, value: str, ttl: float) -> bool:
        return await self._run(lambda entries: entries.add(key, value, ttl))

    async def swap(self, key: str, old: str, new: str, ttl: float) -> bool:
        return await self._run(lambda entries: entries.swap(key, old, new, ttl))

    async def take(self, key: str) -> str | None:
        meanwhile = await self._stand_in.take(key)
        return await self._run(lambda entries: entries.take(key)) or meanwhile

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        return await self._run(lambda entries: entries.count(key, change, ttl))

    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        return await self._run(lambda entries: entries.spend(key, amount, limit, seconds))

    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        return await self._run(lambda entries: entries.spent(key, newest, seconds))

    async def _run(self, command: Callable[[Entries], Awaitable[T]]) -> T:
        try:
            return await command(self._stored)
        except StoreDown:
            return await command(self._stand_in)
