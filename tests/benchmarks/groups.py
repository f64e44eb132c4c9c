"""`group_by` over 10,000 messages, beside a bare fetch of the headers that it needs."""

import imaplib
import statistics
import time

from tests.benchmarks.mail import SENDERS, Mailbox
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, measure

ITEMS = "(UID FLAGS INTERNALDATE RFC822.SIZE BODY.PEEK[HEADER.FIELDS (FROM LIST-UNSUBSCRIBE DATE)])"
TABLE = "Milliseconds for 10,000 messages"


def run(bench):
    mailbox, wire = Mailbox(10_000), bench.relay(bench.imap.tls)
    user = bench.user(mailbox).via(imap=wire)
    client = bench.gateway(user).client(user)

    def is_right(answer):
        counts = [group["count"] for group in answer.data["groups"]]
        return answer.data["total"] == mailbox.messages and counts == [mailbox.messages // SENDERS] * SENDERS

    ours = measure(bench, lambda: client.call("search", group_by="from", limit=100), is_right, wire).ms
    bare = statistics.median(_bare_fetch(bench, user, mailbox) for _ in range(1 if bench.quick else 5))
    report = Report({TABLE: {"group_by": {"ms": ours}, "imaplib, which parses nothing": {"ms": bare}}})
    report.at_most("group_by over 10,000 messages, against a bare fetch", ours / bare, 1.5, "times")
    return report


def _bare_fetch(bench, user, mailbox):
    """Milliseconds from the login to the last row. The connection is open already, as the gateway's is."""
    endpoint = user.endpoints["imap"]
    with imaplib.IMAP4_SSL(endpoint.host, endpoint.port, ssl_context=bench.ca.client_context) as imap:
        started = time.perf_counter()
        imap.login(user.address, user.password)
        imap.select("INBOX", readonly=True)
        _, rows = imap.uid("FETCH", "1:*", ITEMS)
        ms = (time.perf_counter() - started) * 1000
    if sum(isinstance(row, tuple) for row in rows) != mailbox.messages:
        raise WrongAnswer("The bare fetch lacks rows.")
    return ms
