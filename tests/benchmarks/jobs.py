"""Whole jobs that a person asks for, call by call, on a small and a huge mailbox."""

from tests.benchmarks.mail import INVOICE, OWNER, UNREAD, Mailbox, refs
from tests.benchmarks.report import Report
from tests.benchmarks.timing import measure, median_of, timed

TRIAGE = "What in my unread mail needs me?"


def run(bench):
    report = Report()
    for mailbox in (Mailbox(1000), Mailbox(100_000)):
        size = f"{mailbox.messages:,} messages"
        timings = dict(_Person(bench, mailbox).jobs())
        for job, timing in timings.items():
            report.add("One call each", job, size, timing)
            report.add("Characters in the answer", job, size, timing.characters)
        report.at_most(f"Triage of {UNREAD} unread among {size}", timings[TRIAGE].characters, 8000, "characters")
        report.at_most(f"Move 1,000 of {size}", timings["Archive 1,000 messages"].round_trips, 8, "round trips")
    return report


class _Person:
    def __init__(self, bench, mailbox):
        self.bench, self.mailbox = bench, mailbox
        self.wire = bench.relay(bench.imap.tls)
        self.user = bench.user(mailbox).via(imap=self.wire)
        self.client = bench.gateway(self.user).client(self.user, {"X-Mail-From": OWNER})

    def jobs(self):
        unread, thread = self.mailbox.newest(UNREAD), self.mailbox.thread
        yield TRIAGE, self._measure(lambda answer: _is_triage(answer, unread), "search", unseen=True, preview=150)
        search = {"folder": "*", "attachment_text": INVOICE}
        yield "Find a two-week-old invoice by a number in its PDF", self._measure(_is_invoice, "search", **search)
        yield "The same, stopping at the first match", self._measure(_is_invoice, "search", limit=1, **search)
        yield "Catch me up on this thread", self._measure(_is_thread, "read_message", uid=thread, thread=True)
        reply = {"in_reply_to": thread, "reply_all": True, "body": "Agreed."}
        yield "Draft a reply to all", self._measure(_is_reply_to_all, "draft", **reply)
        yield from self._archive_and_undo("300 scattered messages", lambda uids: uids[::-3][:300])
        yield from self._archive_and_undo("1,000 messages", lambda uids: uids[-1000:])

    def _measure(self, check, tool, **arguments):
        return measure(self.bench, lambda: self.client.call(tool, **arguments), check, self.wire)

    def _archive_and_undo(self, what, choose):
        undos = []

        def attempt():
            uids, undo = choose(self.user.uids()), []

            def moved_all(answer):
                undo[:] = answer.data["undo"]
                return len(answer.data["done"]) == len(uids) and len(undo) == 1

            archive = {"action": "archive", "uids": uids, "uidvalidity": self.user.uidvalidity()}
            timing = timed(lambda: self.client.call("organize", **archive), moved_all, [self.wire])
            undos.append(timed(lambda: self.client.call("organize", **undo[0]), moved_all, [self.wire]))
            return timing

        yield f"Archive {what}", median_of(1 if self.bench.quick else 5, attempt)
        yield f"Undo that, for {what}", sorted(undos[1:], key=lambda timing: timing.ms)[(len(undos) - 1) // 2]


def _is_triage(answer, unread):
    return refs(answer.text) == unread and all(row["preview"] for row in answer.data["messages"])


def _is_invoice(answer):
    return [(row["folder"], row["matches"][0]["name"]) for row in answer.data["messages"]] == [("Archive", "scan.pdf")]


def _is_thread(answer):
    turns = [[turn for turn in range(5) if f"This is turn {turn}." in text] for text in answer.texts]
    return turns == [[0], [1], [2], [3], [4]]


def _is_reply_to_all(answer):
    return len(answer.data["recipients"]) == 2 and "carla@example.org" in answer.data["recipients"]
