"""The life of one call's IMAP session, as an async context manager.

Rules:
- The session is opened on first use, so a call with bad arguments never logs in.
- Leaving the block awaits nothing, so the session is given back even when the call is cancelled.
- Two things outlive a cancelled or timed-out call, and the session is given back when they end:
  - Work passed to `run_detached`. A send that has begun DATA must finish, and file its Sent copy.
  - A first login, for a few seconds. Cut short it would count as a failed guess, and five of those lock out the
    right password.
- The call's memory is given back with the session. While it waits for memory, the session keeps no other call out.
- The session may serve another call only if this one ended in time, on a connection that is known to be sound.
- A mailbox's rates are charged only once its server has accepted the secret, or strangers could use them up.
"""

import asyncio
from collections.abc import Awaitable, Coroutine
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self, TypeVar

from gateway.accounts.login import Login
from gateway.errors import Code, GatewayError, during
from gateway.imap.session import Session
from gateway.memory import Reservation
from gateway.policy.rates import Kind, Quota
from gateway.sessions.pool import Lease, SessionPool

T = TypeVar("T")

_SECONDS_FOR_A_VERDICT = 5
_SHARE_FOR_WAITING = 2 / 3  # of the time that a call has left
_UNSOUND = (Code.TIMEOUT, Code.CONNECTION_FAILED, Code.SERVER_BUSY)


@dataclass(frozen=True, slots=True)
class Deadline:
    """When a call is cancelled."""

    at: float  # on the event loop's clock
    seconds: float  # the whole of the call's time

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(asyncio.get_running_loop().time() + seconds, seconds)

    @property
    def seconds_left(self) -> float:
        return self.at - asyncio.get_running_loop().time()


class CallSession:
    def __init__(
        self,
        pool: SessionPool,
        login: Login,
        quota: Quota,
        deadline: Deadline,
        memory: Reservation,
        detached: set[asyncio.Task[Any]],
        *,
        caller_address: str = "",
        writes: bool = False,
        early: bool = False,
    ) -> None:
        """`detached` is the process's set of tasks that outlive their calls, which shutdown waits for.

        With `early`, `imap` may return before the login's verdict. Run such a call through `once_accepted`.
        """
        self.login = login
        self.deadline = deadline
        self.memory = memory
        self.caller_address = caller_address
        self._pool = pool
        self._quota = quota
        self._all_detached = detached
        self._writes, self._early = writes, early
        self._detached: list[asyncio.Task[Any]] = []
        self._opening: asyncio.Task[Session] | None = None
        self._lease: Lease | None = None

    async def __aenter__(self) -> Self:
        self.memory.before_waiting = self._wait_for_memory
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self._in_first_login() or not all(task.done() for task in self._detached):
            self._start(self._release_later())
        else:
            self._release(reusable=error is None or (isinstance(error, GatewayError) and error.code not in _UNSOUND))

    @property
    def reused(self) -> bool:
        """Whether the connection had lain idle before this call."""
        return self._lease is not None and self._lease.reused

    async def imap(self) -> Session:
        """The call's session, which is logged in on first use."""
        if self._opening is None:
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(_mark_seen)
        with during("imap login"):
            return await asyncio.shield(self._opening)

    async def once_accepted(self, work: Awaitable[T]) -> T:
        """Await `work`, and then the verdict of a login that it went ahead of.

        If that login fails, its error is raised in place of the work's result or error.
        """
        try:
            result = await work
        except GatewayError:
            await self._wait_for_verdict()
            raise
        await self._wait_for_verdict()
        return result

    async def charge(self, kind: Kind, amount: int = 1) -> None:
        """Log in, then charge one of the mailbox's rates."""
        await (await self.imap()).logged_in()
        await self._quota.charge(kind, amount)

    async def begin_waiting(self) -> None:
        """Move the session to the limit for calls that wait for mail. Raises SERVER_BUSY if that is reached."""
        await (await self.imap()).logged_in()
        assert self._lease
        await self._pool.begin_waiting(self._lease)

    async def step_aside(self) -> None:
        """Free the session's slot for others, while this call queues for memory or a worker. Raises SERVER_BUSY."""
        if self._lease:
            await self._pool.step_aside(self._lease)

    async def charge_if_known(self) -> None:
        """Charge the rate of calls now if the server has accepted this secret before: a refusal then costs no login."""
        if self._pool.has_worked(self.login):
            await self._quota.charge_call()

    def run_detached(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` to its end, whatever deadline, hang-up or shutdown comes. It must bound its own time.

        Wait for the task with `asyncio.wait`, which does not cancel it.
        """
        self._detached.append(task := self._start(work))
        return task

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        task.add_done_callback(_mark_seen)
        task.add_done_callback(self._all_detached.discard)
        self._all_detached.add(task)
        return task

    async def _open(self) -> Session:
        await self.charge_if_known()
        self._lease = await self._pool.acquire(self.login, self.caller_address, verify=self._writes, early=self._early)
        await self._quota.charge_call()
        return self._lease.session

    async def _wait_for_verdict(self) -> None:
        if self._lease:
            await self._lease.session.logged_in()

    async def _wait_for_memory(self) -> float:
        """Step aside, and return how many seconds the call may wait."""
        await self.step_aside()
        return self.deadline.seconds_left * _SHARE_FOR_WAITING

    def _in_first_login(self) -> bool:
        return self._opening is not None and not self._opening.done() and not self._pool.has_worked(self.login)

    async def _release_later(self) -> None:
        try:
            if self._detached:
                await asyncio.wait(self._detached)
            if self._opening and self._in_first_login():
                await asyncio.wait([self._opening], timeout=min(_SECONDS_FOR_A_VERDICT, self.deadline.seconds_left))
        finally:
            self._release(reusable=False)

    def _release(self, *, reusable: bool) -> None:
        self.memory.close()
        self.memory.before_waiting = None  # a cycle would keep the call's mail in memory
        if self._opening:
            self._opening.cancel()
        if self._lease:
            self._pool.release(self._lease, reusable=reusable)


def _mark_seen(task: asyncio.Task[Any]) -> None:
    """Keep asyncio from logging the error of a task that nobody waits for any more."""
    if not task.cancelled():
        task.exception()
