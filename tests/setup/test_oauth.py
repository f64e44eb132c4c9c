"""`login`, `headers` and refreshing, with a Dovecot that checks each token with the OAuth server."""

import json
import re
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
from click.testing import CliRunner

from gateway.accounts.oauth.device_flow import sign_in_by_device
from gateway.accounts.oauth.token_file import locked, write_token
from gateway.accounts.oauth.tokens import access_token
from gateway.accounts.providers import microsoft_oauth
from gateway.cli.login import login
from gateway.errors import GatewayError
from tests.servers.background import wait_until
from tests.setup.accounts import entry, load, write_accounts
from tests.setup.oauth_server import CLIENT_SECRET, DEVICE_GRANT, IntrospectingDovecot, OAuthServer
from tests.support.gateway import COMMAND, Program, run_command

pytestmark = pytest.mark.servers("dovecot")
browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def oauth(shared):
    return shared(OAuthServer)


@pytest.fixture
def user(new_user, shared, ca, oauth):
    user = new_user(imap=shared(IntrospectingDovecot, ca, oauth))
    oauth.reset(user.address)
    return user


@pytest.fixture
def configure(tmp_path, user, oauth, ca):
    def write(flow="device", **changes):
        fields = oauth.fields(flow) | {"password": None, "ca_file": str(ca.file), "oauth_token_file": "token.json"}
        return write_accounts(tmp_path, entry("work", user, **fields | changes))

    return write


@pytest.fixture
def signed_in(configure, oauth):
    """The accounts file of someone who has run `login`."""
    app = app_of(file := configure())
    with locked(app):
        write_token(app, sign_in_by_device(app, lambda page, code: None))
    oauth.grants.clear()
    return file


def app_of(accounts):
    return load(accounts).find("work").access.app


def stored(accounts):
    return json.loads(accounts.with_name("token.json").read_text())


def edit_token(accounts, **changes):
    accounts.with_name("token.json").write_text(json.dumps(stored(accounts) | changes))


def expire_in(accounts, seconds):
    edit_token(accounts, issued_at=time.time() + seconds - 3600, expires_at=time.time() + seconds)


def test_the_device_flow_opens_the_mailbox(configure, oauth, user, stdio, tmp_path):
    accounts = configure(oauth_token_file=None)
    home = {"HOME": tmp_path}
    gateway = stdio("--accounts", accounts, "--log-level", "debug", env=home)
    before = gateway.call("list_folders")
    assert before.code == "AUTH_FAILED" and "`mail-gateway login work`" in before.text

    oauth.answers += [(400, {"error": "authorization_pending"})] * 2
    done = run_command("login", "--accounts", accounts, env=home)
    assert done.returncode == 0 and f"{oauth.url}/verify" in done.stdout and "WDJB-MJHT" in done.stdout
    assert oauth.grants == {DEVICE_GRANT: 3}
    [file] = tmp_path.glob(f"**/mail-gateway/tokens/{user.address}.json")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert json.loads(file.read_text())["version"] == 1

    assert gateway.call("list_folders").data["folders"][0]["name"] == "INBOX"
    assert not any(secret in done.stdout + done.stderr + gateway.log for secret in [*oauth.issued, CLIENT_SECRET])


def test_the_device_flow_slows_down_when_told(configure, oauth, monkeypatch):
    waits = []
    monkeypatch.setattr("gateway.accounts.oauth.device_flow.time.sleep", waits.append)
    oauth.answers.append((400, {"error": "slow_down"}))
    sign_in_by_device(app_of(configure()), lambda page, code: None)
    assert [wait for wait in waits if wait] == [0.01, 5.01]


def test_a_declined_sign_in_stores_nothing(configure, oauth, tmp_path):
    oauth.answers.append((400, {"error": "access_denied", "error_description": f"\x1b[2JNo: {CLIENT_SECRET}"}))
    done = run_command("login", "work", "--accounts", configure())
    assert done.returncode == 1 and "declined" in done.stderr and "No: [secret]" in done.stderr
    assert "\x1b" not in done.stderr and not (tmp_path / "token.json").exists()


def test_the_redirect_flow_uses_pkce_and_ignores_strangers(configure, oauth, own, user, connect):
    accounts = configure("authorization")
    running = own(Program([COMMAND, "login", "--accounts", accounts]))
    page = wait_until(lambda: re.search(rf"{oauth.url}/authorization\S+\n", running.log))[0].strip()
    port = re.search(r"127\.0\.0\.1%3A(\d+)", page)[1]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        browser.open(f"http://127.0.0.1:{port}/?code=forged&state=guess")
    assert b"Close this tab" in browser.open(page).read()
    assert running.process.wait(30) == 0 and oauth.grants == {"authorization_code": 1}
    assert not any(secret in running.log for secret in oauth.issued)
    headers = {"X-Mail-Password": None, "X-Mail-Oauth-Token": stored(accounts)["access_token"]}
    assert connect(user, headers).call("list_folders").code is None


def test_microsoft_signs_in_by_a_redirect_to_localhost_and_by_a_code_only_on_request(configure, oauth, monkeypatch):
    def on_loopback(tenant):
        urls = {f"{name}_url": f"{oauth.url}/{name}" for name in ("token", "device", "authorization")}
        return replace(microsoft_oauth(tenant), **urls, refuses_client_secret=False)

    def open_page(app, page):
        assert re.fullmatch(r"http://localhost:\d+", dict(parse_qsl(urlsplit(page).query))["redirect_uri"])
        threading.Thread(target=browser.open, args=[page]).start()

    monkeypatch.setattr("gateway.accounts.entry.microsoft_oauth", on_loopback)
    monkeypatch.setattr("gateway.cli.login._show_page", open_page)
    accounts = str(configure(oauth_tenant="example.org", oauth_token_url=None, oauth_device_url=None))
    assert CliRunner().invoke(login, ["--accounts", accounts]).exit_code == 0
    assert oauth.grants == {"authorization_code": 1}
    oauth.answers.append((400, {"error": "invalid_grant", "error_description": "AADSTS530035: Access is blocked"}))
    blocked = CliRunner().invoke(login, ["--accounts", accounts, "--device-code"])
    assert oauth.grants[DEVICE_GRANT] == 1 and "without --device-code" in str(blocked.exception)


def test_a_stale_configured_account_is_a_tool_error_over_http(signed_in, oauth, start_gateway):
    gateway = start_gateway("--accounts", signed_in, env={"MCP_AUTH_TOKEN": "t" * 20})
    client = gateway.client(headers={"Authorization": f"Bearer {'t' * 20}"})
    oauth.revoke()
    by_dovecot = client.call("list_folders")
    expire_in(signed_in, -1)
    for result in (by_dovecot, client.call("list_folders")):
        assert (result.status, result.code) == (200, "AUTH_FAILED") and "mail-gateway login" in result.text


def test_calls_and_processes_refresh_once(signed_in, oauth, stdio):
    gateway = stdio("--accounts", signed_in)
    expire_in(signed_in, 100)
    oauth.delay = 1
    with ThreadPoolExecutor(10) as pool:
        helpers = [pool.submit(run_command, "headers", "--accounts", signed_in) for _ in range(2)]
        calls = [pool.submit(gateway.call, "list_folders") for _ in range(8)]
    assert [call.result().code for call in calls] == [None] * 8
    tokens = {json.loads(helper.result().stdout)["X-Mail-Oauth-Token"] for helper in helpers}
    assert tokens == {stored(signed_in)["access_token"]} and oauth.grants == {"refresh_token": 1}
    assert signed_in.with_name("token.json").stat().st_mode & 0o777 == 0o600


def test_a_refresh_holds_up_nothing_and_outlives_its_call(signed_in, oauth, stdio):
    gateway = stdio("--accounts", signed_in, "--call-timeout", "0.5")
    expire_in(signed_in, -1)
    oauth.delay = 1.5
    assert gateway.call("list_folders").code == "TIMEOUT"
    assert gateway.request("ping").code is None and stored(signed_in)["expires_at"] < time.time()
    wait_until(lambda: stored(signed_in)["expires_at"] > time.time())
    assert stored(signed_in)["refresh_token"] == oauth.issued[-1]


def test_a_revoked_token_says_to_log_in(signed_in, oauth, stdio):
    gateway = stdio("--accounts", signed_in)
    oauth.revoke()
    by_dovecot = gateway.call("list_folders")
    expire_in(signed_in, 100)
    by_oauth_server = gateway.call("list_folders")
    for result in (by_dovecot, by_oauth_server):
        assert result.code == "AUTH_FAILED" and "mail-gateway login" in result.text
        assert not any(secret in result.text for secret in [*oauth.issued, CLIENT_SECRET])


def test_headers_open_a_shared_gateway(signed_in, oauth, connect):
    expire_in(signed_in, 3000)
    headers = json.loads(run_command("headers", "work", "--accounts", signed_in).stdout)
    assert oauth.grants == {"refresh_token": 1} and stored(signed_in)["refresh_token"] not in str(headers)
    assert connect(None, headers).call("list_folders").code is None
    oauth.revoke()
    assert connect(None, headers).call("list_folders").status == 401


def test_doctor_uses_the_token_on_both_servers(signed_in, user, smtp):
    token = stored(signed_in)["access_token"]
    smtp.add_user(user.address, "other", token)
    done = run_command("doctor", "--stdio", "--accounts", signed_in, "--allow-send", "--send-allow", "@example.org")
    assert done.returncode == 0 and token not in done.stdout
    assert len(re.findall(r"ok +(IMAP|SMTP) login .* token of 32 characters", done.stdout)) == 2


def test_doctor_says_to_log_in_and_still_reaches_the_servers(configure, tmp_path):
    done = run_command("doctor", "--stdio", "--accounts", configure())
    assert done.returncode == 1 and "Fix: In a terminal, run `mail-gateway login work`." in done.stdout
    assert re.search(r"ok +IMAP certificate", done.stdout) and len(list(tmp_path.iterdir())) == 1


def test_a_refresh_token_that_is_not_replaced_is_kept(signed_in, oauth):
    oauth.rotates, before = False, stored(signed_in)
    expire_in(signed_in, 0)
    assert access_token(app_of(signed_in)).value != before["access_token"]
    assert stored(signed_in)["refresh_token"] == before["refresh_token"]


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((503, "Down"), "SERVER_BUSY"),
        ((400, {"error": "temporarily_unavailable"}), "SERVER_BUSY"),
        ((200, "A captive portal"), "CONNECTION_FAILED"),
        ((200, {"access_token": "a\r\nb"}), "CONNECTION_FAILED"),
        ((200, {"access_token": "a", "expires_in": "soon"}), "CONNECTION_FAILED"),
    ],
)
def test_an_outage_matters_only_once_the_token_has_expired(signed_in, oauth, answer, code):
    oauth.answers += [answer] * 2
    app, before = app_of(signed_in), stored(signed_in)["access_token"]
    expire_in(signed_in, 100)
    assert access_token(app).value == before
    expire_in(signed_in, -1)
    with pytest.raises(GatewayError, match=code):
        access_token(app)
    assert access_token(app).value == oauth.issued[-2]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"version": 2}, "another version"),
        ({"user": "bob@example.org"}, "another user"),
        ({"token_url": "https://login.example.org/"}, "another user, client or OAuth server"),
        ({"expires_at": None}, "damaged"),
        ({"expires_at": 0, "refresh_token": None}, "no refresh token"),
    ],
)
def test_an_unusable_token_file_says_to_log_in(signed_in, oauth, changes, expected):
    edit_token(signed_in, **changes)
    with pytest.raises(GatewayError, match=f"{expected}.*mail-gateway login work"):
        access_token(app_of(signed_in))
    assert not oauth.grants


def test_a_token_file_must_be_private(signed_in):
    signed_in.with_name("token.json").chmod(0o644)
    with pytest.raises(GatewayError, match="chmod 600"):
        access_token(app_of(signed_in))


def test_login_explains_an_account_with_a_password(tmp_path, user):
    done = run_command("login", "--accounts", write_accounts(tmp_path, entry("work", user)))
    assert done.returncode == 1 and "auth_method oauth2" in done.stderr
