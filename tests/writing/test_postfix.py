"""Sending through a real Postfix. `pytest --postfix tests/writing` sends the other tests' mail through it too."""

import pytest

from tests.servers.postfix import Postfix

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def smtp(shared, ca):
    return shared(Postfix, ca)


@pytest.mark.parametrize(("port", "secret"), [("tls", "Password"), ("starttls", "Oauth-Token")])
def test_the_message_and_its_envelope_arrive_whole(connect, user, smtp, port, secret):
    login = {"X-Mail-Password": None, f"X-Mail-{secret}": user.password if secret == "Password" else user.token}
    client = connect(user.via(smtp=getattr(smtp, port)), login)
    to, bcc = ["jörg@example.org", "a..b@example.org"], "dee@example.org"
    assert client.call("send", to=to, bcc=bcc, subject="Grüße", body="One\n.\n..two", format="text").data["sent"]
    [delivery] = user.deliveries
    assert (delivery.sender, delivery.recipients) == (user.address, [*to, bcc])
    assert user.raw(1, "Sent") == b"Bcc: dee@example.org\r\n" + delivery.data


def test_one_refused_recipient_stops_the_whole_send(client, user):
    result = client.call("send", to=["bob@example.org", "nobody@example.org"], subject="Plan", body="Yes.")
    assert (result.code, user.deliveries) == ("SEND_FAILED", []) and "nobody@example.org: 554" in result.text


def test_a_wrong_password_is_a_401(client):
    assert client.with_headers({"X-Mail-Password": "wrong"}).call("send", to="bob@example.org", body="x").status == 401
