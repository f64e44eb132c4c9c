"""Never sent twice, never lost: repeats, refusals, cuts, deadlines and killed replicas."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK
from tests.servers.smtp import Smtp
from tests.support.gateway import ALLOW_ALL

pytestmark = pytest.mark.servers("dovecot")

BOB = "bob@example.org"
NOTE = {"to": BOB, "subject": "Note", "body": "Hello"}
STATE_KEY = {"MAIL_STATE_KEY": "k" * 40}


@pytest.fixture(scope="module")
def audit_log(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "audit.jsonl"


@pytest.fixture
def hasty(gateway, audit_log):
    return gateway(*ALLOW_ALL, "--call-timeout", "1.2", "--audit-log", str(audit_log)).client


def test_repeats_are_delivered_once(client, user, smtp):
    smtp.fail("ACCEPTED", stall=0.3)
    with ThreadPoolExecutor(6) as pool:
        results = [result.data for result in pool.map(lambda _: client.call("send", **NOTE), range(6))]
    results.append(client.call("send", to=["Bob <BOB@example.org>"], cc=[], subject="Note", body="Hello\n").data)

    [first] = [data for data in results if "duplicate" not in data]
    assert results.count(first | {"duplicate": True}) == 6
    assert len(user.deliveries) == len(user.uids("Sent")) == 1


@pytest.mark.servers("embedded", "dovecot", "cyrus")
def test_a_new_key_sends_again_and_a_used_one_never_does(client, hasty, user):
    first = client.call("send", **NOTE, idempotency_key="a").data
    assert client.call("send", **NOTE).data["duplicate"]
    assert "duplicate" not in client.call("send", **NOTE, idempotency_key="b").data

    # The other gateway's ledger knows none of these, as when a week has passed, so it has only Sent to go by.
    for each in (client, hasty(user)):
        for change in ({"body": "Other"}, {"subject": "Other"}, {"cc": "cy@example.org"}):
            other = each.call("send", **NOTE | change, idempotency_key="a")
            assert other.code == "INVALID_ARGUMENT" and "nothing was sent" in other.text
    again = hasty(user).call("send", **NOTE, idempotency_key="a").data
    assert again == first | {"duplicate": True, "warning": again["warning"]}
    assert len(user.deliveries) == 2


def test_the_ledger_tells_nothing_to_a_wrong_password_or_another_user(client, connect, user, new_user):
    client.call("send", **NOTE, idempotency_key="a")
    wrong = client.with_headers({"X-Mail-Password": "wrong"}).call("send", **NOTE, idempotency_key="a")
    assert (wrong.status, wrong.code) == (401, -32040)
    assert "duplicate" not in connect(new_user()).call("send", **NOTE, idempotency_key="a").data


def test_one_refused_recipient_stops_the_mail_for_all(client, user, smtp):
    smtp.refuse("gone@example.org")
    smtp.refuse("full@example.org", "452 4.2.2 Full")
    result = client.call("send", **NOTE, cc="gone@example.org", bcc="full@example.org")
    assert result.code == "SEND_FAILED" and BOB not in result.text
    assert "gone@example.org: 550" in result.text and "full@example.org: 452" in result.text
    assert (user.deliveries, user.uids("Sent")) == ([], [])


@pytest.mark.parametrize(
    ("step", "reply", "code"),
    [
        ("AUTH", "454 4.7.0 Try later", "SERVER_BUSY"),
        ("MAIL", "530 5.7.0 Not you", "SEND_FAILED"),
        ("RCPT", "421 4.3.2 Closing", "SEND_FAILED"),
        ("DATA", "554 5.7.1 Spam", "SEND_FAILED"),
        ("DATA", "451 4.3.0 Later", "SEND_FAILED"),
    ],
)
def test_a_refused_send_may_be_tried_again(client, user, smtp, step, reply, code):
    smtp.fail(step, reply)
    assert client.call("send", **NOTE, idempotency_key="a").code == code
    assert "duplicate" not in client.call("send", **NOTE, idempotency_key="a").data
    assert len(user.deliveries) == 1


@pytest.mark.parametrize("after", [False, True])
def test_a_cut_at_any_step_of_smtp_never_delivers_twice(connect, user, relay, smtp, after):
    wire = relay(smtp)
    client = connect(user.via(smtp=wire))
    for step in (b"^EHLO", b"^AUTH", b"^MAIL", b"^RCPT", b"^DATA", b"X-Mailer", rb"(^|\n)\.\r\n"):
        smtp.deliveries.clear()
        fault = wire.cut(step, after=after)
        first, second = (client.call("send", **NOTE | {"subject": repr(step)}) for _ in range(2))

        assert fault.fired
        if first.code == "SEND_OUTCOME_UNKNOWN":
            assert step in (b"X-Mailer", rb"(^|\n)\.\r\n") and "Do not retry" in first.text
            assert second.code == first.code and len(user.deliveries) <= after
        else:
            assert first.code in ("CONNECTION_FAILED", "SEND_FAILED"), step
            assert "duplicate" not in second.data and len(user.deliveries) == 1


def test_nonsense_after_the_final_dot_is_unknown(client, user, smtp):
    smtp.fail("ACCEPTED", "all good")
    assert [client.call("send", **NOTE).code for _ in range(2)] == ["SEND_OUTCOME_UNKNOWN"] * 2
    assert len(user.deliveries) == 1


@pytest.mark.parametrize("step", [b"AUTHENTICATE|LOGIN", b"LIST", b"APPEND"])
def test_imap_failures_do_not_stop_a_send(connect, user, relay, imap, step):
    wire = relay(imap)
    wire.cut(step), wire.cut(step)
    result = connect(user.via(imap=wire)).call("send", **NOTE)
    assert result.data["sent"] and "missing from Sent" in result.data["warning"] and len(user.deliveries) == 1


def test_no_401_once_smtp_took_the_message(connect, user, scripted):
    refusing = scripted({"^(AUTHENTICATE|LOGIN)": "$tag NO [AUTHENTICATIONFAILED] No"})
    client = connect(user.via(imap=refusing))
    result = client.call("send", **NOTE)
    assert result.status == 200 and "AUTH_FAILED" in result.data["warning"]
    # With a key, Sent must be asked first.
    assert client.call("send", **NOTE, idempotency_key="a").status == 401 and len(user.deliveries) == 1


def test_a_deadline_before_data_sends_nothing(hasty, user, smtp):
    smtp.fail("RCPT", stall=1.1)
    result = hasty(user).call("send", **NOTE)
    assert result.code == "TIMEOUT" and "sent nothing" in result.text
    assert "duplicate" not in hasty(user).call("send", **NOTE).data and len(user.deliveries) == 1


def test_a_deadline_after_the_dot_is_answered_and_the_send_finishes(hasty, user, smtp, audit_log):
    smtp.fail("DATA", stall=1.4)
    assert hasty(user).call("send", **NOTE).code == "SEND_OUTCOME_UNKNOWN"

    def lines():
        return [line for line in map(json.loads, audit_log.read_text().splitlines()) if line["user"] == user.address]

    wait_until(lambda: audit_log.exists() and len(lines()) == 3)
    begun, first, second = lines()
    assert begun["outcome"] == "sending"
    assert (first["outcome"], second["outcome"], second["late"]) == ("SEND_OUTCOME_UNKNOWN", "ok", True)
    assert (second["request_id"], second["recipients"]) == (first["request_id"], [BOB])
    assert second["message_id"] == user.deliveries[0].message["Message-ID"]
    assert hasty(user).call("send", **NOTE).data["duplicate"]
    assert len(user.deliveries) == len(user.uids("Sent")) == 1


def test_a_deadline_in_the_sent_copy_still_says_sent(hasty, user, relay, imap):
    wire = relay(imap)
    wire.stall(b"APPEND")
    result = hasty(user.via(imap=wire)).call("send", **NOTE)
    assert result.data["sent"] and "has not finished" in result.data["warning"]


def test_a_client_that_hangs_up_cuts_nothing_short(client, user, smtp):
    smtp.fail("ACCEPTED", stall=0.3)
    body = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "send", "arguments": NOTE}}
    )
    usual = {"Host": LOOPBACK, "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    head = "".join(f"{name}: {value}\r\n" for name, value in (usual | client.headers).items())
    with socket.create_connection((LOOPBACK, client.port)) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        wait_until(lambda: user.deliveries)
    assert client.call("send", **NOTE).data["duplicate"] and len(user.uids("Sent")) == 1


def test_replicas_share_the_ledger_through_a_kill_and_refuse_without_it(start_gateway, redis, user, smtp):
    from redis import Redis

    one, two = (start_gateway(*ALLOW_ALL, "--state-url", redis.url, env=STATE_KEY) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda replica: replica.client(user).call("send", **NOTE).data, (one, two)))
        assert sorted("duplicate" in data for data in results) == [False, True]
        with Redis.from_url(redis.url) as store:
            kept = b"".join(key + store.get(key) for key in store.scan_iter(_type="string"))
        assert kept and b"example.org" not in kept

        smtp.fail("ACCEPTED", stall=30)
        pool.submit(one.client(user).call, "send", **NOTE | {"body": "Second"})
        wait_until(lambda: len(user.deliveries) == 2)
        one.process.kill()
    assert two.client(user).call("send", **NOTE | {"body": "Second"}).code == "SEND_OUTCOME_UNKNOWN"

    redis.stop()
    assert two.client(user).call("send", **NOTE | {"body": "Third"}).code == "SERVER_BUSY"
    assert len(user.deliveries) == 2


@pytest.mark.parametrize("secret", ["password", "token"])
def test_each_secret_over_starttls_with_one_attempt(connect, user, smtp, secret):
    header = "X-Mail-Password" if secret == "password" else "X-Mail-Oauth-Token"
    client = connect(user.via(smtp=smtp.starttls), {"X-Mail-Password": None, header: getattr(user, secret)})
    assert client.call("send", **NOTE).data["sent"]
    wrong = client.with_headers({header: "x" * 600 if secret == "token" else "wrong"}).call("send", **NOTE)
    assert (wrong.status, smtp.attempts[user.address]) == (401, 2)


def test_stripped_starttls_sends_no_secret(connect, user, relay, smtp):
    wire = relay(smtp.plain)
    headers = wire.endpoint.headers("smtp") | {"X-Mail-Smtp-Security": "starttls"}
    result = connect(user, headers).call("send", **NOTE)
    assert result.code == "CONNECTION_FAILED" and "STARTTLS" in result.text
    assert b"EHLO" in wire.sent and b"AUTH" not in wire.sent


def test_a_modest_server(connect, new_user, own, ca):
    user = new_user(smtp=own(Smtp(ca, size_limit=5000, smtputf8=False, mechanisms=("LOGIN",))))
    client = connect(user)
    assert client.call("send", to=BOB, body="word " * 1000).code == "TOO_LARGE"
    assert client.call("send", to="jörg@example.org", body="Hi").code == "SEND_FAILED"
    assert client.call("send", **NOTE).data["sent"] and len(user.deliveries) == 1


def test_a_header_login_is_refused_where_smtp_asks_for_none(connect, new_user, own, ca):
    user = new_user(smtp=own(Smtp(ca, mechanisms=())))
    result = connect(user).call("send", **NOTE)
    assert (result.status, result.code, user.deliveries) == (200, "AUTH_FAILED", []) and "SMTP AUTH" in result.text


def test_a_configured_login_may_use_a_relay_that_asks_for_none(stdio, new_user, own, ca):
    open_relay = own(Smtp(ca, mechanisms=()))
    user = new_user(smtp=open_relay)
    assert stdio(*ALLOW_ALL, env=user.env).call("send", **NOTE).data["sent"]
    assert [delivery.recipients for delivery in open_relay.deliveries] == [[BOB]] and not open_relay.attempts
