"""Generated mail. Each INBOX message has its UID in its subject, as `ref000123`, so that any answer can be checked."""

import base64
import functools
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from typing import NamedTuple

from gateway.cli.demo.sample_files import pdf

OWNER = "ann@example.org"
ROLE_FOLDERS = ("Drafts", "Sent", "Trash", "Archive")
NEWEST = datetime(2026, 3, 1, tzinfo=UTC)
SENDERS = 40
UNREAD = 20
LAST_WORDS = "Regards from the harbour office."
INVOICE = "4711"
WORDS = """the a we you please meeting budget report draft review schedule customer order delivery quarter plan agree
change next week team project figures attached thanks question answer call office contract release notes today"""


class Mail(NamedTuple):
    content: bytes
    arrived: datetime
    seen: bool = True


@dataclass(frozen=True)
class Mailbox:
    """An INBOX that gets a message every half hour: a fifth are HTML newsletters, and a tenth carry a PDF.

    A few messages, just below the newest 50, have known UIDs. `folders` counts INBOX and the role folders too.
    """

    messages: int
    folders: int = 45
    big_attachment: int = 10_000_000

    note = property(lambda self: self.messages - 61)
    big_note = property(lambda self: self.messages - 62)
    newsletter = property(lambda self: self.messages - 63)
    with_pdf = property(lambda self: self.messages - 64)
    thread = property(lambda self: self.messages - 66)

    @property
    def folder_names(self):
        return ["INBOX", *ROLE_FOLDERS, *(f"Project{n:03}" for n in range(self.folders - 1 - len(ROLE_FOLDERS)))]

    def newest(self, count, sender=None):
        uids = range(self.messages, 0, -1)
        return [uid for uid in uids if sender is None or uid % SENDERS == sender][:count]

    def contents(self, folder):
        if folder == "INBOX":
            return map(self._inbox_mail, range(1, self.messages + 1))
        if folder in ("Drafts", "Trash"):
            return []
        old = [_mail(f"{folder}-{n}", NEWEST - timedelta(days=90 - n), _text(prose(600, n))) for n in range(5)]
        if folder == "Sent":
            return [*old, self._turn(1), self._turn(3)]
        if folder == "Archive":
            scan = _attachment("scan.pdf", "application/pdf", pdf([f"Invoice {INVOICE}", "Total due: EUR 1,180.00"]))
            return [*old, _mail("order", NEWEST - timedelta(days=14), _mixed(_text("See the attachment."), scan))]
        return old

    def _date(self, uid):
        return NEWEST - timedelta(minutes=30 * (self.messages - uid))

    def _inbox_mail(self, uid):
        if self.thread - 2 <= uid <= self.thread:
            return self._turn(4 - 2 * (self.thread - uid), uid)
        body, headers = _text(prose(300 + uid % 9 * 150, uid % 97)), ""
        if uid == self.note:
            body = _text(prose(400))
        elif uid == self.big_note:
            data = random.Random(0).randbytes(self.big_attachment)
            body = _mixed(_text(prose(400)), _attachment("survey.bin", "application/octet-stream", data))
        elif uid == self.with_pdf or (uid % 10 == 3 and uid != self.newsletter):
            body = _mixed(body, _report(uid % 20))
        elif uid == self.newsletter or uid % 5 == 0:
            body = _newsletter(60 if uid == self.newsletter else 10)
            headers = "List-Unsubscribe: <https://news.example/leave>\r\n"
        mail = _mail(f"ref{uid:06}", self._date(uid), body, sender_address(uid % SENDERS), headers)
        return mail._replace(seen=uid <= self.messages - UNREAD)

    def _turn(self, turn, uid=None):
        """One of five messages of a conversation. Each quotes all before it, and the odd ones are the owner's."""
        text = ""
        for earlier in range(turn + 1):
            quote = "\nOn Monday, a colleague wrote:\n" + re.sub(r"(?m)^(?=.)", "> ", text) if text else ""
            text = f"This is turn {earlier}.\n{prose(300, earlier)}\n{quote}"
        ids = [f"<turn{earlier}@example.org>" for earlier in range(turn)]
        headers = "Cc: carla@example.org\r\n"
        if ids:
            headers += f"In-Reply-To: {ids[-1]}\r\nReferences: {' '.join(ids)}\r\n"
        date = self._date(self.thread - 2) + timedelta(minutes=15 * turn)
        sender = sender_address(uid % SENDERS) if uid else OWNER
        return _mail(f"turn{turn}", date, _text(text), sender, headers, subject=f"{'Re: ' if ids else ''}Team day")


def sender_address(number):
    return f"sender{number:02}@example.org"


def refs(text):
    """The UIDs of the INBOX messages that an answer names, newest first."""
    return sorted({int(uid) for uid in re.findall(r"\bref(\d{6})\b", text)}, reverse=True)


@functools.cache
def prose(characters, seed=0):
    choose, words = random.Random(seed).choices, WORDS.split()
    lines = [" ".join(choose(words, k=10)).capitalize() + "." for _ in range(min(characters // 40 + 1, 1000))]
    block = "\n".join(lines) + "\n"
    return (block * (characters // len(block) + 1))[:characters] + f"\n{LAST_WORDS}"


def _mail(name, date, body, sender="bob@example.org", headers="", subject=None):
    head = (
        f"Received: from mx.example.org by mail.example.org with ESMTPS; {format_datetime(date)}\r\n"
        f"From: {sender.partition('@')[0].title()} <{sender}>\r\nTo: Ann Meyer <{OWNER}>\r\n"
        f"Subject: {subject or f'About the plan, {name}'}\r\nDate: {format_datetime(date)}\r\n"
        f"Message-ID: <{name}@example.org>\r\n{headers}MIME-Version: 1.0\r\n"
    )
    return Mail(head.encode() + body, date)


# Parts are put together as bytes: the `email` package would take minutes for 100,000 messages.
def _text(text, subtype="plain"):
    return f"Content-Type: text/{subtype}; charset=utf-8\n\n{text}\n".replace("\n", "\r\n").encode()


def _attachment(name, content_type, data):
    head = f'Content-Type: {content_type}\nContent-Disposition: attachment; filename="{name}"\n'
    return (f"{head}Content-Transfer-Encoding: base64\n\n".encode() + base64.encodebytes(data)).replace(b"\n", b"\r\n")


def _mixed(*parts):
    body = b"".join(b"--part\r\n%b\r\n" % part for part in parts)
    return b'Content-Type: multipart/mixed; boundary="part"\r\n\r\n%b--part--\r\n' % body


@functools.cache
def _report(seed):
    return _attachment(f"report{seed}.pdf", "application/pdf", pdf(prose(1500, seed).splitlines()))


@functools.cache
def _newsletter(stories):
    style = "font-family:Helvetica,Arial,sans-serif;font-size:15px;line-height:22px;color:#333333;padding:12px 24px"
    rows = "".join(
        f'<tr><td style="{style}"><table width="100%" cellpadding="0" cellspacing="0"><tr>\n'
        f'<td><img src="https://news.example/pictures/{n}.png" width="120" alt=""></td><td style="{style}">\n'
        f'<h2>Story {n}</h2><p>{prose(120, n)}</p><a href="https://news.example/read/{n}">Read on</a>\n'
        "</td></tr></table></td></tr>\n"
        for n in range(stories)
    )
    return _text(f'<html><body><table width="600">{rows}</table></body></html>', "html")
