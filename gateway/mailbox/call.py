"""One tool call: whose it is, what it may do, its deadline and its one IMAP session."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from gateway.accounts.login import Login, mailbox_key
from gateway.accounts.workspace import Workspace
from gateway.errors import Code, GatewayError
from gateway.front.services import Services
from gateway.imap.session import Answer, Session
from gateway.mailbox.folders import Folders, list_folders
from gateway.monitoring.audit import Record
from gateway.policy.rates import Kind
from gateway.policy.rights import Rights
from gateway.sessions.pool import Lease

T = TypeVar("T")
Ask = Callable[[str], Awaitable[bool]]
"""Puts a yes-or-no question to the person, through their client."""

_SECONDS_FOR_A_VERDICT = 5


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
        record: Record | None = None,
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
        self.record = record or Record()
        self._charged = False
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

    @property
    def workspace(self) -> Workspace:
        if not self.login.configured or self.settings.workspace is None:
            raise GatewayError(Code.NOT_ALLOWED, "Files need --workspace, and a login that the admin configured.")
        return Workspace(self.settings.workspace)

    async def charge(self, kind: Kind, amount: int = 1) -> None:
        """Charge the IMAP mailbox's rate. It logs in first: nobody spends an allowance without the password."""
        await self.imap()
        await self._charge(kind, amount)

    async def charge_if_known(self) -> None:
        """Charge the rate of calls now if the server has accepted this secret before: a refusal then costs no login."""
        if self._has_worked():
            await self._charge_call()

    async def imap(self) -> Session:
        """The call's session, logged in on first use. Check the arguments before asking for it."""
        if self._opening is None:
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(_mark_seen)
        return await asyncio.shield(self._opening)

    def folders(self, session: Session) -> Answer[Folders]:
        """The folder list, asked for once a call. Call this early to have it travel with other commands."""
        if self._folders is None:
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
        if self._opening and not self._opening.done() and not self._has_worked():
            # Cut short, a first login would count as a failed guess, and five of those lock the right password out.
            asyncio.get_running_loop().call_later(min(_SECONDS_FOR_A_VERDICT, self.seconds_left), self._opening.cancel)
            self._opening.add_done_callback(lambda _: self.close())
            return
        if self._opening:
            self._opening.cancel()
        if self._lease:
            self.services.sessions.release(self._lease, reusable=reusable)
        self._opening = self._lease = self._folders = None

    def _has_worked(self) -> bool:
        guard = self.services.guard
        return guard.has_worked(guard.fingerprint(self.login.imap, self.login.credentials))

    async def _open(self) -> Session:
        await self.charge_if_known()
        lease = self._lease = await self.services.sessions.acquire(self.login, self.caller_address, verify=self.writes)
        await self._charge_call()
        return lease.session

    async def _charge_call(self) -> None:
        if not self._charged:  # a retry is the same call
            await self._charge("calls", 1)
            self._charged = True

    async def _charge(self, kind: Kind, amount: int) -> None:
        await self.services.rates.charge(
            kind, mailbox_key(self.login.imap, self.login.credentials), self.rights, amount
        )


def _mark_seen(task: asyncio.Task[Any]) -> None:
    """Whoever still waits gets the error; with nobody waiting, asyncio need not log it."""
    if not task.cancelled():
        task.exception()
