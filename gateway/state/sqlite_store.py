"""The embedded store: SQLite in --state-dir, shared by all the processes of one machine that name that folder.

What every call does is a single statement, so that no process holds the write lock while it waits for Python.
"""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from gateway.monitoring.metrics import Metrics
from gateway.secret import Secret
from gateway.state.database import Database, transaction
from gateway.state.memory import MemorySection
from gateway.state.outage import Breaker, SectionWithStandIn
from gateway.state.store import Entries, Store, StoreDown, Tally, keyed_hash
from gateway.state.table import MAX_ENTRIES

T = TypeVar("T")

_SWEEP_SECONDS = 10
_SWEPT_AT_ONCE = 20_000  # rows; more would hold the write lock for too long
_FLEETING_SECONDS = 10  # over before a machine could start again, so not worth waiting for the disk
_LIVE = "section = ? AND key = ? AND expires > ?"


@dataclass(slots=True)
class _Rooms:
    """Which bounded rooms this process writes to, and which of those were full at the last sweep."""

    forgetting: set[str] = field(default_factory=set)
    refusing: set[str] = field(default_factory=set)
    full: set[str] = field(default_factory=set)
    next_sweep: float = 0


class SqliteStore(Store):
    def __init__(self, folder: Path, run_key: Secret, metrics: Metrics, *, alone: bool = False) -> None:
        """`alone` says that no other process serves the same callers."""
        self._database = Database(folder)
        self._run_key = run_key.value.encode()
        self._alone = alone
        self._breaker = Breaker(lambda: self._database.run(_probe, writes=True), metrics)
        self._rooms = _Rooms()
        self._section = self._room = ""

    def digest(self, *parts: object) -> str:
        return keyed_hash(self._database.key, parts)

    def password_digest(self, *parts: object) -> str:
        return keyed_hash(self._run_key, parts)

    def section(self, name: str, *, brief: bool = False) -> Entries:
        if brief and self._alone:
            return MemorySection()
        section = copy.copy(self)
        section._section = section._room = name
        self._rooms.forgetting.add(name)
        return SectionWithStandIn(section)

    def apart(self, name: str) -> Store:
        apart = copy.copy(self)
        apart._room = f"apart:{name}"
        self._rooms.refusing.add(apart._room)
        return apart

    async def get(self, key: str) -> str | None:
        return await self._read(lambda db: self._value(db, key))

    async def set(self, key: str, value: str, ttl: float) -> None:
        await self._write(lambda db: self._put(db, key, value, time.time() + ttl))

    async def add(self, key: str, value: str, ttl: float) -> bool:
        return await self._write(
            lambda db: self._put(db, key, value, time.time() + ttl, replace=False), synced=ttl > _FLEETING_SECONDS
        )

    async def swap(self, key: str, old: str, new: str, ttl: float) -> bool:
        def operation(db: Connection) -> bool:
            statement = f"UPDATE entries SET value = ?, expires = ? WHERE {_LIVE} AND value = ?"
            return db.execute(statement, (new, time.time() + ttl, *self._live(key), old)).rowcount == 1

        return await self._write(operation)

    async def take(self, key: str) -> str | None:
        def operation(db: Connection) -> str | None:
            with transaction(db):
                value = self._value(db, key)
                self._remove(db, key)
            return value

        return await self._write(operation)

    async def count(self, key: str, change: int, ttl: int) -> Tally:
        def tally(db: Connection) -> Tally:
            row = db.execute(f"SELECT value, expires FROM entries WHERE {_LIVE}", self._live(key)).fetchone()
            return Tally(int(row[0]), row[1] - time.time()) if row else Tally(0, 0)

        def operation(db: Connection) -> Tally:
            with transaction(db):
                before = tally(db)
                if before.total + change <= 0:
                    self._remove(db, key)
                    return Tally(0, 0)
                after = Tally(before.total + change, before.seconds_left or ttl)
                self._put(db, key, str(after.total), time.time() + after.seconds_left)
            return after

        return await (self._write(operation, synced=False) if change else self._read(tally))

    async def spend(self, key: str, amount: int, limit: int, seconds: int) -> bool:
        def operation(db: Connection) -> bool:
            spent = f"SELECT total(amount) FROM spending WHERE {_LIVE}"
            row = (self._section, key, amount, time.time() + seconds)
            statement = f"INSERT INTO spending SELECT ?, ?, ?, ? WHERE ({spent}) <= ?"
            return db.execute(statement, (*row, *self._live(key), float(limit - amount))).rowcount == 1

        return await self._write(operation, synced=False)

    async def spent(self, key: str, newest: int, seconds: int) -> Tally:
        def operation(db: Connection) -> Tally:
            tally = Tally(0, 0)
            statement = f"SELECT amount, expires FROM spending WHERE {_LIVE} ORDER BY expires DESC"
            for amount, expires in db.execute(statement, self._live(key)).fetchall():
                if tally.total < newest:
                    tally = Tally(min(newest, tally.total + amount), expires - time.time())
            return tally

        return await self._read(operation)

    async def ping(self) -> None:
        await self._write(_probe, synced=False)

    async def close(self) -> None:
        self._breaker.close()
        self._database.close()

    async def _read(self, operation: Callable[[Connection], T]) -> T:
        return await self._breaker.run(lambda: self._database.run(operation, writes=False), writes=False)

    async def _write(self, operation: Callable[[Connection], T], *, synced: bool = True) -> T:
        def swept_first(db: Connection) -> T:
            if time.monotonic() >= self._rooms.next_sweep:
                _sweep(db, self._rooms)
            return operation(db)

        synced = synced and not self._section
        return await self._breaker.run(lambda: self._database.run(swept_first, writes=True, synced=synced), writes=True)

    def _live(self, key: str) -> tuple[str, str, float]:
        """The parameters of `_LIVE`."""
        return self._section, key, time.time()

    def _value(self, db: Connection, key: str) -> str | None:
        row = db.execute(f"SELECT value FROM entries WHERE {_LIVE}", self._live(key)).fetchone()
        return row[0] if row else None

    def _put(self, db: Connection, key: str, value: str, expires: float, *, replace: bool = True) -> bool:
        """Write an entry. Without `replace`, a live one stays, and this returns False."""
        if self._room in self._rooms.full and self._value(db, key) is None:
            raise StoreDown("it is full", "Wait for older entries to expire.")
        statement = (
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?) ON CONFLICT (section, key) DO UPDATE "
            "SET value = excluded.value, expires = excluded.expires, room = excluded.room WHERE ? OR expires <= ?"
        )
        return (
            db.execute(statement, (self._section, key, value, expires, self._room, replace, time.time())).rowcount > 0
        )

    def _remove(self, db: Connection, key: str) -> None:
        db.execute("DELETE FROM entries WHERE section = ? AND key = ?", (self._section, key))


def _probe(db: Connection) -> None:
    db.execute("REPLACE INTO entries VALUES ('probe', '', '', ?, '')", (time.time(),))


def _sweep(db: Connection, rooms: _Rooms) -> None:
    """Delete what has expired, trim the sections, and note which rooms are full."""
    for table in ("entries", "spending"):
        expired = f"SELECT rowid FROM {table} WHERE expires <= ? LIMIT {_SWEPT_AT_ONCE}"
        db.execute(f"DELETE FROM {table} WHERE rowid IN ({expired})", (time.time(),))
    past_the_bound = "SELECT rowid FROM entries WHERE room = ? ORDER BY rowid DESC LIMIT ? OFFSET ?"
    for room in tuple(rooms.forgetting):
        db.execute(f"DELETE FROM entries WHERE rowid IN ({past_the_bound})", (room, _SWEPT_AT_ONCE, MAX_ENTRIES))
    rooms.full = {
        room for room in tuple(rooms.refusing) if db.execute(past_the_bound, (room, 1, MAX_ENTRIES - 1)).fetchall()
    }
    rooms.next_sweep = time.monotonic() + _SWEEP_SECONDS
