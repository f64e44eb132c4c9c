"""The process that workers are forked from, which makes a new worker cost milliseconds.

Rules:
- It is a new interpreter with an empty environment, and is never sent a secret or any mail. Of each worker it gets
  only a socket, which it passes on unread.
- It stays small until its first request, and then imports what bodies need. The rest of `content` follows between
  requests: a worker imports for itself what it still lacks.
- It ends, with all its workers, when the server closes its socket.
"""

import gc
import importlib
import json
import mmap
import os
import pkgutil
import re
import resource
import select
import signal
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gateway import content
from gateway.workers.sandbox import Sandbox
from gateway.workers.wire import FORK, REQUEST, Setup, WorkerEvent
from gateway.workers.worker import limit_memory, own_memory, peak_memory, work

_FOR_BODIES = ("gateway.content.charset", "gateway.content.html.convert")
_CROWD = 4
_MOST_DESCRIPTORS = 64  # it holds a handful, however many workers there are
_INNER_IMPORT = re.compile(r"^ +(?:from|import) (?!gateway)([\w.]+)(?: import .*| as \w+| +#.*)?$", re.MULTILINE)


def main(setup_json: str) -> None:
    setup = Setup(**json.loads(setup_json))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # the null device, like the other two
    with suppress(ConnectionError, EOFError):
        _ForkServer(control, setup).serve()
    os.killpg(0, signal.SIGKILL)  # this process leads a group, which holds only its workers


class _ForkServer:
    def __init__(self, control: socket.socket, setup: Setup) -> None:
        self._control = control
        self._setup = setup
        self._sandbox = Sandbox([Path(path) for path in setup.private])
        self._pids: dict[int, int] = {}
        self._workers: dict[int, tuple[int, mmap.mmap]] = {}  # by pid: its number, and its count of steps
        self._say(self._sandbox.gaps)

    def serve(self) -> None:
        child_ended, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if not self._control.recv(1, socket.MSG_PEEK):
            return
        loading = _load()
        next(loading)
        loaded = False
        while True:
            ready, _, _ = select.select([self._control, child_ended], [], [], None if loaded else 0)
            if child_ended in ready:
                child_ended.recv(4096)
                self._reap()
            if self._control in ready:
                self._obey()
            if len(self._workers) >= _CROWD:
                list(loading)  # or each further worker would import the same libraries, and all would be slow
            if not ready:
                loaded = not next(loading, False)

    def _obey(self) -> None:
        request, channels, _, _ = socket.recv_fds(self._control, REQUEST.size, 1)
        if not request:
            raise EOFError
        number, command = REQUEST.unpack(request)
        if command == FORK:
            self._fork(number, *channels)
        elif number in self._pids:
            os.kill(self._pids[number], command)

    def _fork(self, number: int, channel: int) -> None:
        progress = mmap.mmap(-1, 8)
        gc.freeze()  # a collection in the worker would write to, and so copy, every page that it shares
        try:
            pid = os.fork()
        except OSError:
            self._say(asdict(WorkerEvent(number, exit_code=os.EX_OSERR)))
        else:
            if not pid:
                self._become_worker(channel, progress)
            self._pids[number], self._workers[pid] = pid, (number, progress)
            self._say(asdict(WorkerEvent(number, pid, own_memory().private)))
        os.close(channel)

    def _become_worker(self, channel: int, progress: mmap.mmap) -> None:
        """Confine this newly forked process, and answer jobs in it. It never returns.

        The worker keeps no descriptor but its socket, and shares no memory with another worker.
        """
        try:
            signal.set_wakeup_fd(-1)
            for _, of_another in self._workers.values():
                of_another.close()
            limit_memory(self._setup.memory)
            self._sandbox.enter()
            os.closerange(3, channel)
            os.closerange(channel + 1, _MOST_DESCRIPTORS)
            work(channel, progress)
            os._exit(0)
        finally:
            os._exit(os.EX_SOFTWARE)

    def _reap(self) -> None:
        while self._workers and (ended := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, usage = ended
            if pid in self._workers:
                number, progress = self._workers.pop(pid)
                del self._pids[number]
                exit_code = os.waitstatus_to_exitcode(status)
                with progress:
                    steps = int.from_bytes(progress, sys.byteorder)
                self._say(asdict(WorkerEvent(number, exit_code=exit_code, steps=steps, peak_memory=peak_memory(usage))))

    def _say(self, message: object) -> None:
        self._control.sendall(json.dumps(message).encode() + b"\n")


def _load() -> Iterator[bool]:
    """Load what bodies need in the first step, and the rest of `content` in many small ones."""
    from gateway.workers import rehearsals

    list(_preload(_FOR_BODIES))
    rehearsals.read_body()
    yield True
    yield from _preload(found.name for found in pkgutil.walk_packages(content.__path__, "gateway.content."))
    rehearsals.read_file()


def _preload(names: Iterable[str]) -> Iterator[bool]:
    """Import modules and the libraries that their functions import, one at each step.

    A module's `warm_up()`, if it has one, loads what a library loads only at its first use.
    A failure is left for the job that needs the module, which reports it.
    """
    for name in names:
        with suppress(Exception):
            module = importlib.import_module(name)
            yield True
            for library in _INNER_IMPORT.findall(Path(module.__file__ or "").read_text()):
                importlib.import_module(library)
                yield True
            getattr(module, "warm_up", lambda: None)()
