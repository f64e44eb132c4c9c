"""The newest 50 of a large INBOX, and of one ten times as large."""

from tests.benchmarks.mail import Mailbox, refs
from tests.benchmarks.report import Report
from tests.benchmarks.timing import measure


def run(bench):
    small, large = _newest_50(bench, Mailbox(10_000)), _newest_50(bench, Mailbox(100_000))
    report = Report({"INBOX size": {"Newest 50": {"10,000 messages": small, "100,000 messages": large}}})
    report.at_most("Newest 50 of 100,000 messages, against 10,000", large.ms / small.ms, 1.5, "times")
    return report


def _newest_50(bench, mailbox):
    wire = bench.relay(bench.imap.tls)
    user = bench.user(mailbox).via(imap=wire)
    client, newest = bench.gateway(user).client(user), mailbox.newest(50)
    return measure(bench, lambda: client.call("search", limit=50), lambda answer: refs(answer.text) == newest, wire)
