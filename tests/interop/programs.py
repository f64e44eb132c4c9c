"""Fetches Node and the clients that package.json pins, and runs them with nothing of the caller's environment."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import click

from tests.support.gateway import COMMAND

HERE = Path(__file__).parent
SCRATCH = HERE.parents[1] / ".cache" / "interop"
NODE_MAJOR = 24
_SYSTEM_PATH = "/usr/bin:/bin"


def fetch():
    """Returns the PATH on which the clients run. npm and micromamba use the caller's own registry settings."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    node = _node_folder()
    wanted, installed = (HERE / "package.json").read_text(), SCRATCH / "installed.json"
    if not installed.exists() or installed.read_text() != wanted:
        (SCRATCH / "package.json").write_text(wanted)
        path = f"{node}:{os.environ['PATH']}"
        _install(["npm", "install", "--no-audit", "--no-fund", "--loglevel=error"], env=os.environ | {"PATH": path})
        installed.write_text(wanted)
    for script in HERE.glob("*.mjs"):
        shutil.copy(script, SCRATCH)  # Node looks for packages beside the script
    return f"{node}:{SCRATCH / 'node_modules' / '.bin'}:{COMMAND.parent}:{_SYSTEM_PATH}"


def _node_folder():
    node = shutil.which("node")
    if node and int(subprocess.check_output([node, "--version"], text=True)[1:].partition(".")[0]) >= NODE_MAJOR:
        return Path(node).parent
    prefix = SCRATCH / "node"
    if not (prefix / "bin" / "node").exists():
        if not shutil.which("micromamba"):
            raise click.ClickException(f"The clients need Node {NODE_MAJOR}. Put it, or micromamba, on the PATH.")
        channel = ("--override-channels", "--channel", "conda-forge")
        _install(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, f"nodejs={NODE_MAJOR}"])
    return prefix / "bin"


def _install(command, env=None):
    print(f"Fetching with {command[0]} into {SCRATCH}", flush=True)
    if subprocess.run(command, cwd=SCRATCH, env=env).returncode:
        raise click.ClickException(f"{command[0]} failed.")


class Home:
    """A new home folder, and the programs that its owner runs there."""

    def __init__(self, folder, path):
        self.folder = folder
        self._env = {
            "HOME": str(folder),
            "PATH": path,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "MCP_INSPECTOR_SECRET_STORE": "memory",  # else it opens the system's keychain, whatever HOME is
        }

    def run(self, *command, env=None, stdin=subprocess.DEVNULL):
        """The result has `returncode`, `stdout` and `stderr`."""
        return subprocess.run(
            [*map(str, command)],
            env=self._env | (env or {}),
            cwd=self.folder,
            stdin=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=90,
        )

    def start(self, *command, **streams):
        return subprocess.Popen([*map(str, command)], env=self._env, cwd=self.folder, encoding="utf-8", **streams)

    def output(self, *command, env=None):
        """The standard output of a command that must succeed."""
        done = self.run(*command, env=env)
        assert done.returncode == 0, f"{command[0]} ended with {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout

    def run_on_terminal(self, *command):
        ends = pty.openpty()
        try:
            return self.run(*command, stdin=ends[1])
        finally:
            for end in ends:
                os.close(end)
