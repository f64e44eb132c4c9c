"""Every tool and action: on one plain setup, with each thing about it changed in turn, and with all changed.

Each figure is one call after one warm-up: enough to see what is out of line with its round trips and bytes.
"""

from dataclasses import dataclass

from tests.benchmarks.actions import Actions
from tests.benchmarks.mail import Mailbox
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, median_of, timed
from tests.servers.dovecot import EXTENSIONS

TABLE = "Time, round trips and bytes. Plain: HTTP, TLS, all extensions, 10,000 messages, 5 folders"
# With neither MOVE nor UIDPLUS, these can't be done without risk to other mail, and the gateway says so.
NEED_EXTENSIONS = ("organize: move", "organize: archive", "organize: trash", "delete")


@dataclass(frozen=True)
class Setup:
    stdio: bool = False
    security: str = "tls"
    bare: bool = False
    messages: int = 10_000
    folders: int = 5


SETUPS = {
    "Plain": Setup(),
    "stdio": Setup(stdio=True),
    "STARTTLS": Setup(security="starttls"),
    "No extensions": Setup(bare=True),
    "100 messages": Setup(messages=100),
    "100,000 messages": Setup(messages=100_000),
    "500 folders": Setup(folders=500),
    "All the harder ones": Setup(stdio=True, security="starttls", bare=True, messages=100_000, folders=500),
}


def run(bench):
    report = Report()
    for column, setup in SETUPS.items():
        print(f"Timing: {column}", flush=True)
        for action, outcome in _time_actions(bench, setup):
            if isinstance(outcome, WrongAnswer):
                refused = setup.bare and action in NEED_EXTENSIONS and str(outcome).startswith("NOT_ALLOWED")
                if not refused:
                    report.failures.append(f"{action} ({column}): {outcome}")
                outcome = "refused" if refused else "FAILED"
            report.add(TABLE, action, column, outcome)
    return report


def _time_actions(bench, setup):
    imap = bench.dovecot(hide=EXTENSIONS, special_use=False) if setup.bare else bench.imap
    wires = [bench.relay(getattr(server, setup.security)) for server in (imap, bench.smtp)]
    mailbox = Mailbox(setup.messages, setup.folders)
    user = bench.user(mailbox, imap).via(*wires)
    gateway = bench.stdio(user) if setup.stdio else bench.gateway(user)
    client = gateway if setup.stdio else gateway.client(user)

    def attempt(prepare):
        tool, arguments, check = prepare()
        return timed(lambda: client.call(tool, **arguments), check, wires)

    for action, prepare in Actions(user, mailbox).all().items():
        try:
            yield action, median_of(1, lambda prepare=prepare: attempt(prepare))
        except WrongAnswer as wrong:
            yield action, wrong
    gateway.stop()
