"""The processes in which anything slow or risky is parsed.

Rules:
- A worker is a new interpreter with an empty environment. It is sent only the bytes to parse.
- What it answers is JSON and plain bytes of a bounded size, never anything that could run here.
- A worker that overruns, fails or is no longer waited for is killed, never used again.
- Bodies and documents have separate workers, and one owner gets only a share of each, so slow files cannot stall
  other people's reading.
"""

import asyncio
import json
import sys
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from gateway.errors import Code, GatewayError
from gateway.workers.worker import HARD_SECONDS, LENGTHS, MEMORY_MB

_WORKERS_PER_LANE = 5
_OWNER_SHARE = 2
_IDLE_SECONDS = 120
_CHUNK = 256 * 1024
_MAX_ANSWER_BYTES = 32 * 1024 * 1024
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from gateway.workers.worker import main; main()"

Answer = tuple[Any, bytes]


class Workers:
    def __init__(self) -> None:
        self._bodies = _Lane()
        self._documents = _Lane()

    async def run(self, owner: Hashable, job: str, data: bytes, **arguments: object) -> Answer:
        """Run a function of `gateway.workers.jobs` on `data`. Raises TOO_LARGE where it passes a limit."""
        lane = self._bodies if job in ("bodies", "conversation") else self._documents
        return await lane.run(owner, json.dumps([job, arguments]).encode(), data)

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

    async def run(self, owner: Hashable, request: bytes, data: bytes) -> Answer:
        share = self._shares.setdefault(owner, asyncio.Semaphore(_OWNER_SHARE))
        async with share, self._slots:
            process = self._take_idle() or await self._spawn()
            reusable = False
            try:
                async with asyncio.timeout(HARD_SECONDS):
                    answer, attached = await _exchange(process, request, data)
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
        return answer["result"], attached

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


async def _exchange(process: asyncio.subprocess.Process, request: bytes, data: bytes) -> tuple[dict[str, Any], bytes]:
    assert process.stdin and process.stdout
    process.stdin.write(LENGTHS.pack(len(request), len(data)) + request)
    for start in range(0, len(data), _CHUNK):
        process.stdin.write(data[start : start + _CHUNK])
        await process.stdin.drain()
    answer_length, attached_length = LENGTHS.unpack(await process.stdout.readexactly(LENGTHS.size))
    if answer_length > _MAX_ANSWER_BYTES or attached_length > len(data) + _MAX_ANSWER_BYTES:
        raise ValueError("oversized answer")
    answer = json.loads(await process.stdout.readexactly(answer_length))
    return answer, await process.stdout.readexactly(attached_length)


def _import_path() -> list[str]:
    return [str(Path(entry).absolute()) for entry in sys.path]


def _too_large(reason: str) -> GatewayError:
    return GatewayError(Code.TOO_LARGE, f"This content is too large or too complex: {reason}. Ask for a smaller file.")
