"""A worker process: answers the jobs that come down its socket, each within its limits.

Time limits count CPU, so a busy machine does not make a file "too large". A job that passes one is interrupted with
TooLarge, and may still answer with what it has. If it is stuck in C code, a second timer ends the process.
"""

import mmap
import pickle
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gateway.content import limits
from gateway.content.limits import TooLarge
from gateway.workers import wire
from gateway.workers.wire import Answer, Fault, Limits

_GRACE_SECONDS = 1
_REWIND_SECONDS = 0.02
_REUSABLE_GROWTH = 8 << 20


def work(channel: int, progress: mmap.mmap) -> None:
    """Answer jobs until the socket closes or a job is cut short."""
    watch = _Watch(progress)
    at_first = peak_memory(resource.getrusage(resource.RUSAGE_SELF))
    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as answers:
        while count := int.from_bytes(requests.read(wire.COUNT_BYTES)):
            try:
                jobs = [(pickle.load(requests), pickle.load(requests)) for _ in range(count)]
            except BaseException as error:
                answers.writelines(wire.encode_answer(_failure(error)))
                return
            for limit, call in jobs:
                answer, chunks = _run(call, limit, watch, at_first)
                answers.writelines(chunks)
                answers.flush()
                if answer.spent:
                    return


def peak_memory(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def limit_memory(memory: int) -> None:
    """Let this process grow by `memory` bytes at most."""
    if mapped := own_memory().mapped:
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_AS, (mapped + memory, mapped + memory))


class Memory(NamedTuple):
    mapped: int = 0
    private: int = 0
    """Resident, and not from a file."""


def own_memory() -> Memory:
    """This process's memory, in bytes. It is zero off Linux, and once the sandbox has been entered."""
    with suppress(OSError):
        mapped, resident, files, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
        return Memory(mapped * mmap.PAGESIZE, (resident - files) * mmap.PAGESIZE)
    return Memory()


def _run(call: Callable[[], object], limit: Limits, watch: "_Watch", at_first: int) -> tuple[Answer, list[bytes]]:
    try:
        try:
            watch.start(limit)
            result = call()
        finally:
            watch.stop()
        grown = peak_memory(resource.getrusage(resource.RUSAGE_SELF)) - at_first > _REUSABLE_GROWTH
        answer = Answer(result, spent=watch.interrupted, grown=grown)
        return answer, wire.encode_answer(answer)
    except BaseException as error:  # Rust's panics are no Exception
        answer = _failure(error)
        return answer, wire.encode_answer(answer)


def _failure(error: BaseException) -> Answer:
    match error:
        case TooLarge():
            return Answer(too_large=str(error), spent=True)
        case MemoryError():
            return Answer(too_large="reading it takes too much memory", spent=True)
        case RecursionError():
            return Answer(too_large="it is nested too deeply", spent=True)
    frames = traceback.walk_tb(error.__traceback__)
    stack = [f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}" for frame, line in frames]
    return Answer(fault=Fault(type(error).__name__, stack), spent=True)


class _Watch:
    """Holds one job at a time to its CPU limits, and counts its steps where the fork server can see them."""

    def __init__(self, progress: mmap.mmap) -> None:
        self._steps = memoryview(progress).cast("Q")
        self._limit = Limits()
        self._ends_at = self._rewound_at = 0.0
        self.interrupted = False
        limits.on_progress = self._step
        signal.signal(signal.SIGPROF, self._interrupt)

    def start(self, limit: Limits) -> None:
        self._limit, self._steps[0] = limit, 0
        self._ends_at = time.process_time() + limit.seconds
        self._rewind()

    def stop(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _step(self) -> None:
        self._steps[0] += 1
        if self._steps[0] == self._limit.steps:
            self.interrupted = True
            raise TooLarge("reading the rest takes too long or too much memory")
        if not self.interrupted and time.monotonic() - self._rewound_at > _REWIND_SECONDS:
            self._rewind()

    def _rewind(self) -> None:
        self._rewound_at = time.monotonic()
        left = max(min(self._limit.stall_seconds, self._ends_at - time.process_time()), 0.001)
        signal.setitimer(signal.ITIMER_PROF, left)
        signal.setitimer(signal.ITIMER_VIRTUAL, left + _GRACE_SECONDS)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        raise TooLarge("reading it takes too long")
