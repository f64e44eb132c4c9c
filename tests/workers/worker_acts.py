"""Jobs that only tests give a worker. Imported by this bare name, as from a folder that a .pth file names."""

import ctypes
import dataclasses
import datetime
import os
import pickle
import resource
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from gateway.content.limits import TooLarge, note_progress
from gateway.workers.jobs import stateless

libc = ctypes.CDLL(None, use_errno=True)
seen = []


def _checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")


def _fork():
    if not os.fork():
        os._exit(0)


def _connect(family, kind, address):
    with socket.socket(family, kind) as client:
        client.connect(address)


FORBIDDEN = {
    "read a file": lambda own: own.file.read_bytes(),
    "list a folder": lambda own: list(own.file.parent.iterdir()),
    "append to a file": lambda own: os.open(own.file, os.O_WRONLY | os.O_APPEND),
    "truncate a file": lambda own: os.truncate(own.file, 0),
    "truncate while opening": lambda own: os.open(own.file, os.O_RDONLY | os.O_TRUNC),
    "create a file": lambda own: own.file.with_name("new").touch(),
    "remove a file": lambda own: own.file.unlink(),
    "rename a file": lambda own: own.file.rename(own.file.with_name("new")),
    "change a file's mode": lambda own: own.file.chmod(0o666),
    "connect by TCP": lambda own: _connect(socket.AF_INET, socket.SOCK_STREAM, own.tcp),
    "send by UDP": lambda own: _connect(socket.AF_INET, socket.SOCK_DGRAM, own.udp),
    "connect to a Unix socket": lambda own: _connect(socket.AF_UNIX, socket.SOCK_STREAM, own.unix),
    "start a program": lambda own: subprocess.run([sys.executable, "-c", ""]),
    "become a program": lambda own: os.execv(sys.executable, [sys.executable, "-c", ""]),
    "fork": lambda own: _fork(),
    "signal a process": lambda own: os.kill(own.pid, signal.SIGCONT),
    "trace a process": lambda own: _checked(libc.ptrace(0x4206, own.pid, 0, 0)),  # PTRACE_SEIZE
    "read a process's environment": lambda own: Path(f"/proc/{own.pid}/environ").read_bytes(),
    "read a process's memory": lambda own: os.open(f"/proc/{own.pid}/mem", os.O_RDONLY),
    "change a process's priority": lambda own: os.setpriority(os.PRIO_PROCESS, own.pid, 19),
    "set its own limits": lambda own: resource.setrlimit(resource.RLIMIT_AS, resource.getrlimit(resource.RLIMIT_AS)),
}


def attempt(act, own) -> str:
    try:
        FORBIDDEN[act](own)
    except PermissionError:
        return "refused"
    return "done"


def can_read(path) -> bool:
    try:
        Path(path).read_bytes()
    except PermissionError:
        return False
    return True


def holdings() -> tuple[dict[str, str], list[int]]:
    return dict(os.environ), [number for number in range(3, 2000) if libc.fcntl(number, 1) >= 0]


def ordinary_work() -> list[str]:
    import decimal
    import mimetypes
    import zoneinfo

    done = []
    thread = threading.Thread(target=done.append, args=["thread"])
    thread.start()
    thread.join()
    noon = datetime.datetime(2026, 7, 1, 12, tzinfo=zoneinfo.ZoneInfo("Asia/Kathmandu"))
    return [*done, f"{noon:%z}", b"\xf0".decode("koi8-u"), mimetypes.guess_type("a.pdf")[0], str(decimal.Decimal(1))]


def import_module(name) -> str:
    return __import__(name).__name__


def remember(text) -> list[str]:
    seen.append(text)
    return seen


def remembered() -> tuple[int, list[str]]:
    before = list(seen)
    seen.append("mail")
    return os.getpid(), before


@stateless
def whose() -> int:
    return os.getpid()


@dataclasses.dataclass
class Record:
    data: bytes
    text: str
    day: datetime.date
    pairs: list[tuple[int, str | None]]


def echo(record) -> Record:
    return record


def wrong_type() -> Record:
    return ["not", "a", "record"]


def forge(chunks) -> str:
    """Write an answer of its own making, as a worker that was taken over would."""
    [channel] = holdings()[1]
    os.write(channel, chunks)
    time.sleep(60)


def framed(text, *blobs):
    lengths = b"".join(struct.pack("!I", len(blob)) for blob in blobs)
    return struct.pack("!II", len(text), len(blobs)) + lengths + text + b"".join(blobs)


def pickle_that_creates(path):
    class Creates:
        def __reduce__(self):
            return Path.touch, (path,)

    return pickle.dumps(Creates())


def act(what) -> str:
    match what:
        case "raise":
            raise KeyError("words from the mail")
        case "crash":
            ctypes.string_at(0)
        case "allocate":
            bytes(range(256)) * (4 << 20)
        case "spin":
            while True:
                note_progress()
        case "spin in C":
            sum(range(1 << 60))
        case "sleep":
            time.sleep(600)
        case "hold":
            held = b"x" * (50 << 20)
            time.sleep(600 + len(held))
        case "nap":
            time.sleep(1)
    return what


def pages(count) -> list[str]:
    """Like a reader whose library never comes back from the page after these."""
    read = []
    try:
        for number in range(count):
            note_progress()
            read.append(f"page {number + 1}")
        note_progress()
        act("spin in C")
    except TooLarge:
        read.append("cut")
    return read
