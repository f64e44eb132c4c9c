"""File links: tokens that open one attachment, or one draft, for ten minutes.

A link's record holds the login that made it, sealed under the link's own token. It never holds a file.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from gateway.errors import Cause, Code, GatewayError
from gateway.state.sealed import SealedRecords, derive
from gateway.state.store import Store, StoreDown

LINK_SECONDS = 600
_POLL_SECONDS = 0.05
_SECONDS_FOR_THE_STORE = 4


@dataclass(frozen=True, slots=True)
class Link:
    """What a link opens. For an upload, that is the draft as it was when the link was made."""

    kind: Literal["download", "upload"]
    ticket: dict[str, Any]
    """The caller: see `Principal.ticket`."""
    folder: str
    uidvalidity: int
    uid: int
    index: int = 0
    member: str = ""


class Issued(NamedTuple):
    url: str
    expires: str


class Links:
    """Makes and opens links. Each method raises SERVER_BUSY while the state store is down."""

    def __init__(self, store: Store, base_url: str) -> None:
        self._room = store.apart("links")
        self._records = SealedRecords(store, "link", room=self._room)
        self._base_url = base_url

    async def issue(self, user: str, link: Link) -> Issued:
        expires = datetime.fromtimestamp(time.time() + LINK_SECONDS, UTC)
        with _busy_if_down():
            token = await self._records.create(user, asdict(link), LINK_SECONDS)
        return Issued(f"{self._base_url}/files/{token}", f"{expires:%Y-%m-%dT%H:%M:%SZ}")

    async def open(self, token: str) -> Link | None:
        """What a token opens. None if it is unknown, has expired or was revoked."""
        with _busy_if_down():
            content = await self._records.open(token)
        return Link(**content) if content else None

    @asynccontextmanager
    async def draft_turn(self, token: str, link: Link, seconds: float) -> AsyncIterator[int]:
        """Wait until no other upload, on any replica, is changing the link's draft, and give its current UID.

        Each upload replaces the draft, so two at once would each lose the other's file. The block has `seconds`.
        """
        name = _draft_name(token)
        with _busy_if_down():
            while not await self._room.add(f"{name}:turn", "1", seconds + _SECONDS_FOR_THE_STORE):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        try:
            with _busy_if_down():
                current = await self._room.get(name)
            yield int(current or link.uid)
        finally:
            with suppress(StoreDown):
                await self._room.delete(f"{name}:turn")

    async def draft_moved(self, token: str, uid: int) -> None:
        """Note the draft's new UID, within `draft_turn`. Without the note, later uploads find no draft and say so."""
        with suppress(StoreDown):
            await self._room.set(_draft_name(token), str(uid), 2 * LINK_SECONDS)


def require_links(links: Links | None) -> Links:
    if links is None:
        raise GatewayError(Code.NOT_ALLOWED, "File links are off. The admin can set --file-links.")
    return links


def _draft_name(token: str) -> str:
    return f"draft:{derive(token, 'draft')}"


@contextmanager
def _busy_if_down() -> Iterator[None]:
    try:
        yield
    except StoreDown:
        message = "The gateway's state store is down, and file links need it. Wait 30 seconds and try again."
        raise GatewayError(Code.SERVER_BUSY, message, cause=Cause.STORE_DOWN, step="store") from None
