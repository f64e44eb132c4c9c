"""The MCP Inspector's command line."""

import json
from functools import partial

from tests.support.gateway import ALLOW_ALL


def checks():
    for era in ("legacy", "modern"):
        yield f"strict listing, {era}", partial(strict_listing, era=era)
    yield "a call", call
    yield "wrong password", wrong_password


def strict_listing(stage, era):
    home = stage.home()
    token = "t" * 20
    workspace = home.folder / "files"
    workspace.mkdir()
    env = stage.user().env | {"MCP_AUTH_TOKEN": token}
    gateway = stage.gateway(*ALLOW_ALL, "--confirm-send", "--workspace", workspace, env=env)
    options = ("--strict", "--protocol-era", era, "--header", f"Authorization: Bearer {token}")
    done = home.run("mcp-inspector", "--cli", gateway.url, "--method", "tools/list", *options)
    assert done.returncode == 0 and not done.stderr, done.stderr
    assert len(json.loads(done.stdout)["tools"]) == 8
    return "8 tools, no finding"


def call(stage):
    user = stage.user()
    assert user.address in stage.home().output(*_list_folders(stage, user.address, user.password))


def wrong_password(stage):
    done = stage.home().run_on_terminal(*_list_folders(stage, stage.user().address, "wrong"))
    assert done.returncode != 0 and "X-Mail-Password" in done.stderr, done.stderr
    return done.stderr.splitlines()[-1]


def _list_folders(stage, address, password):
    tool = ("--method", "tools/call", "--tool-name", "list_folders")
    login = ("--header", f"X-Mail-User: {address}", f"X-Mail-Password: {password}")
    return "mcp-inspector", "--cli", stage.shared.url, *tool, *login
