"""The processes in which anything slow or risky is parsed.

Rules:
- A worker is a new interpreter with an empty environment. It is sent only the bytes to parse.
- What it answers is JSON and plain bytes of a bounded size, never anything that could run here.
- A worker that overruns, fails or is no longer waited for is killed, never used again.
- Bodies and documents have separate workers, and one owner gets only a share of each, so slow files cannot stall
  other people's reading.
"""

import asyncio
import sys
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from gateway.content.pages import conversation_pages
from gateway.errors import Code, GatewayError
from gateway.workers import jobs, wire
from gateway.workers.wire import Job
from gateway.workers.worker import HARD_SECONDS, MEMORY_MB

_WORKERS_PER_LANE = 5
_OWNER_SHARE = 2
_IDLE_SECONDS = 120
_CHUNK = 256 * 1024
_MAX_ANSWER_BYTES = 32 * 1024 * 1024
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from gateway.workers.worker import main; main()"

T = TypeVar("T")


class Workers:
    def __init__(self) -> None:
        self._bodies = _Lane()
        self._documents = _Lane()

    async def run(self, owner: Hashable, job: Job[T]) -> T:
        """Raises TOO_LARGE where the job passes a limit."""
        lane = self._bodies if job.function in (jobs.body, conversation_pages) else self._documents
        return job.checked(await lane.run(owner, wire.encode_job(job)))

    async def run_each(self, owner: Hashable, batch: list[Job[T]]) -> list[T | GatewayError]:
        outcomes: list[T | GatewayError] = []
        for job in batch:
            try:
                outcomes.append(await self.run(owner, job))
            except GatewayError as error:
                outcomes.append(error)
        return outcomes

    async def close(self) -> None:
        await self._bodies.close()
        await self._documents.close()


class _Lane:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_WORKERS_PER_LANE)
        self._shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}
        self._living: set[asyncio.subprocess.Process] = set()
        self._burials: set[asyncio.Task[None]] = set()
        self._closed = False

    async def run(self, owner: Hashable, request: list[bytes]) -> object:
        share = self._shares.setdefault(owner, asyncio.Semaphore(_OWNER_SHARE))
        async with share, self._slots:
            process = self._take_idle() or await self._spawn()
            reusable = False
            try:
                async with asyncio.timeout(HARD_SECONDS):
                    answer = await _exchange(process, request)
                reusable = answer["reusable"]
            except (OSError, EOFError, ValueError, RuntimeError):  # it ran out of time, or died
                raise _too_large(f"reading it takes more than {HARD_SECONDS} s or {MEMORY_MB} MB") from None
            finally:
                if reusable and not self._closed:
                    self._idle[process] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, process)
                else:
                    self._retire(process)
        if "too_large" in answer:
            raise _too_large(answer["too_large"])
        if "result" not in answer:
            raise GatewayError(Code.INTERNAL, "This content could not be parsed. Open it in a mail program.")
        return answer["result"]

    async def close(self) -> None:
        self._closed = True
        for process in list(self._idle):
            self._retire(process)
        for process in self._living:  # the calls that wait for these now fail, and retire them
            _kill(process)
        await asyncio.gather(*self._burials, *(process.wait() for process in self._living))

    def _take_idle(self) -> asyncio.subprocess.Process | None:
        while self._idle:
            process, timer = self._idle.popitem()  # the last used, so that the others can expire
            timer.cancel()
            if process.returncode is None:
                return process
            self._retire(process)
        return None

    async def _spawn(self) -> asyncio.subprocess.Process:
        if self._closed:
            raise GatewayError(Code.SERVER_BUSY, "The gateway is stopping. Try again shortly.")
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-X", "utf8", "-c", _BOOT, *_import_path()),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # parsers quote the file in their warnings
            env={"LC_ALL": "C"},
            cwd="/",
            limit=_CHUNK,
        )
        self._living.add(process)
        return process

    def _retire(self, process: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        self._living.discard(process)
        _kill(process)
        burial = asyncio.create_task(_bury(process))
        self._burials.add(burial)
        burial.add_done_callback(self._burials.discard)


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()


async def _bury(process: asyncio.subprocess.Process) -> None:
    """A pipe that still holds half an answer would stay open."""
    assert process.stdout
    with suppress(OSError):
        await process.stdout.read()
    await process.wait()


async def _exchange(process: asyncio.subprocess.Process, request: list[bytes]) -> Any:
    assert process.stdin and process.stdout
    for data in request:
        for start in range(0, len(data), _CHUNK):
            process.stdin.write(data[start : start + _CHUNK])
            await process.stdin.drain()
    return await wire.read_answer(process.stdout.readexactly, 2 * sum(map(len, request)) + _MAX_ANSWER_BYTES)


def _import_path() -> list[str]:
    return [str(Path(entry).absolute()) for entry in sys.path]


def _too_large(reason: str) -> GatewayError:
    return GatewayError(Code.TOO_LARGE, f"This content is too large or too complex: {reason}. Ask for a smaller file.")
