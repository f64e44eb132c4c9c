"""One page or row of a long file, and a phrase inside 200 PDFs against release 1.0.0."""

import io
import random
import subprocess
import sysconfig
import tarfile
import venv
from pathlib import Path

import pypdf

from gateway.cli.demo.sample_files import pdf
from tests.benchmarks.report import Report
from tests.benchmarks.timing import measure
from tests.reading.files import xlsx
from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import HttpClient
from tests.support.gateway import NO_RATES, Program
from tests.support.messages import message

RELEASE = "5547e54"
PHRASE = "northern roof survey"
WORDS = "the tenant shall pay rent for roof repair within thirty days of each invoice and keep all receipts".split()  # noqa: SIM905


def run(bench):
    report = Report()
    _one_place(bench, report)
    _search(bench, report)
    return report


def _one_place(bench, report):
    wire, user = bench.relay(bench.imap.tls), bench.user()
    uid = user.append(message(attachments=[("contract.pdf", _pdf(100, 45)), ("orders.xlsx", _sheet(50_000))]))
    routed = user.via(imap=wire)
    client = bench.gateway(routed).client(routed)
    for job, arguments, expected in [
        ("Page 80 of a PDF", {"index": 0, "pages": "80"}, ["[Page 80]\nSection 80"]),
        ("Row 30,000 of a sheet", {"index": 1, "rows": "30000"}, ["Order\tCustomer", "30000\tOrder 30000\t"]),
    ]:
        timing = measure(
            bench,
            lambda arguments=arguments: client.call("read_attachment", uid=uid, **arguments),
            lambda answer, expected=expected: all(text in answer.texts[0] for text in expected),
            wire,
        )
        report.add("One call each", job, "Time", timing)
        report.add("One call each", job, "Characters", timing.characters)
        report.at_most(job, timing.characters, 4000, "characters")


def _search(bench, report):
    """The phrase is on the last page of the oldest PDF, so every page has to be looked at."""
    count = 20 if bench.quick else 200
    wire, user = bench.relay(bench.imap.tls), bench.user()
    target = user.append(message(attachments=[("report.pdf", _pdf(10, 10, last_line=f"See the {PHRASE}."))]))
    for number in range(1, count):
        user.append(message(attachments=[(f"report-{number}.pdf", _pdf(10, 10, seed=number))]))
    routed = user.via(imap=wire)
    clients = {"Now": bench.gateway(routed).client(routed), "1.0.0": _released(bench, routed)}

    def is_right(answer):
        rows = answer.data["messages"]
        return [(row["uid"], row["matches"][0]["where"]) for row in rows] == [(target, "Page 10")]

    def search(row):
        for name, client in clients.items():
            timing = measure(bench, lambda c=client: c.call("search", attachment_text=PHRASE), is_right, wire)
            report.add("search", row, name, timing)
            yield timing.ms

    now, before = search(f"A phrase inside {count} PDFs of 10 pages")
    user.append(message(attachments=[("orders.xlsx", _sheet(5000 if bench.quick else 50_000))]))
    with_sheet, _ = search("The same, with a 50,000-row sheet in range")
    report.at_least(f"A phrase inside {count} PDFs, against 1.0.0", before / now, 3, "times as fast")
    report.at_most("The same search with a 50,000-row sheet in range", with_sheet - now, 1000, "ms more")


def _released(bench, user):
    """A client of release 1.0.0, which is taken from this repository and runs on today's libraries."""
    home = bench.scratch / f"release-{RELEASE}"
    if not (home / "bin").exists():
        source = subprocess.check_output(["git", "archive", RELEASE, "gateway"], cwd=Path(__file__).parents[2])
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(packages)
        (packages / "libraries.pth").write_text(str(Path(pypdf.__file__).parents[1]))
        venv.create(home, symlinks=True)
    port = free_port()
    command = [home / "bin/python", "-c", "from gateway.cli.main import main; main()", "serve"]
    env = NO_RATES | {"MAIL_CA_FILE": bench.ca.file} | user.endpoints["imap"].env("imap")
    bench.enter_context(Program([*command, "--bind", f"{LOOPBACK}:{port}"], env)).await_port(port)
    return HttpClient(port, user.login_headers)


def _pdf(pages, lines, seed=0, last_line=""):
    words = random.Random(seed)
    content = [
        [f"Section {page}", *(" ".join(words.choices(WORDS, k=12)) for _ in range(lines - 1))]
        for page in range(1, pages + 1)
    ]
    content[-1].append(last_line)
    return pdf(*content)


def _sheet(rows):
    body = ([f"Order {row}", f"Customer {row * 7919 % 10_007}", row % 97, row * 1.25] for row in range(2, rows + 1))
    return xlsx([["Order", "Customer", "Count", "Amount"], *body])
