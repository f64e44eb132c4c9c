"""The people of the `stress` section. Each repeats one job in a mailbox of their own, and checks every answer.

`work(here, there)` does the job once, over two replicas where it has two steps. It raises Failed if the gateway
refused, and WrongAnswer if it was wrong. `check` looks into the mailbox at the end.
"""

import itertools
import json
import random
import threading
from collections import Counter
from urllib.parse import urlsplit

from gateway.cli.demo.sample_files import pdf
from tests.benchmarks.isolation import NOTE
from tests.benchmarks.timing import WrongAnswer, expect
from tests.reading.files import stuck_pdf
from tests.signin.support import App, answer_of, bearer, fill_in, submit, text_of
from tests.support.messages import message
from tests.writing.test_composing import files
from tests.writing.test_file_links import fetch

FILE = random.Random(1).randbytes(1_500_000)


class Failed(Exception):
    """Its arguments are the refusal's code or HTTP status, and its words."""


def require(condition, complaint):
    if not condition:
        raise WrongAnswer(complaint)


def answered(result):
    if result.code is not None:
        words = result.error["message"] if result.error else result.text
        raise Failed(result.code if result.status == 200 else result.status, words)
    return result


def _page(response):
    if response.is_error:
        is_page = "html" in response.headers.get("content-type", "")
        raise Failed(response.status_code, text_of(response) if is_page else response.text)
    return response


def _transfer(replica, url, method="GET", data=None):
    response = fetch(url, method, data, port=replica.port)
    if response.status != 200:
        raise Failed(response.status, response.data.decode())
    return response.data


class Person:
    """`secrets` is all that they were given which no log may hold."""

    def __init__(self, user, replica):
        self.user, self.secrets, self.numbers = user, {user.password}, itertools.count()
        self.tokens = self._keep(App(replica).sign_in(user))
        self.prepare()

    def prepare(self):
        pass

    def check(self):
        pass

    def call(self, replica, tool, **arguments):
        return answered(bearer(replica, self.tokens).call(tool, **arguments))

    def link(self, replica, tool, field, **arguments):
        data = self.call(replica, tool, **arguments).data
        if not (url := data.get(field)):  # a draft is saved even if its link cannot be
            raise Failed("no link", data["warning"])
        self.secrets.add(urlsplit(url).path.rpartition("/")[2])
        return url

    def _keep(self, tokens):
        self.secrets |= {tokens["access_token"], tokens["refresh_token"]}
        return tokens


class SignIn(Person):
    def work(self, here, there):
        app = App(here, client_id="")
        with app.browser:
            app.id = _page(app.register()).json()["client_id"]
            code = answer_of(_page(submit(app.browser, _page(app.page()), **fill_in(self.user))))["code"]
            self.secrets.add(code)
            app.gateway = there
            first = self._keep(_page(app.redeem(code)).json())
            self.tokens = self._keep(_page(app.refresh(first)).json())
            expect(self.call(here, "list_folders"), lambda answer: answer.data["account"] == self.user.address)
            _page(app.post("/revoke", token=self.tokens["refresh_token"]))
            require(bearer(here, self.tokens).call("list_folders").code, "A revoked token still works.")


class Download(Person):
    def prepare(self):
        self.uid = self.user.append(message(attachments=[("scan.bin", FILE)]))

    def work(self, here, there):
        url = self.link(here, "read_attachment", "url", uid=self.uid, index=0, format="link")
        require(_transfer(there, url) == FILE, "A download differs from the file.")


class Upload(Person):
    def prepare(self):
        self.accepted = {}

    def work(self, here, there):
        subject = f"Scans {next(self.numbers)}"
        url = self.link(here, "draft", "upload_url", subject=subject, upload=True)
        for name, replica in (("a.bin", there), ("b.bin", here)):
            saved = json.loads(_transfer(replica, f"{url}?name={name}", "PUT", FILE[:50_000]))
            require(saved["size"] == 50_000, "An upload differs from the file.")
            self.accepted.setdefault(subject, {})[name] = FILE[:50_000]

    def check(self):
        """A kill may leave the version before an upload beside the one after it."""
        drafts = self.user.messages("Drafts")
        require(all(len(files(d)) == len([*d.iter_attachments()]) for d in drafts), "A draft has a file twice.")
        for subject, accepted in self.accepted.items():
            versions = [files(draft) for draft in drafts if draft["Subject"] == subject]
            require(any(accepted.items() <= held.items() for held in versions), f"{subject} has lost a file.")


class Wait(Person):
    def work(self, here, there):
        mark, subject = self.call(here, "search", limit=1).data["mark"], f"Code {next(self.numbers)}"
        (arrival := threading.Timer(0.5, self.user.append, [message(subject)])).start()
        try:
            data = self.call(there, "search", new_since=mark, wait=45).data
        finally:
            arrival.join()
        if "Repeat the call" in data.get("skipped", ""):
            data = self.call(here, "search", new_since=mark, wait=45).data
        found = data["messages"]
        require([row["subject"] for row in found] == [subject], f"A wait for {subject} gave {found}")


class Organize(Person):
    COUNT = 200

    def prepare(self):
        self.folders = ["INBOX", self.user.create("Builds")]
        self.subjects = ["Stays", *(f"Build {number}" for number in range(self.COUNT))]
        for subject in self.subjects:
            self.user.append(message(subject))

    def work(self, here, there):
        for folder, destination in itertools.permutations(self.folders):
            query = {"query": "subject:build", "folder": folder}
            if total := self.call(here, "search", **query, limit=1).data.get("total"):
                moved = self.call(there, "organize", action="move", **query, expect=total, destination=destination)
                expect(moved, lambda answer, total=total: answer.data["count"] == total)

    def check(self):
        held = [mail["Subject"] for folder in self.folders for mail in self.user.messages(folder)]
        require(sorted(held) == sorted(self.subjects), "Moving by query lost or doubled mail.")


class Send(Person):
    """Repeats a send until it is told that the mail went, or may have gone."""

    def prepare(self):
        self.subject, self.sent = "First", set()

    def work(self, here, _):
        result = bearer(here, self.tokens).call("send", to="bob@example.org", subject=self.subject, body="Hello.")
        if result.code is None:
            self.sent.add(self.subject)
        if result.code in (None, "SEND_OUTCOME_UNKNOWN"):
            self.subject = f"Note {next(self.numbers)}"
        answered(result)

    def check(self):
        delivered = Counter(delivery.message["Subject"] for delivery in self.user.deliveries)
        require(set(delivered.values()) == {1} and self.sent <= set(delivered), "A send was lost or doubled.")


class SlowFile(Person):
    def prepare(self):
        self.uid = self.user.append(message(attachments=[("slow.pdf", stuck_pdf())]))

    def work(self, here, _):
        result = bearer(here, self.tokens).call("read_attachment", uid=self.uid, index=0)
        if result.code != "TOO_LARGE":
            expect(answered(result), lambda answer: answer.data["note"])


class Bystander(Person):
    """Logs in by header, which needs no store, and stays on one replica."""

    def prepare(self):
        self.uid = self.user.append(message(body=None, html=NOTE, attachments=[("menu.pdf", pdf(["Soup"]))]))

    def work(self, here, _):
        client = here.client(self.user)
        expect(answered(client.call("read_message", uid=self.uid)), lambda answer: "Lunch at noon" in answer.text)
        expect(answered(client.call("read_attachment", uid=self.uid, index=0)), lambda answer: "Soup" in answer.text)
