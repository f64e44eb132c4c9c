"""Whose mailbox a request opens."""

import base64
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.certificates import Authority
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
TOKEN = "a-token-of-enough-length"


def subjects(result):
    return [row["subject"] for row in result.data["messages"]]


def test_200_calls_at_once_each_see_their_own_mail(start_gateway, new_user):
    gateway = start_gateway()
    users = [new_user() for _ in range(20)]
    for user in users:
        user.append(message(f"For {user.address}"))
    calls = [(user, number % 3 == 0) for number, user in zip(range(200), itertools.cycle(users), strict=False)]

    def search(user, wrong):
        return gateway.client(user, {"X-Mail-Password": "stale"} if wrong else {}).call("search")

    with ThreadPoolExecutor(200) as pool:
        results = list(pool.map(search, *zip(*calls, strict=True)))
    for (user, wrong), result in zip(calls, results, strict=True):
        if wrong:
            assert (result.status, result.code) == (401, -32040)
        else:
            assert subjects(result) == [f"For {user.address}"]


@pytest.mark.servers("embedded", "dovecot", "cyrus")
@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_each_security(connect, user, imap, security):
    assert connect(user.via(imap=getattr(imap, security))).call("search").data["total"] == 0


def test_a_token_logs_in_with_xoauth2(client, user):
    bearer = client.with_headers({"X-Mail-Password": None, "X-Mail-Oauth-Token": user.token})
    assert bearer.call("search").code is None
    assert bearer.with_headers({"X-Mail-Oauth-Token": "expired"}).call("search").status == 401


@pytest.mark.parametrize(
    "spell",
    [str.encode, lambda text: text.encode("latin-1"), lambda text: b"=?base64?%s?=" % base64.b64encode(text.encode())],
)
def test_a_header_arrives_in_any_spelling(connect, new_user, spell):
    user = new_user(password='pä ß"\\{3}')
    assert connect(user, {"X-Mail-Password": spell(user.password)}).call("search").code is None


@pytest.mark.parametrize("value", [["a", "b"], "", "x" * 16_385, "=?base64?!!?=", "=?base64?YQ0KYg==?="])
def test_a_bad_header_is_named(client, user, value):
    result = client.with_headers({"X-Mail-Password": value}).call("search")
    assert "INVALID_ARGUMENT: X-Mail-Password" in result.text
    assert user.login_attempts == 0


@pytest.mark.parametrize(
    "change",
    [
        {"X-Mail-User": None, "X-Mail-Password": None},
        {"X-Mail-User": None},
        {"X-Mail-Password": None},
        {"X-Mail-Oauth-Token": "also"},
    ],
)
def test_an_incomplete_login_gets_401_but_may_list(client, change):
    client = client.with_headers(change)
    assert client.initialize().code is None
    assert "search" in client.tools()
    result = client.call("search")
    assert (result.status, result.code) == (401, -32040)


def test_a_configured_login_opens_only_to_its_token(start_gateway, new_user):
    owner, guest = new_user(), new_user()
    owner.append(message("The owner's"))
    gateway = start_gateway(env=owner.env | {"MCP_AUTH_TOKEN": TOKEN})
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for headers in ({}, {"Authorization": "Bearer " + "x" * len(TOKEN)}):
        for result in (gateway.client(headers=headers).call("search"), gateway.client(headers=headers).initialize()):
            assert (result.status, result.code) == (401, -32040)
    ignored = {"X-Mail-Imap-Host": "localhost", "X-Mail-Imap-Port": "1"}
    assert subjects(gateway.client(headers=bearer | ignored).call("search")) == ["The owner's"]
    assert subjects(gateway.client(guest).call("search")) == []
    assert subjects(gateway.client(guest, bearer).call("search")) == []
    assert gateway.client(headers=bearer | {"X-Mail-User": owner.address}).call("search").status == 401
    assert gateway.client(guest).call("search", account=owner.address).code == "ACCOUNT_NOT_FOUND"


def test_the_gate_token_is_needed_and_opens_nothing(start_gateway, user):
    gateway = start_gateway(env={"MAIL_GATE_TOKEN": TOKEN})
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert gateway.client(user).call("search").status == 401
    assert user.login_attempts == 0
    assert gateway.client(headers=bearer).call("search").status == 401
    assert gateway.client(user, bearer).call("search").code is None


def test_a_wrong_password_on_stdio_is_a_tool_error(stdio, user, imap):
    env = user.via(imap=imap.plain).env
    assert stdio(env=env | {"MAIL_PASSWORD": "stale"}).call("search").code == "AUTH_FAILED"


def test_host_and_origin_are_checked(gateway, client):
    assert client.with_headers({"Host": "evil.example"}).call("search").status == 421
    assert client.with_headers({"Origin": "https://evil.example"}).call("search").status == 403
    assert client.with_headers({"Host": "evil.example"}).http("GET", "/health").body == "OK"
    public = gateway("--public-host", "Mail.Corp.example").client()
    assert public.with_headers({"Host": "mail.corp.example:8443", "Origin": "https://mail.corp.example"}).tools()


def test_a_loopback_server_that_is_not_listed_is_never_dialled(gateway, user, relay, imap):
    wire = relay(imap)
    assert gateway(env={"MAIL_HOST_ALLOW": None}).client(user.via(imap=wire)).call("search").code == "NOT_ALLOWED"
    assert wire.connections == 0


def test_certificates_are_verified(connect, user, scripted, ca, tmp_path):
    for context, words in [(Authority(tmp_path).server_context, "untrusted"), (ca.context_for("x.example"), "another")]:
        for security in ("tls", "starttls"):
            server = scripted(context=context, security=security)
            result = connect(user.via(imap=server)).call("search")
            assert result.code == "CONNECTION_FAILED"
            assert words in result.text
            assert set(server.commands) <= {"STARTTLS"}
