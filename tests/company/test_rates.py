import re
import time
from datetime import datetime

import pytest

from tests.company.support import REJECTED, at_once, send, with_password

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def limited(gateway):
    return gateway("--calls-per-minute", "3", "--allow-send", "--send-allow", "@example.org").client


def test_a_refusal_says_how_long_to_wait_and_binds_only_that_mailbox(limited, user, new_user):
    results = at_once(lambda _: limited(user).call("list_folders"), range(10))
    refused = [result for result in results if result.code]
    assert [result.code for result in refused] == ["RATE_LIMIT_EXCEEDED"] * 7
    wait, reset = re.search(r"Wait (\d+) seconds: it resets at (\S+Z)", refused[0].text).groups()
    assert 0 < int(wait) <= 60 and time.time() < datetime.fromisoformat(reset).timestamp() < time.time() + 62
    assert limited(new_user()).call("list_folders").code is None


def test_another_spelling_or_port_is_the_same_mailbox(limited, user):
    clients = [
        limited(user),
        limited(user, {"X-Mail-User": user.address.upper()}),
        limited(user.via(imap=user.server.starttls)),
        limited(user, user.server.tls.headers("imap") | {"X-Mail-Imap-Host": "LocalHost."}),
    ]
    assert [client.call("list_folders").code for client in clients] == [None] * 3 + ["RATE_LIMIT_EXCEEDED"]


def test_nobody_spends_or_sees_an_allowance_without_the_password(limited, user):
    client = limited(user)
    stranger = with_password(client, "wrong")
    assert [stranger.call("list_folders").code for _ in range(5)] == [REJECTED] * 5
    assert [client.call("list_folders").code for _ in range(3)] == [None] * 3
    assert stranger.call("list_folders").code == REJECTED


def test_a_retried_read_is_charged_once(limited, user, relay):
    wire = relay(user.server)
    wire.cut(b"LIST")
    client = limited(user.via(imap=wire))
    assert [client.call("list_folders").code for _ in range(4)] == [None] * 3 + ["RATE_LIMIT_EXCEEDED"]


def test_a_refused_call_costs_the_mail_servers_no_login(limited, user, smtp):
    client = limited(user)
    codes = [client.call("list_folders").code for _ in range(5)] + [send(client, "Hi").code]
    assert codes == [None] * 3 + ["RATE_LIMIT_EXCEEDED"] * 3
    assert (user.login_attempts, smtp.attempts[user.address]) == (3, 0)
