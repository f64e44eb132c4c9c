"""The login guard. All staff reach the mail server from one address, which failed logins can get banned.

- Credentials that were just rejected are rejected again without a connection.
- Credentials that worked lately are proven: no amount of guessing holds them up. All others are guesses.
- Calls that bring the same unproven credentials at once share one login's verdict.
- IMAP and SMTP are judged apart. Credentials are remembered only as keyed hashes.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from gateway.accounts.login import Credentials
from gateway.accounts.refusals import login_failure
from gateway.errors import Cause, Code, GatewayError
from gateway.monitoring.metrics import Metrics
from gateway.sessions.guesses import Attempt, Guesses
from gateway.settings.endpoint import Endpoint
from gateway.state.store import Store
from gateway.state.table import Table

_REJECTED_SECONDS = 3 * 60
_PROVEN_SECONDS = 7 * 24 * 3600  # outlasts a long weekend
_RENEW_AFTER_SECONDS = 600


@dataclass(slots=True)
class _Trial:
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    error: GatewayError | None = None


class Guard:
    def __init__(self, store: Store, metrics: Metrics, call_timeout: float) -> None:
        self._digest = store.digest
        self._metrics = metrics
        self._guesses = Guesses(store, call_timeout)
        self._rejected = store.section("rejected")
        self._proven = store.section("proven")
        self._proven_here: Table[bool] = Table()  # saves each call a trip to the store
        self._trials: dict[str, _Trial] = {}

    def fingerprint(self, endpoint: Endpoint, credentials: Credentials) -> str:
        secret = credentials.secret.value
        return self._digest(
            endpoint.protocol, str(endpoint), endpoint.security, credentials.user, secret, credentials.oauth
        )

    def has_worked(self, fingerprint: str) -> bool:
        """Whether this process has seen them work, and not seen them rejected since."""
        return bool(self._proven_here.get(fingerprint))

    async def is_proven(self, fingerprint: str) -> bool:
        """As `has_worked`, but it waits for a first login in flight, and shares its failure."""
        while trial := self._trials.get(fingerprint):
            await trial.ended.wait()
            if error := trial.error:
                raise GatewayError(error.code, error.message, quoted=error.quoted, cause=error.cause)
        return self.has_worked(fingerprint)

    @asynccontextmanager
    async def attempt(
        self, endpoint: Endpoint, credentials: Credentials, caller_address: str, *, configured: bool = False
    ) -> AsyncIterator[Attempt]:
        """Goes around connecting and logging in, and nothing else. Raises AUTH_FAILED or SERVER_BUSY in their place.

        A `configured` login is the admin's, so it is never a guess.
        """
        key, attempt = self.fingerprint(endpoint, credentials), Attempt()
        outcome = "held_back"
        try:
            async with AsyncExitStack() as stack:
                if not (proven := await self.is_proven(key)):
                    stack.enter_context(self._first_login(key))
                if cause := await self._rejected.get(key):
                    self._proven_here.delete(key)
                    raise login_failure(endpoint, Cause(cause), oauth=credentials.oauth)
                if not (proven or configured or await self._proven.get(key)):
                    await stack.enter_async_context(self._guesses.allow(endpoint, credentials, caller_address, attempt))
                outcome = "failed"
                try:
                    yield attempt
                except GatewayError as error:
                    if error.code is Code.AUTH_FAILED:
                        outcome = "rejected"
                        await self._remember_rejection(key, error.cause or Cause.WRONG_SECRET)
                    raise
                outcome = "accepted"
                await self._remember_success(key)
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

    async def _remember_rejection(self, key: str, cause: Cause) -> None:
        self._proven_here.delete(key)
        await self._rejected.set(key, cause.value, _REJECTED_SECONDS)
        await self._proven.delete(key)

    async def _remember_success(self, key: str) -> None:
        if self._proven_here.seconds_left(key) < _PROVEN_SECONDS - _RENEW_AFTER_SECONDS:
            self._proven_here.put(key, True, _PROVEN_SECONDS)
            await self._proven.set(key, "1", _PROVEN_SECONDS)
