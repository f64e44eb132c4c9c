"""Session limits, one tenant's trouble beside another's calls, and --reuse-sessions."""

import re
from collections import Counter

import pytest

from tests.company.support import REJECTED, at_once, in_background, with_password
from tests.servers.background import wait_until
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def impatient(gateway):
    return gateway("--call-timeout", "2", "--reuse-sessions", "1").client


@pytest.fixture
def reusing(gateway):
    return gateway(*ALLOW_ALL, "--reuse-sessions", "60").client


@pytest.fixture
def wire(relay, user):
    return relay(user.server)


@pytest.fixture
def four_at_most(dovecot, new_user):
    """A user whose server refuses a fifth session."""
    return new_user(imap=dovecot(config="protocol imap {\n  mail_max_userip_connections = 4\n}"))


def test_two_hundred_calls_at_once_on_one_mailbox_share_four_sessions(reusing, four_at_most):
    client = reusing(four_at_most)
    assert set(at_once(lambda _: client.call("list_folders").code, range(200), threads=200)) == {None}
    assert four_at_most.login_attempts <= 4


def test_kept_sessions_make_room_for_other_credentials(reusing, user, relay):
    wire = relay(user.server, delay=0.05)
    client = reusing(user.via(imap=wire))
    at_once(lambda _: client.call("list_folders"), range(12))
    assert wire.open_connections == 4
    by_token = client.with_headers({"X-Mail-Password": None, "X-Mail-Oauth-Token": user.token})
    assert by_token.call("list_folders").code is None
    wait_until(lambda: wire.open_connections == 4)


def test_a_flood_on_a_hanging_server_is_told_to_wait_and_leaves_others_working(impatient, user, wire, new_user):
    flooder, other = impatient(user.via(imap=wire)), impatient(new_user())
    stalls = [wire.stall(b"LIST") for _ in range(40)]
    flood = in_background(at_once, lambda _: flooder.call("list_folders"), range(30))
    wait_until(lambda: stalls[3].fired)
    assert other.call("list_folders").code is None
    results = flood.result()
    assert Counter(result.code for result in results) == {"TIMEOUT": 4, "SERVER_BUSY": 26}
    assert all(re.search(r"Wait \d+ seconds", result.text) for result in results if result.code == "SERVER_BUSY")
    assert wire.connections == 4


def test_strangers_cannot_take_a_mailbox_s_sessions(impatient, user, wire):
    client = impatient(user.via(imap=wire))
    assert client.call("list_folders").code is None
    wait_until(lambda: wire.open_connections == 0)  # a kept session's age is bounded
    stalls = [wire.stall(b"AUTHENTICATE") for _ in range(5)]
    guesses = in_background(at_once, lambda n: with_password(client, f"guess {n}").call("list_folders"), range(20))
    wait_until(lambda: stalls[-1].fired)
    assert client.call("list_folders").code is None
    guesses.result()


def test_one_login_serves_the_same_credentials_and_no_others(reusing, user, wire):
    client = reusing(user.via(imap=wire))
    assert client.call("search").data["messages"] == []
    user.append(message("Arrived since", "Hello"))
    assert [row["subject"] for row in client.call("search").data["messages"]] == ["Arrived since"]
    assert wire.connections == 1
    assert with_password(client, user.password + "x").call("search").code == REJECTED
    assert client.call("search").code is None
    assert wire.connections == 2


def test_without_the_flag_each_call_has_its_own_login(client, user):
    assert [client.call("list_folders").code for _ in range(3)] == [None] * 3
    assert user.login_attempts == 3


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("noticed", [False, True])
def test_a_kept_session_that_died_is_replaced_unnoticed(reusing, user, wire, noticed, writes):
    client = reusing(user.via(imap=wire))
    assert client.call("list_folders").code is None
    wire.drop_connections() if noticed else wire.cut(b".")
    result = client.call("organize", action="create_folder", folder="New") if writes else client.call("list_folders")
    assert result.code is None and wire.connections == 2
    assert ("New" in user.folders()) == writes


def test_a_session_that_timed_out_is_closed(gateway, user, wire):
    client = gateway("--call-timeout", "1", "--reuse-sessions", "60").client(user.via(imap=wire))
    wire.stall(b"LIST")
    assert client.call("list_folders").code == "TIMEOUT"
    wait_until(lambda: wire.open_connections == 0)
    assert client.call("list_folders").code is None


@pytest.mark.parametrize(("cuts", "code"), [(1, None), (2, "CONNECTION_FAILED")])
def test_a_read_is_retried_once(connect, user, wire, cuts, code):
    for _ in range(cuts):
        wire.cut(b"LIST")
    assert connect(user.via(imap=wire)).call("list_folders").code == code
    assert wire.connections == 2


def test_a_write_is_never_retried(connect, user, wire):
    wire.cut(b"CREATE")
    assert connect(user.via(imap=wire)).call("organize", action="create_folder", folder="New").code is not None
    assert wire.connections == 1
