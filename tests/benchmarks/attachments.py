"""One page or row of a long file, and a phrase inside 200 PDFs against release 1.0.0."""

import io
import random
import re
import subprocess
import sysconfig
import tarfile
import venv
import zlib
from pathlib import Path

import pypdf

from tests.benchmarks.report import Report
from tests.benchmarks.timing import measure
from tests.reading.files import pdf_stream, raw_pdf, xlsx
from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import HttpClient
from tests.support.gateway import NO_RATES, Program
from tests.support.messages import message

RELEASE = "5547e54"
PATIENT = ("--call-timeout", "300")  # so that neither search stops at its share of the deadline
PHRASE = "northern roof survey"
WORDS = "the tenant shall pay rent for roof repair within thirty days of each invoice and keep all receipts".split()  # noqa: SIM905


def run(bench):
    report = Report()
    _one_place(bench, report)
    for kerned in (False, True):
        _search(bench, report, kerned=kerned)
    return report


def _one_place(bench, report):
    wire, user = bench.relay(bench.imap.tls), bench.user()
    uid = user.append(message(attachments=[("contract.pdf", _pdf(100)), ("orders.xlsx", _sheet(50_000))]))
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


def _search(bench, report, *, kerned):
    """The phrase is on the last page of the oldest PDF, so every page has to be looked at."""
    count = 20 if bench.quick else 200
    files = f"{count} {'kerned' if kerned else 'plain'} PDFs of 10 pages"
    wire, user = bench.relay(bench.imap.tls), bench.user()
    target = user.append(message(attachments=[("report.pdf", _pdf(10, last_line=f"See the {PHRASE}.", kerned=kerned))]))
    for number in range(1, count):
        user.append(message(attachments=[(f"report-{number}.pdf", _pdf(10, seed=number, kerned=kerned))]))
    routed = user.via(imap=wire)
    clients = {"Now": bench.gateway(routed, *PATIENT).client(routed), "1.0.0": _released(bench, routed)}

    def is_right(answer):
        rows = answer.data["messages"]
        return [(row["uid"], row["matches"][0]["where"]) for row in rows] == [(target, "Page 10")]

    def search(row):
        for name, client in clients.items():
            timing = measure(bench, lambda c=client: c.call("search", attachment_text=PHRASE), is_right, wire)
            report.add("search", row, name, timing)
            yield timing.ms

    now, before = search(f"A phrase inside {files}")
    report.at_least(f"A phrase inside {files}, against 1.0.0", before / now, 3, "times as fast")
    if not kerned:
        user.append(message(attachments=[("orders.xlsx", _sheet(5000 if bench.quick else 50_000))]))
        with_sheet, _ = search("The same, with a 50,000-row sheet in range")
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
    command = [home / "bin/python", "-c", "from gateway.cli.main import main; main()", "serve", *PATIENT]
    env = NO_RATES | {"MAIL_CA_FILE": bench.ca.file} | user.endpoints["imap"].env("imap")
    bench.enter_context(Program([*command, "--bind", f"{LOOPBACK}:{port}"], env)).await_port(port)
    return HttpClient(port, user.login_headers)


def _pdf(page_count, *, seed=0, last_line="", kerned=False):
    """Pages of 45 lines. Report generators draw a line as one string; word processors and TeX kern it, in pieces."""
    words = random.Random(seed)
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(page_count))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>>>" % (page_count, kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in range(1, page_count + 1):
        lines = [f"Section {page}", *(" ".join(words.choices(WORDS, k=12)) for _ in range(43))]
        lines.append(last_line if page == page_count else "")
        pieces = (re.findall(".{1,4}", line) if kerned else [line] for line in lines)
        content = "BT /F 11 Tf 16 TL 60 790 Td " + "".join(f"[({')-6('.join(each)})]TJ T* " for each in pieces) + "ET"
        objects.append(b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (len(objects) + 2))
        objects.append(pdf_stream(zlib.compress(content.encode()), b"/Filter/FlateDecode"))
    return raw_pdf(*objects)


def _sheet(rows):
    body = ([f"Order {row}", f"Customer {row * 7919 % 10_007}", row % 97, row * 1.25] for row in range(2, rows + 1))
    return xlsx([["Order", "Customer", "Count", "Amount"], *body])
