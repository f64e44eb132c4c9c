"""Whole jobs on real mail, beside the peers: the calls, characters and seconds that each takes.

To add a job, add a `Job` to JOBS, and a method of its `name` to each route that can do it. To add another server, add
a route to ROUTES. Every answer is checked. Only our own wrong answers fail the run.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

from tests.benchmarks import real_mailbox
from tests.benchmarks.documents import order_book, order_sheet
from tests.benchmarks.mail import OWNER
from tests.benchmarks.real_mailbox import RealMailbox
from tests.benchmarks.report import Report
from tests.benchmarks.rival_routes import EmailMcpRoute, McpEmailServerRoute, RawImapRoute
from tests.benchmarks.routes import Ours
from tests.benchmarks.timing import WrongAnswer
from tests.reading.test_conversations import outlook_thread
from tests.support.messages import message

ROUTES = [Ours, EmailMcpRoute, McpEmailServerRoute, RawImapRoute]
TABLES = ("Calls", "Characters", "Seconds")
SLOW = 10  # Seconds. A job that takes less is done again, once the mail server's index is warm.


class Scene:
    """One copy of the mailbox, and what is known to be in it.

    The mails of the last jobs are added when they are first asked for, so that the earlier jobs do not count them.
    """

    def __init__(self, bench, mailbox):
        self.mailbox = mailbox
        self.user = bench.user(mailbox).via(imap=bench.relay(bench.imap.tls))
        self.client = bench.gateway(self.user, "--file-links").client(self.user, {"X-Mail-From": OWNER})
        self.remembered_uid, self.remembered_words = next(real_mailbox.half_remembered(self.client, mailbox, 1))

    @cached_property
    def thread(self):
        uids, news = outlook_thread(self.user, 30)
        return SimpleNamespace(newest=uids[-1], news=news)

    @cached_property
    def documents(self):
        files = [("orders.pdf", order_book(100)), ("orders.xlsx", order_sheet(50_000))]
        return self.user.append(message(attachments=files))

    @cached_property
    def scan(self):
        name, data = "scan.bin", random.Random(1).randbytes(5_000_000)
        return SimpleNamespace(uid=self.user.append(message(attachments=[(name, data)])), name=name, data=data)

    def drafted_files(self):
        """The contents of the newest draft's attachments."""
        return [part.get_content() for draft in self.user.messages("Drafts")[-1:] for part in draft.iter_attachments()]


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
    Job(
        "thread",
        "A thread of 30 Outlook mails",
        lambda scene, text: all(news in text for news in scene.thread.news),
        calls=1,
        characters=12_000,
    ),
    Job("page", "Page 80 of a PDF", lambda _, text: "Order 3555 " in text and "Order 3599 " in text, 1, 4000),
    Job("row", "Row 30,000 of a sheet", lambda _, text: "30000\tOrder 29999\t" in text, 1, 4000),
    Job(
        "file_out_and_back",
        "A 5 MB file out, and back into a draft",
        lambda scene, _: scene.drafted_files() == [scene.scan.data],
        calls=2,
        characters=1500,
    ),
]


def run(bench):
    report, mailbox = Report(), RealMailbox.of(bench)
    for kind in ROUTES:
        print(f"Timing: {kind.name}", flush=True)
        scene = Scene(bench, mailbox)
        client = kind.client_for(bench, scene)
        for job in JOBS:
            try:
                figures = _cost(bench, job, kind, scene, client) if hasattr(kind, job.name) else ["cannot"] * 3
            except (WrongAnswer, TimeoutError, EOFError) as error:
                figures = ["wrong" if isinstance(error, WrongAnswer) else "no answer"] * 3
                print(f"{job.title}: {figures[0]}. {error}", flush=True)
                if kind is Ours:
                    report.failures.append(f"{job.title}: {error!r}")
                client = kind.client_for(bench, scene)  # The old one may be stuck, or gone.
            else:
                if kind is Ours:
                    _judge(report, job, *figures[:2])
            for table, figure in zip(TABLES, figures, strict=True):
                report.add(table, job.title, kind.name, figure)
    return report


def _cost(bench, job, kind, scene, client):
    for _ in range(2):
        route = kind(scene, client)
        answer = getattr(route, job.name)()
        if not job.is_right(scene, answer):
            raise WrongAnswer(repr(answer)[:600])
        if bench.quick or route.seconds > SLOW:
            break
    return route.calls, route.characters, route.seconds


def _judge(report, job, calls, characters):
    report.at_most(job.title, calls, job.calls, "calls")
    if job.characters:
        report.at_most(f"{job.title}: size", characters, job.characters, "characters")
