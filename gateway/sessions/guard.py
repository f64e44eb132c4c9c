"""The login guard: limits failed logins, which could get the one address that all staff come from banned.

- Credentials that were just rejected are rejected again without a connection.
- Credentials that worked lately are proven: no amount of guessing holds them up. All others are guesses.
- Calls that bring the same unproven credentials at once share one login's verdict.
- IMAP and SMTP are judged apart. Credentials are remembered only as keyed hashes.
- A sign-in's hash stays in this process: with the store and the state key, it would test a guess at the password.

Guesses are limited:
- An account has five failures in a quarter of an hour, attempts in flight included. A success gives back only its own
  place, or the real user's calls would buy a guesser more tries.
- A caller's address has a hundred failures on a server in five minutes.
- A server's failures only slow such logins. Refusing them would let junk shut out every refreshed token, and
  everyone after a restart. One address cannot take all of a server's places.
- A token from an address where this account's last token worked is counted apart, so guessing from elsewhere cannot
  stop a refresh. So is one that the SSO provider has just issued, so guessing cannot stop a sign-in.
"""

import asyncio
import ipaddress
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from gateway.accounts.login import Credentials, Proof, mailbox_key
from gateway.accounts.refusals import login_failure
from gateway.errors import Cause, Code, GatewayError, during
from gateway.monitoring.metrics import Metrics
from gateway.sessions.slots import Slots, queue_deadline
from gateway.settings.endpoint import Endpoint
from gateway.state.memory import MemorySection
from gateway.state.store import Entries, Store, Tally
from gateway.state.table import Table

_REJECTED_SECONDS = 3 * 60
_PROVEN_SECONDS = 7 * 24 * 3600  # outlasts a long weekend
_RENEW_AFTER_SECONDS = 600
_ACCOUNT_FAILURES, _ACCOUNT_SECONDS = 5, 15 * 60
_ADDRESS_FAILURES, _ADDRESS_SECONDS = 100, 5 * 60
_SERVER_FAILURES, _SERVER_SECONDS = 100, 60
_SLOWING_SECONDS = 2
_FAMILIAR_SECONDS = 24 * 3600
_SIGN_INS = (Proof.SIGN_IN_PAGE, Proof.SIGN_IN)


@dataclass(slots=True)
class Attempt:
    secret_sent: bool = False
    """Set it just before logging in. From then on, a hang-up or a cancellation counts as a failed guess."""


@dataclass(slots=True)
class _Trial:
    """A first login in flight, whose verdict other calls wait for."""

    ended: asyncio.Event = field(default_factory=asyncio.Event)
    error: GatewayError | None = None


class Guard:
    def __init__(self, store: Store, metrics: Metrics, call_timeout: float) -> None:
        self._digest = store.password_digest
        self._metrics = metrics
        self._guesses = _GuessLimits(store, call_timeout)
        self._rejected = store.section("rejected", brief=True)
        self._rejected_sign_ins = MemorySection()
        self._proven = store.section("proven", brief=True)
        self._proven_here: Table[bool] = Table()  # saves each call a trip to the store
        self._trials: dict[str, _Trial] = {}

    def fingerprint(self, endpoint: Endpoint, credentials: Credentials) -> str:
        secret = credentials.secret.value
        return self._digest(
            endpoint.protocol, str(endpoint), endpoint.security, credentials.user, secret, credentials.oauth
        )

    def has_worked(self, fingerprint: str) -> bool:
        """Whether this process has seen these credentials work, and not seen them rejected since."""
        return bool(self._proven_here.get(fingerprint))

    async def is_proven(self, fingerprint: str) -> bool:
        """Whether these credentials have worked, after waiting for any first login with them. Raises its failure."""
        while trial := self._trials.get(fingerprint):
            await trial.ended.wait()
            if error := trial.error:
                raise error.reworded(error.message)  # a copy, for this call's own traceback
        return self.has_worked(fingerprint)

    @asynccontextmanager
    async def attempt(
        self, endpoint: Endpoint, credentials: Credentials, caller_address: str, *, proof: Proof = Proof.HEADERS
    ) -> AsyncIterator[Attempt]:
        """Wrap one connect-and-login, to record how it went. Raises AUTH_FAILED or SERVER_BUSY if it may not be tried.

        A configured login is the admin's, and a sign-in's was proved on its page, so neither is ever a guess.
        """
        key, attempt = self.fingerprint(endpoint, credentials), Attempt()
        rejected = self._rejected_sign_ins if proof in _SIGN_INS else self._rejected
        outcome = "held_back"
        try:
            async with AsyncExitStack() as stack:
                stack.enter_context(during(f"{endpoint.protocol} login"))
                if not (proven := await self.is_proven(key)):
                    stack.enter_context(self._first_login(key))
                if cause := await rejected.get(key):
                    self._proven_here.delete(key)
                    raise login_failure(endpoint, Cause(cause), oauth=credentials.oauth)
                if not (proven or proof in (Proof.CONFIGURED, Proof.SIGN_IN) or await self._proven.get(key)):
                    guess = self._guesses.allow(endpoint, credentials, caller_address, attempt, proof)
                    await stack.enter_async_context(guess)
                outcome = "failed"
                try:
                    yield attempt
                except GatewayError as error:
                    if error.code is Code.AUTH_FAILED:
                        outcome = "rejected"
                        await self._remember_rejection(rejected, key, error.cause or Cause.WRONG_SECRET)
                    raise
                outcome = "accepted"
                await self._remember_success(key, proof)
        finally:
            self._metrics.login(endpoint.protocol, outcome)

    @contextmanager
    def _first_login(self, key: str) -> Iterator[None]:
        trial = self._trials[key] = _Trial()
        try:
            yield
        except GatewayError as error:
            trial.error = error
            raise
        finally:
            del self._trials[key]
            trial.ended.set()

    async def _remember_rejection(self, rejected: Entries, key: str, cause: Cause) -> None:
        self._proven_here.delete(key)
        await rejected.set(key, cause.value, _REJECTED_SECONDS)
        await self._proven.delete(key)

    async def _remember_success(self, key: str, proof: Proof) -> None:
        if proof in _SIGN_INS:
            self._proven_here.put(key, True, _PROVEN_SECONDS)
        elif self._proven_here.seconds_left(key) < _PROVEN_SECONDS - _RENEW_AFTER_SECONDS:
            self._proven_here.put(key, True, _PROVEN_SECONDS)
            await self._proven.set(key, "1", _PROVEN_SECONDS)


class _GuessLimits:
    """Counts failed logins by account, by caller and by server."""

    def __init__(self, store: Store, call_timeout: float) -> None:
        self._digest = store.digest
        self._accounts = store.section("account-failures", brief=True)
        self._sources = store.section("source-failures", brief=True)
        self._familiar = store.section("familiar", brief=True)
        self._call_timeout = call_timeout
        self._address_slots = Slots(24, queue=500, crowded="Too many new logins are coming from your address.")
        self._server_slots = Slots(32, queue=2000, crowded="Too many new logins are waiting for this mail server.")

    @asynccontextmanager
    async def allow(
        self, endpoint: Endpoint, credentials: Credentials, caller_address: str, attempt: Attempt, proof: Proof
    ) -> AsyncIterator[None]:
        """Let one login go ahead, and count it if it fails. Raises SERVER_BUSY if a limit has been reached."""
        caller = _network_of(caller_address)
        server = self._digest("server", str(endpoint))
        address = self._digest("address", str(endpoint), caller)
        account = self._digest("account", endpoint.protocol, mailbox_key(endpoint, credentials))
        pair = self._digest("pair", account, caller)
        async with AsyncExitStack() as held:
            await self._take_turn(held, address, server)
            if credentials.oauth and proof is Proof.SIGN_IN_PAGE:
                account = self._digest("from the provider", account)
            elif credentials.oauth and await self._familiar.get(pair):
                account = pair
            failed = False
            tally = await self._accounts.count(account, 1, _ACCOUNT_SECONDS)
            try:
                if tally.total > _ACCOUNT_FAILURES:
                    raise _locked("for this account", tally)
                yield
            except BaseException as error:
                failed = _is_failed_guess(error, attempt)
                raise
            finally:
                if failed:
                    await self._sources.count(address, 1, _ADDRESS_SECONDS)
                    await self._sources.count(server, 1, _SERVER_SECONDS)
                else:
                    await self._accounts.count(account, -1, _ACCOUNT_SECONDS)
            if credentials.oauth:
                await self._familiar.set(pair, "1", _FAMILIAR_SECONDS)

    async def _take_turn(self, held: AsyncExitStack, address: str, server: str) -> None:
        deadline = queue_deadline(self._call_timeout)
        await self._address_slots.take(address, deadline)
        held.callback(self._address_slots.give_back, address)
        if (tally := await self._sources.count(address, 0, _ADDRESS_SECONDS)).total >= _ADDRESS_FAILURES:
            raise _locked("from your address", tally)
        await self._server_slots.take(server, deadline)
        held.callback(self._server_slots.give_back, server)
        if (await self._sources.count(server, 0, _SERVER_SECONDS)).total >= _SERVER_FAILURES:
            await asyncio.sleep(_SLOWING_SECONDS)


def _is_failed_guess(error: BaseException, attempt: Attempt) -> bool:
    if isinstance(error, GatewayError) and error.code in (Code.AUTH_FAILED, Code.SERVER_BUSY):
        return error.code is Code.AUTH_FAILED
    return attempt.secret_sent


def _locked(where: str, tally: Tally) -> GatewayError:
    wait = max(1, math.ceil(tally.seconds_left))
    message = f"Too many logins failed {where}, so this one was not tried. Check the password, and wait {wait} seconds."
    return GatewayError(Code.SERVER_BUSY, message, cause=Cause.LOCKED_OUT)


def _network_of(caller_address: str) -> str:
    """The address, or for IPv6 its /64, all of which one customer holds."""
    try:
        address = ipaddress.IPv6Address(caller_address)
    except ValueError:
        return caller_address
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
