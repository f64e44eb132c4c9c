"""What keeps calls quick, held by counting and not by a clock."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.background import wait_until
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")


def test_a_call_finds_a_connection_open_and_still_logs_in_itself(start_gateway, new_user, relay, imap):
    wire = relay(imap, delay=0.02)
    first, second = (new_user().via(imap=wire) for _ in range(2))
    uid = second.append(message(body="Mine"))
    gateway = start_gateway(env=wire.endpoint.env("imap"))
    gateway.client(first).call("list_folders")
    wait_until(lambda: wire.connections == 3 and wire.open_connections == 2)
    assert wire.sent.count(b"AUTHENTICATE") == 1

    def read_on_a_spare():
        wire.reset()
        assert gateway.client(second).call("read_message", uid=uid).texts[0].strip() == "Mine"
        assert wire.sent.count(b"AUTHENTICATE") == 1
        return b"NOOP" in wire.sent

    wait_until(read_on_a_spare)
    assert wire.round_trips <= 3  # the login, the read, and LOGOUT, which nobody waits for
    wire.drop_connections()
    read_on_a_spare()


def test_send_logs_in_to_imap_without_waiting_for_smtp(gateway, user, relay, smtp):
    silent = relay(smtp)
    silent.stall(0)
    client = gateway("--allow-send", "--send-allow", "*", "--call-timeout", "1").client(user.via(smtp=silent))
    assert client.call("send", to="bob@example.org", subject="x", body="y").code == "TIMEOUT"
    assert user.login_attempts == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "trips"),
    [
        ("list_folders", {"folder": "INBOX"}, 4),
        ("read_message", {"uids": [1, 2, 3], "folder": "archive"}, 2),
        ("read_attachment", {"uid": 1, "index": 0}, 2),
        ("draft", {"in_reply_to": 1, "body": "Yes."}, 3),
    ],
)
def test_round_trips_with_the_login(counting, user, relay, imap, tool, arguments, trips):
    for folder in ("INBOX", "Archive") * 3:
        user.append(message(attachments=[("a.txt", "x")]), folder)
    wire = relay(imap, delay=0.02)
    assert counting(user.via(imap=wire)).call(tool, **arguments).code is None
    assert wire.round_trips <= trips + 1  # LOGOUT


@pytest.fixture
def familiar(counting, user, relay, imap):
    """A client whose login the gateway has seen work twice, and the wire to its server."""
    user.append(message(body="Mine"))
    wire = relay(imap, delay=0.02)
    client = counting(user.via(imap=wire))
    for _ in range(2):
        assert client.call("read_message", uid=1).texts[0].strip() == "Mine"
    wait_until(lambda: wire.open_connections == 0)
    wire.reset()
    return client, wire


@pytest.mark.parametrize(("tool", "arguments", "trips"), [("read_message", {"uid": 1}, 1), ("draft", {"body": "x"}, 3)])
def test_a_read_is_written_behind_a_login_that_has_worked_and_a_write_is_not(familiar, tool, arguments, trips):
    client, wire = familiar
    assert client.call(tool, **arguments).code is None
    wait_until(lambda: wire.open_connections == 0)
    assert trips <= wire.round_trips <= trips + 1  # LOGOUT
    assert not any(b"AUTHENTICATE" in write and b"APPEND" in write for write in wire.writes)


@pytest.mark.servers("dovecot", "cyrus", "courier", "gmail", "stalwart")
def test_a_password_that_has_changed_since_is_rejected_whatever_was_written_behind_it(familiar, user, imap):
    client, _ = familiar
    assert client.call("search").data["total"] == 1
    imap.add_user(user.address, "changed", user.token)
    first_failure = wait_until(lambda: client.call("search").code)  # Dovecot notices a change a second later
    attempts = user.login_attempts
    assert (first_failure, client.call("search").status, user.login_attempts) == (-32040, 401, attempts)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("list_folders", {}),
        ("search", {"folder": "*", "query": "Grüße"}),
        ("read_message", {"uid": 1, "thread": True}),
        ("read_attachment", {"uid": 1, "index": 0}),
    ],
)
def test_a_server_that_refuses_the_login_but_answers_what_follows_gives_nothing(
    counting, scripted, user, imap, tool, arguments
):
    user.append(message("Grüße", attachments=[("a.txt", "x")]))
    refusing = []

    def refuse(response):
        return re.sub(rb"OK \[CAPABILITY .* Logged in", b"NO Wrong password", response) if refusing else response

    client = counting(user.via(imap=scripted(upstream=imap.plain, rewrite_reply=refuse)))
    assert [client.call("search").code for _ in range(2)] == [None, None]
    refusing.append(True)
    assert client.call(tool, **arguments).status == 401


def test_no_text_that_could_pass_for_a_command_is_written_behind_the_login(familiar):
    client, wire = familiar
    wire.stall(b"AUTHENTICATE", after=True)  # so that all which is written is written before the verdict
    with ThreadPoolExecutor(1) as thread:
        thread.submit(client.call, "search", folder="INBOX", text="a NOOP ü")
        wait_until(lambda: b"EXAMINE" in wire.sent and wire.sent.endswith(b"}\r\n"))
        sent = wire.sent
        wire.drop_connections()
    assert "ü".encode() not in sent and b"+}" not in sent


def test_a_dead_spare_costs_a_read_behind_the_login_nothing_but_time(start_gateway, user, relay, imap):
    wire = relay(imap)
    client = start_gateway(env=wire.endpoint.env("imap")).client(user.via(imap=wire))
    assert [client.call("list_folders").code for _ in range(3)] == [None] * 3
    wait_until(lambda: wire.open_connections >= 2 and wire.connections == 3 + wire.open_connections)
    cut = wire.cut(b"NOOP")
    assert client.call("list_folders").code is None and cut.fired


def test_listing_the_tools_opens_connections_but_logs_nobody_in(start_gateway, user, relay, imap):
    wire = relay(imap)
    client = start_gateway(env=wire.endpoint.env("imap")).client(user.via(imap=wire))
    for _ in range(5):
        client.tools()
    wait_until(lambda: wire.open_connections == 2)
    assert (wire.connections, wire.sent) == (2, b"")
