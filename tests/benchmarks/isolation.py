"""A bystander beside hostile mail, 100 large forwards at once, a wide request, and what a worker costs a small read."""

import contextlib
import json
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

from gateway.cli.demo.sample_files import pdf
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, expect, megabytes, over_family, peak_of, repeat_for, side_by_side
from tests.reading import files
from tests.support.messages import message

NOTE = (
    "<style>p {color: #333}</style>" + "<p>Lunch at <b>noon</b>? See <a href='https://example.org'>this</a>.</p>" * 20
)
STYLE_BOMB = "<style>x" + " div" * 14 + "{color:red}</style>" + "<div>" * 70 + "Hello"
MULTIPLIER = "<p>" + "".join(f"<b a={number}>\n" for number in range(2500)) + "<p>x\n" * 20_000


def run(bench):
    report = Report()
    for part in (_bystander, _forwards, _wide_request, _small_reads):
        part(bench, report)
    return report


def _bystander(bench, report):
    slow_pdf = message(attachments=[("slow.pdf", files.stuck_pdf())])
    crowd = 12 if bench.quick else 110
    for beside, count, mail, tool, more in [
        ("nobody", 0, None, None, {}),
        ("ten readers of the style-rule mail", 10, message(body=None, html=STYLE_BOMB), "read_message", {}),
        ("ten readers of HTML that multiplies itself", 10, message(body=None, html=MULTIPLIER), "read_message", {}),
        ("three readers of slow PDFs", 3, slow_pdf, "read_attachment", {"index": 0}),
        (f"{crowd} readers of slow PDFs", crowd, slow_pdf, "read_attachment", {"index": 0}),
    ]:
        user = bench.user()
        gateway = bench.gateway(user)
        calls = _bystanders_calls(gateway.client(user), user)
        readers = [(gateway.client(other := bench.user()), {"uid": other.append(mail), **more}) for _ in range(count)]
        with _again_and_again(readers, tool):
            times = {name: repeat_for(1 if bench.quick else 5, call) for name, call in calls.items()}
        gateway.stop()
        for name, own in times.items():
            figures = f"{statistics.median(own):,.0f}, {max(own):,.0f}"
            report.add("A bystander's calls: median and slowest, ms", f"Beside {beside}", name, figures)
        if 0 < count <= 10:
            report.at_most(f"A bystander's slowest call beside {beside}", max(map(max, times.values())), 1000, "ms")


def _bystanders_calls(client, user):
    uid = user.append(message(body=None, html=NOTE, attachments=[("menu.pdf", pdf(["Soup of the day"]))]))
    return {
        "Mail": lambda: expect(client.call("read_message", uid=uid), lambda answer: "Lunch at noon" in answer.text),
        "Small PDF": lambda: expect(client.call("read_attachment", uid=uid, index=0), lambda a: "Soup" in a.text),
        "Reply": lambda: expect(client.call("draft", in_reply_to=uid, body="Yes"), lambda answer: answer.data["uid"]),
    }


@contextlib.contextmanager
def _again_and_again(readers, tool):
    stop = threading.Event()

    def read(client, arguments):
        while not stop.is_set():
            code = client.call(tool, **arguments).code
            if code not in (None, "TOO_LARGE", "SERVER_BUSY", "TIMEOUT"):
                raise WrongAnswer(code)
            stop.wait(10 if code == "SERVER_BUSY" else 0)  # as it was told to

    with ThreadPoolExecutor(len(readers) or 1) as threads:
        running = [threads.submit(read, *reader) for reader in readers]
        time.sleep(0.5)
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def _forwards(bench, report):
    count = 12 if bench.quick else 100
    mail = message(attachments=[("scan.bin", random.Random(1).randbytes(17_000_000))])
    users = [bench.user() for _ in range(count)]
    gateway = bench.gateway(users[0])

    def forward(each):
        user, uid = each
        answer = gateway.client(user).call("send", forward=uid, to="bob@example.org", body="See below")
        sizes = [len(delivery.data) for delivery in user.deliveries]
        if answer.code not in (None, "SERVER_BUSY") or [size > 23e6 for size in sizes] != [True] * (not answer.code):
            raise WrongAnswer(answer.text)
        return answer.code

    originals = [(user, user.append(mail)) for user in users]
    with peak_of(lambda: over_family(gateway, megabytes)) as samples:
        codes = Counter(side_by_side(forward, originals))
    time.sleep(3)
    what = f"{count} forwards of 17 MB at once"
    report.tables["Large mail"] = {what: {"Sent": codes[None], "Told to wait": codes["SERVER_BUSY"]}}
    report.at_most(f"{what}, all processes", max(samples), 1300, "MB")
    report.at_most(f"{what}, afterwards", over_family(gateway, megabytes), 400, "MB")
    gateway.stop()
    bench.smtp.deliveries.clear()


def _wide_request(bench, report):
    user = bench.user()
    gateway = bench.gateway(user)
    process, client = psutil.Process(gateway.process.pid), gateway.client(user)
    call = {"name": "search", "arguments": {f"a{number}": 0 for number in range(2_000_000)}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, separators=(",", ":"))
    for who, caller, status in [
        ("no login", client.with_headers(dict.fromkeys(client.headers)), 401),
        ("a login", client, 413),
    ]:
        with peak_of(lambda: megabytes(process)) as samples:
            answer = caller.http("POST", "/mcp", body.encode(), {"Content-Type": "application/json"})
        if answer.status != status:
            raise WrongAnswer(answer.text[:600])
        report.at_most(f"Two million arguments with {who}, refused", max(samples), 300, "MB")
    gateway.stop()


def _small_reads(bench, report):
    """Plain text is read in the server itself, so the difference is what a worker costs."""
    mails = {"Plain text": message(body="Lunch at noon? " * 20), "HTML": message(body=None, html=NOTE)}
    for tenants in (1, 32) if bench.quick else (1, 32, 200):
        users = [bench.user() for _ in range(tenants)]
        gateway = bench.gateway(users[0])
        for kind, mail in mails.items():
            reads = [(gateway.client(user), user.append(mail)) for user in users]
            side_by_side(lambda each: _read_for(0.3, *each), reads)
            times = side_by_side(lambda each: _read_for(1 if bench.quick else 5, *each), reads)
            median = statistics.median(ms for own in times for ms in own)
            report.add("Reading a short mail: median, ms", f"{tenants} at once", kind, median)
        gateway.stop()


def _read_for(seconds, client, uid):
    return repeat_for(seconds, lambda: expect(client.call("read_message", uid=uid), lambda a: "at noon" in a.text))
