"""The send ledger: what keeps one send from being delivered twice.

Rules:
- A send is known by its idempotency key, else by its content.
- Its entry is added, in one step, before DATA. Only the call that added it may go on.
- The entry is removed only when the message is certain not to have been sent. So one that never gets its receipt,
  because the server fell silent or the replica was killed, means "unknown".
- Taking turns is a courtesy, so that a repeat at the same moment gets the first one's result. Safety does not rest
  on it.
- A receipt names recipients, so it is encrypted, under a key that is not in the store.
- Use it only after the SMTP server has accepted the caller's secret.
"""

import asyncio
import base64
import hashlib
import json
import logging
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass, field

from cryptography.fernet import Fernet

from gateway.accounts.providers import provider_at
from gateway.errors import Code, GatewayError
from gateway.policy.rates import sending_paused
from gateway.state.store import Store, StoreDown

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 10 * 60
_UNKNOWN_SECONDS = 24 * 3600
_KEY_SECONDS = 7 * 24 * 3600  # the store is bounded; after that, the Sent folder remembers
_TURN_SECONDS = 3  # how long a killed replica keeps its turn
_POLL_SECONDS = 0.05
_BEGUN = "begun"
_OTHER_CONTENT = (
    "This idempotency_key was used for a different message, and this result is that one's. "
    "The new message was NOT sent: give it a new key."
)


@dataclass(slots=True)
class Receipt:
    recipients: list[str]
    message_id: str
    sent_folder: str = ""
    warnings: list[str] = field(default_factory=list)
    duplicate: bool = False
    derived: dict[str, str] = field(default_factory=dict)
    """The subject and sender, for this call's result only: the ledger keeps no subject."""


class LedgerStores:
    """Where each SMTP server's ledger is kept.

    Anyone can send without end through a server of their own, so all such servers share one store, apart from the rest.
    """

    def __init__(self, store: Store, configured_hosts: Collection[str | None]) -> None:
        self._configured_hosts = configured_hosts
        self._store, self._strangers = store, store.apart("ledger")

    def of(self, smtp_host: str) -> Store:
        return self._store if smtp_host in self._configured_hosts or provider_at(smtp_host) else self._strangers


class Ledger:
    """One send's place in the ledger. `content` is a hash of all that the caller asked for."""

    def __init__(self, store: Store, mailbox: str, content: str, key: str) -> None:
        self._store = store
        self._content = content
        self._by_content = store.digest("send", mailbox, content)
        self._by_key = store.digest("send key", mailbox, key) if key else ""
        self._name = self._by_key or self._by_content
        self._added: list[str] = []
        cipher_key = hashlib.sha256(store.digest("receipts", mailbox).encode()).digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(cipher_key))

    @asynccontextmanager
    async def turn(self, patience: float) -> AsyncIterator[None]:
        """Wait, for at most `patience` seconds, until no other call is at work on this send."""
        name, loop = f"{self._name}:turn", asyncio.get_running_loop()
        give_up = loop.time() + patience
        with _refusing():
            while not (mine := await self._store.add(name, "1", _TURN_SECONDS)):
                if loop.time() >= give_up:
                    break
                await asyncio.sleep(_POLL_SECONDS)
        if not mine:
            yield
            return
        keeping = asyncio.create_task(self._keep(name))
        try:
            yield
        finally:
            keeping.cancel()
            with suppress(StoreDown):
                await self._store.delete(name)

    async def earlier(self) -> Receipt | None:
        """The result of the same send, if there was one. Raises SEND_OUTCOME_UNKNOWN if that has none."""
        with _refusing():
            entry = await self._store.get(self._name)
        if entry is None:
            return None
        if entry == _BEGUN:
            raise _begun_before()
        content, fields = json.loads(self._cipher.decrypt(entry))
        receipt = Receipt(**fields | {"duplicate": True})
        if content != self._content:
            receipt.warnings.insert(0, _OTHER_CONTENT)
        return receipt

    async def begin(self) -> None:
        """Call this just before DATA."""
        with _refusing():
            if not await self._store.add(self._name, _BEGUN, _KEY_SECONDS if self._by_key else _UNKNOWN_SECONDS):
                raise _begun_before()
            self._added.append(self._name)
            # A repeat that leaves the key out is still a repeat.
            if self._by_key and await self._store.add(self._by_content, _BEGUN, _UNKNOWN_SECONDS):
                self._added.append(self._by_content)

    async def sent(self, receipt: Receipt) -> None:
        stored = {name: value for name, value in asdict(receipt).items() if name != "derived"}
        entry = self._cipher.encrypt(json.dumps([self._content, stored]).encode()).decode()
        with _leaving_unknown():
            if self._by_key:
                await self._store.set(self._by_key, entry, _KEY_SECONDS)
            await self._store.set(self._by_content, entry, _REPEAT_SECONDS)

    async def not_sent(self) -> None:
        with _leaving_unknown():
            for name in self._added:
                await self._store.delete(name)

    async def _keep(self, name: str) -> None:
        while True:
            await asyncio.sleep(_TURN_SECONDS / 3)
            with suppress(StoreDown):
                await self._store.set(name, "1", _TURN_SECONDS)


def _begun_before() -> GatewayError:
    return GatewayError(
        Code.SEND_OUTCOME_UNKNOWN,
        "The same send was begun before, and may have been delivered, so this call sent nothing. "
        "Do not retry or send it again: tell the person, who can check with a recipient.",
    )


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except StoreDown as failure:
        raise sending_paused(failure) from None


@contextmanager
def _leaving_unknown() -> Iterator[None]:
    try:
        yield
    except StoreDown:
        log.warning("The store is down: a repeat of this send will be told that its outcome is unknown")
