"""Measures calls, and the processes that serve them. No time counts unless the answer was right."""

import contextlib
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

PAUSE = 0.12
SLOW = 2  # Seconds. A call that takes longer is run only once after its warm-up.


class WrongAnswer(Exception):
    pass


@dataclass
class Timing:
    ms: float
    round_trips: int
    bytes: int
    characters: int

    def __str__(self):
        return f"{self.ms:,.0f} ms, {self.round_trips} rt, {self.bytes / 1000:,.0f} KB"


def expect(result, check):
    if result.code is not None or not check(result):
        raise WrongAnswer(result.text[:600])
    return result


def timed(call, check, wires):
    """One call. Round trips are the most on any connection; bytes are both ways, on all of them."""
    time.sleep(PAUSE)
    for wire in wires:
        wire.reset()
    started = time.perf_counter()
    result = call()
    ms = (time.perf_counter() - started) * 1000
    round_trips = max((wire.round_trips for wire in wires), default=0)
    moved = sum(wire.bytes_up + wire.bytes_down for wire in wires)
    return Timing(ms, round_trips, moved, len(expect(result, check).text))


def median_of(runs, attempt):
    """One warm-up, then the middle one of `runs` attempts."""
    attempt()
    timings = [attempt()]
    if timings[0].ms < SLOW * 1000:
        timings += [attempt() for _ in range(runs - 1)]
    return sorted(timings, key=lambda timing: timing.ms)[len(timings) // 2]


def measure(bench, call, check, *wires):
    return median_of(1 if bench.quick else 5, lambda: timed(call, check, wires))


def side_by_side(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


def repeat_for(seconds, call):
    """The milliseconds of each call."""
    times, end = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        call()
        times.append((time.perf_counter() - started) * 1000)
    return times


def p99(times):
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def over_family(program, read):
    """A figure summed over a program's process and all that it started."""
    parent, total = psutil.Process(program.process.pid), 0
    for process in [parent, *parent.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += read(process)
    return total


@contextlib.contextmanager
def peak_of(read):
    """Gives a list, which is filled with samples of `read()`."""
    samples, stop = [read()], threading.Event()

    def watch():
        while not stop.wait(0.02):
            samples.append(read())

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        stop.set()
        watcher.join()


def cpu_seconds(process):
    """With that of its children that have ended, or a sum over a family would fall when a worker exits."""
    return sum(process.cpu_times()[:4])


def megabytes(process):
    """Resident memory. Forked workers share most of their pages, which count once: in shares, as their PSS."""
    is_forked = "gateway.workers.forkserver" in " ".join(process.cmdline())
    return (process.memory_full_info().pss if is_forked else process.memory_info().rss) / 1e6
