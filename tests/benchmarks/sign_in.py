"""What a call costs with a sign-in's token, beside the same call with a header login."""

import statistics
import time

from tests.benchmarks.report import Report
from tests.benchmarks.timing import expect
from tests.servers.redis import Redis
from tests.signin.support import App, bearer

TABLE = "list_folders on a kept session, with no delay on the wire, median ms"
FLAGS = ("--sign-in", "password", "--reuse-sessions", "600")  # a login's own time would drown the difference


def run(bench):
    user, report = bench.user(), Report()
    redis = {"MAIL_STATE_URL": bench.enter_context(Redis()).url, "MAIL_STATE_KEY": "only-for-the-benchmark"}
    for store, env in {"SQLite": {}, "Redis": redis}.items():
        gateway = bench.gateway(user, *FLAGS, env=env)
        clients = {"Header login": gateway.client(user), "Signed in": bearer(gateway, App(gateway).sign_in(user))}
        times = {way: [] for way in clients}
        for _ in range(50 if bench.quick else 1000):
            for way, client in clients.items():  # in turns, so that both meet the same noise
                started = time.perf_counter()
                result = client.call("list_folders")
                times[way].append((time.perf_counter() - started) * 1000)
                expect(result, lambda result: result.data["account"] == user.address)
        header, signed_in = medians = [statistics.median(times[way]) for way in clients]
        for way, median in zip(clients, medians, strict=True):
            report.add(TABLE, store, way, median)
        report.at_most(f"A signed-in call over a header login, {store}", signed_in - header, 2, "ms")
    return report
