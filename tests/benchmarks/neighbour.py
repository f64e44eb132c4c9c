"""Small calls, on an idle gateway and while another tenant reads deep into a huge spreadsheet again and again."""

import itertools
import statistics

from gateway.cli.demo.sample_files import spreadsheet
from tests.benchmarks.mail import LAST_WORDS, Mailbox
from tests.benchmarks.report import Report
from tests.benchmarks.timing import expect, p99, repeat_for, side_by_side
from tests.support.messages import message

MAILBOX = Mailbox(200, folders=5, big_attachment=1000)
ROWS = 100_000
OFFSET = 1_500_000
READERS = 3


def run(bench):
    report, huge = Report(), message(attachments=[("ledger.xlsx", _ledger(bench))])
    for network, route in (("30 ms of round trip", bench.relay(bench.imap.tls)), ("no delay", bench.imap.tls)):
        idle, busy, documents = _compare(bench, route, huge)
        for state, times in (("idle", idle), ("beside the document", busy), ("the document itself", documents)):
            figures = {"Calls": len(times), "Median, ms": statistics.median(times), "Slowest, ms": max(times)}
            if times is not documents:
                figures["p99, ms"] = p99(times)
            report.tables.setdefault("Reading a short note", {})[f"With {network}: {state}"] = figures
        report.at_most(f"p99 beside a huge document, with {network}", p99(busy) / p99(idle), 3, "times")
    return report


def _compare(bench, route, huge):
    seconds = 2 if bench.quick else 15
    neighbour = bench.user().via(imap=route)
    uid, gateway = neighbour.append(huge), bench.gateway(neighbour)

    def open_document():
        answer = gateway.client(neighbour).call("read_attachment", uid=uid, index=0, offset=OFFSET)
        expect(answer, lambda answer: "entry" in answer.texts[0])

    def reader():
        client = gateway.client(bench.user(MAILBOX).via(imap=route))
        return lambda: expect(client.call("read_message", uid=MAILBOX.note), lambda answer: LAST_WORDS in answer.text)

    readers = [reader() for _ in range(READERS)]
    # Warm up first: cold calls would raise the idle p99, and so flatter the ratio.
    side_by_side(lambda call: repeat_for(1, call), readers)
    idle = side_by_side(lambda call: repeat_for(seconds, call), readers)
    *busy, documents = side_by_side(lambda call: repeat_for(seconds, call), [*readers, open_document])
    gateway.stop()
    return list(itertools.chain(*idle)), list(itertools.chain(*busy)), documents


def _ledger(bench):
    path = bench.scratch / f"ledger-{ROWS}.xlsx"
    if not path.exists():
        rows = ((row, f"entry {row}", row * 37 % 1009, row / 8, "open", row % 12) for row in range(ROWS))
        path.write_bytes(spreadsheet("Ledger", rows))
    return path.read_bytes()
