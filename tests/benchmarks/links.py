"""File links: one file out and back at several sizes, and 30 large downloads at once."""

import hashlib
import json
import random
import time
import urllib.request

from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, expect, megabytes, over_family, peak_of, side_by_side
from tests.support.messages import message

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def download_link(client, uid):
    return expect(client.call("read_attachment", uid=uid, index=0, format="link"), lambda answer: answer.data["url"])


def download(url, data):
    with _DIRECT.open(url) as response:
        if hashlib.file_digest(response, "sha256").digest() != hashlib.sha256(data).digest():
            raise WrongAnswer("The download differs from the file.")


def upload(url, data):
    with _DIRECT.open(urllib.request.Request(f"{url}?name=scan.bin", data, method="PUT")) as response:
        if json.load(response)["size"] != len(data):
            raise WrongAnswer("The upload differs from the file.")


def run(bench):
    report = Report()
    _one_file(bench, report)
    _many_downloads(bench, report)
    return report


def _one_file(bench, report):
    user = bench.user()
    client = bench.gateway(user.via(imap=bench.relay(bench.imap.tls)), "--file-links").client(
        headers=user.login_headers
    )
    for size in (0.1, 1) if bench.quick else (0.1, 1, 5, 17):
        data = random.Random(1).randbytes(int(size * 1e6))
        links = {
            download: download_link(client, user.append(message(attachments=[("scan.bin", data)]))).data["url"],
            upload: client.call("draft", subject="Scan", upload=True).data["upload_url"],
        }
        for move, url in links.items():
            started = time.perf_counter()
            move(url, data)
            report.add("One file, ms", move.__name__.title(), f"{size:g} MB", (time.perf_counter() - started) * 1000)


def _many_downloads(bench, report):
    count, data = 4 if bench.quick else 30, random.Random(1).randbytes(35_000_000)
    mail, users = message(attachments=[("scan.bin", data)]), [bench.user() for _ in range(count)]
    gateway = bench.gateway(users[0], "--file-links")
    urls = [download_link(gateway.client(user), user.append(mail)).data["url"] for user in users]
    with peak_of(lambda: over_family(gateway, megabytes)) as samples:
        side_by_side(lambda url: download(url, data), urls)
    report.at_most(f"{count} downloads of 35 MB at once, all processes", max(samples), 1024, "MB")
