"""SQLite and Redis keep the same promises, and memory those of a section."""

import asyncio
import contextlib
import signal
import sqlite3
import stat

import pytest

from gateway.monitoring.metrics import Metrics
from gateway.secret import Secret
from gateway.state import sqlite_store
from gateway.state.memory import MemorySection
from gateway.state.redis_store import RedisStore
from gateway.state.sqlite_store import SqliteStore
from gateway.state.store import StoreDown
from tests.company.support import at_once

KEY = Secret("a key")


def embedded(folder, run_key=KEY):
    return SqliteStore(folder, run_key, Metrics())


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return embedded(tmp_path)
    return RedisStore(request.getfixturevalue("redis").url, KEY, Metrics())


@pytest.fixture
def small_rooms(monkeypatch):
    monkeypatch.setattr(sqlite_store, "MAX_ENTRIES", 5)
    monkeypatch.setattr(sqlite_store, "_SWEEP_SECONDS", 0)


def run(store, steps):
    async def main():
        try:
            await steps()
        finally:
            await store.close()

    asyncio.run(main())


async def until_back(store):
    while await asyncio.gather(store.ping(), return_exceptions=True) != [None]:  # noqa: ASYNC110
        await asyncio.sleep(0.1)


async def values_counters_and_windows(entries):
    assert sum(await asyncio.gather(*(entries.add("k", "first", 60) for _ in range(50)))) == 1
    assert sum(await asyncio.gather(*(entries.swap("k", "first", "second", 60) for _ in range(9)))) == 1
    assert await entries.get("k") == "second"
    assert [taken for taken in await asyncio.gather(*(entries.take("k") for _ in range(9))) if taken] == ["second"]
    await entries.set("brief", "v", 0.05)
    assert await entries.spend("short", 1, 1, 1)
    await asyncio.sleep(1.05)
    assert [await entries.get(key) for key in ("k", "brief")] == [None, None]
    assert not await entries.swap("brief", "v", "w", 60) and await entries.add("brief", "again", 60)
    assert await entries.spend("short", 1, 1, 1)

    assert [(await entries.count("c", change, 60)).total for change in (0, 1, 1, 0, -1, -1, -1)] == [
        0,
        1,
        2,
        2,
        1,
        0,
        0,
    ]

    assert [await entries.spend("w", amount, 10, 60) for amount in (6, 5, 4, 1)] == [True, False, True, False]
    total, seconds_left = await entries.spent("w", 10, 60)
    assert total == 10 and 0 < seconds_left <= 60
    assert (await entries.spent("w", 5, 60)).total == 5


def test_values_counters_and_windows(store):
    async def steps():
        await asyncio.gather(*map(values_counters_and_windows, (store, store.section("other"), MemorySection())))

    run(store, steps)


def test_a_store_that_hangs_is_waited_for_once_and_found_again(redis):
    store = RedisStore(redis.url, KEY, Metrics())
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
        await until_back(store)
        assert await store.get("k") == "v"

    run(store, steps)


def test_a_locked_database_still_answers_reads_and_is_waited_for_once(tmp_path):
    store = embedded(tmp_path)
    section = store.section("calls")

    async def steps():
        await store.set("k", "v", 60)
        with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite3")) as other:
            other.execute("BEGIN IMMEDIATE")
            write = asyncio.create_task(store.set("k", "w", 60))
            assert await store.get("k") == "v" and not write.done()
            with pytest.raises(StoreDown, match="locked"):
                await write
            with pytest.raises(StoreDown):
                store.set("k", "w", 60).send(None)
            await section.set("meanwhile", "kept", 60)
            assert [await store.get("k"), await section.get("meanwhile")] == ["v", "kept"]
        await until_back(store)

    run(store, steps)


def test_junk_fills_only_its_own_room(tmp_path, small_rooms):
    store = embedded(tmp_path)
    junk, strangers = store.section("rejected"), store.apart("strangers")

    async def steps():
        for number in range(9):
            await junk.set(str(number), "x", 60)
            await store.set(f"own {number}", "x", 60)
        assert [await junk.get("0"), await junk.get("8"), await store.get("own 0")] == [None, "x", "x"]
        for number in range(5):
            await strangers.set(str(number), "x", 60)
        with pytest.raises(StoreDown, match="full"):
            await strangers.add("one more", "x", 60)
        await strangers.set("0", "changed", 60)
        assert await store.add("one more", "x", 60) and await store.get("0") == "changed"

    run(store, steps)


def test_the_folder_is_private_and_a_later_run_finds_all_but_the_passwords(tmp_path):
    folder = tmp_path / "state"
    first, later = embedded(folder), embedded(folder, Secret("another run"))

    async def steps():
        await first.set(first.digest("a", "b"), "v", 60)
        assert await later.get(later.digest("a", "b")) == "v"
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
        await later.close()

    run(first, steps)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert first.password_digest("hunter2") not in (later.password_digest("hunter2"), first.digest("hunter2"))
    assert len({first.digest("a", "b"), first.digest("ab"), embedded(tmp_path / "other").digest("a", "b")}) == 3


def test_many_open_a_new_folder_at_once(tmp_path):
    def first_write(_):
        store, results = embedded(tmp_path / "new" / "state"), []

        async def steps():
            results.append(await store.add(store.digest("a"), "v", 60))

        run(store, steps)
        return results[0]

    assert sorted(at_once(first_write, range(12))) == [False] * 11 + [True]


def test_a_database_that_is_newer_or_damaged_is_named_and_left_alone(tmp_path):
    file = tmp_path / "state.sqlite3"
    with contextlib.closing(sqlite3.connect(file)) as newer:
        newer.execute("PRAGMA user_version = 2")
    for content, reason in ((file.read_bytes(), "newer release"), (b"not a database" * 100, "damaged")):
        file.write_bytes(content)
        store = embedded(tmp_path)
        with pytest.raises(StoreDown, match=reason):
            run(store, store.ping)
        assert file.read_bytes() == content
