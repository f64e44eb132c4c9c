"""What keeps calls quick, held by counting and not by a clock."""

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
def test_round_trips_with_the_login(connect, user, relay, imap, tool, arguments, trips):
    for folder in ("INBOX", "Archive") * 3:
        user.append(message(attachments=[("a.txt", "x")]), folder)
    wire = relay(imap, delay=0.02)
    assert connect(user.via(imap=wire)).call(tool, **arguments).code is None
    assert wire.round_trips <= trips + 1  # LOGOUT
