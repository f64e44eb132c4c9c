"""Claude Code's `mcp` subcommands, which need no account and no network. The commands are those of docs/clients.md."""

import json
import re

from tests.interop.programs import HERE
from tests.setup.accounts import entry, write_accounts

MANUAL = HERE.parents[1] / "docs" / "clients.md"
EXAMPLE_URL, EXAMPLE_USER = "https://mail.example.org/mcp", "ann@example.org"


def checks():
    yield "headers", with_headers
    yield "headersHelper", with_helper
    yield "headersHelper and a gate token", with_helper_and_gate
    yield "stdio", over_stdio
    yield "the command that doctor prints", from_doctor
    yield "wrong password", wrong_password
    yield "rejected with 401", rejected
    yield "wrong bearer token", wrong_bearer


def with_headers(stage):
    home, user, tap = stage.home(), stage.user("pässwörd"), stage.tap(stage.shared)
    _follow_manual(home, "--header", tap.url, user)
    _assert_connected(home, {"MAIL_PASSWORD": user.password})
    _assert_opens_mailbox(stage, tap, user)
    assert user.password not in (home.folder / ".claude.json").read_text()
    return f"Connected, on {tap.header('MCP-Protocol-Version').decode()}"


def with_helper(stage):
    home, user, tap = stage.home(), stage.user("5 € ${HOME}"), stage.tap(stage.shared)
    _configure_account(home, stage, user)
    _follow_manual(home, "headersHelper", tap.url, user)
    _assert_connected(home)
    _assert_opens_mailbox(stage, tap, user)
    return "Connected, and the headers that it sent open the mailbox"


def with_helper_and_gate(stage):
    home, user, env = stage.home(), stage.user(), {"MAIL_GATE_TOKEN": "g" * 20}
    tap = stage.tap(stage.gateway(env=env))
    _configure_account(home, stage, user)
    server = {
        "type": "http",
        "url": tap.url,
        "headersHelper": "mail-gateway headers --accounts ~/.config/mail-gateway/accounts.json",
        "headers": {"Authorization": "Bearer ${MAIL_GATE_TOKEN}"},
    }
    home.output("claude", "mcp", "add-json", "--scope", "user", "mail", json.dumps(server))
    status = _assert_connected(home, env)
    _assert_opens_mailbox(stage, tap, user)
    return status


def over_stdio(stage):
    home, user = stage.home(), stage.user()
    _configure_account(home, stage, user)
    _follow_manual(home, "--stdio", "", user)
    return _assert_connected(home)


def from_doctor(stage):
    home, env = stage.home(), stage.env | stage.user().env
    report = home.output("mail-gateway", "doctor", env=env)
    home.output("sh", "-c", re.search(r"claude mcp add (?:.*\\\n)*.*", report)[0])
    return _assert_connected(home, {"MAIL_PASSWORD": env["MAIL_PASSWORD"]})


def wrong_password(stage):
    """Only a tool call checks the password, and no `mcp` subcommand makes one. The manual warns of this."""
    home, user = stage.home(), stage.user()
    _follow_manual(home, "--header", stage.shared.url, user)
    return _assert_connected(home, {"MAIL_PASSWORD": "wrong"}) + " (listing needs no login)"


def rejected(stage):
    """A missing gate token draws the 401 that a call with a wrong password draws."""
    home, user = stage.home(), stage.user()
    _follow_manual(home, "--header", stage.gateway(env={"MAIL_GATE_TOKEN": "g" * 20}).url, user)
    shown = _status(home, {"MAIL_PASSWORD": user.password})
    assert "Failed to connect" in shown and "X-Mail-Password" in shown, shown
    return shown


def wrong_bearer(stage):
    home, gateway = stage.home(), stage.gateway(env=stage.user().env | {"MCP_AUTH_TOKEN": "t" * 20})
    bearer = ("--header", "Authorization: Bearer ${MCP_AUTH_TOKEN}")
    home.output("claude", "mcp", "add", "--transport", "http", "mail", gateway.url, *bearer)
    _assert_connected(home, {"MCP_AUTH_TOKEN": "t" * 20})
    shown = _status(home, {"MCP_AUTH_TOKEN": "wrong"})
    assert "Failed to connect" in shown and "MCP_AUTH_TOKEN" in shown, shown
    return shown


def _follow_manual(home, keyword, url, user):
    """Types the one `claude` command of the manual that has the keyword, for this gateway and user."""
    (command,) = [text for text in re.findall(r"```sh\n(claude .*?)```", MANUAL.read_text(), re.S) if keyword in text]
    assert not url or EXAMPLE_URL in command, "The manual's example has another URL now."
    home.output("sh", "-c", command.replace(EXAMPLE_URL, url).replace(EXAMPLE_USER, user.address))


def _configure_account(home, stage, user):
    folder = home.folder / ".config" / "mail-gateway"
    folder.mkdir(parents=True)
    write_accounts(folder, entry("work", user, ca_file=str(stage.ca.file)))


def _status(home, env):
    listed = home.output("claude", "mcp", "list", env=env)
    line = re.search(r"^mail: .*? - \W*(.*)", listed, re.M)
    assert line, listed
    return line[1]


def _assert_connected(home, env=None):
    status = _status(home, env)
    assert status == "Connected", status
    return status


def _assert_opens_mailbox(stage, tap, user):
    """Listing needs no login, so the headers that were sent are tried on a call."""
    answer = stage.shared.client(headers={name: tap.header(name) for name in user.headers}).call("list_folders")
    assert answer.data["account"] == user.address
