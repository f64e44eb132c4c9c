"""The store in Redis or Valkey, for replicas. No command is ever repeated, since the first may have arrived."""

import asyncio
import copy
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
from gateway.state.outage import Breaker, SectionWithStandIn
from gateway.state.store import Entries, Store, StoreDown, Tally, keyed_hash

T = TypeVar("T")

_PREFIX = "mail-gateway"
_TIMEOUT_SECONDS = 2
_COUNT = """
local total = redis.call('incrby', KEYS[1], ARGV[1])
if total <= 0 then redis.call('del', KEYS[1]) return {0, 0} end
if redis.call('ttl', KEYS[1]) < 0 then redis.call('expire', KEYS[1], ARGV[2]) end
return {total, redis.call('ttl', KEYS[1])}
"""
_SWAP = """
if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('set', KEYS[1], ARGV[2], 'px', ARGV[3])
return 1
"""
_TAKE = """
local value = redis.call('get', KEYS[1])
redis.call('del', KEYS[1])
return value
"""  # GETDEL needs Redis 6.2


class RedisStore(Store):
    def __init__(self, url: str, key: Secret, metrics: Metrics) -> None:
        try:
            self._pool = BlockingConnectionPool.from_url(
                re.sub(r"(?i)^(redis|valkey)(s?)", lambda scheme: f"redis{scheme[2].lower()}", url),
                max_connections=32,
                decode_responses=True,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise ConfigError("--state-url: expected redis://host:port/0, rediss://... or unix:///path.") from None
        self._key = key.value.encode()
        self._redis: Any = Redis(connection_pool=self._pool)
        self._breaker = Breaker(self._reconnect, metrics)
        shared_pool: dict[str, Any] = {"connection_pool": self._pool}
        self._windows = RedisStorage("async+redis://", implementation="redispy", key_prefix=_PREFIX, **shared_pool)
        self._section = "state"

    def digest(self, *parts: object) -> str:
        return keyed_hash(self._key, parts)

    def password_digest(self, *parts: object) -> str:
        return self.digest(*parts)  # MAIL_STATE_KEY never reaches Redis

    def section(self, name: str, *, brief: bool = False) -> Entries:
        section = copy.copy(self)
        section._section = name
        return SectionWithStandIn(section)

    async def get(self, key: str) -> str | None:
        value: str | None = await self._run(lambda: self._redis.get(self._name(key)), writes=False)
        return value

    async def set(self, key: str, value: str, ttl: float) -> None:
        await self._run(lambda: self._redis.set(self._name(key), value, px=_milliseconds(ttl)))

    async def add(self, key: str, value: str, ttl: float) -> bool:
        return bool(await self._run(lambda: self._redis.set(self._name(key), value, px=_milliseconds(ttl), nx=True)))

    async def swap(self, key: str, old: str, new: str, ttl: float) -> bool:
        return bool(await self._script(_SWAP, key, old, new, _milliseconds(ttl)))

    async def take(self, key: str) -> str | None:
        value: str | None = await self._script(_TAKE, key)
        return value

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        return Tally(*await self._script(_COUNT, key, change, ttl))

    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        return await self._run(lambda: self._windows.acquire_entry(f"{self._section}:{key}", limit, seconds, amount))

    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        name = f"{self._section}:{key}"
        oldest, total = await self._run(lambda: self._windows.get_moving_window(name, newest, seconds), writes=False)
        return Tally(total, oldest + seconds - time.time() if total else 0)

    async def ping(self) -> None:
        await self._run(self._write_probe)

    async def close(self) -> None:
        self._breaker.close()
        with suppress(StoreDown):
            await _in_time(self._pool.disconnect)

    async def _script(self, script: str, key: str, *arguments: object) -> Any:
        return await self._run(lambda: self._redis.eval(script, 1, self._name(key), *arguments))

    async def _run(self, command: Callable[[], Awaitable[T]], *, writes: bool = True) -> T:
        return await self._breaker.run(lambda: _in_time(command), writes=writes)

    async def _reconnect(self) -> None:
        await _in_time(lambda: self._pool.disconnect(inuse_connections=False))
        await _in_time(self._write_probe)

    async def _write_probe(self) -> None:
        """Write a short-lived key. A server that is full or read-only would still answer PING."""
        await self._redis.set(f"{_PREFIX}:probe", "", ex=1)

    def _name(self, key: str) -> str:
        return f"{_PREFIX}:{self._section}:{key}"


def _milliseconds(ttl: float) -> int:
    return max(1, math.ceil(ttl * 1000))


async def _in_time(command: Callable[[], Awaitable[T]]) -> T:
    """Run one command. A failure is told in our own words, since the library's may repeat the URL."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await command()
    except exceptions.AuthenticationError:
        raise StoreDown("it rejected the password", "Correct the password in --state-url.", "all") from None
    except exceptions.ResponseError:
        raise StoreDown("it refused a command", "Check that the server is neither full nor read-only.") from None
    except (exceptions.RedisError, OSError) as error:
        reason = "it did not answer in time" if isinstance(error, TimeoutError) else "it cannot be reached"
        raise StoreDown(reason, "Check --state-url, and that the server runs.", "all") from None
