"""Memory when idle, under 200 calls at once, and over 20,000 mixed calls."""

import threading
import time

import psutil

from tests.benchmarks.actions import Actions
from tests.benchmarks.mail import Mailbox, refs
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, expect, megabytes, over_family, side_by_side

MAILBOX = Mailbox(200, folders=5, big_attachment=100_000)
AT_ONCE = 200
TENANTS = 8
STAGES = 10


def run(bench):
    report = Report()
    _burst(bench, report)
    _soak(bench, report, 1000 if bench.quick else 20_000)
    return report


def _burst(bench, report):
    # Behind the delay, so that the calls really are in flight together.
    wire = bench.relay(bench.imap.tls)
    users = [bench.user(MAILBOX).via(imap=wire) for _ in range(AT_ONCE)]
    gateway, newest = bench.gateway(users[0]), MAILBOX.newest(50)
    start, samples, unfinished = threading.Barrier(AT_ONCE), [], set(users)

    def list_newest(user):
        expect(gateway.client(user).call("search", limit=50), lambda answer: refs(answer.text) == newest)

    def take_part(user):
        try:
            start.wait()
            list_newest(user)
        finally:
            unfinished.remove(user)

    def watch():
        while unfinished:
            samples.append(over_family(gateway, megabytes))
            time.sleep(0.01)

    list_newest(users[0])
    report.at_most("Memory when idle, after a first call", over_family(gateway, megabytes), 120, "MB")
    threading.Thread(target=watch).start()
    side_by_side(take_part, users)
    report.at_most(f"Memory for {AT_ONCE} calls at once", max(samples), 400, "MB")
    gateway.stop()


def _soak(bench, report, total):
    users = [bench.user(MAILBOX) for _ in range(TENANTS)]
    gateway = bench.gateway(users[0])
    process, streams = psutil.Process(gateway.process.pid), [_mixed_calls(gateway.client(user), user) for user in users]
    stages, calls = [], 0
    for _ in range(STAGES):
        share = total // STAGES // TENANTS
        side_by_side(lambda stream, share=share: [next(stream) for _ in range(share)], streams)
        calls += share * TENANTS
        bench.smtp.deliveries.clear()
        time.sleep(0.5)  # Sessions close after their call has been answered.
        own = megabytes(process)
        stages.append(
            {"MB": own, "Descriptors": process.num_fds(), "Workers, MB": over_family(gateway, megabytes) - own}
        )
        report.tables.setdefault("Mixed calls", {})[f"After {calls:,}"] = stages[-1]
    # The first fifth warms up: late imports, workers and spare connections.
    warm, last = stages[1], stages[-1]
    report.at_most(f"Memory growth over {calls:,} calls, once warm", last["MB"] - warm["MB"], 10, "MB")
    report.at_most(f"Descriptor growth over {calls:,} calls, once warm", last["Descriptors"] - warm["Descriptors"], 8)


def _mixed_calls(client, user):
    """Makes one call at each step: every action in turn, and two that must fail."""
    actions = Actions(user, MAILBOX)
    while True:
        for prepare in actions.all().values():
            tool, arguments, check = prepare()
            yield expect(client.call(tool, **arguments), check).code
        for code, arguments in (
            ("MESSAGE_NOT_FOUND", {"uid": 10**9}),
            ("FOLDER_NOT_FOUND", {"uid": 1, "folder": "No"}),
        ):
            answer = client.call("read_message", **arguments)
            if answer.code != code:
                raise WrongAnswer(answer.text)
            yield code
        actions.tidy()
