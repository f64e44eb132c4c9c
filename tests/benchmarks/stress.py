"""Sign-ins, links, waits, bulk moves, sends and slow files at once, while processes are killed and the store fails.

It judges outcomes, not times. A job may fail only as the fault explains, and must work again afterwards. At the end the
mailboxes, the processes and the logs are checked, and the gateway is stopped with a wait and a download running.
"""

import contextlib
import http.client
import itertools
import json
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil

from tests.benchmarks.report import Report
from tests.benchmarks.stress_staff import (
    FILE,
    Bystander,
    Download,
    Failed,
    Organize,
    Send,
    SignIn,
    SlowFile,
    Upload,
    Wait,
    require,
)
from tests.benchmarks.timing import WrongAnswer, megabytes, over_family
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.redis import Redis
from tests.servers.relay import Relay
from tests.support.gateway import ALLOW_ALL, NO_RATES, Gateway
from tests.workers.support import fork_servers, living_workers
from tests.writing.test_file_links import fetch

STAFF = (SignIn, Download, Upload, Wait, Organize, Send, SlowFile, Bystander)
PATIENCE = 90
OUTAGE_SECONDS = 3  # longer than the gateway waits for its store
NO_ANSWER = "no answer"
# How a job may fail during each kind of fault.
STOPPED = {NO_ANSWER}
KILLED = {NO_ANSWER, "SEND_OUTCOME_UNKNOWN", "SERVER_BUSY"}
NO_WORKER = {"INTERNAL"}
NO_STORE = {503, "SERVER_BUSY", "no link"}


def run(bench):
    report = Report()
    for kind in (Replicas, Workers):
        with kind(bench) as site:
            try:
                _stress(bench, site, report)
            except WrongAnswer as wrong:
                report.failures.append(f"{site.name}: {wrong}")
    return report


class Site(contextlib.ExitStack):
    """A deployment. Each of its `faults` is a method that breaks something and mends what an admin would."""

    def __init__(self, bench, ports, *flags, env):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.wire = self.enter_context(Relay(bench.imap.plain, tls=bench.ca.server_context, delay=0.01))
        self._flags = (*flags, "--sign-in", "password", "--file-links", "--audit-log", self.folder / "audit")
        self._flags += ("--public-url", f"http://{LOOPBACK}:{ports[0]}", "--state-dir", self.folder)
        self._env = (
            NO_RATES
            | {"MAIL_CA_FILE": bench.ca.file}
            | self.wire.endpoint.env("imap")
            | bench.smtp.endpoint.env("smtp")
            | env
        )
        self.started, self.seen = [], set()
        self.replicas = [self.start(port) for port in ports]

    def start(self, port):
        self.started.append(self.enter_context(Gateway(*ALLOW_ALL, *self._flags, env=self._env, port=port)))
        wait_until(lambda: self.started[-1].client().http("GET", "/ready").status == 200, PATIENCE)
        return self.started[-1]

    def family(self):
        """The living processes. They are remembered in `seen`, where any that outlives the gateway will be found."""
        parents = [psutil.Process(replica.process.pid) for replica in self.replicas]
        family = [process for parent in parents for process in (parent, *parent.children(recursive=True))]
        self.seen.update(family)
        return family

    def restart(self, number):
        """End the last replica with this signal, and start it again once all its processes have gone."""
        old = self.replicas[-1]
        family = psutil.Process(old.process.pid).children(recursive=True)
        old.process.send_signal(number)
        code = old.process.wait(PATIENCE)
        require(number == signal.SIGKILL or code == 0, f"SIGTERM ended a replica with {code}.")
        _await_end(family)
        self.replicas[-1] = self.start(old.port)

    def signal_parser(self, number):
        for worker in wait_until(lambda: living_workers(self.server()), PATIENCE):
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.send_signal(number)

    def signal_fork_server(self, number):
        wait_until(lambda: fork_servers(self.server()), PATIENCE)[0].send_signal(number)


class Replicas(Site):
    name = "Two replicas with Redis"

    def __init__(self, bench):
        self.redis = bench.enter_context(Redis(durable=True))
        env = {"MAIL_STATE_URL": self.redis.url, "MAIL_STATE_KEY": "only-for-the-benchmark"}
        super().__init__(bench, [free_port(), free_port()], env=env)
        self.faults = {
            "SIGKILL of parsing workers": (lambda: self.signal_parser(signal.SIGKILL), NO_WORKER),
            "SIGKILL of the fork server": (lambda: self.signal_fork_server(signal.SIGKILL), NO_WORKER),
            "Redis stalls": (self.stall_store, NO_STORE),
            "Redis is killed and restarted": (self.restart_store, NO_STORE),
            "SIGTERM of a replica": (lambda: self.restart(signal.SIGTERM), STOPPED),
            "SIGKILL of a replica": (lambda: self.restart(signal.SIGKILL), KILLED),
        }

    def server(self):
        return self.replicas[-1].process.pid

    def stall_store(self):
        self.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(OUTAGE_SECONDS)
        self.redis.process.send_signal(signal.SIGCONT)

    def restart_store(self):
        self.redis.process.kill()
        time.sleep(1)
        self.redis.start()


class Workers(Site):
    name = "--workers 2 with SQLite"

    def __init__(self, bench):
        super().__init__(bench, [free_port()], "--workers", "2", env={})
        self.faults = {
            "SIGKILL of the supervisor": (lambda: self.restart(signal.SIGKILL), STOPPED),
            "SIGTERM of parsing workers": (lambda: self.signal_parser(signal.SIGTERM), NO_WORKER),
            "SIGTERM of the fork server": (lambda: self.signal_fork_server(signal.SIGTERM), NO_WORKER),
            "SQLite is locked": (self.lock_store, NO_STORE),
            "SIGTERM of a server process": (lambda: self.replace_server(signal.SIGTERM), STOPPED),
            "SIGKILL of a server process": (lambda: self.replace_server(signal.SIGKILL), KILLED),
        }

    def server(self):
        return wait_until(self._ready, PATIENCE)[-1]

    def replace_server(self, number):
        """The supervisor must start another by itself."""
        before, server = len(self._ready()), psutil.Process(self.server())
        family = [server, *server.children(recursive=True)]
        server.send_signal(number)
        _await_end(family)
        wait_until(lambda: len(self._ready()) > before, PATIENCE)

    def lock_store(self):
        with contextlib.closing(sqlite3.connect(self.folder / "state.sqlite3", 10, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            time.sleep(OUTAGE_SECONDS)

    def _ready(self):
        return [line["pid"] for line in _lines(self.replicas[0].log) if line["message"] == "Worker ready"]


class Shift:
    """Keeps one person at work in a thread. `outcomes` gets None for each job that worked, else why it did not."""

    def __init__(self, person, site):
        self.person, self.name, self.outcomes = person, type(person).__name__, []
        self._site, self._over = site, threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def end(self):
        self._over.set()

    def join(self):
        self._thread.join()

    def _work(self):
        for turn in itertools.count():
            # The last replica is the one that is killed. The bystander keeps away from it, and the slow file to it.
            first = {Bystander: 0, SlowFile: -1}.get(type(self.person), turn)
            replicas = self._site.replicas
            try:
                self.person.work(replicas[first % len(replicas)], replicas[(first + 1) % len(replicas)])
                self.outcomes.append(None)
            except Failed as failure:
                self.outcomes.append(failure.args)
            except (ConnectionError, http.client.HTTPException, httpx2.NetworkError, httpx2.RemoteProtocolError):
                self.outcomes.append((NO_ANSWER, ""))
            except Exception as wrong:
                self.outcomes.append(("wrong", repr(wrong)))
            if self._over.wait(0.3):
                return


def _stress(bench, site, report):
    staff = {kind: kind(bench.user().via(imap=site.wire), site.replicas[0]) for kind in STAFF}
    shifts = [Shift(person, site) for person in staff.values()]
    for shift in shifts:
        site.callback(shift.end)
    faults = {"No fault": (lambda: None, set())} | site.faults
    for name, (fault, excused) in itertools.islice(faults.items(), 2 if bench.quick else None):
        site.family()
        outcomes = _meet(fault, shifts)
        _judge(report, site, name, outcomes, excused)
    for shift in shifts:
        shift.end()
    for shift in shifts:
        shift.join()
    for person in staff.values():
        person.check()
    _check_leftovers(site, report)
    _drain(site, report, staff[Wait], staff[Download])
    _check_logs(site, staff)


def _meet(fault, shifts):
    """Cause the fault, and wait until each quick job has worked from start to end after it. Gives what each met."""
    before = {shift: len(shift.outcomes) for shift in shifts}
    fault()
    for shift, running in [(shift, len(shift.outcomes)) for shift in shifts if shift.name != "SlowFile"]:
        try:
            wait_until(lambda shift=shift, running=running: None in shift.outcomes[running + 1 :], PATIENCE)
        except TimeoutError:
            raise WrongAnswer(f"{shift.name} did not work again: {shift.outcomes[-1:]}") from None
    return {shift.name: shift.outcomes[start:] for shift, start in before.items()}


def _judge(report, site, fault, outcomes, excused):
    for job, own in outcomes.items():
        failures = [outcome for outcome in own if outcome]
        report.add(f"{site.name}: jobs that worked, of all", fault, job, f"{len(own) - len(failures)}/{len(own)}")
        is_spared = job == "Bystander" and (isinstance(site, Replicas) or excused is NO_STORE)
        for code, words in set(failures):
            if words:
                report.add("What people were told", " ".join(words.split())[:220], "Code", str(code))
            if is_spared or code not in excused:
                report.failures.append(f"{site.name}, {fault}: {job} got {code} {words[:300]}")


def _check_leftovers(site, report):
    """At rest the gateway holds no IMAP session, and no more descriptors and memory than a few calls take."""
    try:
        wait_until(lambda: site.wire.open_sessions == 0, 30)
    except TimeoutError:
        raise WrongAnswer(f"{site.wire.open_sessions} IMAP sessions were left open.") from None
    report.at_most(f"{site.name}: most descriptors of a process", max(_descriptors(site.family())), 64)
    used = sum(over_family(replica, megabytes) for replica in site.replicas)
    report.at_most(f"{site.name}: memory at rest, all processes", used, 700, "MB")


def _descriptors(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            yield process.num_fds()


def _drain(site, report, waiter, downloader):
    """SIGTERM must end a wait early with a true answer, and let a download finish."""
    replica, go_on = site.replicas[0], threading.Event()
    mark = waiter.call(replica, "search", limit=1).data["mark"]
    url = downloader.link(replica, "read_attachment", "url", uid=downloader.uid, index=0, format="link")
    site.family()
    site.wire.reset()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(waiter.call, replica, "search", new_since=mark, wait=45)
        wait_until(lambda: b" IDLE" in site.wire.sent, PATIENCE)
        held = site.wire.inject(rb"BODY\.PEEK\[2\]", go_on)
        download = threads.submit(fetch, url)
        wait_until(lambda: held.fired, PATIENCE)
        started, drains = time.monotonic(), replica.log.count("Draining")
        for each in site.replicas:
            each.process.terminate()
        wait_until(lambda: replica.log.count("Draining") > drains, PATIENCE)
        go_on.set()
        require(download.result().data == FILE, "SIGTERM spoiled a download.")
        require("Repeat the call" in waiting.result().data.get("skipped", ""), "SIGTERM did not end a wait.")
    require(all(each.process.wait(PATIENCE) == 0 for each in site.replicas), "SIGTERM did not end in exit code 0.")
    report.at_most(f"{site.name}: SIGTERM with a wait of 45 s and a download", time.monotonic() - started, 10, "s")
    _await_end(site.seen)


def _check_logs(site, staff):
    log, audit = "".join(replica.log for replica in site.started), (site.folder / "audit").read_text()
    for person in staff.values():
        require(not any(secret in log or secret in audit for secret in person.secrets), "A log holds a secret.")
    said = Counter(line["message"] for line in _lines(log) if line["level"] == "error")
    unexplained = said.keys() - {"A worker failed", "The state store is down: sending refuses"}
    require(not unexplained, f"The log has errors that no fault explains: {unexplained}")
    outages = said["The state store is down: sending refuses"]
    require(log.count("The state store is back") == outages, "The log does not tell the end of each outage.")
    announced = {line["message_id"] for line in _lines(audit) if line["outcome"] == "sending"}
    delivered = {delivery.message["Message-ID"] for delivery in staff[Send].user.deliveries}
    require(delivered <= announced, "A mail went without an audit line.")
    tools = {line["tool"] for line in _lines(audit)}
    require(tools >= {"sign_in", "sign_out", "download", "upload", "organize"}, f"The audit log has only {tools}.")


def _lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def _await_end(processes):
    def alive():
        return [process for process in processes if _is_alive(process)]

    try:
        wait_until(lambda: not alive(), 30)
    except TimeoutError:
        raise WrongAnswer(f"Processes were left behind: {alive()}") from None


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
