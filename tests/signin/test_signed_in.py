"""A password sign-in's life: what it may do, what the store holds of it, and each way in which it ends."""

import base64
import json
import re
import signal
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from redis import Redis

from tests.company.nginx import NAME, HttpsClient, Nginx
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK
from tests.signin.support import (
    PASSWORD,
    App,
    answer_of,
    base_of,
    bearer,
    error_of,
    fill_in,
    new_browser,
    submit,
    text_of,
)
from tests.support.gateway import run_command
from tests.support.messages import message
from tests.writing.test_file_links import download_link, fetch, put, upload_link

pytestmark = pytest.mark.servers("dovecot")
READING = ["list_folders", "search", "read_message", "read_attachment"]
STATE_KEY = "the-state-key-of-this-test"
RULES = '[[rule]]\nusers = ["@bosses.example"]\nallow_organize = true\n'


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    (path := tmp_path_factory.mktemp("policy") / "policy.toml").write_text(RULES)
    return path


@pytest.fixture
def ruled(gateway, policy):
    """A gateway whose flags allow nothing, with a policy file."""
    return gateway("--sign-in", "password", "--policy", policy)


def account_page(server, user):
    browser = new_browser()
    submit(browser, browser.get(f"{base_of(server)}/account"), **fill_in(user))
    return browser, browser.get(f"{base_of(server)}/account")


def test_header_logins_work_as_before_and_a_token_ignores_them(server, app, user, new_user):
    other = new_user()
    assert server.client(other).call("list_folders").data["account"] == other.address
    headers = other.login_headers | {"X-Mail-From": "boss@example.org", "X-Mail-Timezone": "nowhere"}
    client = bearer(server, app.sign_in(user)).with_headers(headers)
    assert client.call("send", to="bob@example.org", subject="Hi", body="Hello").data["sent"]
    assert [delivery.sender for delivery in user.deliveries] == [user.address] and not other.deliveries


def test_the_gate_token_and_the_configured_login_keep_their_bearers(start_gateway, user, new_user):
    tokens = {"MAIL_GATE_TOKEN": "g" * 20, "MCP_AUTH_TOKEN": "a" * 20}
    server, other = start_gateway(*PASSWORD, env=user.env | tokens), new_user()
    gate = {"Authorization": f"Bearer {'g' * 20}"}
    assert bearer(server, {"access_token": "a" * 20}).call("list_folders").code is None
    assert server.client(other, gate).call("list_folders").code is None
    assert server.client(other).call("list_folders").status == server.client(None, gate).request("ping").status == 401
    assert bearer(server, App(server).sign_in(other)).call("list_folders").data["account"] == other.address


def test_a_read_only_sign_in_changes_nothing(server, app, user):
    uid = user.append(message("Lunch"))
    client = bearer(server, app.sign_in(user, scope=["mail:read"]))
    assert list(client.tools()) == READING and "mark_read" not in str(client.tools())
    mail, chosen = {"to": "bob@example.org", "body": "x"}, {"uids": [uid], "uidvalidity": user.uidvalidity()}
    calls = {"draft": mail, "send": mail, "organize": chosen | {"action": "trash"}, "delete": chosen}
    for tool, arguments in (calls | {"read_message": {"uid": uid, "mark_read": True}}).items():
        assert client.call(tool, **arguments).code == "NOT_ALLOWED", tool
    assert client.call("read_message", uid=uid).code is None and user.flags(uid) == set()


def test_without_reading_no_mail_can_be_copied_out(server, app, user):
    uid = user.append(message("Secret", attachments=[("plan.txt", "The plan")]))
    client = bearer(server, app.sign_in(user, scope=["mail:send"]))
    assert list(client.tools()) == ["send"] and client.call("search").code == "NOT_ALLOWED"
    for copy in ({"forward": uid}, {"in_reply_to": uid}, {"subject": "x", "attachments": [{"uid": uid, "index": 0}]}):
        assert client.call("send", to="bob@example.org", body="x", **copy).code == "NOT_ALLOWED"
    assert client.call("send", to="bob@example.org", subject="Hi", body="x").data["sent"]
    client = bearer(server, app.sign_in(user, scope=["mail:organize"]))
    assert client.call("organize", action="trash", query="subject:Secret", expect=0).code == "NOT_ALLOWED"
    assert client.call("organize", action="trash", uids=[uid], uidvalidity=user.uidvalidity()).data["done"] == [uid]


def test_scopes_only_narrow(ruled, user, new_user):
    server, boss = ruled, new_user(f"u{time.time_ns()}@bosses.example")
    app, everything = App(server), ["mail:read", "mail:draft", "mail:send", "mail:organize", "mail:delete"]
    assert re.findall(r'value="mail:(\w+)" checked', app.page().text) == ["read", "draft", "organize"]
    assert re.findall(r'value="mail:(\w+)"', app.page(scope="mail:read mail:send").text) == ["read"]
    assert list(bearer(server, app.sign_in(boss, scope=everything)).tools()) == [*READING, "draft", "organize"]
    assert list(bearer(server, app.sign_in(user, scope=everything)).tools()) == [*READING, "draft"]


def test_a_login_that_is_no_address_gives_one_with_its_name(server, app, new_user):
    user = new_user(f"ann{time.time_ns()}")
    mail = {"to": "bob@example.org", "subject": "Hi", "body": "x"}
    assert "sign in again" in bearer(server, app.sign_in(user, name="Ann")).call("draft", **mail).text
    bearer(server, app.sign_in(user, name=" Ann Lee <ann@example.org> ")).call("draft", **mail)
    assert user.messages("Drafts")[0]["From"] == "Ann Lee <ann@example.org>"


def test_a_name_stays_a_name(server, app, user):
    tokens = app.sign_in(user, name='Zoë "Z",\r\nBcc: all', timezone="../../etc/passwd")
    bearer(server, tokens).call("draft", to="bob@example.org", subject="Hi", body="x")
    (draft,) = user.messages("Drafts")
    assert draft["From"].addresses[0].display_name == 'Zoë "Z", Bcc: all' and draft["Bcc"] is None


def test_guessing_on_the_page_meets_the_login_guard(app, user):
    pages = [submit(app.browser, app.page(), **fill_in(user, password=f"guess {n}")) for n in range(7)]
    assert [page.status_code for page in pages] == [400] * 5 + [429] * 2
    assert "wait" in text_of(pages[-1], ".error") and user.login_attempts == 5


def test_a_changed_password_ends_the_sign_in(server, app, user):
    tokens = app.sign_in(user)
    user.server.add_user(user.address, "a new password", user.token)
    client = bearer(server, tokens)  # Dovecot may take a second to see the change
    refused = wait_until(lambda: (result := client.call("list_folders")).status != 200 and [result])[0]
    assert refused.status == 401 and "resource_metadata" in refused.headers["WWW-Authenticate"]
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")
    assert bearer(server, app.sign_in(user, password="a new password")).call("list_folders").code is None


def test_a_refusal_by_smtp_alone_is_a_tool_error(server, app, user, smtp):
    client = bearer(server, app.sign_in(user))
    smtp.add_user(user.address, "another password", user.token)
    failed = client.call("send", to="bob@example.org", subject="Hi", body="x")
    assert failed.status == 200 and "SMTP" in failed.text and client.call("list_folders").code is None


def test_sign_ins_outlive_a_restart_and_revoke_ends_them(start_gateway, tmp_path, user, new_user):
    flags = (*PASSWORD, "--state-dir", tmp_path / "state", "--audit-log", tmp_path / "audit")
    first = start_gateway(*flags)
    app, other = App(first), new_user()
    tokens, others, code = app.sign_in(user), app.sign_in(other), app.code(user)
    first.stop()
    app.gateway = server = start_gateway(*flags, "--public-url", base_of(first))
    tokens = app.refresh(tokens).raise_for_status().json()
    guesses = [server.client(user, {"X-Mail-Password": f"guess {n}"}).call("list_folders") for n in range(6)]
    assert guesses[-1].code == "SERVER_BUSY", "a lock-out must not reach whoever has signed in"
    assert bearer(server, tokens).call("list_folders").code is None

    assert run_command("revoke", user.address, "--state-dir", tmp_path / "typo").returncode == 1
    done = run_command("revoke", user.address.upper(), "--state-dir", tmp_path / "state")
    assert "ended 1 sign-in," in done.stdout
    assert bearer(server, tokens).request("tools/list").status == 401
    assert error_of(app.refresh(tokens)) == error_of(app.redeem(code)) == (400, "invalid_grant")
    assert bearer(server, others).tools() and bearer(server, app.sign_in(user)).tools()
    server.stop()
    lines = [json.loads(line) for line in (tmp_path / "audit").read_text().splitlines()]
    assert {(line["tool"], line["client"]) for line in lines if "client" in line} == {
        ("sign_in", "Test app"),
        ("list_folders", "Test app"),
    }


def test_replicas_share_sign_ins_and_the_store_reveals_nothing(start_gateway, redis, user, smtp):
    env = {"MAIL_STATE_URL": redis.url, "MAIL_STATE_KEY": STATE_KEY, "MAIL_LOG_LEVEL": "debug"}
    one = start_gateway(*PASSWORD, env=env)
    two = start_gateway(*PASSWORD, "--public-url", base_of(one), env=env)
    app = App(one)
    page = app.page()
    page.request.url = page.url.copy_with(port=two.port)  # so that the other replica gets the form
    code = answer_of(submit(app.browser, page, **fill_in(user)))["code"]
    tokens = app.redeem(code).json()
    app.gateway = two
    assert [bearer(replica, tokens).call("list_folders").code for replica in (one, two)] == [None, None]
    smtp.add_user(user.address, "another password", user.token)
    assert bearer(one, tokens).call("send", to="bob@example.org", subject="Hi", body="x").code == "SEND_FAILED"
    assert submit(app.browser, app.page(), **fill_in(user, password=f"{user.password} ")).status_code == 400

    with Redis.from_url(redis.url) as store:
        held = b"\n".join(key + (store.get(key) if store.type(key) == b"string" else b"") for key in store.scan_iter())
    decoded = b"".join(base64.urlsafe_b64decode(run + b"==") for run in re.findall(rb"\"1\.([\w-]+)", held))
    assert not re.search(b":(proven|rejected):", held), "with the state key, such a hash tests a guess at the password"
    assert decoded and user.address.encode() not in held + decoded
    for secret in (user.password, code[23:], tokens["access_token"][23:], tokens["refresh_token"][23:]):
        assert secret.encode() not in held + decoded and secret not in one.log + two.log

    revoked = app.sign_in(user)
    assert "ended 2 sign-ins" in run_command("revoke", user.address, env=env).stdout
    assert [bearer(replica, revoked).request("tools/list").status for replica in (one, two)] == [401, 401]

    tokens = app.sign_in(user)
    redis.stop()
    assert bearer(two, tokens).request("tools/list").status == 503, "a 401 would make the client drop its tokens"
    assert error_of(app.refresh(tokens)) == (503, "temporarily_unavailable")


def test_strangers_put_nothing_in_the_store(server):
    def rows():
        with closing(sqlite3.connect(next(server.home.rglob("state.sqlite3")))) as store:
            return [line for line in store.iterdump() if line.startswith("INSERT")]

    bearer(server, {"access_token": f"{'a' * 22}.{'b' * 43}"}).request("ping")
    before = rows()
    for _ in range(20):
        app = App(server)
        assert app.page().status_code == 200 and app.redeem(f"{'a' * 22}.{'b' * 43}").status_code == 400
    assert set(rows()) <= set(before)


def test_blocked_ends_sign_ins(ruled, policy, new_user):
    server, user, idle = ruled, new_user(f"u{time.time_ns()}@blocked.example"), new_user()
    app = App(server)
    used, unused, never_came = app.sign_in(user), app.sign_in(user), app.sign_in(idle)
    policy.write_text(f'blocked = ["@blocked.example", "{idle.address}"]\n{RULES}')
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.client(user).call("list_folders").code == "NOT_ALLOWED")
    attempts = user.login_attempts
    assert bearer(server, used).request("tools/list").status == 401
    refused = submit(app.browser, app.page(), **fill_in(user))
    assert refused.status_code == 403 and user.login_attempts == attempts
    policy.write_text(RULES)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.client(user).call("list_folders").code is None)
    assert error_of(app.refresh(used)) == error_of(app.refresh(unused)) == (400, "invalid_grant")
    wait_until(lambda: bearer(server, never_came).request("tools/list").status == 401)


def test_the_account_page_ends_only_its_visitors_sign_ins(server, app, user, new_user):
    other = new_user()
    mine, theirs = app.sign_in(user), app.sign_in(other)
    browser, page = account_page(server, user)
    assert text_of(page).count("Test app") == 1
    submit(browser, page, end=theirs["access_token"][:22])
    assert submit(browser, page, request="forged").status_code == 400
    assert bearer(server, theirs).tools() and bearer(server, mine).tools()
    submit(browser, page)
    assert bearer(server, mine).request("tools/list").status == 401


def test_links_follow_their_sign_in(server, app, user):
    tokens = app.sign_in(user)
    download, upload = download_link(client := bearer(server, tokens), user), upload_link(client)
    assert fetch(download).data == b"\0\1" and put(upload, "a.txt", b"Hello")[0] == 200
    assert app.post("/revoke", token=tokens["refresh_token"]).status_code == 200
    assert fetch(download).status == put(upload, "b.txt", b"Hello")[0] == 403


def test_the_documented_proxy_carries_a_sign_in_and_logs_none_of_it(own, start_gateway, ca, user):
    proxy = own(Nginx(ca, replicas := [start_gateway(*PASSWORD, "--public-url", f"https://{NAME}")] * 2))
    app = App(replicas[0])
    app.gateway = SimpleNamespace(url=f"https://{LOOPBACK}:{proxy.port}/mcp")
    app.browser.headers = {"Host": NAME, "Origin": f"https://{NAME}"}
    page = app.page(state="s" * 1400)
    assert re.fullmatch(r"__Host-browser=[\w-]{43}; HttpOnly; Path=/; SameSite=lax; Secure", page.headers["set-cookie"])
    assert f'resource_metadata="https://{NAME}/.' in replicas[0].client().request("ping").headers["WWW-Authenticate"]
    cookie = {"Cookie": page.headers["set-cookie"].partition(";")[0]}
    app.browser.headers.update(cookie)
    code = answer_of(submit(app.browser, page, **fill_in(user)))["code"]
    tokens = app.refresh(app.redeem(code).json()).json()
    client = HttpsClient(proxy.port, ca.client_context, {"Authorization": f"Bearer {tokens['access_token']}"})
    assert [client.call("list_folders").data["account"] for _ in replicas] == [user.address] * 2
    assert "/authorize" in proxy.logs and not any(secret in proxy.logs for secret in (code, "sssss", user.password))
