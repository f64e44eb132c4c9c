"""The server's side of the fork server, and of each worker that it forks."""

import asyncio
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import gateway
from gateway.workers import wire
from gateway.workers.wire import REQUEST, Answer, Setup, WorkerEvent

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from gateway.workers.forkserver import main; main(sys.argv[1])"
_ENVIRONMENT = {"LC_ALL": "C", "MALLOC_ARENA_MAX": "1"}  # each further arena would count 64 MB against the limit
_CHUNK = 256 * 1024
_SLOW_NICENESS = 5


class ForkServer:
    """Starts the fork server, and talks to it. Nothing waits for its start: requests queue in its socket."""

    def __init__(self, setup: Setup) -> None:
        self._loop = asyncio.get_running_loop()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-X", "utf8", "-c", _BOOT, json.dumps(asdict(setup)), *_import_path()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # parsers quote the file in their warnings
                env=_ENVIRONMENT,
                cwd="/",
                start_new_session=True,  # Ctrl+C must not reach workers whose calls are allowed to finish
            )
        self._control.setblocking(False)
        self._loop.add_reader(self._control.fileno(), self._receive)
        self._received = b""
        self._unsent: deque[tuple[bytes, socket.socket | None]] = deque()
        self._numbers = itertools.count()
        self._workers: dict[int, Worker] = {}
        self.alive = True
        self.gaps: asyncio.Future[list[str] | None] = self._loop.create_future()
        """What its sandbox leaves open, or None if it did not start."""

    async def fork(self) -> "Worker":
        ours, theirs = socket.socketpair()
        try:
            reader, writer = await asyncio.open_unix_connection(sock=ours, limit=_CHUNK)
            if not self.alive:
                writer.close()
                raise ConnectionResetError
        except BaseException:
            theirs.close()
            raise
        number = next(self._numbers)
        worker = self._workers[number] = Worker(self, number, reader, writer)
        self.request(number, wire.FORK, theirs)
        return worker

    def request(self, number: int, command: int, channel: socket.socket | None = None) -> None:
        if self.alive:
            self._unsent.append((REQUEST.pack(number, command), channel))
            self._send()

    def stop(self) -> None:
        """Close the fork server's socket, at which it ends its workers and itself."""
        if not self.alive:
            return
        self.alive = False
        self._loop.remove_reader(self._control.fileno())
        self._loop.remove_writer(self._control.fileno())
        for each in (self._control, *(channel for _, channel in self._unsent if channel)):
            each.close()
        for number, worker in self._workers.items():
            worker.ended.set_result(WorkerEvent(number, exit_code=-signal.SIGKILL))
        if not self.gaps.done():
            self.gaps.set_result(None)
        self._gone = self._loop.run_in_executor(None, self._process.wait)

    async def close(self) -> None:
        self.stop()
        await self._gone

    def _send(self) -> None:
        try:
            while self._unsent:
                request, channel = self._unsent[0]
                if channel:
                    socket.send_fds(self._control, [request], [channel.fileno()])
                    channel.close()
                else:
                    self._control.send(request)
                self._unsent.popleft()
            self._loop.remove_writer(self._control.fileno())
        except BlockingIOError:
            self._loop.add_writer(self._control.fileno(), self._send)
        except OSError:
            self.stop()

    def _receive(self) -> None:
        try:
            data = self._control.recv(_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.stop()
            return
        *lines, self._received = (self._received + data).split(b"\n")
        for message in map(json.loads, lines):
            if not self.gaps.done():
                self.gaps.set_result(message)
            elif (event := WorkerEvent(**message)).exit_code is None:
                self._workers[event.number].began = event
            else:
                self._workers.pop(event.number).ended.set_result(event)


class Usage(NamedTuple):
    seconds: float = 0
    """Of the CPU."""
    memory: int = 0
    """Bytes beyond those that it was forked with."""


class Worker:
    def __init__(
        self, parent: ForkServer, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._parent = parent
        self._number = number
        self._reader = reader
        self._writer = writer
        self._rehearsing = False
        self.paused = False
        self._process: Any = None  # psutil's, once it has been measured
        self.began: WorkerEvent | None = None
        self.ended: asyncio.Future[WorkerEvent] = asyncio.get_running_loop().create_future()

    async def send(self, batch: list[list[bytes]]) -> None:
        """Send encoded jobs. If the worker has ended, `receive` says so."""
        pending = len(batch).to_bytes(wire.COUNT_BYTES)
        with suppress(OSError, RuntimeError):  # uvloop raises the latter once the socket has closed
            for data in itertools.chain.from_iterable(batch):
                for start in range(0, len(data), _CHUNK):
                    pending += data[start : start + _CHUNK]
                    if len(pending) >= _CHUNK:
                        self._writer.write(pending)
                        pending = b""
                        await self._writer.drain()
                        await asyncio.sleep(0)
            self._writer.write(pending)

    async def rehearse(self, job: list[bytes]) -> None:
        """Send a job whose answer nobody wants."""
        self._rehearsing = True
        await self.send([job])

    async def receive(self, most_bytes: int) -> Answer:
        """Raises EOFError or OSError if the worker has ended, and what `wire.read_answer` raises."""
        if self._rehearsing:
            self._rehearsing = False
            await wire.read_answer(self._reader.readexactly, most_bytes)
        return await wire.read_answer(self._reader.readexactly, most_bytes)

    def usage(self) -> Usage:
        import psutil

        with suppress(psutil.Error):
            if self.began and not self.ended.done():
                self._process = self._process or psutil.Process(self.began.pid)
                memory = self._process.memory_info()
                grown = memory.rss - getattr(memory, "shared", 0) - self.began.inherited
                return Usage(sum(self._process.cpu_times()[:2]), max(grown, 0))
        return Usage()

    def yield_cpu(self) -> None:
        """Lower its priority, for good."""
        with suppress(OSError):
            if self.began and not self.ended.done():
                os.setpriority(os.PRIO_PROCESS, self.began.pid, os.getpriority(os.PRIO_PROCESS, 0) + _SLOW_NICENESS)

    def pause(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused = paused
            self._signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._writer.transport.abort()

    def _signal(self, number: int) -> None:
        """Send the worker a signal.

        It goes directly if psutil knows the process, since the fork server may have a queue; else through the fork
        server.
        """
        if self.ended.done():
            return
        if self._process:
            import psutil

            with suppress(psutil.Error):  # it checks that the pid has not been reused
                self._process.send_signal(number)
        else:
            self._parent.request(self._number, number)


def _import_path() -> list[str]:
    """The fork server's `sys.path`: this process's, and this package's folder in case an import hook found it."""
    entries = (*sys.path, str(Path(gateway.__file__).parents[1]))
    return list(dict.fromkeys(str(Path(entry).absolute()) for entry in entries))
