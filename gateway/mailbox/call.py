"""One tool call: whose it is, what it may do, its deadline and its one IMAP session."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.accounts.login import Login
from gateway.imap.session import Answer, Session
from gateway.mailbox.folders import Folders, list_folders
from gateway.mailbox.services import Services
from gateway.mailbox.sessions import Lease
from gateway.policy.rights import Rights

T = TypeVar("T")
Ask = Callable[[str], Awaitable[bool]]
"""Puts a yes-or-no question to the person, through their client."""


@dataclass(slots=True)
class Record:
    """What the audit log may know of a call. Never a subject, a body or a search term."""

    uids: list[int] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)
    message_id: str = ""


class Call:
    def __init__(
        self,
        services: Services,
        login: Login,
        rights: Rights,
        *,
        deadline: float,
        writes: bool,
        caller_address: str = "",
        ask: Ask | None = None,
    ) -> None:
        self.services = services
        self.settings = services.settings
        self.workers = services.workers
        self.login = login
        self.rights = rights
        self.deadline = deadline  # on the event loop's clock; the call is cancelled then
        self.writes = writes
        self.caller_address = caller_address
        self.ask = ask
        self.record = Record()
        self._opening: asyncio.Task[Session] | None = None
        self._lease: Lease | None = None
        self._folders: Answer[Folders] | None = None
        self._unfinished: set[asyncio.Task[Any]] = set()

    @property
    def seconds_left(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()

    @property
    def on_reused_session(self) -> bool:
        return self._lease is not None and self._lease.reused

    async def imap(self) -> Session:
        """The call's session, logged in on first use. Check the arguments before asking for it."""
        if self._opening is None:
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(_mark_seen)
        return await asyncio.shield(self._opening)

    def folders(self, session: Session, *, again: bool = False) -> Answer[Folders]:
        """The folder list, asked for once a call. Call this early to have it travel with other commands."""
        if self._folders is None or again:
            self._folders = list_folders(session)
        return self._folders

    def see_through(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` to its end, whatever deadline, hang-up or shutdown comes. It must bound its own time.

        The session stays open for it. Wait for the task with `asyncio.wait`, which does not cancel it.
        """
        task = asyncio.create_task(work)
        task.add_done_callback(_mark_seen)
        for tasks in (self._unfinished, self.services.unfinished):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return task

    def close(self, *, reusable: bool = False) -> None:
        """Give up the session. Nothing is awaited, so this runs whole even in a cancelled task."""
        if running := next((task for task in self._unfinished if not task.done()), None):
            running.add_done_callback(lambda _: self.close())
            return
        if self._opening:
            self._opening.cancel()
        if self._lease:
            self.services.sessions.release(self._lease, reusable=reusable)
        self._opening = self._lease = self._folders = None

    async def _open(self) -> Session:
        self._lease = await self.services.sessions.acquire(self.login, verify=self.writes)
        return self._lease.session


def _mark_seen(task: asyncio.Task[Any]) -> None:
    """Whoever still waits gets the error; with nobody waiting, asyncio need not log it."""
    if not task.cancelled():
        task.exception()
