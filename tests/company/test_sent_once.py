"""A send is delivered once, and its answer is true, whatever becomes of the gateway or its store at any step."""

import contextlib
import json
import resource
import signal
import sqlite3
import threading
from pathlib import Path

import pytest
from redis import Redis

from tests.company.support import STATE_KEY, at_once, in_background
from tests.servers.background import stop_group, wait_until
from tests.servers.ports import LOOPBACK, Endpoint
from tests.servers.redis import Redis as RedisServer
from tests.support.gateway import ALLOW_ALL, run_command

pytestmark = pytest.mark.servers("dovecot")

NOTE = {"to": "bob@example.org", "subject": "Note", "body": "Hello"}
KEYED = NOTE | {"idempotency_key": "a"}
BEFORE_THE_DOT = (b"^AUTH", b"^MAIL", b"^RCPT", b"^DATA")
DOT, FILING = rb"(^|\n)\.\r\n", b"APPEND"
UNKNOWN = "SEND_OUTCOME_UNKNOWN"


def outcome(result):
    return result.code or ("duplicate" if result.data.get("duplicate") else "sent")


class EmbeddedStore:
    def __init__(self, folder):
        self.folder, self.env = folder, {"MAIL_STATE_DIR": folder}

    @contextlib.contextmanager
    def stalled(self, server):
        with contextlib.closing(sqlite3.connect(self.folder / "state.sqlite3", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextlib.contextmanager
    def failed(self, server):
        """No file can be written, as on a full disk."""
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)

    @contextlib.contextmanager
    def restarted(self, server):
        self.folder.rename(self.folder.with_name("lost"))
        yield


class RedisStore:
    def __init__(self, redis):
        self.redis, self.env = redis, {"MAIL_STATE_URL": redis.url, "MAIL_STATE_KEY": STATE_KEY}

    def through(self, wire):
        return self.env | {"MAIL_STATE_URL": f"redis://{LOOPBACK}:{wire.endpoint.port}"}

    @contextlib.contextmanager
    def stalled(self, server):
        self.redis.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.redis.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def failed(self, server):
        with Redis.from_url(self.redis.url) as admin:
            admin.config_set("min-replicas-to-write", 1)
            yield
            admin.config_set("min-replicas-to-write", 0)

    @contextlib.contextmanager
    def restarted(self, server):
        """It comes back empty."""
        stop_group(self.redis.process)
        yield
        self.redis.launch(self.redis.process.args, self.redis.port)


@pytest.fixture(scope="module")
def embedded_store(tmp_path_factory):
    return EmbeddedStore(tmp_path_factory.mktemp("embedded") / "state")


@pytest.fixture
def redis_store(shared):
    return RedisStore(shared(RedisServer))


@pytest.fixture(params=["embedded_store", "redis_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def running_on(gateway, new_user):
    """running_on(store) is a gateway that all tests of that store share; with `second`, another. It is able to send."""

    def running(store, second=False):
        server = gateway(*ALLOW_ALL, *(("--log-format", "json") if second else ()), env=store.env)
        assert when_back(server.client(new_user()), NOTE) == "sent"
        return server

    return running


class HeldSends:
    """A send with a key and one without at each step, each by a user of its own, all held there until `release`."""

    def __init__(self, server, new_user, relay, imap, smtp):
        self._go = threading.Event()
        self.cases, self._answers, holds = [], [], []
        for step in (*BEFORE_THE_DOT, DOT, FILING):
            for arguments in (NOTE, KEYED):
                user, wire = new_user(), relay(imap if step == FILING else smtp)
                holds.append(wire.inject(step, self._go))
                client = server.client(user.via(imap=wire) if step == FILING else user.via(smtp=wire))
                self.cases.append((step, user, arguments))
                self._answers.append(in_background(client.call, "send", **arguments))
        try:
            wait_until(lambda: all(hold.fired for hold in holds), 40)
        except TimeoutError:
            self._go.set()
            raise

    def release(self):
        """The outcomes by step; "no answer" from a gateway that was killed."""
        self._go.set()
        return self._by_step("no answer" if each.exception() else outcome(each.result()) for each in self._answers)

    def repeat(self, server):
        return self._by_step(at_once(lambda case: when_back(server.client(case[1]), case[2]), self.cases))

    def deliveries(self):
        return self._by_step(len(user.deliveries) for _, user, _ in self.cases)

    def _by_step(self, values):
        found = {}
        for (step, _, _), value in zip(self.cases, values, strict=True):
            found.setdefault(step, set()).add(value)
        return found


def until_not(code, client, arguments):
    """The outcome of a send, repeated for as long as it fails with this code."""
    return wait_until(lambda: (answer := outcome(client.call("send", **arguments))) != code and answer, 30)


def when_back(client, arguments):
    return until_not("SERVER_BUSY", client, arguments)


def expected(before_the_dot, dot, filing):
    return {step: {before_the_dot} for step in BEFORE_THE_DOT} | {DOT: {dot}, FILING: {filing}}


@pytest.fixture
def hold_sends(new_user, relay, imap, smtp):
    return lambda server: HeldSends(server, new_user, relay, imap, smtp)


def test_a_kill_at_each_step(store, start_gateway, running_on, hold_sends, tmp_path):
    audit = tmp_path / "audit.jsonl"
    server = start_gateway(*ALLOW_ALL, "--audit-log", audit, env=store.env)
    sends = hold_sends(server)
    server.process.kill()
    server.process.wait()
    assert sends.release() == expected("no answer", "no answer", "no answer")
    wait_until(lambda: sends.deliveries() == expected(0, 1, 1))

    lines = {line["user"]: line for line in map(json.loads, audit.read_text().splitlines())}
    for _, user, _ in sends.cases:
        for delivery in user.deliveries:
            assert lines[user.address]["outcome"] == "sending"
            assert lines[user.address]["message_id"] == delivery.message["Message-ID"]
            assert lines[user.address]["recipients"] == delivery.recipients

    assert sends.repeat(running_on(store)) == expected("sent", UNKNOWN, "duplicate")
    assert sends.deliveries() == expected(1, 1, 1)


@pytest.mark.parametrize("fault", ["stalled", "failed", "restarted"])
def test_a_fault_of_the_store_at_each_step(store, fault, running_on, hold_sends):
    server = running_on(store)
    sends = hold_sends(server)
    with getattr(store, fault)(server):
        first = sends.release()
    if fault == "restarted" and isinstance(store, EmbeddedStore):  # it makes itself anew
        assert first == expected("sent", "sent", "sent")
        assert sends.repeat(server) == expected("duplicate", "duplicate", "duplicate")
    else:
        assert first == expected("SERVER_BUSY", "sent", "sent")
        assert sends.deliveries() == expected(0, 1, 1)
        # After a stall, another process must learn the truth from the store alone.
        repeater = running_on(store, second=True) if fault == "stalled" else server
        assert sends.repeat(repeater) == expected("sent", "duplicate", "duplicate")
    assert sends.deliveries() == expected(1, 1, 1)


def test_no_deadline_stops_an_upload_and_no_repeat_joins_it(gateway, user, relay, smtp):
    server, wire, go = gateway(*ALLOW_ALL, "--call-timeout", "3"), relay(smtp), threading.Event()
    wire.inject(b"^DATA", go)
    client = server.client(user.via(smtp=wire))
    try:
        # On a busy machine the deadline may come before DATA.
        first = wait_until(lambda: (result := client.call("send", **KEYED)).code != "TIMEOUT" and result, 30)
        assert first.code == UNKNOWN and "still being uploaded" in first.text
        repeats = at_once(
            lambda arguments: until_not("TIMEOUT", client, arguments), (KEYED, NOTE, KEYED | {"body": "?"})
        )
        assert repeats == [UNKNOWN, UNKNOWN, "INVALID_ARGUMENT"]
        assert wire.sent.count(b"DATA\r\n") == 1 and not user.deliveries
    finally:
        go.set()
    wait_until(lambda: user.uids("Sent"))
    assert until_not("TIMEOUT", client, KEYED) == "duplicate" and len(user.deliveries) == 1


def test_a_mark_whose_answer_is_lost_is_taken_back(start_gateway, redis_store, running_on, relay, user):
    wire = relay(Endpoint(redis_store.redis.port, "plain"))
    lost = wire.cut(b"2 begun", after=True)
    cut_off, other = start_gateway(*ALLOW_ALL, env=redis_store.through(wire)), running_on(redis_store)
    assert cut_off.client(user).call("send", **NOTE).code == "SERVER_BUSY" and lost.fired
    wait_until(lambda: "The state store is back" in cut_off.log)
    assert outcome(other.client(user).call("send", **NOTE)) == "sent" and len(user.deliveries) == 1


def test_a_mark_that_lands_late_does_nothing_though_its_gateway_is_gone(
    start_gateway, redis_store, running_on, relay, user
):
    redis = redis_store.redis

    def pause():
        redis.process.send_signal(signal.SIGSTOP)
        yield b""

    wire = relay(Endpoint(redis.port, "plain"))
    wire.inject(b"2 begun", pause())
    doomed = start_gateway(*ALLOW_ALL, env=redis_store.through(wire))
    try:
        assert doomed.client(user).call("send", **NOTE).code == "SERVER_BUSY"
        doomed.process.kill()
        doomed.process.wait()
    finally:
        redis.process.send_signal(signal.SIGCONT)
    other = running_on(redis_store)
    assert outcome(other.client(user).call("send", **NOTE)) == "sent" and len(user.deliveries) == 1


def test_stdio_processes_share_the_default_folder_which_tests_no_password(stdio, user, tmp_path):
    env = user.env | {"HOME": tmp_path, "MAIL_SENDS_PER_HOUR": "2", "MAIL_CALLS_PER_MINUTE": "100"}
    clients = at_once(lambda _: stdio(*ALLOW_ALL, "--no-sent-copy", env=env), range(2))
    assert sorted(at_once(lambda client: outcome(client.call("send", **KEYED)), clients)) == ["duplicate", "sent"]
    codes = [client.call("send", **NOTE | {"body": str(number)}).code for number, client in enumerate(clients)]
    assert codes == [None, "RATE_LIMIT_EXCEEDED"] and len(user.deliveries) == 2
    assert [client.call("search").code for client in clients] == [None, None]

    [file] = tmp_path.rglob("state.sqlite3")
    kept = b"".join(path.read_bytes() for path in file.parent.iterdir())
    assert not any(word.encode() in kept for word in (user.password, user.address, "bob@", "Note", "Hello"))
    # Had the folder's key made the password's hash, both processes would have written the same one.
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM entries WHERE section = 'proven'").fetchone() == (4,)


def test_a_locked_database_stops_neither_start_up_nor_reading(stdio, user, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite3")) as other:
        other.execute("BEGIN EXCLUSIVE")
        client = stdio(*ALLOW_ALL, "--state-dir", tmp_path, env=user.env)
        assert client.tools() and "state store" not in client.log
        assert client.call("search").code is None
        assert "locked" in client.call("send", **NOTE).text
    assert when_back(client, NOTE) == "sent"


def test_without_a_folder_to_write_reading_goes_on_and_send_says_what_to_fix(
    start_gateway, gateway_env, user, tmp_path
):
    (obstacle := tmp_path / "a file").touch()
    flags = ("--state-dir", obstacle / "state")
    server = start_gateway(*ALLOW_ALL, *flags, "--drafts-per-hour", "5")
    client = server.client(user)
    assert [client.call("search").code, client.call("draft", **NOTE).code] == [None, None]
    refusal = client.call("send", **NOTE)
    assert refusal.code == "SERVER_BUSY" and "--state-dir" in refusal.text and not user.deliveries
    assert str(tmp_path) not in refusal.text
    doctor = run_command("doctor", *flags, env=gateway_env)
    assert doctor.returncode == 1 and "cannot be written" in " ".join(doctor.stdout.split())

    obstacle.unlink()
    assert when_back(client, NOTE) == "sent"
    server.stop()
    assert outcome(start_gateway(*ALLOW_ALL, *flags).client(user).call("send", **NOTE)) == "duplicate"


def test_what_1_0_0_wrote_still_stops_a_repeat(redis_store, running_on, new_user):
    """The file holds four sends, their results, and what release 1.0.0 then had in Redis and in Sent."""
    old = json.loads(Path(__file__).with_name("ledger-1.0.0.json").read_text())
    user = new_user(old["user"])
    client = running_on(redis_store).client(user)
    keyed = old["sends"][0]
    with Redis.from_url(redis_store.redis.url) as store:
        store.mset(old["redis"])
        results = at_once(lambda send: client.call("send", **send["arguments"]), old["sends"])
        assert [result.code or result.data for result in results] == [
            send["result"] if send["result"] == UNKNOWN else send["result"] | {"duplicate": True}
            for send in old["sends"]
        ]
        assert client.call("send", **keyed["arguments"] | {"body": "Other"}).code == "INVALID_ARGUMENT"
        store.flushdb()
    user.append(old["sent_copy"].encode(), "Sent")
    again = client.call("send", **keyed["arguments"]).data
    assert (again["duplicate"], again["message_id"]) == (True, keyed["result"]["message_id"])
    for change in ({"subject": "Other"}, {"bcc": "dee@example.org"}):
        assert client.call("send", **keyed["arguments"] | change).code == "INVALID_ARGUMENT"
    assert not user.deliveries
