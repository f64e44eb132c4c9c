"""Six everyday jobs, beside the two peers that serve one person."""

import statistics

from tests.benchmarks.mail import LAST_WORDS, Mailbox, refs, sender_address
from tests.benchmarks.report import Report
from tests.benchmarks.rivals import EmailMcp, McpEmailServer
from tests.benchmarks.timing import measure

MAILBOX = Mailbox(9000)
SENDER = 7
TIMES = "Milliseconds, with 30 ms of round trip"
DEFAULT, REUSING = "mail-gateway", "mail-gateway --reuse-sessions"
FOLDERS = "45 folders with counts"
BIG_NOTE = "Read a note with 10 MB attached"


class Ours:
    def __init__(self, client):
        self.client = client

    def newest(self, count, sender=None):
        return self.client.call("search", limit=count, **({"from": sender} if sender else {}))

    def read(self, uid):
        return self.client.call("read_message", uid=uid)

    def folders(self):
        return self.client.call("list_folders")


def _lists(uids):
    return lambda answer: refs(answer.text) == uids


def _shows(*words):
    return lambda answer: all(word in answer.text for word in words)


def _reads(uid, words=LAST_WORDS):
    return lambda server: server.read(uid), lambda answer: refs(answer.text) == [uid] and words in answer.text


JOBS = {
    "Newest 50": (lambda server: server.newest(50), _lists(MAILBOX.newest(50))),
    "50 from one sender": (
        lambda server: server.newest(50, sender_address(SENDER)),
        _lists(MAILBOX.newest(50, SENDER)),
    ),
    "Read a short note": _reads(MAILBOX.note),
    BIG_NOTE: _reads(MAILBOX.big_note),
    "Read a newsletter": _reads(MAILBOX.newsletter, "Story 20"),
    FOLDERS: (lambda server: server.folders(), _shows(*MAILBOX.folder_names, str(MAILBOX.messages))),
}


def run(bench):
    starters = {
        DEFAULT: lambda user: Ours(bench.gateway(user).client(user)),
        REUSING: lambda user: Ours(bench.gateway(user, "--reuse-sessions", "60").client(user)),
        EmailMcp.name: lambda user: EmailMcp(bench, user).start(),
        McpEmailServer.name: lambda user: McpEmailServer(bench, user).start(),
    }
    report = Report()
    for name, start in starters.items():
        # Each has its own copy of the mail, so that none gains from what another left in Dovecot's cache.
        wire = bench.relay(bench.imap.tls)
        server = start(bench.user(MAILBOX).via(imap=wire))
        for job, (ask, check) in JOBS.items():
            if (job, name) == (FOLDERS, McpEmailServer.name):  # It gives no counts.
                check = _shows(*MAILBOX.folder_names)
            timing = measure(bench, lambda ask=ask, server=server: ask(server), check, wire)
            report.add(TIMES, job, name, timing.ms)
            report.add("Round trips", job, name, timing.round_trips)
            report.add("Bytes", job, name, timing.bytes)
            report.add("Characters in the answer", job, name, timing.characters)
    _judge(report)
    return report


def _judge(report):
    def ratios(ours, theirs):
        found = {job: row[theirs] / row[ours] for job, row in report.tables[TIMES].items()}
        found["Geometric mean"] = statistics.geometric_mean(found.values())
        for job, ratio in found.items():
            report.add("Times faster", job, f"{ours} against {theirs}", ratio)
        return found

    slowest = min(ratios(DEFAULT, McpEmailServer.name).values())
    report.at_least("Default against mcp-email-server, worst job", slowest, 4, "times")
    default = ratios(DEFAULT, EmailMcp.name)
    report.at_least("Default against email-mcp, mean", default["Geometric mean"], 4, "times")
    report.at_least("Default against email-mcp, worst job", min(default.values()), 1, "times")
    reusing = ratios(REUSING, EmailMcp.name)
    report.at_least("--reuse-sessions against email-mcp, mean", reusing["Geometric mean"], 4.7, "times")
    report.at_least("--reuse-sessions against email-mcp, worst job", min(reusing.values()), 1, "times")
    report.at_most(BIG_NOTE, report.tables["Bytes"][BIG_NOTE][DEFAULT] / 1000, 100, "KB")
