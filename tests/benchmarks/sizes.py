"""Reading and writing bodies and attachments from 1 KB to 40 MB, with the size limits raised to let them through."""

import base64
import itertools
import re

from tests.benchmarks.actions import RECIPIENT, has, says
from tests.benchmarks.mail import LAST_WORDS, prose
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, measure
from tests.support.messages import message

SIZES = {"1 KB": 1000, "100 KB": 100_000, "1 MB": 1_000_000, "10 MB": 10_000_000, "40 MB": 40_000_000}
TABLE = "Time, round trips and bytes"
OVER_LIMIT = re.compile("TOO_LARGE|INVALID_ARGUMENT.*at most")


def run(bench):
    wires = [bench.relay(server.tls) for server in (bench.imap, bench.smtp)]
    user = bench.user().via(*wires)
    client = bench.gateway(user, "--max-message-mb", "80", "--max-attachments-mb", "45").client(user)
    report, serial = Report(), itertools.count()

    def call(tool, arguments):
        # A new subject each time, or the gateway would take a send for a repeat.
        subject = {"subject": f"Size {next(serial)}"} if tool in ("draft", "send") else {}
        bench.smtp.deliveries.clear()
        return client.call(tool, **arguments, **subject)

    for column, size in list(SIZES.items())[: 3 if bench.quick else None]:
        for action, (tool, arguments, check) in _calls(user, size).items():
            try:
                outcome = measure(bench, lambda tool=tool, given=arguments: call(tool, given), check, *wires)
            except WrongAnswer as wrong:
                outcome = "over the limit" if OVER_LIMIT.match(str(wrong)) else "FAILED"
                if outcome == "FAILED":
                    report.failures.append(f"{action} ({column}): {wrong}")
            report.add(TABLE, action, column, outcome)
    return report


def _calls(user, size):
    text = prose(size - 100)
    start = says(text[:40].partition("\n")[0])
    plain = user.append(message(body=text))
    html = user.append(message(body=None, html=f"<p>{text}</p>".replace(".\n", ".</p>\n<p>")))
    attached = user.append(message(body=LAST_WORDS, attachments=[("notes.txt", text)]))
    inline = [{"name": "notes.bin", "base64": base64.b64encode(text.encode()).decode()}]
    return {
        "Read a text body": ("read_message", {"uid": plain}, start),
        "Read an HTML body": ("read_message", {"uid": html}, start),
        "Preview that body": ("search", {"limit": 3, "preview": 150}, start),
        "Read a note with it attached": ("read_message", {"uid": attached}, says(LAST_WORDS)),
        "Read the attachment": ("read_attachment", {"uid": attached, "index": 0}, start),
        "Read its last page": (
            "read_attachment",
            {"uid": attached, "index": 0, "offset": size - 500},
            says(LAST_WORDS),
        ),
        "Draft with that body": ("draft", {"to": RECIPIENT, "body": text}, has("drafted")),
        "Send it as an attachment": ("send", {"to": RECIPIENT, "body": "Here.", "attachments": inline}, has("sent")),
        "Forward it": ("send", {"to": RECIPIENT, "body": "Here.", "forward": attached}, has("sent")),
    }
