"""The files of the embedded store, and the threads that use them.

Rules:
- The folder holds `key`, for `Store.digest`, and `state.sqlite3` with its write-ahead log. Only their owner reads them.
- The database is a stored format. Changing its tables raises `_VERSION`, with a step that converts the older ones.
- SQLite runs only in these threads, and reads have their own, so they never wait for a lock or a sync.
- Nothing but SQLite may open the database once it exists: closing any descriptor of it drops this process's locks.
"""

import asyncio
import errno
import os
import secrets
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from gateway.state.store import StoreDown

T = TypeVar("T")
Operation = Callable[[sqlite3.Connection], T]

_VERSION = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries (
    section TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, expires REAL NOT NULL, room TEXT NOT NULL,
    UNIQUE (section, key)
);
CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (expires);
CREATE INDEX IF NOT EXISTS entries_by_room ON entries (room);
CREATE TABLE IF NOT EXISTS spending (
    section TEXT NOT NULL, key TEXT NOT NULL, amount INTEGER NOT NULL, expires REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS spending_by_key ON spending (section, key, expires, amount);
CREATE INDEX IF NOT EXISTS spending_by_expiry ON spending (expires);
PRAGMA user_version = {_VERSION}
"""
_KEY_BYTES = 32
_LOCK_SECONDS = 2
_TIMEOUT_SECONDS = 10
_MAKE_WRITABLE = "Make the state folder writable for the gateway's user, or name another with --state-dir."
_START_AFRESH = "Restore the state folder from a backup, or empty it, which forgets earlier sends and sign-ins."


class Database:
    def __init__(self, folder: Path) -> None:
        """Reads or makes the key, which takes no lock. The database is opened by the first command."""
        self.key = secrets.token_bytes(_KEY_BYTES)
        self._folder, self._file = folder, folder / "state.sqlite3"
        self._threads = {writes: ThreadPoolExecutor(1, "store") for writes in (False, True)}
        self._opening = threading.Lock()
        self._open = threading.local()
        with suppress(StoreDown, OSError):  # opening the database tries again, and says what is wrong
            self._load_key()

    async def run(self, operation: Operation[T], *, writes: bool, synced: bool = False) -> T:
        """Run `operation` in a thread. What a `synced` one wrote is on the disk when this returns."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await asyncio.wrap_future(
                    self._threads[writes].submit(self._run, operation, synced, time.monotonic())
                )
        except TimeoutError:
            raise StoreDown("its disk did not answer in time", "Check the disk of --state-dir.", "all") from None

    def close(self) -> None:
        """Have each thread close its connection when its work is done. The process waits for that as it exits."""
        for thread in self._threads.values():
            thread.submit(self._disconnect)
            thread.shutdown(wait=False)

    def _run(self, operation: Operation[T], synced: bool, queued: float) -> T:
        if queued < getattr(self._open, "locked_out", 0):  # it has waited behind one that waited in vain
            raise _locked()
        try:
            connection = self._connection()
            if synced != self._open.synced:
                connection.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._open.synced = synced
            return operation(connection)
        except (sqlite3.Error, OSError) as error:
            if _primary_code(error) == sqlite3.SQLITE_BUSY:
                self._open.locked_out = time.monotonic()
                raise _locked() from None
            self._disconnect()
            raise _explained(error) from None

    def _connection(self) -> sqlite3.Connection:
        """This thread's connection. If the file was deleted or replaced, it is to the one that others now see."""
        connection: sqlite3.Connection | None = getattr(self._open, "connection", None)
        with suppress(FileNotFoundError):
            if connection and self._file.stat().st_ino == self._open.inode:
                return connection
        self._disconnect()
        with self._opening:
            self._load_key()
            with suppress(FileExistsError), open(self._file, "xb", opener=_private) as new:
                self._give_to_owner(new.fileno())
            self._open.inode, self._open.synced = self._file.stat().st_ino, None
            connection = self._open.connection = sqlite3.connect(self._file, _LOCK_SECONDS, isolation_level=None)
        try:
            _prepare(connection)
        except (StoreDown, sqlite3.Error):
            self._disconnect()
            raise
        return connection

    def _disconnect(self) -> None:
        if connection := self._open.__dict__.pop("connection", None):
            connection.close()

    def _load_key(self) -> None:
        """Read the folder's key. If it has none, ours is put there, whole or not at all, unless another is quicker."""
        path = self._folder / "key"
        if not path.exists():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as new, suppress(FileExistsError):
                new.write(self.key)
                os.fsync(new.fileno())
                self._give_to_owner(new.fileno())
                os.link(new.name, path)
        if len(key := path.read_bytes()) != _KEY_BYTES:
            raise StoreDown("its key file is damaged", _START_AFRESH)
        self.key = key

    def _give_to_owner(self, descriptor: int) -> None:
        """Hand a new file to the folder's owner, so that `sudo mail-gateway doctor` cannot lock the service out."""
        if os.geteuid() == 0:
            folder = self._folder.stat()
            with suppress(PermissionError):
                os.fchown(descriptor, folder.st_uid, folder.st_gid)


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _prepare(connection: sqlite3.Connection) -> None:
    """Check the version, and make the tables of a new database."""
    connection.execute("PRAGMA secure_delete = FAST")
    connection.execute("PRAGMA fullfsync = ON")  # a plain fsync on macOS does not reach the disk
    connection.execute("PRAGMA temp_store = MEMORY")
    give_up = time.monotonic() + _LOCK_SECONDS
    while not (version := _version(connection)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:  # here SQLite does not wait for another process's lock
            if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
        else:
            _make_tables(connection)
    if version > _VERSION:
        raise StoreDown("a newer release wrote it", "Upgrade mail-gateway, or name another folder with --state-dir.")


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def _make_tables(connection: sqlite3.Connection) -> None:
    """Make the tables, unless another process just has: of many that open a new folder, only the first writes."""
    with transaction(connection):
        if not _version(connection):
            for statement in _SCHEMA.split(";"):
                connection.execute(statement)


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _locked() -> StoreDown:
    return StoreDown("another process keeps it locked", "End whatever holds the database in --state-dir.", "writes")


def _explained(error: sqlite3.Error | OSError) -> StoreDown:
    code = _primary_code(error)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return StoreDown("its database is damaged", _START_AFRESH)
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return StoreDown("its disk is full", "Make room on the disk of --state-dir.")
    detail = error.strerror if isinstance(error, OSError) else getattr(error, "sqlite_errorname", "SQLite")
    return StoreDown(f"its folder cannot be written ({detail})", _MAKE_WRITABLE)
