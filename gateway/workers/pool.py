"""Runs jobs in worker processes: the one way in which anything slow or risky is parsed.

Rules:
- A worker serves one mailbox, and is never given to another.
- It ends with its job, or its batch of jobs, so that no library's state outlives them. Only a worker that has run
  nothing but stateless jobs is kept for a moment, for that mailbox's next.
- A spare worker for text and one for files are forked ahead, so that a call seldom waits for a fork. A spare has seen
  no mail, and belongs to the mailbox that takes it.
- When no job has come for long, all these processes end and give their memory back.
- Each job has an outcome of its own. When one is cut short, the rest of its batch goes on in a new worker.
- A limit that a job passes is TOO_LARGE. Anything else that goes wrong is our fault: INTERNAL, logged and counted.
"""

import asyncio
import logging
import re
import signal
from collections import deque
from collections.abc import Collection, Coroutine, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from gateway.errors import Cause, Code, GatewayError
from gateway.memory import MemoryBudget
from gateway.monitoring.metrics import Metrics
from gateway.settings.model import MEGABYTE
from gateway.workers import jobs, rehearsals, wire
from gateway.workers.processes import ForkServer, Worker
from gateway.workers.turns import WORKER_BYTES, StepAside, Turn, Turns
from gateway.workers.wire import Answer, Job, Limits, Setup, WorkerEvent

log = logging.getLogger(__name__)

T = TypeVar("T")

_LEAST_WORKER_BYTES = 256 * MEGABYTE
_CPU_SECONDS = 12
_STALL_SECONDS = 4
_FOR_A_REHEARSAL = Limits(_CPU_SECONDS, _CPU_SECONDS)
_IDLE_SECONDS = 5
_QUIET_SECONDS = 600
_IDLE_SHARE = 7 / 8  # of the memory that workers may use
_MOST_WORKERS_FOR_A_BATCH = 4
_SEND_JOBS, _SEND_BYTES = 16, 128 * 1024  # how much a worker is sent at a time
_SPARE_ANSWER_BYTES = 32 * MEGABYTE
_TEXT_BYTES_A_SECOND = 100_000  # ordinary HTML is parsed some twenty times as fast
_NOT_OURS = re.compile(r"[^ -~]")


@dataclass
class _Task(Generic[T]):
    """A job that is queued or running, and its outcome so far."""

    job: Job[T]
    outcome: T | GatewayError
    last_step: int = 0
    """Where to stop, on a second attempt."""

    @cached_property
    def call(self) -> list[bytes]:
        return wire.pickled(self.job.call)

    @property
    def size(self) -> int:
        return sum(map(len, self.call))

    def encode(self) -> list[bytes]:
        seconds: float = _CPU_SECONDS
        if jobs.is_stateless(self.job.function):  # text, unlike a packed file, shows by its size what it may need
            seconds = min(1 + self.size / _TEXT_BYTES_A_SECOND, seconds)
            return [*wire.pickled(Limits(seconds, seconds, self.last_step)), *self.call]
        return [*wire.pickled(Limits(seconds, _STALL_SECONDS, self.last_step)), *self.call]


class Workers:
    def __init__(
        self, budget: MemoryBudget | None = None, metrics: Metrics | None = None, private: Collection[Path] = ()
    ) -> None:
        """`private` names the gateway's own files, which no worker may read wherever they lie."""
        self._budget = budget or MemoryBudget()
        self._metrics = metrics or Metrics()
        self._private = [str(path.absolute()) for path in (*private, Path())]
        self._memory = max(self._budget.total // 2, _LEAST_WORKER_BYTES)
        self._running: ForkServer | None = None
        self._idle: dict[Hashable, tuple[Worker, asyncio.TimerHandle]] = {}
        self._spares: dict[bool, Worker] = {}  # by whether they are for stateless jobs
        self._quiet: asyncio.TimerHandle | None = None
        self._turns = Turns(self._make_room)
        self._closed = False

    def start(self) -> None:
        """Try the sandbox without waiting for the result, and log what it cannot do here."""
        self._fork_server().gaps.add_done_callback(lambda gaps: self._started(gaps.result()))

    async def sandbox_gaps(self) -> list[str] | None:
        """What a worker can do here that it should not, each with its remedy. None if no worker can start."""
        return await asyncio.shield(self._fork_server().gaps)

    async def run(self, owner: Hashable, job: Job[T], step_aside: StepAside | None = None) -> T:
        [outcome] = await self.run_each(owner, [job], None, step_aside)
        if isinstance(outcome, GatewayError):
            try:
                raise outcome
            finally:
                del outcome  # or its traceback and this frame would keep each other, and the job's bytes, alive
        return outcome

    async def run_each(
        self,
        owner: Hashable,
        batch: Sequence[Job[T]],
        deadline: float | None = None,
        step_aside: StepAside | None = None,
    ) -> list[T | GatewayError]:
        """The outcomes of jobs that all have one function. Those not done by `deadline` are TIMEOUT."""
        late = GatewayError(
            Code.TIMEOUT, "There was no time left to read this. Ask for less at once.", cause=Cause.DEADLINE
        )
        tasks = [_Task(job, late) for job in batch]
        if tasks:
            queue, stateless = deque(tasks), jobs.is_stateless(batch[0].function)
            # Another worker costs as much as several bodies, or about one file.
            worthwhile = 1 + (len(tasks) - 1) // (_SEND_JOBS if stateless else 1)
            count = min(worthwhile, self._turns.free_cores or 1, _MOST_WORKERS_FOR_A_BATCH)
            self._put_off_rest()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    turns = [self._turns.take(owner, batch[0].function, step_aside) for _ in range(count)]
                    await _side_by_side([self._work_off(turn, queue, stateless, count) for turn in turns])
                await self._fork_spare(stateless)
        return [task.outcome for task in tasks]

    async def close(self) -> None:
        self._closed = True
        if self._quiet:
            self._quiet.cancel()
        self._dismiss_unused()
        if self._running:
            await self._running.close()

    async def _work_off(
        self, place: AbstractAsyncContextManager[Turn], queue: deque[_Task[T]], stateless: bool, sharers: int
    ) -> None:
        """Take tasks from `queue` until it is empty, with a new worker after each task that is cut short."""
        async with place as turn:
            while queue and not turn.evicted and not self._closed:
                try:
                    idle = self._take_idle(turn.owner) if stateless else None
                    worker = idle or _if_alive(self._spares.pop(stateless, None)) or await self._fork_server().fork()
                except OSError as error:
                    queue.popleft().outcome = self._fault("start", exception=type(error).__name__)
                    continue
                turn.use(worker)
                last = None
                try:
                    last = await self._feed(turn, worker, queue, stateless, sharers)
                finally:
                    turn.worker = None
                    if stateless and last and not (last.grown or turn.is_slow or turn.evicted):
                        self._keep(turn.owner, worker)
                    else:
                        worker.kill()
            while queue:
                queue.popleft().outcome = _busy()

    async def _feed(
        self, turn: Turn, worker: Worker, queue: deque[_Task[T]], stateless: bool, sharers: int
    ) -> Answer | None:
        """Have one worker answer tasks. Returns its last answer, unless it can take no more."""
        answer = None
        while sent := _next_tasks(queue, stateless, sharers):
            await worker.send([task.encode() for task in sent])
            while sent:
                answer = await self._settle(sent.popleft(), turn, worker, queue)
                if answer is None or answer.spent:
                    queue.extendleft(reversed(sent))
                    return None
        return answer

    async def _settle(self, task: _Task[T], turn: Turn, worker: Worker, queue: deque[_Task[T]]) -> Answer | None:
        """Give a task that was sent its outcome, or put it back in the queue."""
        name = task.job.function.__qualname__
        try:
            answer = await worker.receive(2 * task.size + _SPARE_ANSWER_BYTES)
            if answer.fault:
                stack = [_printable(frame) for frame in answer.fault.stack[-30:]]
                task.outcome = self._fault(name, exception=_printable(answer.fault.exception), stack=stack)
            elif answer.too_large:
                task.outcome = _too_large(_printable(answer.too_large))
            else:
                task.outcome = task.job.checked(answer.result)
            return answer
        except OverflowError:
            task.outcome = _too_large("it unpacks to too much")
        except ValueError as error:
            task.outcome = self._fault(name, exception=type(error).__name__, reason="malformed answer")
        except (EOFError, OSError):
            end = await asyncio.shield(worker.ended)
            if turn.evicted or self._closed:
                task.outcome = _busy()
            elif not (limit := self._limit_passed(end)):
                task.outcome = self._fault(name, exit_code=end.exit_code)
            else:
                task.outcome = _too_large(limit)
                if end.steps > 1 and not task.last_step:
                    # C code cannot be interrupted. Run again and stop just before it, to keep the pages read so far.
                    task.last_step = end.steps
                    queue.appendleft(task)
        return None

    def _limit_passed(self, end: WorkerEvent) -> str:
        if end.exit_code == -signal.SIGVTALRM:
            return "reading it takes too long"
        # C and Rust code crashes when it is refused memory.
        crashed = end.exit_code != -signal.SIGKILL
        return "reading it takes too much memory" if crashed and end.peak_memory > self._memory // 2 else ""

    def _fault(self, job: str, **fields: object) -> GatewayError:
        log.error("A worker failed", extra={"fields": {"job": job, **fields}})
        self._metrics.worker_failed()
        message = "A fault in the gateway kept this from being read. Try once more, then tell the gateway's admin."
        return GatewayError(Code.INTERNAL, message, cause=Cause.WORKER_FAULT)

    def _fork_server(self) -> ForkServer:
        if not (self._running and self._running.alive):
            self._running = ForkServer(Setup(self._memory, self._private))
        return self._running

    def _started(self, gaps: list[str] | None) -> None:
        if gaps is None and not self._closed:
            self._fault("start")
        for gap in gaps or ():
            log.warning("Workers are not fully confined", extra={"fields": {"gap": gap}})
        if not self._quiet:  # no job has come yet
            self._rest()

    async def _fork_spare(self, stateless: bool) -> None:
        """Fork a spare worker and have it rehearse, if there is none and no job runs.

        On a busy gateway the spare would be taken before it had rehearsed.
        """
        if stateless in self._spares or not (self._turns.are_over and self._running and self._running.alive):
            return
        with suppress(OSError):
            spare = await self._running.fork()
            if self._closed or self._spares.setdefault(stateless, spare) is not spare:
                spare.kill()
            else:
                rehearsal = rehearsals.read_body if stateless else rehearsals.read_file
                await spare.rehearse([*wire.pickled(_FOR_A_REHEARSAL), *wire.pickled(rehearsal)])

    def _put_off_rest(self) -> None:
        if self._quiet:
            self._quiet.cancel()
        self._quiet = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._rest)

    def _rest(self) -> None:
        """End the fork server. The next job starts a new one."""
        if not self._turns.are_over:
            self._put_off_rest()
        elif self._running:
            self._dismiss_unused()
            self._running.stop()

    def _dismiss_unused(self) -> None:
        for owner in list(self._idle):
            self._retire(owner)
        while self._spares:
            self._spares.popitem()[1].kill()

    def _make_room(self, size: int) -> bool:
        """Whether busy workers may hold `size` bytes. Idle ones give way to them."""
        while self._idle and size + len(self._idle) * WORKER_BYTES > self._budget.for_workers:
            self._retire(next(iter(self._idle)))
        return size <= self._budget.for_workers

    def _take_idle(self, owner: Hashable) -> Worker | None:
        if owner not in self._idle:
            return None
        worker, timer = self._idle.pop(owner)
        timer.cancel()
        return _if_alive(worker)

    def _keep(self, owner: Hashable, worker: Worker) -> None:
        is_full = len(self._idle) * WORKER_BYTES >= self._budget.for_workers * _IDLE_SHARE
        if is_full or self._closed or owner in self._idle:
            worker.kill()
        else:
            self._idle[owner] = worker, asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, owner)

    def _retire(self, owner: Hashable) -> None:
        if worker := self._take_idle(owner):
            worker.kill()


def _if_alive(worker: Worker | None) -> Worker | None:
    if worker and worker.ended.done():
        worker.kill()  # which closes its socket
        return None
    return worker


def _next_tasks(queue: deque[_Task[T]], stateless: bool, sharers: int) -> deque[_Task[T]]:
    """Take from `queue` the tasks to send to one worker at once, leaving some for the batch's other workers."""
    tasks: deque[_Task[T]] = deque()
    size, most = 0, min(-(-len(queue) // sharers), _SEND_JOBS if stateless else 2)
    while queue and len(tasks) < most and size < _SEND_BYTES:
        tasks.append(queue.popleft())
        size += tasks[-1].size
    return tasks


async def _side_by_side(coroutines: list[Coroutine[Any, Any, None]]) -> None:
    if len(coroutines) == 1:
        await coroutines[0]
        return
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


def _printable(text: str) -> str:
    """A worker's words, made safe for a log or an error message."""
    return _NOT_OURS.sub("?", text[:200])


def _too_large(reason: str) -> GatewayError:
    return GatewayError(Code.TOO_LARGE, f"This content is too large or too complex: {reason}. Ask for a smaller file.")


def _busy() -> GatewayError:
    message = "The gateway is busy with other slow files. Wait 10 seconds and try again."
    return GatewayError(Code.SERVER_BUSY, message, cause=Cause.NO_WORKER_FREE)
