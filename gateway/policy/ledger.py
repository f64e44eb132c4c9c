"""The send ledger: it keeps a send from being delivered twice, and from looking delivered when it was not.

Rules:
- A send is known by its idempotency key, else by its content.
- Its entry is marked "begun" at the last moment: the server has the whole message, but not the final dot, without
  which it delivers nothing. Only the call that made the mark may send the dot.
- The mark replaces a claim, which expires sooner than we give up on the store. So a write that lands after its call
  was told that it had failed finds no claim, and changes nothing.
- The mark gives way to a receipt, or is taken back when the message is certain not to have gone. If the store is down,
  that is tried again until it is back. A mark that stays means "unknown".
- This process also remembers its own entries, for a Redis that restarts empty.
- Calls with the same send take turns, so that a repeat gets the first one's result, or learns that it is still being
  uploaded. A turn ends seconds after its process dies. Never sending twice does not rest on turns.
- A receipt names recipients, so it is encrypted, under a key that takes the whole request to make.
- Use it only after the SMTP server has accepted the caller's secret.

Entries and their names are a stored format. An entry is `2 STATE CONTENT REST`: the version; "claimed", "begun" or
"sent"; a digest of the request; and the call's own random mark, or the receipt. Version 1 has no spaces: it is "begun",
or an encrypted `[content, receipt]`.
"""

import asyncio
import base64
import hashlib
import json
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

from cryptography.fernet import Fernet

from gateway.accounts.providers import provider_at
from gateway.errors import Cause, Code, GatewayError
from gateway.policy.rates import sending_paused
from gateway.state.store import Entries, Store, StoreDown
from gateway.state.table import Table

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 10 * 60
_UNKNOWN_SECONDS = 24 * 3600
_KEY_SECONDS = 7 * 24 * 3600  # the store is bounded; after that, the Sent folder remembers
_CLAIM_SECONDS = 1.5  # less than either store's timeout
_TURN_SECONDS = 3  # how long a killed process keeps its turn
_WORKING = "1"  # a turn's value, until its holder uploads; then it is the digest of the request
_SETTLING_SECONDS = 1.5  # for another process to correct its entries, once the store is back
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.25
_REMEMBERED = 5000
_STORED_FIELDS = ("recipients", "message_id", "sent_folder", "warnings")


@dataclass(slots=True)
class Receipt:
    recipients: list[str]
    message_id: str
    sent_folder: str = ""
    warnings: list[str] = field(default_factory=list)
    duplicate: bool = False
    derived: dict[str, str] = field(default_factory=dict)
    """The subject and sender, for this call's result only: the ledger keeps no subject."""


class Ledger:
    """Hands out each send's `LedgerEntry`. One serves the whole process."""

    def __init__(self, store: Store, configured_hosts: Collection[str | None]) -> None:
        self._configured_hosts = configured_hosts
        self._store, self._strangers, self._turns = store, store.apart("ledger"), store.section("turns")
        self._remembered: Table[str] = Table(size=_REMEMBERED)
        self._corrections = _Corrections()

    def store_for(self, smtp_host: str) -> Store:
        """Where this server's entries go. Anyone can send without end through their own, so those are kept apart."""
        return self._store if smtp_host in self._configured_hosts or provider_at(smtp_host) else self._strangers

    @asynccontextmanager
    async def entry(
        self, smtp_host: str, mailbox: str, content: str, key: str, patience: float
    ) -> AsyncIterator["LedgerEntry"]:
        """One send's entry, once no other call is at work on it, or after `patience` seconds.

        `content` is a hash of all that the caller asked for, and `key` the idempotency key, or "". Raises
        SEND_OUTCOME_UNKNOWN if the other call is then still uploading the message.
        """
        give_up = asyncio.get_running_loop().time() + patience
        with _refusing():
            await self._store.ping()  # refuses before any work; and only a store that works is sure of its key
        entry = LedgerEntry(
            self.store_for(smtp_host), self._remembered, self._corrections, mailbox, content, key, give_up
        )
        async with _turn(self._turns, entry, give_up):
            yield entry

    async def close(self) -> None:
        await self._corrections.close()


class LedgerEntry:
    """One send's place in the ledger."""

    def __init__(
        self,
        store: Store,
        remembered: Table[str],
        corrections: "_Corrections",
        mailbox: str,
        content: str,
        key: str,
        give_up: float,
    ) -> None:
        self._store, self._remembered, self._corrections = store, remembered, corrections
        self._mailbox, self._content, self._give_up = mailbox, content, give_up
        self.by_content = store.digest("send", mailbox, content)
        self._by_key = store.digest("send key", mailbox, key) if key else ""
        self.name = self._by_key or self.by_content
        self.uploading = False  # the sender sets this from DATA until the mark
        own = secrets.token_hex(8)
        self._claim, self._mark = (f"2 {state} {self.by_content} {own}" for state in ("claimed", "begun"))
        self._receipt = ""
        self._marked: list[str] = []  # the names that may hold our mark

    async def earlier(self) -> Receipt | None:
        """The result of the same send, if there was one.

        Raises SEND_OUTCOME_UNKNOWN if that has none, and INVALID_ARGUMENT if the key was another message's.
        """
        loop = asyncio.get_running_loop()
        give_up = min(self._give_up, loop.time() + _SETTLING_SECONDS)
        while True:
            with _refusing():
                stored = await self._store.get(self.name)
            value = stored if _state(stored) == "sent" else self._remembered.get(self.name) or stored
            if _state(value) != "begun" or self._remembered.get(self.name) or loop.time() >= give_up:
                return self._read(value)
            await asyncio.sleep(_POLL_SECONDS)

    async def begin(self) -> Receipt | None:
        """Mark the send as begun, and return None: only then may the final dot go.

        If another call was first, this returns its receipt or raises, as `earlier` does.

        Unless the dot then goes, call `not_sent`, also when this raises or is cancelled.
        """
        with _refusing():
            if self._by_key:  # a repeat that leaves the key out is still a repeat
                await self._put_mark(self.by_content, _UNKNOWN_SECONDS)
            return self._read(await self._put_mark(self.name, _KEY_SECONDS if self._by_key else _UNKNOWN_SECONDS))

    async def sent(self, receipt: Receipt) -> None:
        """Replace the mark with the receipt, now or when the store is back."""
        fields = json.dumps({name: getattr(receipt, name) for name in _STORED_FIELDS})
        self._receipt = f"2 sent {self.by_content} {self._cipher(self._content).encrypt(fields.encode()).decode()}"
        for name, ttl in self._receipt_lives():
            self._remembered.put(name, self._receipt, ttl)
        await self._corrections.make(self._write_receipt)

    async def not_sent(self) -> None:
        """Take the mark back, now or when the store is back."""
        for name in self._marked:
            if self._remembered.get(name) == self._mark:
                self._remembered.delete(name)
        await self._corrections.make(self._take_back)

    async def _put_mark(self, name: str, ttl: float) -> str | None:
        """Put our mark under this name, or return the entry that is there."""
        while True:
            if known := self._remembered.get(name):
                return known
            if await self._store.add(name, self._claim, _CLAIM_SECONDS):
                self._marked.append(name)
                if await self._store.swap(name, self._claim, self._mark, ttl):
                    self._remembered.put(name, self._mark, ttl)
                    return None
            elif _state(value := await self._store.get(name)) in ("begun", "sent"):
                return value
            await asyncio.sleep(_POLL_SECONDS)

    async def _take_back(self) -> None:
        for name in self._marked:
            for ours in (self._claim, self._mark):  # the claim first, so that no mark can follow
                await self._store.swap(name, ours, "", 0)

    async def _write_receipt(self) -> None:
        for name, ttl in self._receipt_lives():
            await self._store.set(name, self._receipt, ttl)

    def _receipt_lives(self) -> list[tuple[str, float]]:
        return [*([(self._by_key, _KEY_SECONDS)] if self._by_key else []), (self.by_content, _REPEAT_SECONDS)]

    def _read(self, value: str | None) -> Receipt | None:
        """The receipt in a stored entry, or None if the send may go ahead. Raises as `earlier` does."""
        if not value or _state(value) == "claimed":
            return None
        if value.startswith("2 "):
            _, state, content, rest = value.split()
            if content != self.by_content:
                raise key_already_used()
            if state == "sent":
                return Receipt(**json.loads(self._cipher(self._content).decrypt(rest)), duplicate=True)
        elif _state(value) == "sent":
            content, fields = json.loads(self._cipher().decrypt(value))
            if content != self._content:
                raise key_already_used()
            return Receipt(**fields | {"duplicate": True})
        raise GatewayError(
            Code.SEND_OUTCOME_UNKNOWN,
            "The same send was begun before, and may have been delivered, so this call sent nothing. "
            "Do not retry or send it again: tell the person, who can check with a recipient.",
            cause=Cause.BEGUN_BEFORE,
            step="ledger",
        )

    def _cipher(self, *content: str) -> Fernet:
        """The cipher of this send's receipt. Version 1 left the content out of its key."""
        key = hashlib.sha256(self._store.digest("receipts", self._mailbox, *content).encode()).digest()
        return Fernet(base64.urlsafe_b64encode(key))


def key_already_used() -> GatewayError:
    return GatewayError(
        Code.INVALID_ARGUMENT,
        "This idempotency_key was already used for a different message, so nothing was sent. If this is a new "
        "message, give it a new key. If it is a retry, repeat the first call's arguments exactly.",
        cause=Cause.KEY_REUSED,
        step="ledger",
    )


def still_uploading(cause: Cause) -> GatewayError:
    return GatewayError(
        Code.SEND_OUTCOME_UNKNOWN,
        "The message is still being uploaded to the SMTP server. The gateway goes on for up to five minutes, so it "
        "will probably be delivered. Do not retry or send it again: tell the person, who can look in Sent later.",
        cause=cause,
        step="smtp data",
    )


def _state(value: str | None) -> str:
    """An entry's STATE, or "" if there is none. What a later version wrote counts as begun."""
    if not value:
        return ""
    if value.startswith("2 "):
        return value.split()[1]
    return "begun" if value == "begun" or " " in value else "sent"


class _Corrections:
    """Writes that say how a send ended. Each may be repeated, and is, until the store takes it."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Task[None]] = set()

    async def make(self, write: Callable[[], Awaitable[None]]) -> None:
        try:
            await write()
        except StoreDown:
            log.warning("The store is down, so the outcome of a send will be recorded when it is back")
            self._later(write)
        except asyncio.CancelledError:
            self._later(write)
            raise

    async def close(self) -> None:
        """Wait a moment for the writes that are left, then drop them."""
        if self._waiting and (left := (await asyncio.wait(self._waiting, timeout=_SETTLING_SECONDS))[1]):
            log.error("Stopping with the outcomes of sends unrecorded", extra={"fields": {"writes": len(left)}})
            for task in left:
                task.cancel()

    def _later(self, write: Callable[[], Awaitable[None]]) -> None:
        self._waiting.add(task := asyncio.create_task(self._repeat(write)))
        task.add_done_callback(self._waiting.discard)

    async def _repeat(self, write: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(StoreDown):
                return await write()


@asynccontextmanager
async def _turn(turns: Entries, entry: LedgerEntry, give_up: float) -> AsyncIterator[None]:
    """Hold the entry's turn, or go on without it at the loop's time `give_up`, unless its holder is uploading."""
    held = {entry.name}

    async def keep() -> None:
        while True:
            await asyncio.sleep(_TURN_SECONDS / 3)
            if entry.uploading:  # no mark yet stops a repeat that leaves the key out
                held.add(entry.by_content)
            for name in held:
                await turns.set(name, entry.by_content if entry.uploading else _WORKING, _TURN_SECONDS)

    while not await turns.add(entry.name, _WORKING, _TURN_SECONDS):
        if asyncio.get_running_loop().time() >= give_up:
            if (uploading := await turns.get(entry.name)) not in (None, _WORKING):
                raise still_uploading(Cause.BEGUN_BEFORE) if uploading == entry.by_content else key_already_used()
            yield
            return
        await asyncio.sleep(_POLL_SECONDS)
    keeping = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeping.cancel()
        for name in held:
            await turns.delete(name)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except StoreDown as failure:
        raise sending_paused(failure) from None
