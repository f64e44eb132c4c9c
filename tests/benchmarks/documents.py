"""The first 20,000 characters of a long document, and of one ten times as long."""

from gateway.cli.demo.sample_files import pdf
from tests.benchmarks.report import Report
from tests.benchmarks.timing import measure, timed
from tests.reading.files import ods, xlsx
from tests.support.messages import message


def run(bench):
    report = Report()
    for name, make, count in [
        ("PDF, 100 pages", order_book, 100),
        ("XLSX, 50,000 rows", order_sheet, 50_000),
        ("ODS, 50,000 rows", _ods, 50_000),
    ]:
        count //= 5 if bench.quick else 1
        first, later = _time(bench, make(count))
        _, tenfold = _time(bench, make(10 * count))
        for column, timing in [
            ("First call (starts a worker)", first),
            ("Later calls", later),
            ("Ten times the size", tenfold),
        ]:
            report.add("read_attachment", name, column, timing)
        report.at_most(f"{name}, first call", first.ms, 1000, "ms")
        report.at_most(f"{name}, cost at ten times the size", tenfold.ms / later.ms, 10, "times")
    return report


def _time(bench, data):
    wire, user = bench.relay(bench.imap.tls), bench.user()
    uid = user.append(message(attachments=[("document", data)]))
    routed = user.via(imap=wire)
    client = bench.gateway(routed).client(routed)

    def call():
        return client.call("read_attachment", uid=uid, index=0)

    def check(answer):
        return len(answer.texts[0]) == 20_000 and "Order 99" in answer.texts[0]

    return timed(call, check, [wire]), measure(bench, call, check, wire)


def _rows(count):
    return (
        [f"Order {row}", f"Customer {row * 7919 % 10_007}", row % 97, row * 1.25, "Shipped"] for row in range(count)
    )


def order_sheet(count):
    return xlsx(_rows(count))


def _ods(count):
    return ods(_rows(count))


def order_book(pages):
    """A PDF with 45 orders a page, numbered from 0."""
    lines = [" ".join(map(str, row)) for row in _rows(45 * pages)]
    return pdf(*(lines[start : start + 45] for start in range(0, len(lines), 45)))
