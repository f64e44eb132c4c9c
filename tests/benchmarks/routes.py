"""How mail-gateway does each whole job, and how a route's cost is counted."""

import contextlib
import time

from tests.benchmarks import links, real_mailbox
from tests.benchmarks.timing import expect


class Route:
    """One attempt at a job. A subclass has a method for each job that its server can do, named as the job is.

    The method makes its calls with `call`, and returns the answer in the form that the job's `is_right` takes.
    """

    def __init__(self, scene, client):
        self.scene, self.client = scene, client
        self.calls = self.characters = self.seconds = 0

    def call(self, tool, **arguments):
        with self.clock():
            result = self.client.call(tool, **arguments)
        self.calls += 1
        self.characters += len(result.text)
        return expect(result, bool)

    @contextlib.contextmanager
    def clock(self):
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started


class Ours(Route):
    name = "mail-gateway"

    @staticmethod
    def client_for(bench, scene):
        return scene.client

    def triage(self):
        return {row["subject"]: row["preview"] for row in self._rows("in:inbox is:unread is:direct", preview=150)}

    def unanswered(self):
        theirs = sorted(row["subject"] for row in self._rows("is:needs-reply"))
        return theirs, {
            row["subject"]: row.keys() & {"bounced", "auto_reply"} for row in self._rows("is:awaiting-reply")
        }

    def address(self):
        return self.call("search", query="from:maria", group_by="from").data["groups"][0]["address"]

    def half_remembered(self):
        data = self.call("search", query=self.scene.remembered_words, limit=10).data
        return [row["uid"] for row in data["messages"]]

    def top_senders(self):
        return [(group["address"], group["count"]) for group in self.call("search", group_by="from").data["groups"]]

    def archive_and_undo(self):
        """How many mails INBOX holds after each."""
        query = f"in:inbox from:{real_mailbox.NOTIFIER}"
        total = self.call("search", query=query, limit=1).data["total"]
        [undo] = self.call("organize", action="archive", query=query, expect=total).data["undo"]
        archived = len(self.scene.user.uids())
        self.call("organize", **undo)
        return [archived, len(self.scene.user.uids())]

    def thread(self):
        return self.call("read_message", uid=self.scene.thread.newest, thread=True).text

    def page(self):
        return self.call("read_attachment", uid=self.scene.documents, index=0, pages="80").texts[0]

    def row(self):
        return self.call("read_attachment", uid=self.scene.documents, index=1, rows="30000").texts[0]

    def file_out_and_back(self):
        download = self.call("read_attachment", uid=self.scene.scan.uid, index=0, format="link").data["url"]
        upload = self.call("draft", subject="Scan", body="Here it is.", upload=True).data["upload_url"]
        with self.clock():
            links.download(download, self.scene.scan.data)
            links.upload(upload, self.scene.scan.data)

    def _rows(self, query, **arguments):
        return self.call("search", query=query, **arguments).data["messages"]
