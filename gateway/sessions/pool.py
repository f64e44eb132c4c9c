"""Lends logged-in IMAP sessions to calls, within limits for each mailbox and each server.

- A mailbox has at most four sessions, and a server a hundred, kept ones included. A call takes its mailbox's slot
  before its server's, so no mailbox has more than four places in a server's queue.
- A call that waits for mail gives up those slots for one of two others (200 a server), for which nobody queues.
- Only credentials that are known to work queue for a slot. Others log in first, within the guard's limits.
- A session is kept only for the very same credentials, and only after a call that ended cleanly.
- A call that only reads may get its session while the login is still on its way: see `imap.connect.log_in`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from gateway.accounts.login import Login
from gateway.errors import Cause, GatewayError, during
from gateway.imap.connect import connect, log_in
from gateway.imap.habits import Habit, LoginFacts
from gateway.imap.session import Session
from gateway.memory import MOST_WAITING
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
class _LoggingIn:
    """One login, and how far it has come."""

    login: Login
    caller_address: str
    facts: LoginFacts
    sent: asyncio.Future[Session] | None = None
    """For a call that may go ahead: it gets the session once the login is written."""
    spare_was_dead: bool = False

    @property
    def went_ahead(self) -> bool:
        return self.sent is not None and self.sent.done()


@dataclass(slots=True)
class Lease:
    """A session that is lent to one call, with its places under the limits."""

    entry: _Entry
    slots: ExitStack
    was_kept: bool
    logging_in: _LoggingIn
    waiting: bool = False  # for mail
    stepped_aside: bool = False  # to wait for memory or a worker
    released: bool = False

    @property
    def reused(self) -> bool:
        """Whether the connection had lain idle, and may have died then."""
        return self.was_kept or self.logging_in.spare_was_dead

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
        self._expected: Table[bool] = Table(size=_MAX_SERVERS)
        self._spares = _Spares(self._connect)
        self._kept = _KeptSessions()
        self._mailbox_slots = Slots(4, queue=200, crowded="This mailbox has too many calls running.")
        self._server_slots = Slots(100, queue=2000, crowded="The gateway has too many calls on this mail server.")
        self._waiting_in_mailbox = Slots(2, queue=0, crowded="Two calls are waiting for mail in this mailbox already.")
        self._waiting_on_server = Slots(200, queue=0, crowded="Too many calls are waiting for mail on this server.")
        self._stepped_aside = Slots(MOST_WAITING, queue=0, crowded="Too many calls with large mail are waiting.")

    def has_worked(self, login: Login) -> bool:
        """Whether the IMAP server has accepted this very secret before."""
        return self._guard.has_worked(self._guard.fingerprint(login.imap, login.credentials))

    async def acquire(self, login: Login, caller_address: str = "", *, verify: bool, early: bool = False) -> Lease:
        """A logged-in session. With `verify`, a kept one first proves that it is alive: a write is never retried.

        With `early` it may come before the server's verdict, so only a reply from it shows that the login is good.
        """
        fingerprint = self._guard.fingerprint(login.imap, login.credentials)
        mailbox, server = login.imap_key, str(login.imap)
        facts_key = f"{fingerprint} {login.smtp}"
        facts = self._facts.get(facts_key) or LoginFacts()
        logging_in = _LoggingIn(login, caller_address, facts)
        with ExitStack() as on_failure:
            session = None
            if not await self._guard.is_proven(fingerprint):
                session = await self._log_in(logging_in)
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
                session = session or await (self._begin_login if early else self._log_in)(logging_in)
                expires = asyncio.get_running_loop().time() + self._settings.reuse_sessions
                entry = _Entry(session, fingerprint, mailbox, server, expires)
            on_failure.pop_all()
        if self._facts.get(facts_key) is None:
            self._facts.put(facts_key, facts, _HABIT_SECONDS)
        entry.session.facts = facts
        entry.session.begin_call(self._settings.max_message_bytes)
        return Lease(entry, slots, reused, logging_in)

    def expect_calls(self, endpoint: Endpoint) -> None:
        """Open spare connections for a client that has just introduced itself.

        Any stranger can cause this, so it is done at most every ten seconds for a server.
        """
        if not self._expected.get(str(endpoint)):
            self._expected.put(str(endpoint), True, _SPARE_SECONDS / 4)
            self._spares.replenish(endpoint, most=_FEWEST_SPARES)

    async def begin_waiting(self, lease: Lease) -> None:
        """Count the lease as waiting for mail, which frees its slots for other calls. Raises SERVER_BUSY."""
        if not lease.waiting:
            entry = lease.entry
            slots = await self._take((self._waiting_in_mailbox, entry.mailbox), (self._waiting_on_server, entry.server))
            lease.slots.close()
            lease.slots, lease.waiting = slots, True

    async def step_aside(self, lease: Lease) -> None:
        """Count the lease as queueing in the gateway, which frees its slot on the server. Raises SERVER_BUSY."""
        if not (lease.waiting or lease.stepped_aside or lease.released):
            slots = await self._take((self._stepped_aside, lease.entry.server))
            lease.slots.pop_all()  # one of its two slots is given back now, and the other with the new one
            self._server_slots.give_back(lease.entry.server)
            slots.callback(self._mailbox_slots.give_back, lease.entry.mailbox)
            lease.slots, lease.stepped_aside = slots, True

    def release(self, lease: Lease, *, reusable: bool) -> None:
        if lease.logging_in.went_ahead and lease.session.connection.pending:  # its reads may have been lost
            lease.session.habits.difference_update({Habit.RUNS_COMMANDS_BEHIND_LOGIN, Habit.TRIED_BEHIND_LOGIN})
        lease.released = True
        has_slots = not (lease.waiting or lease.stepped_aside)  # kept without them, it would be one over the limit
        with lease.slots:
            if reusable and lease.session.idle and has_slots:
                self._kept.keep(lease.entry)
            elif lease.was_kept:
                self._discard(lease.entry)
            else:
                lease.session.close()

    def close(self) -> None:
        self._spares.close()
        self._kept.trim(lambda _: True, 0)

    async def _connect(self, endpoint: Endpoint) -> Session:
        with during("imap connect"):
            session = await connect(self._network, endpoint)
        key = f"{endpoint} {hash(frozenset(session.capabilities))}"  # other software there has other habits
        if (habits := self._habits.get(key)) is not None:
            session.connection.habits = habits
        else:
            self._habits.put(key, session.habits, _HABIT_SECONDS)
        return session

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

    async def _begin_login(self, logging_in: _LoggingIn) -> Session:
        """As `_log_in`, but it returns as soon as reads may be written behind the login."""
        if not logging_in.facts.capabilities:
            return await self._log_in(logging_in)
        sent = logging_in.sent = asyncio.get_running_loop().create_future()
        verdict = asyncio.create_task(self._log_in(logging_in))
        verdict.add_done_callback(lambda _: verdict.cancelled() or verdict.exception())  # the call may be gone by then
        try:
            await asyncio.wait([verdict, sent], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            verdict.cancel()
            verdict.add_done_callback(_close_unwanted)
            raise
        if not sent.done():
            return verdict.result()
        session: Session = sent.result()
        session.login = verdict
        verdict.add_done_callback(_forget_once_accepted)
        return session

    async def _log_in(self, logging_in: _LoggingIn) -> Session:
        login = logging_in.login
        guarded = self._guard.attempt(login.imap, login.credentials, logging_in.caller_address, proof=login.proof)
        with ExitStack() as on_failure:
            async with guarded as attempt:
                session = await self._log_in_on_spare(logging_in, attempt)
                if session is None:
                    session = await self._connect(login.imap)
                    await _log_in_or_close(session, logging_in, attempt)
                on_failure.callback(session.close)
            on_failure.pop_all()
        self._spares.replenish(login.imap)
        return session

    async def _log_in_on_spare(self, logging_in: _LoggingIn, attempt: Attempt) -> Session | None:
        if (session := self._spares.take(logging_in.login.imap)) is None:
            return None
        # A server may take long over a login, but answers NOOP at once.
        session.send("NOOP")
        session.connection.expect_data_within(_SECONDS_TO_SHOW_LIFE)
        try:
            await _log_in_or_close(session, logging_in, attempt)
        except GatewayError as error:
            if error.cause is not Cause.DROPPED:
                raise
            attempt.secret_sent = False
            if logging_in.went_ahead:  # the call has this session, so it must start again
                logging_in.spare_was_dead = True
                self._spares.discard(logging_in.login.imap)
                raise
            return None
        return session


async def _log_in_or_close(session: Session, logging_in: _LoggingIn, attempt: Attempt) -> None:
    attempt.secret_sent = True
    session.facts, sent = logging_in.facts, logging_in.sent
    try:
        await log_in(session, logging_in.login.credentials, partial(sent.set_result, session) if sent else None)
    except BaseException:
        session.close()
        raise


def _forget_once_accepted(login: asyncio.Task[Session]) -> None:
    """Drop the session's reference to its login task, once that has succeeded.

    The two refer to each other, which would keep the session's TLS buffers until the next garbage collection.
    """
    if not login.cancelled() and not login.exception():
        login.result().login = None


def _close_unwanted(login: asyncio.Task[Session]) -> None:
    if not login.cancelled() and not login.exception():
        login.result().close()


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

    def replenish(self, endpoint: Endpoint, most: int = _MOST_SPARES) -> None:
        """Open more spares. A login does this only once it has succeeded, so that junk logins open nothing."""
        if endpoint.guarded:
            return
        opening = self._opening[endpoint]
        stock = len(self._ready[endpoint]) + len(opening)
        for _ in range(min(most - stock, max(1, _FEWEST_SPARES - stock))):
            task = asyncio.create_task(self._open(endpoint))
            opening.add(task)
            task.add_done_callback(opening.discard)

    def close(self) -> None:
        for endpoint, opening in self._opening.items():
            for task in opening:
                task.cancel()
            self.discard(endpoint)

    def discard(self, endpoint: Endpoint) -> None:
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
