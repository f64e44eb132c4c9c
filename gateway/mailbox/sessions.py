"""Where a call's IMAP session comes from, and where it goes afterwards."""

import asyncio
import hmac
import secrets
from dataclasses import dataclass

from gateway.accounts.login import Login
from gateway.errors import Cause, GatewayError
from gateway.imap.connect import connect, log_in
from gateway.imap.session import Session
from gateway.mailbox.spares import Spares
from gateway.net.network import Network
from gateway.settings.model import Settings

_MAX_KEPT = 200
_SECONDS_TO_SHOW_LIFE = 3


@dataclass(slots=True)
class Lease:
    session: Session
    key: bytes  # a keyed hash of server, user and secret
    expires: float
    reused: bool = False


class Sessions:
    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings = settings
        self._network = network
        self._spares = Spares(network)
        self._hash_key = secrets.token_bytes(32)
        self._kept: dict[bytes, tuple[Lease, asyncio.TimerHandle]] = {}

    async def acquire(self, login: Login, *, verify: bool) -> Lease:
        """A logged-in session. With `verify`, a kept one first proves that it is alive: a write is never retried."""
        key = self._key(login)
        lease = await self._reuse(key, verify)
        if lease is None:
            session = await self._log_in(login)
            lease = Lease(session, key, asyncio.get_running_loop().time() + self._settings.reuse_sessions)
        lease.session.allow_download(self._settings.max_message_bytes)
        return lease

    def release(self, lease: Lease, *, reusable: bool) -> None:
        loop = asyncio.get_running_loop()
        if not (reusable and lease.session.idle and loop.time() < lease.expires) or lease.key in self._kept:
            lease.session.close()
            return
        if len(self._kept) >= _MAX_KEPT:
            self._drop(next(iter(self._kept)))
        self._kept[lease.key] = lease, loop.call_at(lease.expires, self._drop, lease.key)

    def close(self) -> None:
        self._spares.close()
        for key in list(self._kept):
            self._drop(key)

    async def _log_in(self, login: Login) -> Session:
        session = self._spares.take(login.imap)
        if session:
            # A server may take long over a login, but answers NOOP at once.
            session.send("NOOP")
            session.connection.expect_data_within(_SECONDS_TO_SHOW_LIFE)
            try:
                await _log_in_or_close(session, login)
            except GatewayError as error:
                if error.cause is not Cause.DROPPED:
                    raise
                session = None
        if session is None:
            session = await connect(self._network, login.imap)
            await _log_in_or_close(session, login)
        self._spares.replenish(login.imap)
        return session

    async def _reuse(self, key: bytes, verify: bool) -> Lease | None:
        if key not in self._kept:
            return None
        lease = self._take(key)
        lease.reused = True
        alive = False
        try:
            if lease.session.idle:
                lease.session.connection.expect_data_within(_SECONDS_TO_SHOW_LIFE)
                alive = not verify or (await lease.session.send("NOOP")).ok
        except GatewayError:
            pass
        finally:
            if not alive:
                lease.session.close()
        return lease if alive else None

    def _take(self, key: bytes) -> Lease:
        lease, expiry = self._kept.pop(key)
        expiry.cancel()
        return lease

    def _drop(self, key: bytes) -> None:
        self._take(key).session.close()

    def _key(self, login: Login) -> bytes:
        return hmac.digest(self._hash_key, repr((login.imap, login.credentials.sasl())).encode(), "sha256")


async def _log_in_or_close(session: Session, login: Login) -> None:
    try:
        await log_in(session, login.credentials)
    except BaseException:
        session.close()
        raise
