"""How often a mailbox may do each thing, over a moving window.

Charge and reveal only after the mailbox's server has accepted the caller's secret. A refused charge costs nothing.
While the store is down sending refuses, and the other rates are kept by each process for itself.
"""

import math
import time
from datetime import UTC, datetime
from typing import Literal

from gateway.errors import Cause, Code, GatewayError
from gateway.settings.model import Rights
from gateway.state.store import Entries, Store, StoreDown

Kind = Literal["calls", "sends", "drafts", "removals"]

_PERIODS: dict[Kind, str] = {"calls": "minute", "sends": "hour", "drafts": "hour", "removals": "hour"}
_SECONDS = {"minute": 60, "hour": 3600}


def sending_paused(failure: StoreDown) -> GatewayError:
    """What a send answers when the store is down."""
    message = (
        f"This call sent nothing, because the gateway's state store is down: {failure.reason}. Wait 30 seconds and try "
        f"again, or save a draft. If it stays down, tell whoever runs the gateway: {failure.remedy}"
    )
    return GatewayError(Code.SERVER_BUSY, message, cause=Cause.STORE_DOWN, step="store")


class Rates:
    def __init__(self, store: Store) -> None:
        self._digest = store.digest
        self._stores: dict[Kind, Entries] = {
            "calls": store.section("calls", brief=True),
            "sends": store,
            "drafts": store.section("drafts"),
            "removals": store.section("removals"),
        }

    async def charge(self, kind: Kind, mailbox_key: str, rights: Rights, amount: int = 1) -> None:
        """Spend from one rate. Raises RATE_LIMIT_EXCEEDED; or for sends, SERVER_BUSY while the store is down."""
        limit, period = _limit(kind, rights), _PERIODS[kind]
        if not limit or not amount:
            return
        allowance = f"This mailbox is allowed {limit} {kind} per {period}"
        if amount > limit:
            raise GatewayError(
                Code.RATE_LIMIT_EXCEEDED, f"{allowance}, and this call needs {amount}. Ask for fewer.", step="rates"
            )
        store, key = self._stores[kind], self._digest(kind, mailbox_key)
        try:
            if await store.spend(key, amount, limit, _SECONDS[period]):
                return
            in_the_way = await store.spent(key, limit - amount + 1, _SECONDS[period])
        except StoreDown as failure:
            raise sending_paused(failure) from None
        wait = max(1, math.ceil(in_the_way.seconds_left))
        reset = datetime.fromtimestamp(math.ceil(time.time() + wait), UTC)
        raise GatewayError(
            Code.RATE_LIMIT_EXCEEDED,
            f"{allowance}. Wait {wait} seconds: it resets at {reset:%Y-%m-%dT%H:%M:%SZ}.",
            step="rates",
        )

    async def left(self, kind: Kind, mailbox_key: str, rights: Rights) -> int | None:
        """How much of a rate is left; None where there is no limit. For sends it is 0 while the store is down."""
        if not (limit := _limit(kind, rights)):
            return None
        try:
            spent = await self._stores[kind].spent(self._digest(kind, mailbox_key), limit, _SECONDS[_PERIODS[kind]])
        except StoreDown:
            return 0
        return limit - spent.total


class Quota:
    """The rates of one IMAP mailbox, for one call."""

    def __init__(self, rates: Rates, mailbox_key: str, rights: Rights) -> None:
        self._rates, self._mailbox_key, self._rights = rates, mailbox_key, rights
        self._call_charged = False

    async def charge(self, kind: Kind, amount: int = 1) -> None:
        await self._rates.charge(kind, self._mailbox_key, self._rights, amount)

    async def charge_call(self) -> None:
        """Charge the rate of calls, once: a retry is the same call."""
        if not self._call_charged:
            await self.charge("calls")
            self._call_charged = True


def _limit(kind: Kind, rights: Rights) -> int:
    limit: int = getattr(rights, f"{kind}_per_{_PERIODS[kind]}")
    return limit
