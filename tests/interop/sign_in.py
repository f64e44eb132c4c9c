"""Signing in, by clients that are given only the gateway's address. This module plays the person at the browser."""

import json
import os
import pty
import re
import subprocess
import threading
from functools import partial

from tests.interop import claude_code
from tests.interop.programs import SCRATCH
from tests.interop.typescript import REVISIONS
from tests.servers.ports import LOOPBACK, free_port
from tests.signin.support import PASSWORD, App, base_of, fill_in, new_browser, submit

_PAGE = re.compile(r"http://[\d.:]+/authorize\?[!-~]+")


def checks():
    for revision in REVISIONS:
        yield f"{revision} conformance", partial(conformance, revision=revision)
        yield f"{revision} TypeScript", partial(typescript, revision=revision)
    yield "Claude Code", with_claude_code


def conformance(stage, revision):
    gateway, home, port = stage.gateway(*PASSWORD), stage.home(), free_port()
    client = App(gateway, redirect=f"http://{LOOPBACK}:{port}/callback").id
    options = ("--client-id", client, "--port", port, "--resource", gateway.url, "--spec-version", revision)
    command = ("conformance", "authorization", "--url", base_of(gateway), *options, "--output-dir", home.folder)
    output = _run_and_sign_in(home, stage.user(), *command)
    results = [result for file in home.folder.rglob("checks.json") for result in json.loads(file.read_text())]
    assert "authorization-code-grant" in {result["id"] for result in results}, output
    assert all(result["status"] == "SUCCESS" for result in results), results
    return ", ".join(result["id"] for result in results)


def typescript(stage, revision):
    user, job = stage.user(), {"revision": revision, "url": stage.gateway(*PASSWORD).url, "port": free_port()}
    output = _run_and_sign_in(stage.home(), user, "node", SCRATCH / "sign_in.mjs", json.dumps(job))
    seen = json.loads(output.splitlines()[-1])
    assert (
        seen["rotated"] and [user.address in result["content"][0]["text"] for result in seen["results"]] == [True] * 2
    )
    return "registers, signs in, calls a tool, and refreshes"


def with_claude_code(stage):
    """No site is allowed, so it registers: its own metadata document is on the internet."""
    gateway, home, user = stage.gateway(*PASSWORD, "--client-allow", "none,loopback"), stage.home(), stage.user()
    home.output("claude", "mcp", "add", "--scope", "user", "--transport", "http", "mail", gateway.url)
    _run_and_sign_in(home, user, "claude", "mcp", "login", "--no-browser", "mail")
    assert user.address in claude_code.call(home, ("list_folders", {}))[0]
    return "registers, signs in and calls a tool"


def _run_and_sign_in(home, user, *command):
    """Run a command on a terminal's input, and sign in on the page that it prints. Returns its output."""
    keyboard, terminal = pty.openpty()
    with home.start(*command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        (patience := threading.Timer(90, process.kill)).start()
        output, signed_in = "", False
        try:
            for line in process.stdout:
                output += line
                if not signed_in and (page := _PAGE.search(line)):
                    browser, signed_in = new_browser(), True
                    browser.get(submit(browser, browser.get(page[0]), **fill_in(user)).headers["location"])
            assert process.wait() == 0, output
        finally:
            patience.cancel()
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    return output
