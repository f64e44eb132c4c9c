"""A busy person's mailbox: 2,750 real mails, with the business mail that the whole jobs ask about."""

import email
import email.policy
import hashlib
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr, parsedate_to_datetime
from functools import cached_property
from pathlib import Path

from tests.benchmarks.mail import NEWEST, OWNER, ROLE_FOLDERS, Mail, prose
from tests.benchmarks.real_mail import NEWSLETTERS, PERSONAL, real_mail
from tests.support.messages import message

NOTIFIER, NOTIFICATIONS = "notify@ci.example", 1500
MARIA = "m.garcia@corp.example"
# Unread and to the person. The last three are followed by a later mail in their thread.
ASKED = [
    "Budget for the spring fair",
    "Can you sign the lease by Friday?",
    "Lunch on Thursday",
    "Your talk: title needed",
    "Invoice 2291 is overdue",
    "Holiday plan for April",
    "Reference for a former colleague",
    "Keys to the store room",
    "Offer for the new roof",
    "Interview on Monday",
]
TRIAGE = [*ASKED, *(f"Re: {subject}" for subject in ASKED[-3:])]
NEEDS_REPLY = [*ASKED[:-3], *(f"Re: {subject}" for subject in ASKED[-3:])]
AWAITING_REPLY = {"Contract draft": set(), "Visit in May": {"auto_reply"}, "Order 77": {"bounced"}}


@dataclass(frozen=True)
class RealMailbox:
    """Give it to `bench.user`. The real mails have the UIDs from 1 in INBOX, in the order of `real`."""

    real: list = field(repr=False)
    recipe: str = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    folder_names = ("INBOX", *ROLE_FOLDERS)
    folders = len(folder_names)

    @classmethod
    def of(cls, bench):
        return cls(sorted(real_mail(bench, PERSONAL) + real_mail(bench, NEWSLETTERS), key=_written))

    @property
    def messages(self):
        return len(self.contents("INBOX"))

    def contents(self, folder):
        real = [Mail(content, _written(content)) for content in self.real] if folder == "INBOX" else []
        return real + sorted(self._business.get(folder, []), key=lambda mail: mail.arrived)

    def senders(self):
        """How many mails in INBOX each address sent, as Python's own parser reads them."""
        headers = (email.message_from_bytes(mail.content.partition(b"\r\n\r\n")[0]) for mail in self.contents("INBOX"))
        return Counter(parseaddr(str(each["From"]))[1].lower() for each in headers)

    @cached_property
    def _business(self):
        folders = {name: [] for name in self.folder_names}

        def post(folder, hours_ago, subject, sender, to=OWNER, *, seen=True, body=None, **headers):
            date, identifier = NEWEST - timedelta(hours=hours_ago), f"<{sum(map(len, folders.values()))}@corp.example>"
            text = body or prose(500, len(subject))
            content = message(subject, text, from_=sender, to=to, date=date, message_id=identifier, **headers)
            folders[folder].append(Mail(content, date, seen))
            return identifier

        for number in range(NOTIFICATIONS):
            post("INBOX", 60 + number, f"Build {number} passed", f"CI <{NOTIFIER}>", auto_submitted="auto-generated")
        for number in range(42):
            unread = {"seen": False} | ({"cc": OWNER} if number % 6 == 0 else {"list_id": "<news.shop.example>"})
            to = "team@corp.example" if "cc" in unread else OWNER
            post(
                "INBOX",
                1 + number,
                f"News of week {number}",
                f"Shop {number % 7} <n{number % 7}@shop.example>",
                to,
                **unread,
            )
        for number, subject in enumerate(ASKED):
            sender = f"Colleague {number} <c{number}@corp.example>"
            first = post("INBOX", 40 - 3 * number, subject, sender, seen=False)
            if f"Re: {subject}" in TRIAGE:
                post("INBOX", 39 - 3 * number, f"Re: {subject}", sender, seen=False, in_reply_to=first)

        maria = f'"Garcia, Maria" <{MARIA}>'
        asked = post("INBOX", 300, "Figures for March", maria)
        post("Sent", 290, "Re: Figures for March", OWNER, maria, in_reply_to=asked)
        last = post("INBOX", 280, "Re: Figures for March", maria, in_reply_to=asked)
        post("Trash", 270, "Re: Figures for March", OWNER, maria, in_reply_to=last)
        asked = post("Sent", 260, "Room for the workshop", OWNER, maria)
        post("Trash", 250, "Re: Room for the workshop", maria, in_reply_to=asked)
        post("Sent", 240, "Printer toner", OWNER, "orders@supplies.example")
        post("Trash", 230, "RE: Printer toner", "orders@supplies.example")
        post("Sent", 200, "Contract draft", OWNER, "lawyer@firm.example")
        post("Sent", 190, "Visit in May", OWNER, "host@abroad.example")
        post("INBOX", 189.9, "Automatic reply: Visit in May", "host@abroad.example", auto_submitted="auto-replied")
        lost = post("Sent", 180, "Order 77", OWNER, "gone@supplies.example")
        post(
            "INBOX", 179.9, "Undelivered mail", "MAILER-DAEMON@example.org", body=f"No such user.\n\nMessage-ID: {lost}"
        )
        return folders


def shown_text(client, uid):
    return client.call("read_message", uid=uid, max_chars=1_000_000).texts[0]


def half_remembered(client, mailbox, count):
    """UIDs of real mails, each with three words of its own text and one of another's that it lacks.

    The words are drawn evenly from those of five letters or more, outside quoted lines.
    """
    chance, others = random.Random(1), []
    for uid in chance.sample(range(1, len(mailbox.real) + 1), len(mailbox.real)):
        text = shown_text(client, uid)
        own = re.sub(r"(?m)^\s*>.*", "", text)
        words = sorted({word.lower() for word in re.findall(r"(?<!\S)[A-Za-z]{5,}(?=[.,!?]?(?:\s|$))", own)})
        whole = f"{text} {mailbox.real[uid - 1].decode('latin-1')}".lower()
        wrong = [word for word in others if word not in whole]
        if len(words) >= 10 and wrong:
            chosen = [*chance.sample(words, 3), chance.choice(wrong)]
            chance.shuffle(chosen)
            yield uid, " ".join(chosen)
            if not (count := count - 1):
                return
        others = words or others


def _written(content):
    date = re.search(rb"(?mi)^Date: *(.*)", content)
    try:
        moment = parsedate_to_datetime(date[1].decode("latin-1"))
    except (TypeError, ValueError):
        moment = datetime(2002, 1, 1)
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return moment if 2000 < moment.year < 2004 else datetime(2002, 1, 1, tzinfo=UTC)
