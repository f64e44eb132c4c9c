"""The rig's own promises, where a fault in it would let other tests pass for no reason."""

import imaplib
import itertools
import smtplib

import pytest

from tests.servers.background import wait_until
from tests.servers.dovecot import EXTENSIONS
from tests.servers.scripted import DROP
from tests.support.messages import message


@pytest.fixture
def dial(ca):
    def open_imap(endpoint):
        if endpoint.security == "tls":
            return imaplib.IMAP4_SSL(endpoint.host, endpoint.port, ssl_context=ca.client_context, timeout=10)
        session = imaplib.IMAP4(endpoint.host, endpoint.port, timeout=10)
        session.starttls(ca.client_context)
        return session

    return open_imap


def test_helpers_see_what_they_stored(new_user):
    user = new_user(password=' pä%s:s"\\€ ')
    folder = user.create("Büro & Co")
    mail = message("Grüße", attachments=[("a.txt", "ä")])
    uid = user.append(mail, folder, r"\Seen")
    user.add_flags(uid, r"\Deleted", folder)
    assert {folder, user.folder("Sent")} <= set(user.folders())
    assert (user.uids(folder), user.flags(uid, folder)) == ([uid], {r"\Seen", r"\Deleted"})
    assert user.raw(uid, folder) == mail
    assert user.uidvalidity(folder) and user.uids() == []


def test_logins_are_checked_and_counted(dial, imap, user):
    user.uids()
    with pytest.raises(imaplib.IMAP4.error):
        dial(imap.tls).login(user.address, "wrong")
    dial(imap.starttls).login(user.address.upper(), user.password)
    assert user.login_attempts == 2


@pytest.mark.servers("dovecot")
def test_a_token_and_a_password_are_not_interchangeable(dial, imap, user):
    def present(token):
        answers = iter([f"user={user.address}\1auth=Bearer {token}\1\1", ""])
        dial(imap.tls).authenticate("XOAUTH2", lambda _: next(answers))

    present(user.token)
    with pytest.raises(imaplib.IMAP4.error):
        present(user.password)
    with pytest.raises(imaplib.IMAP4.error):
        dial(imap.tls).login(user.address, user.token)


@pytest.mark.servers("dovecot")
def test_dovecot_can_be_bare(dovecot, new_user):
    user = new_user(imap=dovecot(hide=EXTENSIONS, special_use=False, prefix="INBOX."))
    assert user.imap.capability()[1][-1] == b"IMAP4rev1"
    assert user.append(message(), "Sent") == 1
    assert "INBOX.Sent" in user.folders()
    assert b"\\Sent" not in b"".join(user.imap.list()[1])


@pytest.mark.servers("embedded")
@pytest.mark.parametrize(("step", "kept"), [("DATA", 0), ("ACCEPTED", 1)])
def test_smtp_drops_before_or_after_keeping_a_message(ca, smtp, user, step, kept):
    smtp.fail(step, drop=True)
    smtp.refuse("nobody@example.org")
    session = smtplib.SMTP_SSL(smtp.tls.host, smtp.tls.port, context=ca.client_context)
    session.login(user.address, user.password)
    with pytest.raises(smtplib.SMTPServerDisconnected):
        session.sendmail(user.address, ["bob@example.org", "nobody@example.org"], message())
    assert [(mail.sender, mail.recipients) for mail in user.deliveries] == [(user.address, ["bob@example.org"])] * kept


@pytest.mark.servers("embedded")
def test_commands_sent_together_are_one_round_trip(dial, relay, imap):
    wire = relay(imap, delay=0.05)
    session = dial(wire.endpoint)
    before = wire.round_trips
    for tag in (b"a", b"b"):
        session.send(tag + b" NOOP\r\n")
    assert [session.readline()[:4] for _ in "ab"] == [b"a OK", b"b OK"]
    assert wire.round_trips == before + 1


@pytest.mark.servers("embedded")
@pytest.mark.parametrize("after", [False, True])
def test_a_cut_comes_before_or_after_the_server_acts(dial, relay, imap, user, after):
    wire = relay(imap)
    wire.cut(b"CREATE", after=after)
    session = dial(wire.endpoint)
    session.login(user.address, user.password)
    with pytest.raises(imaplib.IMAP4.abort):
        session.create("New")
    assert ("New" in user.folders()) == after
    session.shutdown()
    wait_until(lambda: wire.open_connections == 0)


@pytest.mark.servers("embedded")
def test_an_endless_line_ends_when_the_client_leaves(dial, relay, imap):
    wire = relay(imap)
    wire.stall(b"NOOP", say=itertools.repeat(b"x" * 65536))
    session = dial(wire.endpoint)
    with pytest.raises(imaplib.IMAP4.error, match="got more than"):
        session.noop()
    session.shutdown()
    wait_until(lambda: wire.open_connections == 0)


@pytest.mark.servers("dovecot")
@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_a_script_overrides_and_rewrites_a_real_server(dial, scripted, imap, user, security):
    fake = scripted(
        {"^CREATE": "$tag NO Never", "^NOOP": DROP},
        security=security,
        upstream=imap.plain,
        rewrite_reply=lambda line: line.replace(b"Junk", b"Spam"),
    )
    session = dial(fake.endpoint)
    session.authenticate("PLAIN", lambda _: f"\0{user.address}\0{user.password}")
    assert session.append("INBOX", None, None, message())[0] == "OK"
    assert session.create("New") == ("NO", [b"Never"])
    assert b"Spam" in b"".join(session.list()[1])
    with pytest.raises(imaplib.IMAP4.abort):
        session.noop()
    assert user.uids() == [1]
