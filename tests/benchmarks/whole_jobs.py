"""Whole jobs on real mail: the calls, characters and seconds that each takes, with every answer checked.

To add a job, add a `Job` to JOBS, and a method of its `name` to each route that can do it. To add another server, add
a route to ROUTES. A route's method makes its calls with `self.call`, and returns the answer in the form that the job's
`is_right` takes.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.benchmarks import real_mailbox
from tests.benchmarks.mail import OWNER
from tests.benchmarks.real_mailbox import RealMailbox
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, expect


class Scene:
    """One copy of the mailbox, and what is known to be in it."""

    def __init__(self, bench, mailbox):
        self.mailbox = mailbox
        self.user = bench.user(mailbox).via(imap=bench.relay(bench.imap.tls))
        self.client = bench.gateway(self.user).client(self.user, {"X-Mail-From": OWNER})
        self.remembered_uid, self.remembered_words = next(real_mailbox.half_remembered(self.client, mailbox, 1))


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    is_right: Callable  # of the scene and a route's answer
    calls: int
    characters: int | None = None


JOBS = [
    Job(
        "triage",
        "Triage: 13 personal mails among 55 unread",
        lambda scene, previews: sorted(previews) == sorted(real_mailbox.TRIAGE) and all(previews.values()),
        calls=1,
        characters=6000,
    ),
    Job(
        "unanswered",
        "What awaits an answer, both ways",
        lambda scene, answer: answer == (sorted(real_mailbox.NEEDS_REPLY), real_mailbox.AWAITING_REPLY),
        calls=2,
        characters=4000,
    ),
    Job("address", "An address, from a first name", lambda _, found: found == real_mailbox.MARIA, 1, 1000),
    Job("half_remembered", "A half-remembered mail", lambda scene, uids: scene.remembered_uid in uids[:10], calls=1),
    Job(
        "top_senders",
        "Who sends the most",
        lambda scene, counts: counts[:10] == scene.mailbox.senders().most_common(10),
        calls=1,
        characters=4000,
    ),
    Job(
        "archive_and_undo",
        "Archive 1,500 notifications, and undo",
        lambda scene, left: left == [scene.mailbox.messages - real_mailbox.NOTIFICATIONS, scene.mailbox.messages],
        calls=3,
        characters=2000,
    ),
]


class Route:
    """How one server does the jobs. It counts what its calls cost."""

    def __init__(self, scene, client):
        self.scene, self.client = scene, client
        self.calls = self.characters = self.seconds = 0

    def call(self, tool, **arguments):
        started = time.perf_counter()
        result = self.client.call(tool, **arguments)
        self.seconds += time.perf_counter() - started
        self.calls += 1
        self.characters += len(result.text)
        return expect(result, bool)


class Ours(Route):
    name = "mail-gateway"

    @classmethod
    def client_for(cls, bench, scene):
        return scene.client

    def triage(self):
        return {row["subject"]: row["preview"] for row in self._rows("in:inbox is:unread is:direct", preview=150)}

    def unanswered(self):
        theirs = sorted(row["subject"] for row in self._rows("is:needs-reply"))
        return theirs, {
            row["subject"]: row.keys() & {"bounced", "auto_reply"} for row in self._rows("is:awaiting-reply")
        }

    def address(self):
        return self.call("search", query="from:maria", group_by="from").data["groups"][0]["address"]

    def half_remembered(self):
        data = self.call("search", query=self.scene.remembered_words, limit=10).data
        return [row["uid"] for row in data["messages"] + data.get("closest", [])]

    def top_senders(self):
        return [(group["address"], group["count"]) for group in self.call("search", group_by="from").data["groups"]]

    def archive_and_undo(self):
        """How many mails INBOX holds after each."""
        query = f"in:inbox from:{real_mailbox.NOTIFIER}"
        total = self.call("search", query=query, limit=1).data["total"]
        [undo] = self.call("organize", action="archive", query=query, expect=total).data["undo"]
        archived = len(self.scene.user.uids())
        self.call("organize", **undo)
        return [archived, len(self.scene.user.uids())]

    def _rows(self, query, **arguments):
        return self.call("search", query=query, **arguments).data["messages"]


ROUTES = [Ours]


def run(bench):
    report, mailbox = Report(), RealMailbox.of(bench)
    for kind in ROUTES:
        scene = Scene(bench, mailbox)
        client = kind.client_for(bench, scene)
        for job in (job for job in JOBS if hasattr(kind, job.name)):
            try:
                # The first run warms the mail server's index.
                route = [_attempt(job, kind(scene, client)) for _ in range(1 if bench.quick else 2)][-1]
            except WrongAnswer as wrong:
                report.failures.append(f"{job.title} ({kind.name}): {wrong}")
                continue
            for table, figure in (("Calls", route.calls), ("Characters", route.characters), ("Seconds", route.seconds)):
                report.add(table, job.title, kind.name, figure)
            if kind is Ours:
                report.at_most(job.title, route.calls, job.calls, "calls")
                if job.characters:
                    report.at_most(f"{job.title}: size", route.characters, job.characters, "characters")
    return report


def _attempt(job, route):
    answer = getattr(route, job.name)()
    if not job.is_right(route.scene, answer):
        raise WrongAnswer(repr(answer)[:600])
    return route
