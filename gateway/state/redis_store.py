"""The store in Redis or Valkey.

No command is ever repeated, since the first may have arrived. After a failure every command fails at once, until a
probe in the background finds the server again: an outage costs calls no waiting.
"""

import asyncio
import copy
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from limits.aio.storage import RedisStorage
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from gateway.errors import ConfigError
from gateway.monitoring.metrics import Metrics
from gateway.secret import Secret
from gateway.state.store import MemoryStore, Store, StoreDown, Tally

T = TypeVar("T")
log = logging.getLogger(__name__)

_PREFIX = "mail-gateway"
_TIMEOUT_SECONDS = 2
_PROBE_SECONDS = 0.5
_COUNT = """
local total = redis.call('incrby', KEYS[1], ARGV[1])
if total <= 0 then redis.call('del', KEYS[1]) return {0, 0} end
if redis.call('ttl', KEYS[1]) < 0 then redis.call('expire', KEYS[1], ARGV[2]) end
return {total, redis.call('ttl', KEYS[1])}
"""


class _Link:
    """The connections, and whether the server is known to be down."""

    def __init__(self, url: str, metrics: Metrics) -> None:
        try:
            self.pool = BlockingConnectionPool.from_url(
                re.sub(r"(?i)^(redis|valkey)(s?)", lambda scheme: f"redis{scheme[2].lower()}", url),
                max_connections=32,
                decode_responses=True,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise ConfigError("--state-url: expected redis://host:port/0, rediss://... or unix:///path.") from None
        self.redis: Any = Redis(connection_pool=self.pool)
        self._metrics = metrics
        self._probe: asyncio.Task[None] | None = None
        self._reason = ""

    async def run(self, command: Callable[[], Awaitable[T]]) -> T:
        try:
            if self._probe:
                raise StoreDown(self._reason)
            return await self._try(command)
        except StoreDown:
            self._metrics.store_failed()
            if not self._probe:
                log.error("The state store is down: sending refuses", extra={"fields": {"reason": self._reason}})
                self._probe = asyncio.create_task(self._await_return())
            raise

    async def close(self) -> None:
        if self._probe:
            self._probe.cancel()
        with suppress(StoreDown):
            await self._try(self.pool.disconnect)

    async def _try(self, command: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await command()
        except (exceptions.RedisError, OSError) as error:
            self._reason = _reason(error)
            raise StoreDown(self._reason) from None

    async def _await_return(self) -> None:
        while self._probe:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(StoreDown):
                await self._try(lambda: self.pool.disconnect(inuse_connections=False))
                await self._try(self.write_probe)
                self._probe = None
        log.info("The state store is back")

    async def write_probe(self) -> None:
        """A server that is full or read-only still answers PING."""
        await self.redis.set(f"{_PREFIX}:probe", "", ex=1)


def _reason(error: Exception) -> str:
    """Our own words: the library's may repeat the URL."""
    if isinstance(error, exceptions.AuthenticationError):
        return "it rejected the password in --state-url"
    if isinstance(error, exceptions.ResponseError):
        return "it refused a command: it may be full or read-only"
    return "it did not answer in time" if isinstance(error, TimeoutError) else "it cannot be reached"


class RedisStore(Store):
    def __init__(self, url: str, key: Secret | None, metrics: Metrics) -> None:
        super().__init__(key)
        self._link = _Link(url, metrics)
        self._redis = self._link.redis
        self._count = self._redis.register_script(_COUNT)
        shared_pool: dict[str, Any] = {"connection_pool": self._link.pool}
        self._windows = RedisStorage("async+redis://", implementation="redispy", key_prefix=_PREFIX, **shared_pool)
        self._section = "state"
        self._stand_in: Store | None = None  # a section's own memory, for while the server is down

    def section(self, name: str) -> Store:
        section = copy.copy(self)
        section._section, section._stand_in = name, MemoryStore(forgets=True)
        return section

    async def get(self, key: str) -> str | None:
        return await self._run(lambda: self._redis.get(self._name(key)), lambda memory: memory.get(key))

    async def set(self, key: str, value: str, ttl: float) -> None:
        await self._run(
            lambda: self._redis.set(self._name(key), value, px=math.ceil(ttl * 1000)),
            lambda memory: memory.set(key, value, ttl),
        )

    async def add(self, key: str, value: str, ttl: float) -> bool:
        added = await self._run(
            lambda: self._redis.set(self._name(key), value, px=math.ceil(ttl * 1000), nx=True),
            lambda memory: memory.add(key, value, ttl),
        )
        return bool(added)

    async def delete(self, key: str) -> None:
        await self._run(lambda: self._redis.delete(self._name(key)), lambda memory: memory.delete(key))

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        tally = await self._run(
            lambda: self._count([self._name(key)], [change, ttl]), lambda memory: memory.count(key, change, ttl)
        )
        return Tally(*tally)

    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        return await self._run(
            lambda: self._windows.acquire_entry(f"{self._section}:{key}", limit, seconds, amount),
            lambda memory: memory.spend(key, amount, limit, seconds),
        )

    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        async def ask() -> Tally:
            oldest, total = await self._windows.get_moving_window(f"{self._section}:{key}", newest, seconds)
            return Tally(total, oldest + seconds - time.time() if total else 0)

        return await self._run(ask, lambda memory: memory.spent(key, newest, seconds))

    async def ping(self) -> None:
        await self._link.run(self._link.write_probe)

    async def close(self) -> None:
        await self._link.close()

    async def _run(self, command: Callable[[], Awaitable[T]], instead: Callable[[Store], Awaitable[T]]) -> T:
        try:
            return await self._link.run(command)
        except StoreDown:
            if self._stand_in is None:
                raise
            return await instead(self._stand_in)

    def _name(self, key: str) -> str:
        return f"{_PREFIX}:{self._section}:{key}"
