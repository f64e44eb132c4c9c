"""Each kind of `query`, and what builds on it, as calls on a generated mailbox. They have the form of `Actions`."""

import itertools
from datetime import UTC, datetime, timedelta

from tests.benchmarks.actions import RECIPIENT, has
from tests.benchmarks.mail import NEWEST, OWNER, SENDERS, UNREAD, sender_address
from tests.benchmarks.timing import expect
from tests.support.messages import message


def lists(uids):
    return lambda answer: _uids(answer) == uids


def starts_with(uid):
    return lambda answer: _uids(answer)[:1] == [uid]


def _uids(answer):
    return [row["uid"] for row in answer.data.get("messages", [])]


class QueryActions:
    """The client must be allowed to write as OWNER, to whom the mail is addressed."""

    def __init__(self, user, mailbox, client):
        self.user, self.mailbox, self.client = user, mailbox, client
        self._serial, self._undo = itertools.count(), []

    def reading(self):
        """These expect the mailbox as it was generated."""
        box, note = self.mailbox, f"ref{self.mailbox.note:06}"

        def newest(count, wanted):
            return lists([uid for uid in box.newest(box.messages) if wanted(uid)][:count])

        def query(text, check, **arguments):
            return lambda: ("search", {"query": text, **arguments}, check)

        def counts_all(answer):
            counted = sum(group["count"] for group in answer.data["groups"])
            return counted == box.messages or (0 < counted < box.messages and answer.data.get("skipped"))

        return {
            "query: rare words": query(f"harbour {note}", lists([box.note])),
            "query: common words": query("harbour office", lists(box.newest(20))),
            "query: one wrong word": query(f"harbour {note} zeppelin", starts_with(box.note)),
            "query: phrase": query('"this is turn 4"', lists([box.thread])),
            "query: OR": query("from:(sender07 OR sender08)", newest(20, lambda uid: uid % SENDERS in (7, 8))),
            "query: not": query(
                "is:unread -from:sender39", lists([u for u in box.newest(UNREAD) if u % SENDERS != 39])
            ),
            "query: to:me": query("to:me", lists(box.newest(20))),
            "query: after": query(f"after:{NEWEST - timedelta(minutes=285):%FT%TZ}", lists(box.newest(10))),
            "query: before": query(f"before:{NEWEST - timedelta(minutes=285):%FT%TZ}", lists(box.newest(30)[10:])),
            "query: larger": query("larger:5M", lists([box.big_note])),
            "query: filename": query("filename:survey", lists([box.big_note])),
            "query: has:attachment": query("has:attachment", newest(5, lambda uid: uid % 10 == 3), limit=5),
            "query: has:invite, none": query("has:invite", lists([])),
            "query: label, none": query("label:taxes", lists([])),
            "query: is:important, none": query("is:important", lists([])),
            "query: is:bulk": query("is:bulk", newest(5, lambda uid: uid % 5 == 0), limit=5),
            "query: is:direct": query("is:direct", newest(20, lambda uid: uid % 5)),
            "group_by: from": lambda: ("search", {"group_by": "from", "limit": 100}, counts_all),
            "group_by: one sender": query(
                "from:sender07",
                lambda answer: (
                    [group["count"] for group in answer.data["groups"]] == [len(box.newest(box.messages, 7))]
                ),
                group_by="from",
            ),
        }

    def changing(self):
        """These add to INBOX, and give its mail new UIDs."""
        return {
            "query: is:needs-reply": lambda: self._unanswered("is:needs-reply", "INBOX", RECIPIENT, OWNER),
            "query: is:awaiting-reply": lambda: self._unanswered("is:awaiting-reply", "Sent", OWNER, RECIPIENT),
            "new_since": self._new_since,
            "new_since, wait": lambda: self._new_since(wait=10),
            "draft: from": lambda: self._write_as_owner("draft", has("drafted")),
            "send: from": lambda: self._write_as_owner("send", has("sent")),
            "send: a whole message": lambda: self._write_as_owner(
                "send", has("sent"), attachments=[{"uid": self.mailbox.with_pdf, "folder": "INBOX"}]
            ),
            "organize: flag by query": lambda: self._by_query("flag", add=[f"Mark{next(self._serial)}"]),
            "organize: archive by query": self._archive,
            "organize: undo that": self._undo_archive,
        }

    def _arrives(self, folder="INBOX", sender=RECIPIENT, to=OWNER):
        subject = f"Question {next(self._serial)}"
        return self.user.append(message(subject, from_=sender, to=to, date=datetime.now(UTC)), folder)

    def _unanswered(self, query, *post):
        return "search", {"query": query}, starts_with(self._arrives(*post))

    def _new_since(self, **arguments):
        mark = expect(self.client.call("search", limit=1), has("mark")).data["mark"]
        return "search", {"new_since": mark, **arguments}, lists([self._arrives()])

    def _write_as_owner(self, tool, check, **arguments):
        return tool, {"from": OWNER, "to": RECIPIENT, "body": f"Note {next(self._serial)}", **arguments}, check

    def _by_query(self, action, **arguments):
        """A fortieth of INBOX."""
        count = len(self.mailbox.newest(self.mailbox.messages, 7))
        chosen = {"query": f"from:{sender_address(7)}", "expect": count}
        return "organize", {"action": action, **chosen, **arguments}, lambda answer: answer.data["count"] == count

    def _archive(self):
        while self._undo:
            expect(self.client.call("organize", **self._undo.pop()), bool)
        tool, arguments, moved_all = self._by_query("archive")

        def check(answer):
            self._undo = answer.data["undo"]
            return moved_all(answer)

        return tool, arguments, check

    def _undo_archive(self):
        if not self._undo:
            tool, arguments, check = self._archive()
            expect(self.client.call(tool, **arguments), check)
        count = self._by_query("archive")[1]["expect"]
        return (
            "organize",
            self._undo.pop(),
            lambda answer: count == answer.data.get("count") or count == len(answer.data["done"]),
        )
