"""Every tool, argument and link: on one plain setup, with each thing about it changed in turn, and with all changed.

Each figure is one call after one warm-up: enough to see what is out of line with its round trips and bytes.
"""

import dataclasses

from tests.benchmarks.actions import Actions
from tests.benchmarks.file_actions import FileActions
from tests.benchmarks.mail import OWNER, Mailbox
from tests.benchmarks.query_actions import QueryActions
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer, cpu_seconds, over_family, timed
from tests.servers.dovecot import EXTENSIONS
from tests.signin.support import App, bearer

TABLE = "Time, round trips and bytes. Plain: HTTP, TLS, all extensions, 10,000 messages, 5 folders"
CPU = "The gateway's CPU with its workers, ms"
# With neither MOVE nor UIDPLUS, these can't be done without risk to other mail, and the gateway says so.
NEED_EXTENSIONS = ("organize: move", "organize: archive", "organize: trash", "organize: undo", "delete")


@dataclasses.dataclass(frozen=True)
class Setup:
    stdio: bool = False
    signed_in: bool = False
    security: str = "tls"
    bare: bool = False
    messages: int = 10_000
    folders: int = 5
    file_scale: int = 1


SETUPS = {
    "Plain": Setup(),
    "stdio": Setup(stdio=True),
    "Signed in": Setup(signed_in=True),
    "STARTTLS": Setup(security="starttls"),
    "No extensions": Setup(bare=True),
    "100 messages": Setup(messages=100),
    "100,000 messages": Setup(messages=100_000),
    "500 folders": Setup(folders=500),
    "Files ten times the size": Setup(file_scale=10),
    "All the harder ones": Setup(stdio=True, security="starttls", bare=True, messages=100_000, folders=500),
}


def run(bench):
    report = Report()
    for column, setup in SETUPS.items():
        print(f"Timing: {column}", flush=True)
        if bench.quick:
            setup = dataclasses.replace(setup, messages=100, folders=min(setup.folders, 10))
        for action, outcome, cpu in _time_actions(bench, setup):
            if isinstance(outcome, WrongAnswer):
                refused = setup.bare and action.startswith(NEED_EXTENSIONS) and str(outcome).startswith("NOT_ALLOWED")
                if not refused:
                    report.failures.append(f"{action} ({column}): {outcome}")
                outcome = "refused" if refused else "FAILED"
            report.add(TABLE, action, column, outcome)
            report.add(CPU, action, column, cpu)
    return report


def _time_actions(bench, setup):
    imap = bench.dovecot(hide=EXTENSIONS, special_use=False) if setup.bare else bench.imap
    wires = [bench.relay(getattr(server, setup.security)) for server in (imap, bench.smtp)]
    mailbox = Mailbox(setup.messages, setup.folders)
    user = bench.user(mailbox, imap).via(*wires)
    gateway, client = _serve(bench, setup, user)

    def attempt(prepare):
        tool, arguments, check = prepare()
        ask = client.http if tool in ("GET", "PUT") else client.call
        before = over_family(gateway, cpu_seconds)
        timing = timed(lambda: ask(tool, **arguments), check, wires)
        return timing, round((over_family(gateway, cpu_seconds) - before) * 1000)

    for actions in _actions(setup, user, mailbox, client):
        for action, prepare in actions.items():
            try:
                if not bench.quick:
                    attempt(prepare)
                yield action, *attempt(prepare)
            except WrongAnswer as wrong:
                yield action, wrong, ""
    gateway.stop()


def _serve(bench, setup, user):
    # A slow search is to be measured whole, not stopped at its share of the deadline.
    flags = ("--from-allow", f"{user.address},{OWNER}", "--call-timeout", "300")
    if setup.stdio:
        gateway = bench.stdio(user, *flags)
        return gateway, gateway
    gateway = bench.gateway(user, *flags, "--file-links", *(("--sign-in", "password") if setup.signed_in else ()))
    return gateway, bearer(gateway, App(gateway).sign_in(user)) if setup.signed_in else gateway.client(user)


def _actions(setup, user, mailbox, client):
    """Groups of actions. Each is made only when those before it have run, since it may add mail."""
    if setup.file_scale == 1:
        queries = QueryActions(user, mailbox, client)
        yield queries.reading()
        yield Actions(user, mailbox).all()
        yield queries.changing()
    files = FileActions(user, client, setup.file_scale)
    yield files.reading()
    if not setup.stdio:
        yield files.links()
