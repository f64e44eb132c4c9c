"""is:needs-reply and is:awaiting-reply."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot", "gmail")
BOB, CY = "bob@example.org", "cy@corp.example"
REPORT = """From: MAILER-DAEMON@example.org
To: {to}
Subject: Delivery report
Date: Mon, 30 Mar 2026 00:00:00 +0000
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b
Content-Type: message/delivery-status

Action: {action}
--b
Content-Type: text/rfc822-headers

Message-ID: {returned}
--b--
"""


class Post:
    """Files mail, each an hour after the one before, and returns its Message-ID."""

    def __init__(self, user):
        self.user, self.hours = user, itertools.count()

    def theirs(self, subject, folder="INBOX", sender=BOB, flags="", **headers):
        hour = next(self.hours)
        headers = {"to": self.user.address, "date": datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour)} | headers
        self.user.append(message(subject, from_=sender, message_id=f"<{hour}@example.org>", **headers), folder, flags)
        return f"<{hour}@example.org>"

    def mine(self, subject, folder="Sent", to=BOB, **headers):
        return self.theirs(subject, folder, self.user.address, to=to, **headers)

    def report(self, returned, action):
        text = REPORT.format(to=self.user.address, action=action, returned=returned)
        self.user.append(text.replace("\n", "\r\n").encode())


def rows(client, query):
    data = client.call("search", query=query).data
    assert (data["total"], "skipped" in data) == (len(data["messages"]), False)
    return [(row["subject"], *(row.keys() & {"bounced", "auto_reply"})) for row in reversed(data["messages"])]


def test_what_needs_a_reply(client, user):
    post = Post(user)
    post.theirs("Open", "Archive")
    post.theirs("Re: Asked twice", in_reply_to=post.theirs("Asked twice"))
    post.theirs("Re: Back again", in_reply_to=post.mine("Re: Back again", in_reply_to=post.theirs("Back again")))
    post.mine("Re: Only drafted", "Drafts", in_reply_to=post.theirs("Only drafted"))
    post.mine("Fwd: Only forwarded", to=CY, references=post.theirs("Only forwarded"))
    post.mine("Away", in_reply_to=post.theirs("Answered by my robot"), auto_submitted="auto-replied")
    post.theirs("Same subject, to another")
    post.mine("Re: Same subject, to another", to=CY)

    post.mine("Re: Answered", in_reply_to=post.theirs("Answered"))
    post.mine("Re: Reply binned", "Trash", in_reply_to=post.theirs("Reply binned"))
    post.mine("Re: Slow clock", in_reply_to=post.theirs("Slow clock"), date=datetime(2026, 2, 1, tzinfo=UTC))
    post.theirs("No headers")
    post.mine("AW: No headers")
    post.theirs("Flag only", flags=r"\Answered")
    post.theirs("Binned", "Trash")
    post.theirs("Copy", to=CY, cc=user.address)
    post.theirs("List", list_id="<a.example.org>")
    assert [subject for (subject,) in rows(client, "is:needs-reply")] == [
        "Open",
        "Re: Asked twice",
        "Re: Back again",
        "Only drafted",
        "Only forwarded",
        "Answered by my robot",
        "Same subject, to another",
    ]
    assert rows(client, "is:needs-reply subject:twice") == [("Re: Asked twice",)]


def test_what_awaits_a_reply(client, user):
    post = Post(user)
    post.mine("Reminder", in_reply_to=post.mine("Open"))
    post.theirs("Re: Away", in_reply_to=post.mine("Away"), auto_submitted="auto-replied")
    post.mine("Away, without headers", to=CY)
    post.theirs("Automatic reply: Away, without headers", sender=CY)
    post.report(post.mine("Bounced"), "failed")
    post.report(post.mine("Delayed"), "delayed")
    post.mine("In doubt")
    post.mine("In doubt")
    post.theirs("Re: In doubt")

    post.theirs("Re: Binned", "Trash", in_reply_to=post.mine("Binned"))
    post.theirs("Re: Junked", "Junk", in_reply_to=post.mine("Junked"))
    post.mine("No headers")
    post.theirs("RE: [EXTERNAL] No headers", "Archive")
    post.mine("Accepted: Standup")
    post.mine("Note to self", to=user.address)
    assert rows(client, "is:awaiting-reply") == [
        ("Reminder",),
        ("Away", "auto_reply"),
        ("Away, without headers", "auto_reply"),
        ("Bounced", "bounced"),
        ("Delayed",),
        ("In doubt",),
        ("In doubt",),
    ]


@pytest.mark.servers("dovecot")
def test_a_large_mailbox_says_how_far_back_it_looked(client, user):
    user.append(message(date=datetime(2020, 1, 1, tzinfo=UTC)), "Archive")
    user.imap.select("Archive")
    for _ in range(13):
        user.imap.uid("COPY", "1:*", "Archive")
    Post(user).theirs("Open", date=datetime.now(UTC))
    data = client.call("search", query="is:needs-reply").data
    assert ([row["subject"] for row in data["messages"]], "365 days" in data["skipped"]) == (["Open"], True)
    assert rows(client, "is:needs-reply newer_than:7d") == [("Open",)]
