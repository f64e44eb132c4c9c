"""The `account` argument, `headers` and the status resource."""

import json

import pytest

from tests.servers.ports import free_port
from tests.setup.accounts import entry, write_accounts
from tests.support.gateway import run_command

pytestmark = pytest.mark.servers("dovecot")
TOKEN = "a-token-of-the-owner"
SENDING = ("--allow-send", "--send-allow", "@example.org")
RATES = ("--calls-per-minute", "30", "--sends-per-hour", "5")


def names(result):
    return {folder["name"] for folder in result.data["folders"]}


def status(client):
    return json.loads(client.resource())


def test_the_owner_has_every_account_and_a_header_login_none(tmp_path, new_user, start_gateway):
    work, home, guest = new_user(), new_user(), new_user()
    work.create("Projects")
    home.create("Holidays")
    broken = [entry("stale", new_user(), password="wrong"), entry("down", new_user(), imap_port=free_port())]
    accounts = write_accounts(tmp_path, entry("work", work), entry("home", home), *broken)
    gateway = start_gateway("--accounts", accounts, "--default-account", "home", env={"MCP_AUTH_TOKEN": TOKEN})

    owner = gateway.client(headers={"Authorization": f"Bearer {TOKEN}"})
    assert "account" in owner.tools()["list_folders"]["inputSchema"]["properties"]
    assert "Holidays" in names(owner.call("list_folders"))
    assert "Projects" in names(owner.call("list_folders", account="work"))
    assert owner.call("list_folders", account="play").code == "ACCOUNT_NOT_FOUND"
    states = status(owner)["accounts"]
    assert [(state["account"], state["state"]) for state in states] == [
        ("home", "ok"),
        ("work", "ok"),
        ("stale", "AUTH_FAILED"),
        ("down", "CONNECTION_FAILED"),
    ]
    assert set(states[2]) == {"account", "state", "error"} and "send" not in states[0]["can"]

    visitor = gateway.client(guest, {"Authorization": f"Bearer {TOKEN}"})
    assert "account" not in visitor.tools()["list_folders"]["inputSchema"]["properties"]
    refused = visitor.call("list_folders", account="work")
    assert refused.code == "ACCOUNT_NOT_FOUND" and "home" not in refused.text
    assert [state["account"] for state in status(visitor)["accounts"]] == [guest.address]


def test_mail_carries_the_accounts_name_and_signature(tmp_path, user, stdio):
    accounts = write_accounts(tmp_path, entry("work", user, name="Änn Lee", signature="Ann Lee\nSales"))
    gateway = stdio("--accounts", accounts, *SENDING)
    assert gateway.call("send", to="bob@example.org", subject="Hi", body="Hello").data["sent"]
    sent = user.deliveries[0].message
    assert sent["From"] == f"Änn Lee <{user.address}>"
    assert sent.get_body(["plain"]).get_content().splitlines()[-2:] == ["Ann Lee", "Sales"]


def test_status_shows_what_is_allowed_and_what_is_left(gateway, user):
    client = gateway(*SENDING, *RATES).client(user)
    client.call("send", to="bob@example.org", subject="Hi", body="Hello")
    document = status(client)
    [state] = document["accounts"]
    assert document["version"] and state["send_allow"] == ["@example.org"] and state["smtp"] == {"state": "ok"}
    assert "send" in state["can"] and "delete" not in state["can"]
    assert state["limits"]["calls_per_minute"] == {"limit": 30, "left": 28}
    assert state["limits"]["sends_per_hour"] == {"limit": 5, "left": 4}
    assert state["limits"]["drafts_per_hour"] == "no limit"


def test_status_still_answers_when_no_calls_are_left(gateway, user):
    client = gateway(*SENDING, *RATES).client(user)
    assert [client.call("list_folders").code for _ in range(31)][-1] == "RATE_LIMIT_EXCEEDED"
    assert status(client)["accounts"][0]["limits"]["calls_per_minute"] == {"limit": 30, "left": 0}


def test_status_reveals_an_allowance_only_to_its_secret(gateway, user, smtp):
    client = gateway(*SENDING, *RATES).client(user)
    wrong = client.with_headers({"X-Mail-Password": "wrong"}).request("resources/read", {"uri": "email://status"})
    assert (wrong.status, wrong.code) == (401, -32040) and "limit" not in wrong.text

    smtp.add_user(user.address, "another password", user.token)
    [state] = status(client)["accounts"]
    assert state["smtp"]["state"] == "AUTH_FAILED" and state["limits"]["sends_per_hour"] == {"limit": 5}


@pytest.mark.parametrize("password", [" pä€s ", "=?base64?YQ==?=", "${HOME}"])
def test_headers_survive_any_client(tmp_path, new_user, connect, password):
    ann, bob = new_user(password=password), new_user()
    accounts = write_accounts(tmp_path, entry("bob", bob), entry("ann", ann, name='Lee, "Änn"'))
    output = run_command("headers", "ann", "--accounts", accounts).stdout
    headers = json.loads(output)
    assert all(value.isascii() and value == value.strip() and "${" not in value for value in headers.values())
    assert bob.password not in output
    assert status(connect(None, headers))["accounts"][0]["from"] == ann.address


def test_headers_leave_out_a_plain_server(user, imap):
    headers = json.loads(run_command("headers", env=user.via(imap=imap.plain).env).stdout)
    assert headers == user.login_headers | {"X-Mail-From": user.address} | user.endpoints["smtp"].headers("smtp")


def test_headers_without_an_account_print_nothing():
    done = run_command("headers")
    assert (done.returncode, done.stdout) == (1, "") and "--accounts" in done.stderr
