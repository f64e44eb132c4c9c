"""Runs the installed `mail-gateway` command, with nothing of the caller's environment."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers.background import Stoppable, stop_group, wait_until
from tests.servers.ports import LOOPBACK, free_port, is_listening
from tests.support.clients import HttpClient, StdioClient

COMMAND = Path(sys.executable).with_name("mail-gateway")
NO_RATES = {
    f"MAIL_{rate}": "0" for rate in ("CALLS_PER_MINUTE", "SENDS_PER_HOUR", "DRAFTS_PER_HOUR", "REMOVALS_PER_HOUR")
}
ALLOW_ALL = ("--allow-send", "--send-allow", "@example.org", "--allow-organize", "--allow-delete")


def clean_env(home, env):
    """A variable whose value is None is left out."""
    base = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8"}
    return {name: str(value) for name, value in (base | (env or {})).items() if value is not None}


def run_command(*arguments, env=None, stdin="", timeout=60):
    """Runs `mail-gateway` to its end. The result has `returncode`, `stdout` and `stderr`."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [COMMAND, *map(str, arguments)],
            env=clean_env(home, env),
            cwd=home,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )


class Program(Stoppable):
    """A child process with a home of its own. `log` is its standard error so far."""

    def __init__(self, command, env=None, *, pipes=False):
        self.env = env or {}
        self._home = tempfile.TemporaryDirectory(prefix="gateway-")
        self.home = Path(self._home.name)
        self._final_log = None
        with (self.home / "stderr").open("ab") as stderr:
            self.process = subprocess.Popen(
                [*map(str, command)],
                env=clean_env(self.home, env),
                cwd=self.home,
                stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
                stdout=subprocess.PIPE if pipes else stderr,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def log(self):
        return (self.home / "stderr").read_text(errors="replace") if self._final_log is None else self._final_log

    def await_port(self, port):
        wait_until(lambda: self.process.poll() is not None or is_listening(port), 60)
        if self.process.poll() is not None:
            self.stop()
            raise RuntimeError(f"{self.process.args[0]} did not start:\n{self.log}")

    def stop(self):
        if self._final_log is not None:
            return
        if self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
        stop_group(self.process, patience=5)
        self._final_log = self.log
        self._home.cleanup()


class Gateway(Program):
    """`serve` over HTTP."""

    def __init__(self, *flags, env=None, port=None):
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}/mcp"
        super().__init__([COMMAND, "serve", "--bind", f"{LOOPBACK}:{self.port}", *flags], env)
        self.await_port(self.port)

    def client(self, user=None, headers=None):
        """A client with the user's login headers, and server headers where the gateway's own servers are others."""
        own = {}
        if user:
            own = user.login_headers
            for protocol, endpoint in user.endpoints.items():
                if not endpoint.env(protocol).items() <= self.env.items():
                    own |= endpoint.headers(protocol)
        return HttpClient(self.port, own | (headers or {}))


class StdioGateway(Program, StdioClient):
    """`serve --stdio`, and its client, initialized. With `answer`, the client offers elicitation."""

    def __init__(self, *flags, env=None, answer=None):
        Program.__init__(self, [COMMAND, "serve", "--stdio", *flags], env, pipes=True)
        StdioClient.__init__(self, self.process, answer)
        try:
            self.initialized = self.initialize({"elicitation": {"form": {}}} if answer else {})
        except (EOFError, BrokenPipeError):
            self.stop()
            raise RuntimeError(f"The gateway did not start:\n{self.log}") from None
