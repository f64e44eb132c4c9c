"""Claude Code, set up by the commands of docs/clients.md. Its tool calls come from a scripted model on loopback."""

import contextlib
import json
import re

from tests.interop.model import Model
from tests.interop.programs import HERE
from tests.setup.accounts import entry, write_accounts
from tests.setup.oauth_server import IntrospectingDovecot, OAuthServer
from tests.support.messages import message
from tests.support.user import User

MANUAL = HERE.parents[1] / "docs" / "clients.md"
EXAMPLE_URL, EXAMPLE_USER = "https://mail.example.org/mcp", "ann@example.org"


def checks():
    yield "headers", with_headers
    yield "headersHelper", with_helper
    yield "headersHelper and a gate token", with_helper_and_gate
    yield "headersHelper outlives its first token", with_expiring_token
    yield "stdio", over_stdio
    yield "the command that doctor prints", from_doctor
    yield "wrong password", wrong_password
    yield "a stale configured account", stale_account
    yield "SMTP AUTH is off", smtp_auth_off
    yield "rejected with 401", rejected
    yield "wrong bearer token", wrong_bearer


def call(home, *steps, env=None):
    """Has Claude Code make the calls of a `Model`. Returns the text that the model got for each."""
    with Model(*steps) as model:
        home.output("claude", "-p", "Go on.", "--allowedTools", "mcp__mail", env=model.env | (env or {}))
    assert len(model.results) == len(steps), f"Only these calls were made: {model.results}"
    return model.results


def with_headers(stage):
    home, user, tap = stage.home(), stage.user("pässwörd"), stage.tap(stage.shared)
    _follow_manual(home, "--header", tap.url, user)
    _assert_connected(home, {"MAIL_PASSWORD": user.password})
    user.append(message("Lunch", "At noon?", from_="bob@example.org", attachments=[("menu.txt", "Soup")]))
    found, read, file, sent = call(
        home,
        ("search", {"query": "noon"}),
        lambda results: ("read_message", {"uid": int(re.search(r'"uid":(\d+)', results[0])[1])}),
        ("read_attachment", {"uid": user.uids()[0], "index": 0}),
        ("send", {"in_reply_to": user.uids()[0], "body": "Yes."}),
        env={"MAIL_PASSWORD": user.password},
    )
    assert "Lunch" in found and "At noon?" in read and "Soup" in file and '"sent":true' in sent, (found, read, sent)
    assert [delivery.message["Subject"] for delivery in user.deliveries] == ["Re: Lunch"]
    assert user.password not in (home.folder / ".claude.json").read_text()
    return f"Searched, read and replied, on {tap.header('MCP-Protocol-Version').decode()}"


def with_helper(stage):
    home, user = stage.home(), stage.user("5 € ${HOME}")
    _configure_account(home, stage, user)
    _follow_manual(home, "headersHelper", stage.shared.url, user)
    return _assert_opens_mailbox(home, user)


def with_expiring_token(stage):
    oauth, home = stage.enter_context(OAuthServer()), stage.home()
    imap = stage.enter_context(IntrospectingDovecot(stage.ca, oauth))
    user = stage.enter_context(contextlib.closing(User(imap, stage.smtp)))
    oauth.reset(user.address)
    accounts = _configure_account(home, stage, user, **oauth.fields(), password=None, oauth_token_file="token.json")
    home.output("mail-gateway", "login", "--accounts", accounts)
    _follow_manual(home, "headersHelper", stage.gateway(env=imap.tls.env("imap")).url, user)

    def an_hour_later(_):
        oauth.expire_access_tokens()
        file = accounts.with_name("token.json")
        token = json.loads(file.read_text())
        file.write_text(json.dumps(token | {name: token[name] - 3600 for name in ("issued_at", "expires_at")}))
        return "list_folders", {}

    results = call(home, ("list_folders", {}), an_hour_later)
    assert all("INBOX" in result for result in results) and oauth.grants["refresh_token"], results
    return "The call after the token had expired got a new one"


def with_helper_and_gate(stage):
    home, user, env = stage.home(), stage.user(), {"MAIL_GATE_TOKEN": "g" * 20}
    _configure_account(home, stage, user)
    server = {
        "type": "http",
        "url": stage.gateway(env=env).url,
        "headersHelper": "mail-gateway headers --accounts ~/.config/mail-gateway/accounts.json",
        "headers": {"Authorization": "Bearer ${MAIL_GATE_TOKEN}"},
    }
    home.output("claude", "mcp", "add-json", "--scope", "user", "mail", json.dumps(server))
    return _assert_opens_mailbox(home, user, env)


def over_stdio(stage):
    home, user = stage.home(), stage.user()
    _configure_account(home, stage, user)
    _follow_manual(home, "--stdio", "", user)
    return _assert_opens_mailbox(home, user)


def from_doctor(stage):
    home, user = stage.home(), stage.user()
    env = stage.env | user.env
    report = home.output("mail-gateway", "doctor", env=env)
    home.output("sh", "-c", re.search(r"claude mcp add (?:.*\\\n)*.*", report)[0])
    return _assert_opens_mailbox(home, user, {"MAIL_PASSWORD": user.password})


def wrong_password(stage):
    """Only a tool call checks the password. The manual warns of this."""
    home, user = stage.home(), stage.user()
    _follow_manual(home, "--header", stage.shared.url, user)
    _assert_connected(home, {"MAIL_PASSWORD": "wrong"})
    [result] = call(home, ("list_folders", {}), env={"MAIL_PASSWORD": "wrong"})
    assert "INBOX" not in result and user.login_attempts == 1, result
    return result


def stale_account(stage):
    home, env = stage.home(), {"MCP_AUTH_TOKEN": "t" * 20}
    _add_with_bearer(home, stage.gateway(env=stage.user().env | env | {"MAIL_PASSWORD": "changed since"}))
    [result] = call(home, ("list_folders", {}), env=env)
    assert "AUTH_FAILED" in result and "Check the user and the password" in result, result
    return result


def smtp_auth_off(stage):
    home, user = stage.home(), stage.user()
    _follow_manual(home, "--header", stage.shared.url, user)
    stage.smtp.fail("AUTH", "535 5.7.139 Authentication unsuccessful, SmtpClientAuthentication is disabled")
    send = "send", {"to": "bob@example.org", "subject": "Plan", "body": "Yes."}
    refused, listed = call(home, send, ("list_folders", {}), env={"MAIL_PASSWORD": user.password})
    assert "Authenticated SMTP" in refused and "INBOX" in listed, (refused, listed)
    return "The model is told the remedy, and reading goes on"


def rejected(stage):
    """A missing gate token draws the 401 that a call with a wrong password draws."""
    home, user = stage.home(), stage.user()
    _follow_manual(home, "--header", stage.gateway(env={"MAIL_GATE_TOKEN": "g" * 20}).url, user)
    shown = _status(home, {"MAIL_PASSWORD": user.password})
    assert "Failed to connect" in shown and "X-Mail-Password" in shown, shown
    return shown


def wrong_bearer(stage):
    home, gateway = stage.home(), stage.gateway(env=stage.user().env | {"MCP_AUTH_TOKEN": "t" * 20})
    _add_with_bearer(home, gateway)
    _assert_connected(home, {"MCP_AUTH_TOKEN": "t" * 20})
    shown = _status(home, {"MCP_AUTH_TOKEN": "wrong"})
    assert "Failed to connect" in shown and "MCP_AUTH_TOKEN" in shown, shown
    return shown


def _follow_manual(home, keyword, url, user):
    """Types the one `claude` command of the manual that has the keyword, for this gateway and user."""
    (command,) = [text for text in re.findall(r"```sh\n(claude .*?)```", MANUAL.read_text(), re.S) if keyword in text]
    assert not url or EXAMPLE_URL in command, "The manual's example has another URL now."
    home.output("sh", "-c", command.replace(EXAMPLE_URL, url).replace(EXAMPLE_USER, user.address))


def _add_with_bearer(home, gateway):
    bearer = ("--header", "Authorization: Bearer ${MCP_AUTH_TOKEN}")
    home.output("claude", "mcp", "add", "--transport", "http", "mail", gateway.url, *bearer)


def _configure_account(home, stage, user, **fields):
    folder = home.folder / ".config" / "mail-gateway"
    folder.mkdir(parents=True)
    return write_accounts(folder, entry("work", user, ca_file=str(stage.ca.file), **fields))


def _status(home, env):
    listed = home.output("claude", "mcp", "list", env=env)
    line = re.search(r"^mail: .*? - \W*(.*)", listed, re.M)
    assert line, listed
    return line[1]


def _assert_connected(home, env=None):
    status = _status(home, env)
    assert status == "Connected", status
    return status


def _assert_opens_mailbox(home, user, env=None):
    [result] = call(home, ("list_folders", {}), env=env)
    assert "INBOX" in result and user.login_attempts, result
    return "Listed the folders"
