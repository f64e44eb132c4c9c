"""A folder's `mark`, by which a later search sees only new mail, and waiting for such mail."""

import asyncio
import re
import zlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Self

from gateway.errors import Code, GatewayError
from gateway.imap.idle import idle
from gateway.imap.select import select
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened
from gateway.mailbox.search.find import SearchPage

Interrupted = Callable[[], Awaitable[None]]
interrupted: ContextVar[Interrupted] = ContextVar("interrupted", default=asyncio.Future)
"""Set for each request: a function that returns when the gateway is stopping, or the caller has hung up."""

_ENDED_EARLY = "The wait ended early, as the gateway is restarting. Repeat the call to go on waiting."
_SHARE_FOR_ANSWERING = 0.1  # of the call's time
_POLL_SECONDS = 2
_IDLE_SECONDS = 10  # some servers are slow to tell of new mail, or never do


@dataclass(frozen=True, slots=True)
class Mark:
    folder_checksum: int
    uidvalidity: int
    uid: int

    @classmethod
    def of(cls, folder: Opened, uid: int) -> Self:
        return cls(zlib.crc32(folder.wire) & 0xFFF, folder.uidvalidity, uid)

    @classmethod
    def parse(cls, text: str) -> Self:
        if parts := re.fullmatch(r"m([0-9a-f]{3})([0-9a-f]{1,8})-([0-9a-f]{1,8})", text.strip().lower()):
            return cls(*(int(part, 16) for part in parts.groups()))
        raise ValueError("must be the `mark` of an earlier search of this folder. For a time, use after: in query")

    def __str__(self) -> str:
        return f"m{self.folder_checksum:03x}{self.uidvalidity:x}-{self.uid:x}"

    def require_of(self, folder: Opened) -> None:
        own = self.of(folder, self.uid)
        if own.folder_checksum != self.folder_checksum:
            raise GatewayError(Code.INVALID_ARGUMENT, "This mark is another folder's. Pass the `folder` that gave it.")
        if own != self:
            message = "The folder was rebuilt after this mark, or it is another mailbox's. Search without new_since."
            raise GatewayError(Code.STALE_UID, message)


async def wait_for_match(mailbox: Mailbox, search: Callable[[], Awaitable[SearchPage]], seconds: float) -> SearchPage:
    """Search one folder, and again whenever mail reaches it, until something is found or the time is up."""
    loop, deadline = asyncio.get_running_loop(), mailbox.deadline
    until = min(loop.time() + seconds, deadline.at - _SHARE_FOR_ANSWERING * deadline.seconds)
    page = await search()
    while page.found_nothing and page.searched.single and loop.time() < until:
        await mailbox.begin_waiting()
        mailbox.memory.close()
        interruption = asyncio.ensure_future(interrupted.get()())
        try:
            if not await _mail_arrives(await mailbox.imap(), page.searched.single, until, interruption):
                return replace(page, skipped=[*page.skipped, _ENDED_EARLY]) if interruption.done() else page
        finally:
            interruption.cancel()
        page = await search()
    return page


async def _mail_arrives(session: Session, folder: Opened, until: float, interruption: asyncio.Future[None]) -> bool:
    loop, can_idle = asyncio.get_running_loop(), "IDLE" in session.capabilities
    while True:
        now = await select(session, folder.wire)
        if (now.uidnext or now.exists, now.uidvalidity) != (folder.uidnext or folder.exists, folder.uidvalidity):
            return True
        if (left := until - loop.time()) <= 0 or interruption.done():
            return False
        if can_idle:
            can_idle = await idle(session, min(left, _IDLE_SECONDS), interruption)
        else:
            await asyncio.wait([interruption], timeout=min(left, _POLL_SECONDS))
