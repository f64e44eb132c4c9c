"""Memory and Redis keep the same promises."""

import asyncio
import signal

import pytest

from gateway.monitoring.metrics import Metrics
from gateway.secret import Secret
from gateway.state.redis_store import RedisStore
from gateway.state.store import MemoryStore, StoreDown
from gateway.state.table import Table, TableFull


@pytest.fixture(params=["memory", "redis"])
def store(request):
    if request.param == "memory":
        return MemoryStore()
    return RedisStore(request.getfixturevalue("redis").url, None, Metrics())


def run(store, steps):
    async def main():
        try:
            await steps()
        finally:
            await store.close()

    asyncio.run(main())


def test_values_counters_and_windows(store):
    async def steps():
        assert sum(await asyncio.gather(*(store.add("k", "first", 60) for _ in range(50)))) == 1
        assert await store.get("k") == "first" and await store.section("other").get("k") is None
        await store.delete("k")
        await store.set("brief", "v", 0.05)
        await asyncio.sleep(0.1)
        assert [await store.get(key) for key in ("k", "brief")] == [None, None]

        assert [(await store.count("c", change, 60)).total for change in (0, 1, 1, -1, -1, -1)] == [0, 1, 2, 1, 0, 0]

        assert [await store.spend("w", amount, 10, 60) for amount in (6, 5, 4, 1)] == [True, False, True, False]
        total, seconds_left = await store.spent("w", 10, 60)
        assert total == 10 and 0 < seconds_left <= 60
        assert await store.spend("short", 1, 1, 1) and not await store.spend("short", 1, 1, 1)
        await asyncio.sleep(1.05)
        assert await store.spend("short", 1, 1, 1)

    run(store, steps)


def test_a_store_that_hangs_is_waited_for_once_and_found_again(redis):
    store = RedisStore(redis.url, None, Metrics())
    section = store.section("calls")

    async def steps():
        await store.set("k", "v", 60)
        redis.process.send_signal(signal.SIGSTOP)
        with pytest.raises(StoreDown, match="in time"):
            await store.get("k")
        with pytest.raises(StoreDown):
            store.get("k").send(None)  # it fails without ever suspending
        assert [await section.spend("w", 1, 1, 60) for _ in range(2)] == [True, False]
        redis.process.send_signal(signal.SIGCONT)
        while True:
            await asyncio.sleep(0.1)
            if await asyncio.gather(store.get("k"), return_exceptions=True) == ["v"]:
                return

    run(store, steps)


def test_junk_fills_only_its_own_section():
    store = MemoryStore()
    junk = store.section("rejected")

    async def steps():
        await store.set("ledger", "sent", 60)
        for number in range(50_001):
            await junk.set(str(number), "x", 60)
        assert [await junk.get("0"), await junk.get("50000"), await store.get("ledger")] == [None, "x", "sent"]

    run(store, steps)


def test_a_table_that_may_not_forget_refuses_when_full():
    table = Table(forgets=False, size=2)
    table.put("long", 1, 60)
    table.put("expired", 2, 0)
    table.put("third", 3, 60)
    table.put("long", 4, 60)
    with pytest.raises(TableFull):
        table.put("fourth", 5, 60)
    assert [table.get("long"), table.get("third")] == [4, 3]


def test_a_digest_depends_on_the_key_and_on_where_parts_end():
    one, same, other = (MemoryStore(Secret(key)) for key in ("one", "one", "other"))
    assert one.digest("a", "b") == same.digest("a", "b")
    assert len({one.digest("a", "b"), other.digest("a", "b"), one.digest("ab"), MemoryStore().digest("a", "b")}) == 4
