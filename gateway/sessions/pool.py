"""Lends logged-in IMAP sessions to calls, within limits for each mailbox and each server.

- A mailbox has at most four sessions, and a server a hundred, kept ones included. A call takes its mailbox's slot
  before its server's, so no mailbox has more than four places in a server's queue.
- A call that waits for mail gives up those slots for one of two others (200 a server), for which nobody queues.
- Only credentials that are known to work queue for a slot. Others log in first, within the guard's limits.
- A session is kept only for the very same credentials, and only after a call that ended cleanly.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from gateway.accounts.login import Login
from gateway.errors import Cause, GatewayError, during
from gateway.imap.connect import connect, log_in
from gateway.imap.habits import Habit, LoginFacts
from gateway.imap.session import Session
from gateway.net.network import Network
from gateway.sessions.guard import Attempt, Guard
from gateway.sessions.slots import Slots, queue_deadline
from gateway.settings.endpoint import Endpoint
from gateway.settings.model import Settings
from gateway.state.table import Table

_SECONDS_TO_SHOW_LIFE = 3
_MAX_KEPT = 200
_MAX_SERVERS, _HABIT_SECONDS = 1000, 24 * 3600
_FEWEST_SPARES, _MOST_SPARES = 2, 8  # for each server
_SPARE_SECONDS = 40  # servers hang up on a silent client after a minute or more


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    """A logged-in session, and whose it is."""

    session: Session
    fingerprint: str  # a keyed hash of server, user and secret
    mailbox: str
    server: str
    expires: float  # counted from the login, so a changed password stops working however busy the session is


@dataclass(slots=True)
class Lease:
    """A session that is lent to one call, with its places under the limits."""

    entry: _Entry
    slots: ExitStack
    reused: bool
    waiting: bool = False

    @property
    def session(self) -> Session:
        return self.entry.session


class SessionPool:
    def __init__(self, settings: Settings, network: Network, guard: Guard) -> None:
        self._settings = settings
        self._network = network
        self._guard = guard
        self._habits: Table[set[Habit]] = Table(size=_MAX_SERVERS)
        self._facts: Table[LoginFacts] = Table()
        self._spares = _Spares(self._connect)
        self._kept = _KeptSessions()
        self._mailbox_slots = Slots(4, queue=200, crowded="This mailbox has too many calls running.")
        self._server_slots = Slots(100, queue=2000, crowded="The gateway has too many calls on this mail server.")
        self._waiting_in_mailbox = Slots(2, queue=0, crowded="Two calls are waiting for mail in this mailbox already.")
        self._waiting_on_server = Slots(200, queue=0, crowded="Too many calls are waiting for mail on this server.")

    def has_worked(self, login: Login) -> bool:
        """Whether the IMAP server has accepted this very secret before."""
        return self._guard.has_worked(self._guard.fingerprint(login.imap, login.credentials))

    async def acquire(self, login: Login, caller_address: str = "", *, verify: bool) -> Lease:
        """A logged-in session. With `verify`, a kept one first proves that it is alive: a write is never retried."""
        fingerprint = self._guard.fingerprint(login.imap, login.credentials)
        mailbox, server = login.imap_key, str(login.imap)
        with ExitStack() as on_failure:
            session = None
            if not await self._guard.is_proven(fingerprint):
                session = await self._log_in(login, caller_address)
                on_failure.callback(session.close)
                if not (self._mailbox_slots.free(mailbox) and self._server_slots.free(server)):
                    session.close()  # it must not stay open, above the limit, while it queues
                    session = None
            slots = on_failure.enter_context(
                await self._take((self._mailbox_slots, mailbox), (self._server_slots, server))
            )
            entry = None if session else await self._reuse(fingerprint, verify)
            reused = entry is not None
            if entry is None:
                self._kept.trim(lambda kept: kept.mailbox == mailbox, self._mailbox_slots.free(mailbox))
                self._kept.trim(lambda kept: kept.server == server, self._server_slots.free(server))
                session = session or await self._log_in(login, caller_address)
                expires = asyncio.get_running_loop().time() + self._settings.reuse_sessions
                entry = _Entry(session, fingerprint, mailbox, server, expires)
            on_failure.pop_all()
        entry.session.facts = self._facts_of(login, fingerprint)
        entry.session.begin_call(self._settings.max_message_bytes)
        return Lease(entry, slots, reused)

    async def begin_waiting(self, lease: Lease) -> None:
        """Count the lease as waiting for mail, which frees its slots for other calls. Raises SERVER_BUSY."""
        if not lease.waiting:
            entry = lease.entry
            slots = await self._take((self._waiting_in_mailbox, entry.mailbox), (self._waiting_on_server, entry.server))
            lease.slots.close()
            lease.slots, lease.waiting = slots, True

    def release(self, lease: Lease, *, reusable: bool) -> None:
        with lease.slots:
            if reusable and lease.session.idle and not lease.waiting:  # kept, it would be one over the limit
                self._kept.keep(lease.entry)
            elif lease.reused:
                self._discard(lease.entry)
            else:
                lease.session.close()

    def close(self) -> None:
        self._spares.close()
        self._kept.trim(lambda _: True, 0)

    def _facts_of(self, login: Login, fingerprint: str) -> LoginFacts:
        key = f"{fingerprint} {login.smtp}"
        facts = self._facts.get(key)
        if facts is None:
            self._facts.put(key, facts := LoginFacts(), _HABIT_SECONDS)
        return facts

    async def _connect(self, endpoint: Endpoint) -> Session:
        habits = self._habits.get(str(endpoint))
        if habits is None:
            self._habits.put(str(endpoint), habits := set(), _HABIT_SECONDS)
        with during("imap connect"):
            return await connect(self._network, endpoint, habits)

    async def _take(self, *wanted: tuple[Slots, str]) -> ExitStack:
        deadline = queue_deadline(self._settings.call_timeout)
        with ExitStack() as held:
            for slots, key in wanted:
                await slots.take(key, deadline)
                held.callback(slots.give_back, key)
            return held.pop_all()

    async def _reuse(self, fingerprint: str, verify: bool) -> _Entry | None:
        if (entry := self._kept.take(fingerprint)) is None:
            return None
        alive = False
        try:
            if entry.session.idle:
                entry.session.connection.expect_data_within(_SECONDS_TO_SHOW_LIFE)
                alive = not verify or (await entry.session.send("NOOP")).ok
        except GatewayError:
            pass
        finally:
            if not alive:
                self._discard(entry)
        return entry if alive else None

    def _discard(self, entry: _Entry) -> None:
        entry.session.close()
        # What killed one kept session has likely killed its siblings, and finding out could take seconds for each.
        self._kept.trim(lambda kept: kept.fingerprint == entry.fingerprint, 0)

    async def _log_in(self, login: Login, caller_address: str) -> Session:
        with ExitStack() as on_failure:
            async with self._guard.attempt(login.imap, login.credentials, caller_address, proof=login.proof) as attempt:
                session = await self._log_in_on_spare(login, attempt)
                if session is None:
                    session = await self._connect(login.imap)
                    await _log_in_or_close(session, login, attempt)
                on_failure.callback(session.close)
            on_failure.pop_all()
        self._spares.replenish(login.imap)
        return session

    async def _log_in_on_spare(self, login: Login, attempt: Attempt) -> Session | None:
        if (session := self._spares.take(login.imap)) is None:
            return None
        # A server may take long over a login, but answers NOOP at once.
        session.send("NOOP")
        session.connection.expect_data_within(_SECONDS_TO_SHOW_LIFE)
        try:
            await _log_in_or_close(session, login, attempt)
        except GatewayError as error:
            if error.cause is not Cause.DROPPED:
                raise
            attempt.secret_sent = False
            return None
        return session


async def _log_in_or_close(session: Session, login: Login, attempt: Attempt) -> None:
    attempt.secret_sent = True
    try:
        await log_in(session, login.credentials)
    except BaseException:
        session.close()
        raise


class _KeptSessions:
    """Logged-in sessions that wait for the next call with the same credentials (--reuse-sessions)."""

    def __init__(self) -> None:
        self._timers: dict[_Entry, asyncio.TimerHandle] = {}  # longest unused first

    def keep(self, entry: _Entry) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() >= entry.expires:
            entry.session.close()
            return
        self.trim(lambda _: True, _MAX_KEPT - 1)
        self._timers[entry] = loop.call_at(entry.expires, self._close, entry)

    def take(self, fingerprint: str) -> _Entry | None:
        entry = next((entry for entry in reversed(self._timers) if entry.fingerprint == fingerprint), None)
        if entry:
            self._timers.pop(entry).cancel()
        return entry

    def trim(self, among: Callable[[_Entry], bool], room: int) -> None:
        """Close the longest unused of these, until at most `room` are left."""
        entries = list(filter(among, self._timers))
        for entry in entries[: max(0, len(entries) - room)]:
            self._close(entry)

    def _close(self, entry: _Entry) -> None:
        self._timers.pop(entry).cancel()
        entry.session.close()


class _Spares:
    """Connections that are open and secured but not logged in, so that a call saves three round trips.

    A spare has seen no secret and no mail. Only servers that the admin or the provider table named get any.
    """

    def __init__(self, connect: Callable[[Endpoint], Awaitable[Session]]) -> None:
        self._connect = connect
        self._ready: defaultdict[Endpoint, dict[Session, asyncio.TimerHandle]] = defaultdict(dict)
        self._opening: defaultdict[Endpoint, set[asyncio.Task[None]]] = defaultdict(set)

    def take(self, endpoint: Endpoint) -> Session | None:
        ready = self._ready.get(endpoint)
        while ready:
            session = next(iter(ready))
            ready.pop(session).cancel()
            if session.idle:
                return session
            session.close()
        return None

    def replenish(self, endpoint: Endpoint) -> None:
        """Open more spares. Call it after a successful login, so that junk logins open nothing."""
        if endpoint.guarded:
            return
        opening = self._opening[endpoint]
        stock = len(self._ready[endpoint]) + len(opening)
        for _ in range(min(_MOST_SPARES - stock, max(1, _FEWEST_SPARES - stock))):
            task = asyncio.create_task(self._open(endpoint))
            opening.add(task)
            task.add_done_callback(opening.discard)

    def close(self) -> None:
        for endpoint, opening in self._opening.items():
            for task in opening:
                task.cancel()
            while session := self.take(endpoint):
                session.close()

    async def _open(self, endpoint: Endpoint) -> None:
        with suppress(GatewayError):  # the next call dials for itself, and reports it
            session = await self._connect(endpoint)
            expiry = asyncio.get_running_loop().call_later(_SPARE_SECONDS, self._expire, endpoint, session)
            self._ready[endpoint][session] = expiry

    def _expire(self, endpoint: Endpoint, session: Session) -> None:
        del self._ready[endpoint][session]
        session.close()
