"""What recipients get: new mail, replies, forwards, attachments and answers to invitations."""

import base64
import email
import email.policy
import random
from email.message import EmailMessage

import icalendar
import pytest

from gateway import __version__
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

BOB = "bob@example.org"
on_dovecot = pytest.mark.servers("dovecot")

INVITATION = """BEGIN:VCALENDAR
VERSION:2.0
METHOD:{method}
BEGIN:VTIMEZONE
TZID:W. Europe Standard Time
BEGIN:STANDARD
DTSTART:16010101T030000
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
UID:event-7
SEQUENCE:3
SUMMARY:Büro\\, Planung
DTSTART;TZID=W. Europe Standard Time:20260310T100000
ORGANIZER;CN=Olga:MAILTO:{organizer}
ATTENDEE;RSVP=TRUE:mailto:{me}
ATTENDEE:mailto:carl@example.org
END:VEVENT
END:VCALENDAR
"""


def delivered(user):
    [delivery] = user.deliveries
    return delivery.message


def body(mail, kind):
    return mail.get_body((kind,)).get_content().replace("\r\n", "\n")


def files(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.walk() if part.get_filename()}


def invitation(user, organizer="olga@example.org", method="REQUEST"):
    calendar = INVITATION.format(method=method, organizer=organizer, me=user.address)
    return user.append(message("Planung", attachments=[("invite.ics", calendar, "text/calendar")]))


def test_sent_copy_is_the_delivered_bytes_plus_bcc(client, user):
    text = "**Hi**\n.\n..dots\n![chart](https://example.org/c.png) <script>x</script>"
    result = client.call("send", to=BOB, cc="Cy <cy@example.org>", bcc=["dee@example.org"], subject="Hi", body=text)

    [delivery], [uid] = user.deliveries, user.uids("Sent")
    mail = delivery.message
    assert result.data == {
        "sent": True,
        "recipients": [BOB, "cy@example.org", "dee@example.org"],
        "message_id": mail["Message-ID"],
        "sent_folder": user.folder("Sent"),
    }
    assert (delivery.sender, delivery.recipients) == (user.address, result.data["recipients"])
    assert b"dee@" not in delivery.data
    assert user.raw(uid, "Sent") == b"Bcc: dee@example.org\r\n" + delivery.data
    assert user.flags(uid, "Sent") == {r"\Seen"}
    assert (mail.get_content_type(), mail["X-Mailer"]) == ("multipart/alternative", f"mail-gateway/{__version__}")
    assert body(mail, "plain") == text + "\n"
    html = body(mail, "html")
    assert "<strong>Hi</strong>" in html and '<a href="https://example.org/c.png">chart</a>' in html
    assert "<img" not in html and "<script" not in html


@on_dovecot
def test_non_ascii_everywhere(connect, user):
    client = connect(user, {"X-Mail-From": f"Zoë Müller <{user.address}>"})
    attached = {"name": "Übersicht 日本.txt", "text": "größer"}
    subject = "Grüße 🎉 " * 20 + "Ende"
    client.call("send", to=f'"Ø, Åse" <{BOB}>', subject=subject, body="Tschüß", format="text", attachments=attached)

    mail = delivered(user)
    assert user.deliveries[0].data.isascii()
    assert [mail[field].addresses[0].display_name for field in ("From", "To")] == ["Zoë Müller", "Ø, Åse"]
    assert (mail["Subject"], body(mail, "plain"), mail.get_body(("html",))) == (subject, "Tschüß\n", None)
    assert files(mail) == {"Übersicht 日本.txt": "größer".encode()}


@on_dovecot
def test_international_addresses(gateway, user):
    client = gateway("--allow-send", "--send-allow", "@faß.example,@example.org").client(user)
    client.call("send", to="bob@Faß.example", body="1")
    client.call("send", to=BOB, bcc="jörg@example.org", body="2")

    first, second = user.deliveries
    assert first.recipients == ["bob@xn--fa-hia.example"] and "SMTPUTF8" not in first.options
    assert second.recipients == [BOB, "jörg@example.org"] and "SMTPUTF8" in second.options


def test_reply_all_looks_native(client, user):
    uid = user.append(
        message(
            "RE: Aw: re[2]: Plan",
            "First line\n\n> older",
            html='<p>First <b>line</b><img src="https://evil.test/t.gif" alt="logo"></p></blockquote></div>',
            to=f"{user.address.upper()}, Cy <cy@example.org>",
            cc=f"dee@example.org, {BOB}",
            message_id="<two@example.org>",
            references="<one@example.org>",
        )
    )
    result = client.call("send", in_reply_to=uid, reply_all=True, body="Agreed.")

    mail = delivered(user)
    assert "warning" not in result.data
    assert (mail["To"], mail["Cc"]) == (f"Bob Stone <{BOB}>", "Cy <cy@example.org>, dee@example.org")
    assert (mail["Subject"], mail["In-Reply-To"]) == ("Re: Plan", "<two@example.org>")
    assert mail["References"].split() == ["<one@example.org>", "<two@example.org>"]
    assert body(mail, "plain") == (
        f"Agreed.\n\nOn Mon, 2 Mar 2026 at 09:30 +0000, Bob Stone <{BOB}> wrote:\n> First line\n>\n>> older\n"
    )
    html = body(mail, "html")
    assert "<p>First <b>line</b>logo</p></blockquote>" in html and "evil.test" not in html
    assert html.count("</blockquote>") == 1
    assert user.flags(uid) == {r"\Answered"}


@on_dovecot
def test_reply_to_is_honoured_and_reported(client, user):
    uid = user.append(message(reply_to="desk@example.org"))
    result = client.call("send", in_reply_to=uid, body="Yes", quote=False)

    assert result.data["recipients"] == ["desk@example.org"] and "Reply-To" in result.data["warning"]
    assert body(delivered(user), "plain") == "Yes\n"


@on_dovecot
def test_reply_to_own_mail_goes_to_its_recipients(client, user):
    uid = user.append(message(from_=user.address, to=BOB), "Sent")
    assert client.call("send", in_reply_to=uid, folder="sent", body="Any news?").data["recipients"] == [BOB]
    # A contact form writes from and to one's own address.
    uid = user.append(message(from_=user.address, to=user.address, reply_to="cy@example.org"))
    assert client.call("send", in_reply_to=uid, body="Thanks").data["recipients"] == ["cy@example.org"]


@pytest.mark.servers("dovecot", "cyrus")  # the embedded server reports no dispositions
def test_forward_keeps_files_and_pictures(client, user):
    original = EmailMessage(email.policy.SMTP)
    original["From"], original["Subject"] = BOB, "Fw: Report"
    original.set_content("See the chart.")
    original.add_alternative('<p>See <img src="cid:Chart@X"></p>', subtype="html")
    original.get_body(("html",)).add_related(b"\x89PNG", "image", "png", cid="<Chart@X>", filename="chart.png")
    large = random.Random(1).randbytes(400_000)
    original.add_attachment(large, "application", "pdf", filename="Bericht ä.pdf")
    uid = user.append(original.as_bytes())
    client.call("send", forward=uid, to="cy@example.org", body="FYI")

    mail = delivered(user)
    assert (mail["Subject"], mail["In-Reply-To"]) == ("Fwd: Report", None)
    assert files(mail) == {"chart.png": b"\x89PNG", "Bericht ä.pdf": large}
    assert '<img src="cid:Chart@X">' in body(mail, "html")
    assert [part["Content-ID"] for part in mail.walk() if part["Content-ID"]] == ["<Chart@X>"]
    assert f"Forwarded message ---------\nFrom: {BOB}\nSubject: Fw: Report\n\nSee the chart." in body(mail, "plain")
    assert user.flags(uid) == {"$Forwarded"}


@on_dovecot
def test_a_forward_alters_no_text_and_survives_absurd_html(client, user):
    text, absurd = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" * 30, "<div>" * 100_000
    client.call("send", forward=user.append(message(body=text, html=absurd)), to=BOB)
    assert body(delivered(user), "plain").endswith(text) and "-----BEGIN" in body(delivered(user), "html")
    assert "nested too deeply" in client.call("draft", body=absurd, format="html").text


@on_dovecot
def test_attachments_of_each_kind(stdio, user, tmp_path):
    (tmp_path / "notes.csv").write_bytes(b"a,b\n")
    uid = user.append(message(attachments=[("a.txt", "A"), ("b.bin", b"\0\1")]), "Archive")
    inner = "Subject: Innen\r\n\r\nschön\r\n"
    wrapper = "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nHi\r\n--b\r\nContent-Type: message/rfc822"
    holder = user.append(f"{wrapper}\r\nContent-Transfer-Encoding: 8bit\r\n\r\n{inner}\r\n--b--\r\n".encode())
    client = stdio(*ALLOW_ALL, "--workspace", str(tmp_path), env=user.env)
    attachments = [
        {"uid": uid, "index": 1, "folder": "archive", "name": "../renamed.bin"},
        {
            "name": "p.png",
            "base64": "data:image/png;base64," + base64.encodebytes(b"\xff" * 100).decode().rstrip("=\n"),
        },
        {"path": "notes.csv"},
        {"name": "inner.eml", "uid": holder, "index": 0},
    ]
    assert client.call("send", to=BOB, attachments=attachments).data["sent"]

    parts = list(delivered(user).iter_attachments())
    assert [(part.get_filename(), part.get_content_type()) for part in parts] == [
        (".._renamed.bin", "application/octet-stream"),
        ("p.png", "image/png"),
        ("notes.csv", "text/csv"),
        ("inner.eml", "message/rfc822"),
    ]
    assert [part.get_payload(decode=True) for part in parts[:3]] == [b"\0\1", b"\xff" * 100, b"a,b\n"]
    assert inner.encode() in user.deliveries[0].data

    # The same path with new content is a new message.
    (tmp_path / "notes.csv").write_bytes(b"a,c\n")
    assert "duplicate" not in client.call("send", to=BOB, attachments=attachments).data
    assert sum(len(str(client.tools()[name])) for name in ("draft", "send")) < 4300


@on_dovecot
@pytest.mark.parametrize(("answer", "status"), [("accept", "ACCEPTED"), ("Decline", "DECLINED")])
def test_rsvp_is_an_itip_reply_to_the_organizer(client, user, answer, status):
    result = client.call("send", in_reply_to=invitation(user), rsvp=answer)

    mail = delivered(user)
    [part] = [part for part in mail.walk() if part.get_content_type() == "text/calendar"]
    reply = icalendar.Calendar.from_ical(part.get_content())
    [event] = reply.events
    assert result.data["recipients"] == ["olga@example.org"]
    assert mail["Subject"] == f"{status.title()}: Büro, Planung"
    assert (part.get_param("method"), reply["METHOD"], event["UID"], event["SEQUENCE"]) == ("REPLY",) * 2 + (
        "event-7",
        3,
    )
    assert (event["ATTENDEE"], event["ATTENDEE"].params["PARTSTAT"]) == (f"mailto:{user.address}", status)
    assert event["DTSTART"].params["TZID"] == reply.walk("VTIMEZONE")[0]["TZID"]


@on_dovecot
def test_rsvp_refusals(client, user):
    def code(uid):
        return client.call("send", in_reply_to=uid, rsvp="accept").code

    assert code(invitation(user, organizer="eve@evil.test")) == "NOT_ALLOWED"
    assert code(invitation(user, method="CANCEL")) == "INVALID_ARGUMENT"
    assert code(user.append(message())) == "INVALID_ARGUMENT"
    assert code(user.append(message(attachments=[("invite.ics", "BEGIN:nonsense")]))) == "INVALID_ARGUMENT"
    assert not user.deliveries


@on_dovecot
@pytest.mark.parametrize("tool", ["draft", "send"])
def test_bad_input_changes_nothing(client, user, tool):
    uid = user.append(message())
    invalid = [
        {"subject": "Hi\r\nBcc: eve@evil.test"},
        {"to": f"{BOB}\r\nBcc: eve@evil.test"},
        {"attachments": [{"name": "a\r\nX: y", "text": ""}]},
        {"attachments": [{"name": "a", "text": "", "content_type": "text/plain\r\nX: y"}]},
        {"attachments": [{"name": "a", "base64": "not base64!"}]},
        {"attachments": [{"name": "a", "text": "", "base64": ""}]},
        {"attachments": [{"text": "no name"}]},
        {"attachments": [{"uid": uid, "index": 0}]},
        {"in_reply_to": uid, "forward": uid},
        {"reply_all": True},
        {"draft_uid": 1},
    ]
    others = [
        ({"from": BOB}, "NOT_ALLOWED"),
        ({"attachments": [{"path": "/etc/passwd"}]}, "NOT_ALLOWED"),
        ({"in_reply_to": uid + 1}, "MESSAGE_NOT_FOUND"),
        ({"in_reply_to": uid, "uidvalidity": user.uidvalidity() + 1}, "STALE_UID"),
        ({"forward": uid, "folder": "Nowhere"}, "FOLDER_NOT_FOUND"),
    ]
    for arguments, code in [*((arguments, "INVALID_ARGUMENT") for arguments in invalid), *others]:
        assert client.call(tool, **{"to": BOB, "body": "Hi"} | arguments).code == code, arguments
    assert (user.deliveries, user.uids("Drafts"), user.uids("Sent")) == ([], [], [])
