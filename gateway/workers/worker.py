"""A worker process: sets its own limits, then answers jobs from its standard input until that closes."""

import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.content import limits
from gateway.content.limits import TooLarge
from gateway.workers import wire

HARD_SECONDS = 15
MEMORY_MB = 512

# Both come before the hard limit, so that a job can still answer with what it has.
_SOFT_SECONDS = 12
_STALL_CPU_SECONDS = 4
_RETIRE_ABOVE_MB = 250
_interrupted = False


def _reset_stall_timer() -> None:
    """A job that calls this as it goes may use all its time. One that is stuck is stopped early."""
    signal.setitimer(signal.ITIMER_PROF, _STALL_CPU_SECONDS)


def main() -> None:
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's print() must not land in an answer
    _limit_self()
    while requests.peek(1):
        answer = _answer(pickle.load(requests))
        answer["reusable"] = not _interrupted and _megabytes_held() < _RETIRE_ABOVE_MB
        answers.writelines(wire.encode_answer(answer))
        answers.flush()


def _limit_self() -> None:
    os.nice(10)
    limits.on_progress = _reset_stall_timer
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_MB << 20, MEMORY_MB << 20))
    signal.signal(signal.SIGALRM, _interrupt)
    signal.signal(signal.SIGPROF, _interrupt)


def _megabytes_held() -> int:
    if sys.platform == "linux":  # where getrusage also counts the server that started this process
        return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize() >> 20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20


def _interrupt(*_: object) -> None:
    global _interrupted
    _interrupted = True
    raise TooLarge("reading it takes too long")


def _answer(job: Callable[[], object]) -> dict[str, Any]:
    try:
        signal.alarm(_SOFT_SECONDS)
        # Ends a worker that is stuck in C code after the server itself was killed.
        signal.setitimer(signal.ITIMER_VIRTUAL, 2 * HARD_SECONDS)
        _reset_stall_timer()
        result = job()
    except TooLarge as error:
        return {"too_large": str(error)}
    except (MemoryError, RecursionError):
        return {"too_large": f"reading it takes more than {MEMORY_MB} MB, or it is nested too deeply"}
    except Exception:
        return {}
    finally:
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {"result": result}
