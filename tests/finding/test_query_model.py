"""Random queries against a plain filter over what `read_message` shows: the same messages, order and total."""

import os
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from gateway.mailbox.search.candidates import FEW_MESSAGES
from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message

WORDS = ["roof", "leak", "invoice", "café", "grüße", "R&D", "don't", "4711", "budget", "Calibri", "привет", "storm"]
PEOPLE = ['"Garcia, Maria" <mg@corp.example>', "Bob Stone <bob@example.org>", "Jürgen Maria <j@haus.example>"]
NAMES = ["maria", "maria garcia", "bob@example.org", "jürgen", "stone bob"]
FOLDERS = (*["INBOX"] * 17, "Archive", "Sent", "Trash")
MANY = FEW_MESSAGES * 5 // 4  # so that INBOX is not read whole
START = datetime(2026, 1, 1, tzinfo=UTC)
QUERIES = int(os.environ.get("QUERIES", "20"))  # for each server


@dataclass
class Mail:
    folder: str
    subject: str
    sender: str
    to: str
    date: datetime
    flags: list
    file: str
    size: int
    body: str = ""


def html_of(chance, words, split):
    """Markup between the words, entities inside them, and words that nobody sees. With `split`, tags inside too."""
    page = "<style>p{font-family:Calibri}</style><div style='display:none'>storm budget</div><p>"
    for word in words:
        word = word.replace("&", "&amp;").replace("'", "&#39;").replace("é", chance.choice(["é", "&eacute;", "&#233;"]))
        page += f"{word[0]}<b></b>{word[1:]}" if split and chance.random() < 0.3 else word
        page += chance.choice([" ", "&nbsp;", "<br>", "\n", " <span></span>"])
    return page


def fill(user, client, chance, count, split):
    mails = {}
    for number in range(count):
        words = chance.choices(WORDS, k=4)
        plain = "".join(word + chance.choice([" ", "\n", "  "]) for word in words)
        forms = chance.choice([{"body": plain}, {"body": None, "html": html_of(chance, words, split)}])
        subject, date = (
            f"No{number}x {' '.join(chance.choices(WORDS, k=2))}",
            START + timedelta(hours=number * 37 % 127),
        )
        sender, to = chance.choices(PEOPLE, k=2)
        file = chance.choice(["", "", "", "invoice.pdf", "leak.jpg"])
        files = [(file, b"\0\1")] * bool(file)
        content = message(subject, **forms, from_=sender, to=to, date=date, attachments=files)
        flags = [flag for flag in (r"\Seen", r"\Flagged", "$Taxes") if chance.random() < 0.5]
        mail = Mail(FOLDERS[number % len(FOLDERS)], subject, sender, to, date, flags, file, len(content))
        mails[mail.folder, user.append(content, mail.folder, " ".join(flags), date + timedelta(minutes=5))] = mail
    for folder in set(FOLDERS):
        uids = [uid for place, uid in mails if place == folder]
        for some in (uids[start : start + 20] for start in range(0, len(uids), 20)):
            for uid, text in zip(some, client.call("read_message", folder=folder, uids=some).texts, strict=True):
                mails[folder, uid].body = text
    return list(mails.values())


def has(text, *fields):
    return any(text.casefold() in " ".join(field.casefold().split()) for field in fields)


def term(chance):
    """Its text, and the same as a test of one mail."""
    word, phrase, name = chance.choice(WORDS), " ".join(chance.choices(WORDS, k=2)), chance.choice(NAMES)
    moment, size = START + timedelta(hours=chance.randrange(127)), chance.randrange(300, 900)
    folder = chance.choice(["INBOX", "Sent"])
    return chance.choice(
        [
            *3 * [(word, lambda m: has(word, m.subject, m.sender, m.to, m.body, m.file))],
            *3 * [(f'"{phrase}"', lambda m: has(phrase, m.subject, m.body))],
            (f"subject:{word}", lambda m: has(word, m.subject)),
            (f'subject:"{phrase}"', lambda m: has(phrase, m.subject)),
            (f'from:"{name}"', lambda m: all(has(part, m.sender) for part in name.split())),
            (f'to:"{name}"', lambda m: all(has(part, m.to) for part in name.split())),
            (f"filename:{word}", lambda m: has(word, m.file)),
            (f"after:{moment:%Y-%m-%dT%H:%M}", lambda m: m.date >= moment),
            (f"before:{moment:%Y/%m/%d}", lambda m: m.date.date() < moment.date()),
            (f"larger:{size}", lambda m: m.size > size),
            (f"smaller:{size}", lambda m: m.size < size),
            ("is:unread", lambda m: r"\Seen" not in m.flags),
            ("is:starred", lambda m: r"\Flagged" in m.flags),
            ("label:$taxes", lambda m: "$Taxes" in m.flags),
            ("has:attachment", lambda m: bool(m.file)),
            (f"in:{folder.lower()}", lambda m: m.folder == folder),
        ]
    )


def query(chance, depth=0):
    shape = chance.choice(["term", "term", "and", "and", "or", "not"] if depth < 2 else ["term"])
    if shape == "term":
        return term(chance)
    (left, first), (right, second) = query(chance, depth + 1), query(chance, depth + 1)
    return {
        "and": (f"({left} {right})", lambda m: first(m) and second(m)),
        "or": (f"({left} OR {right})", lambda m: first(m) or second(m)),
        "not": (f"-({left})", lambda m: not first(m)),
    }[shape]


def check(client, mails, chance):
    ordered = sorted((mail for mail in mails if mail.folder != "Trash"), key=lambda mail: mail.date, reverse=True)
    for _ in range(QUERIES):
        text, passes = query(chance)
        folder, limit = chance.choice(["*", "*", "INBOX"]), chance.choice([15, 100])
        expected = [mail.subject for mail in ordered if passes(mail) and folder in ("*", mail.folder)]
        found, cursor = [], ""
        while cursor is not None:
            page = client.call("search", query=text, folder=folder, limit=limit, cursor=cursor).data
            if not page.get("approximate"):
                found += [row["subject"] for row in page["messages"]]
                assert page.get("total", len(expected)) == len(expected), text
            assert "whole words" in page.get("skipped", "whole words"), text
            cursor = page.get("next_cursor")
        assert found == expected, text


@pytest.mark.servers("dovecot", "cyrus", "gmail")
def test_with_the_server_narrowing(client, user, imap):
    chance = random.Random(imap.name)
    check(client, fill(user, client, chance, MANY, split=imap.name != "gmail"), chance)


@pytest.mark.servers("dovecot")
def test_without_extensions(connect, new_user, dovecot):
    user, chance = new_user(imap=dovecot(hide=EXTENSIONS)), random.Random(1)
    check(connect(user), fill(user, connect(user), chance, MANY, split=False), chance)


@pytest.mark.servers("dovecot")
def test_a_small_mailbox_with_words_that_markup_splits(client, user):
    chance = random.Random(2)
    check(client, fill(user, client, chance, 30, split=True), chance)


@pytest.mark.servers("dovecot")
def test_a_server_that_ignores_search_terms_as_qq_does(connect, user, scripted, imap):
    def ignore_terms(command):
        return re.sub(rb"(?s)(UID (?:SEARCH|SORT) RETURN \(ALL\)(?: \(DATE\) UTF-8)?) .*", rb"\1 ALL\r\n", command)

    chance = random.Random(3)
    mails = fill(user, connect(user), chance, 30, split=False)
    check(connect(user.via(imap=scripted(upstream=imap.plain, rewrite_command=ignore_terms))), mails, chance)
