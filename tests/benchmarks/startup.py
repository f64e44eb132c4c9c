"""What a client pays before its first call: the time until `initialize` is answered on stdio, and the tool list."""

import json
import statistics
import time

from tests.benchmarks.report import Report
from tests.benchmarks.rivals import EmailMcp, McpEmailServer

TABLE, READY, LISTING = "Start-up on stdio", "Until initialized, ms", "Characters in tools/list"


def run(bench):
    user, report = bench.user(), Report()
    starters = {"mail-gateway": lambda: (gateway := bench.stdio(user), gateway)}
    for peer in (EmailMcp(bench, user), McpEmailServer(bench, user)):
        starters[peer.name] = lambda peer=peer: (peer.start().program, peer.client)
    for name, start in starters.items():
        times = []
        for _ in range(2 if bench.quick else 6):
            started = time.perf_counter()
            program, client = start()
            times.append((time.perf_counter() - started) * 1000)
            tools = list(client.tools().values())
            program.stop()
        report.add(TABLE, name, READY, statistics.median(times[1:]))
        report.add(TABLE, name, "Tools", len(tools))
        report.add(TABLE, name, LISTING, len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False)))
    ours, theirs = (report.tables[TABLE][name] for name in ("mail-gateway", McpEmailServer.name))
    report.at_most("initialize on stdio, against mcp-email-server", ours[READY] / theirs[READY], 1, "times")
    report.at_most("tools/list with every tool on", ours[LISTING], 10_000, "characters")
    return report
