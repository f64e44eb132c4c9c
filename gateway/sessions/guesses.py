"""Limits on logins with credentials that have not been seen to work.

- An account has five failures in a quarter of an hour, attempts in flight included. A success gives back only its own
  place, or the real user's calls would buy a guesser more tries.
- A caller's address has a hundred failures on a server in five minutes.
- A server's failures only slow such logins. Refusing them would let junk shut out every refreshed token, and
  everyone after a restart. One address cannot take all of a server's places.
- A token from an address where this account's last token worked is counted apart, so guessing from elsewhere cannot
  stop a refresh.
"""

import asyncio
import ipaddress
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from gateway.accounts.login import Credentials, mailbox_key
from gateway.errors import Code, GatewayError
from gateway.sessions.slots import Slots, queue_deadline
from gateway.settings.endpoint import Endpoint
from gateway.state.store import Store, Tally

_ACCOUNT_FAILURES, _ACCOUNT_SECONDS = 5, 15 * 60
_ADDRESS_FAILURES, _ADDRESS_SECONDS = 100, 5 * 60
_SERVER_FAILURES, _SERVER_SECONDS = 100, 60
_SLOWING_SECONDS = 2
_FAMILIAR_SECONDS = 24 * 3600


@dataclass(slots=True)
class Attempt:
    secret_sent: bool = False
    """Set it just before logging in. From then on, a hang-up or a cancellation counts as a failed guess."""


class Guesses:
    def __init__(self, store: Store, call_timeout: float) -> None:
        self._digest = store.digest
        self._accounts = store.section("account-failures")
        self._sources = store.section("source-failures")
        self._familiar = store.section("familiar")
        self._call_timeout = call_timeout
        self._address_slots = Slots(24, queue=500, crowded="Too many new logins are coming from your address.")
        self._server_slots = Slots(32, queue=2000, crowded="Too many new logins are waiting for this mail server.")

    @asynccontextmanager
    async def allow(
        self, endpoint: Endpoint, credentials: Credentials, caller_address: str, attempt: Attempt
    ) -> AsyncIterator[None]:
        """Raises SERVER_BUSY, or lets one login go ahead and counts its failure."""
        caller = _network_of(caller_address)
        server = self._digest("server", str(endpoint))
        address = self._digest("address", str(endpoint), caller)
        account = self._digest("account", endpoint.protocol, mailbox_key(endpoint, credentials))
        pair = self._digest("pair", account, caller)
        async with AsyncExitStack() as held:
            await self._take_turn(held, address, server)
            if credentials.oauth and await self._familiar.get(pair):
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
    return GatewayError(Code.SERVER_BUSY, message)


def _network_of(caller_address: str) -> str:
    """One IPv6 customer holds a whole /64."""
    try:
        address = ipaddress.IPv6Address(caller_address)
    except ValueError:
        return caller_address
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
