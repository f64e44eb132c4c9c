"""What keeps servers running beside a synchronous test: one event loop in a thread, and child processes."""

import asyncio
import contextlib
import functools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from tests.servers.ports import is_listening


class NotInstalled(Exception):
    """The server's program is not on this machine."""


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="test servers", daemon=True).start()
    return loop


def run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


def wait_until(condition, seconds=10):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {condition}")
        time.sleep(0.01)
    return value


def find_program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if not path:
        raise NotInstalled(f"{name} is not installed")
    return path


def stop_group(process, patience=10):
    """Ends a process that leads its own group, and then whatever it left behind."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(patience)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Stoppable:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Daemon(Stoppable):
    """A server program in a private folder. Mail servers refuse to be root, so root runs them as `nobody`."""

    def __init__(self, name):
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        # Not under pytest's folder: `nobody` can't enter it, and socket paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix=f"{name}-"))
        self.process = None

    def own(self, folder):
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, self.account.pw_uid, self.account.pw_gid)

    def launch(self, command, port, environment=None):
        self.own(self.folder)
        switch = {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        output = self.folder / "output"
        with output.open("wb") as sink:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
                **(switch if os.geteuid() == 0 else {}),
            )
        wait_until(lambda: self.process.poll() is not None or is_listening(port), 30)
        if self.process.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{output.read_text()}")

    def stop(self):
        stop_group(self.process, patience=0.2)
        shutil.rmtree(self.folder, ignore_errors=True)
