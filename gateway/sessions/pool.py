"""Where a call's IMAP session comes from, and where it goes afterwards.

- A mailbox has at most four sessions, and a server a hundred, kept ones included. A call takes its mailbox's slot
  before its server's, so no mailbox has more than four places in a server's queue.
- Only credentials that are known to work queue for a slot. Others log in first, within the guard's limits.
- A session is kept only for the very same credentials, and only after a call that ended cleanly.
"""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass

from gateway.accounts.login import Login, mailbox_key
from gateway.errors import Cause, GatewayError
from gateway.imap.connect import connect, log_in
from gateway.imap.session import Session
from gateway.net.network import Network
from gateway.sessions.guard import Guard
from gateway.sessions.guesses import Attempt
from gateway.sessions.kept import Kept, KeptSessions
from gateway.sessions.slots import Slots, queue_deadline
from gateway.sessions.spares import Spares
from gateway.settings.model import Settings

_SECONDS_TO_SHOW_LIFE = 3


@dataclass(slots=True)
class Lease:
    entry: Kept
    slots: ExitStack
    reused: bool

    @property
    def session(self) -> Session:
        return self.entry.session


class Sessions:
    def __init__(self, settings: Settings, network: Network, guard: Guard) -> None:
        self._settings = settings
        self._network = network
        self._guard = guard
        self._spares = Spares(network)
        self._kept = KeptSessions()
        self._mailbox_slots = Slots(4, queue=200, crowded="This mailbox has too many calls running.")
        self._server_slots = Slots(100, queue=2000, crowded="The gateway has too many calls on this mail server.")

    async def acquire(self, login: Login, caller_address: str = "", *, verify: bool) -> Lease:
        """A logged-in session. With `verify`, a kept one first proves that it is alive: a write is never retried."""
        fingerprint = self._guard.fingerprint(login.imap, login.credentials)
        mailbox, server = mailbox_key(login.imap, login.credentials), str(login.imap)
        with ExitStack() as on_failure:
            session = None
            if not await self._guard.is_proven(fingerprint):
                session = await self._log_in(login, caller_address)
                on_failure.callback(session.close)
                if not (self._mailbox_slots.free(mailbox) and self._server_slots.free(server)):
                    session.close()  # it must not stay open, above the limit, while it queues
                    session = None
            slots = on_failure.enter_context(await self._take_slots(mailbox, server))
            entry = None if session else await self._reuse(fingerprint, verify)
            reused = entry is not None
            if entry is None:
                self._kept.trim(lambda kept: kept.mailbox == mailbox, self._mailbox_slots.free(mailbox))
                self._kept.trim(lambda kept: kept.server == server, self._server_slots.free(server))
                session = session or await self._log_in(login, caller_address)
                expires = asyncio.get_running_loop().time() + self._settings.reuse_sessions
                entry = Kept(session, fingerprint, mailbox, server, expires)
            on_failure.pop_all()
        entry.session.allow_download(self._settings.max_message_bytes)
        return Lease(entry, slots, reused)

    def release(self, lease: Lease, *, reusable: bool) -> None:
        with lease.slots:
            if reusable and lease.session.idle:
                self._kept.keep(lease.entry)
            elif lease.reused:
                self._discard(lease.entry)
            else:
                lease.session.close()

    def close(self) -> None:
        self._spares.close()
        self._kept.trim(lambda _: True, 0)

    async def _take_slots(self, mailbox: str, server: str) -> ExitStack:
        deadline = queue_deadline(self._settings.call_timeout)
        with ExitStack() as held:
            for slots, key in (self._mailbox_slots, mailbox), (self._server_slots, server):
                await slots.take(key, deadline)
                held.callback(slots.give_back, key)
            return held.pop_all()

    async def _reuse(self, fingerprint: str, verify: bool) -> Kept | None:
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

    def _discard(self, entry: Kept) -> None:
        entry.session.close()
        # What killed one kept session has likely killed its siblings, and finding out could take seconds for each.
        self._kept.trim(lambda kept: kept.fingerprint == entry.fingerprint, 0)

    async def _log_in(self, login: Login, caller_address: str) -> Session:
        with ExitStack() as on_failure:
            async with self._guard.attempt(
                login.imap, login.credentials, caller_address, configured=login.configured
            ) as attempt:
                session = await self._log_in_on_spare(login, attempt)
                if session is None:
                    session = await connect(self._network, login.imap)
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
