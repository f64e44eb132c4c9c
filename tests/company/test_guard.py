"""The login guard, with its default limits."""

import re
import time
from collections import Counter

import pytest

from tests.company.nginx import DEPLOY
from tests.company.support import REJECTED, at_once, change_secrets, send, with_password
from tests.support.gateway import ALLOW_ALL

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def proxied(gateway):
    """A gateway that believes X-Forwarded-For, so that each test has addresses of its own."""
    server = gateway(*ALLOW_ALL, "--trusted-proxy", "127.0.0.1")
    return lambda user, address: server.client(user, {"X-Forwarded-For": address})


def test_a_thousand_guesses_cause_five_logins_while_the_real_client_works(proxied, user):
    real = proxied(user, "192.0.2.1")
    assert real.call("list_folders").code is None

    def turn(number):
        if number % 51 == 50:
            return "real", real.call("list_folders").code
        login = {"X-Mail-User": user.address.upper() if number % 2 else user.address}
        return "guess", with_password(real, f"guess {number}").with_headers(login).call("list_folders").code

    codes = Counter(at_once(turn, range(1020), threads=16))
    assert codes == {("real", None): 20, ("guess", REJECTED): 5, ("guess", "SERVER_BUSY"): 995}
    assert user.login_attempts == 21 + 5
    refusal = with_password(real, "one more").call("list_folders")
    assert refusal.status == 200 and 0 < int(re.search(r"wait (\d+) seconds", refusal.text)[1]) <= 900


def test_a_stale_password_is_tried_once_and_the_right_one_works_at_once(proxied, user):
    client = proxied(user, "192.0.2.2")
    stale = with_password(client, "last year's")
    assert {result.status for result in at_once(lambda _: stale.call("list_folders"), range(30))} == {401}
    assert stale.call("list_folders").code == REJECTED
    assert user.login_attempts == 1
    assert client.call("list_folders").code is None


def test_a_password_that_stops_working_is_not_tried_by_every_queued_call(proxied, user):
    client = proxied(user, "192.0.2.3")
    assert client.call("list_folders").code is None
    change_secrets(user, password="a new one")
    assert set(at_once(lambda _: client.call("list_folders").code, range(30))) == {REJECTED}
    assert user.login_attempts <= 1 + 4


def test_a_refusal_by_smtp_does_not_block_reading(proxied, user, smtp):
    client = proxied(user, "192.0.2.4")
    smtp.add_user(user.address, "another password", user.token)
    assert [send(client, subject).code for subject in ("One", "Two")] == [REJECTED, REJECTED]
    assert smtp.attempts[user.address] == 1
    assert client.call("list_folders").code is None


def test_spraying_stops_its_own_address_and_only_slows_others(start_gateway, new_user):
    server = start_gateway("--trusted-proxy", "127.0.0.1")
    active, newcomer = new_user(), new_user()
    sprayer = server.client(active, {"X-Forwarded-For": "2001:db8::1"})
    assert sprayer.call("list_folders").code is None

    def spray(number):
        forged = {"X-Mail-User": f"nobody{number}@example.org", "X-Forwarded-For": f"192.0.2.9, 2001:db8::{number:x}"}
        return sprayer.with_headers(forged).call("list_folders")

    assert {result.code for result in at_once(spray, range(100), threads=8)} == {REJECTED}
    assert "from your address" in spray(100).text
    assert sprayer.call("list_folders").code is None
    assert server.client(newcomer, {"X-Forwarded-For": "192.0.2.9"}).call("list_folders").code is None


def test_guessing_from_elsewhere_does_not_stop_a_refreshed_token(proxied, user):
    def with_token(token, address):
        return proxied(user, address).with_headers({"X-Mail-Password": None, "X-Mail-Oauth-Token": token})

    assert with_token(user.token, "192.0.2.5").call("list_folders").code is None
    codes = [with_token(f"junk{number}", "192.0.2.6").call("list_folders").code for number in range(6)]
    assert codes == [REJECTED] * 5 + ["SERVER_BUSY"]
    change_secrets(user, token="refreshed")
    assert with_token("refreshed", "192.0.2.5").call("list_folders").code is None


def test_an_outage_is_not_held_against_the_account(proxied, user, relay):
    wire = relay(user.server)
    client = proxied(user.via(imap=wire), "192.0.2.7")
    for _ in range(6):
        wire.cut(0)
    assert [client.call("list_folders").code for _ in range(4)] == ["CONNECTION_FAILED"] * 3 + [None]


def test_a_server_that_hangs_up_on_wrong_passwords_is_no_way_to_guess(proxied, user, relay):
    wire = relay(user.server)
    client = proxied(user.via(imap=wire), "192.0.2.8")
    for _ in range(20):
        wire.cut(b"AUTHENTICATE")
    codes = at_once(lambda number: with_password(client, f"guess {number}").call("list_folders").code, range(8))
    assert "SERVER_BUSY" in codes and wire.sent.count(b"AUTHENTICATE") == 5


def test_dovecot_works_with_the_documented_settings(proxied, dovecot, new_user):
    page = (DEPLOY.parent / "login-guard.md").read_text()
    settings = re.search(r"```\n(#.*?login_trusted_networks.*?)```", page, re.S)[1].replace("192.0.2.10", "127.0.0.1")
    assert proxied(new_user(imap=dovecot(config=settings)), "192.0.2.11").call("list_folders").code is None


def test_sends_that_fail_during_a_first_imap_login_do_not_lock_out_reading(proxied, user, imap, smtp, scripted):
    def slow_login(reply):
        if b"Logged in" in reply:
            time.sleep(0.3)
        return reply

    client = proxied(user.via(imap=scripted(upstream=imap.plain, rewrite_reply=slow_login)), "192.0.2.77")
    smtp.fail("AUTH", "454 4.7.0 Try later", stall=0.1, times=6)
    for _ in range(6):
        assert client.call("send", to="bob@example.org", subject="Hi", body="Hello").code == "SERVER_BUSY"
    assert client.call("list_folders").code is None
