"""32 tenants list their newest 50 at once, with no added delay. The clients and Dovecot share the machine."""

import functools
import statistics
import time

from tests.benchmarks.mail import Mailbox, refs
from tests.benchmarks.report import Report
from tests.benchmarks.rivals import McpEmail
from tests.benchmarks.timing import cpu_seconds, expect, over_family, p99, repeat_for, side_by_side

MAILBOX = Mailbox(200, folders=5, big_attachment=1000)
NEWEST = MAILBOX.newest(50)
TENANTS = 32
RATE, CPU = "Calls a second", "Server CPU a call, ms"


def run(bench):
    def tenants():
        return [bench.user(MAILBOX) for _ in range(TENANTS)]

    seconds = 2 if bench.quick else 15
    users = tenants()
    gateway = bench.gateway(users[0])
    ours = _load(gateway, [functools.partial(gateway.client(user).call, "search", limit=50) for user in users], seconds)
    gateway.stop()
    peer = McpEmail(bench, bench.imap.tls)
    theirs = _load(peer.program, [peer.lister(user, 50) for user in tenants()], seconds)

    report = Report({f"{TENANTS} tenants at once": {"mail-gateway": ours, peer.name: theirs}})
    report.at_least("Load against mcp-email, calls a second", ours[RATE] / theirs[RATE], 2, "times")
    report.at_most("Load against mcp-email, CPU a call", ours[CPU] / theirs[CPU], 0.5, "times")
    return report


def _load(program, listers, seconds):
    def checked(lister):
        expect(lister(), lambda answer: refs(answer.text) == NEWEST)

    side_by_side(checked, listers)
    cpu, started = over_family(program, cpu_seconds), time.perf_counter()
    by_tenant = side_by_side(lambda lister: repeat_for(seconds, lambda: checked(lister)), listers)
    times = [ms for tenant in by_tenant for ms in tenant]
    return {
        RATE: len(times) / (time.perf_counter() - started),
        CPU: (over_family(program, cpu_seconds) - cpu) * 1000 / len(times),
        "Median, ms": statistics.median(times),
        "p99, ms": p99(times),
    }
