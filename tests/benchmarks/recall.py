"""How much of 2,750 real mails a search finds: by a phrase copied from one, and by words half remembered."""

import random
import statistics
import time
from functools import partial

from tests.benchmarks.real_mailbox import RealMailbox, half_remembered, shown_text
from tests.benchmarks.report import Report
from tests.benchmarks.timing import expect

TABLE = "Recall on real mail"


def run(bench):
    mailbox, count = RealMailbox.of(bench), 10 if bench.quick else 100
    user = bench.user(mailbox)
    client, report = bench.gateway(user).client(user), Report()
    newsletters = [uid for uid, content in enumerate(mailbox.real, 1) if b"<table" in content.lower()]
    for kind, uids in (("any mail", range(1, len(mailbox.real) + 1)), ("HTML newsletters", newsletters)):
        trials = [(uid, {"text": phrase}) for uid, phrase in _phrases(client, uids, count)]
        share = _try(report, f"Four words in a row, from {kind}", trials, partial(_all_pages, client))
        report.at_least(f"Phrases from {kind} that find their message", share, 100, "%")
    trials = [(uid, {"query": words}) for uid, words in half_remembered(client, mailbox, count)]
    share = _try(report, "Three of its words and one wrong, in the first 10", trials, partial(_first, client))
    report.at_least("Half-remembered mail in the first 10 rows", share, 90, "%")
    return report


def _phrases(client, uids, count):
    """Four words in a row, from anywhere in what `read_message` shows."""
    chance = random.Random(0)
    while count:
        uid = chance.choice(uids)
        words = shown_text(client, uid).split()
        start = chance.randrange(max(1, len(words) - 3))
        if len(words) >= 4 and len(phrase := " ".join(words[start : start + 4])) <= 1000:
            count -= 1
            yield uid, phrase


def _try(report, name, trials, search):
    found, seconds = 0, []
    for uid, arguments in trials:
        started = time.perf_counter()
        if uid in search(**arguments):
            found += 1
        else:
            print(f"Missed uid {uid}: {arguments}", flush=True)
        seconds.append(time.perf_counter() - started)
    report.add(TABLE, name, "Tried", len(trials))
    report.add(TABLE, name, "Found", found)
    report.add(TABLE, name, "Median seconds", statistics.median(seconds))
    return 100 * found / len(trials)


def _first(client, query):
    """The UIDs in INBOX of the first 10 rows."""
    rows = expect(client.call("search", limit=10, query=query), bool).data["messages"]
    return [row["uid"] for row in rows if row["folder"] == "INBOX"]


def _all_pages(client, **arguments):
    cursor = ""
    while cursor is not None:
        page = expect(client.call("search", limit=100, cursor=cursor, **arguments), bool).data
        yield from (row["uid"] for row in page["messages"])
        cursor = page.get("next_cursor")
