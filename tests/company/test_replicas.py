"""Two replicas behind the documented nginx, and several workers behind one port."""

import signal
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
from redis import Redis

from tests.company.nginx import NAME, Nginx
from tests.company.support import REJECTED, STATE_KEY, at_once, in_background, send, with_password
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import HttpClient
from tests.support.gateway import ALLOW_ALL

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def site(own, ca, start_gateway, shared_state):
    flags = (*ALLOW_ALL, "--public-host", NAME, "--trusted-proxy", LOOPBACK, "--sends-per-hour", "6")
    replicas = [start_gateway(*flags, env=shared_state) for _ in range(2)]
    return SimpleNamespace(replicas=replicas, nginx=own(Nginx(ca, replicas)))


def subjects(*users):
    return Counter(delivery.message["Subject"] for user in users for delivery in user.deliveries)


def test_replicas_share_the_ledger_the_send_limit_and_the_guard(site, user, redis):
    client = site.nginx.client(user)
    repeats = at_once(lambda _: send(client, "Repeated").data, range(6))
    assert subjects(user) == {"Repeated": 1}
    assert len({result["message_id"] for result in repeats}) == 1
    assert sum(bool(result.get("duplicate")) for result in repeats) == 5

    codes = at_once(lambda number: send(client, f"Number {number}").code, range(12), threads=4)
    assert Counter(codes) == {None: 5, "RATE_LIMIT_EXCEEDED": 7} and len(user.deliveries) == 6

    before = user.login_attempts
    guess = lambda number: site.nginx.client(user, {"X-Mail-Password": f"guess {number}"}).call("search").code  # noqa: E731
    assert Counter(at_once(guess, range(40), threads=4)) == {REJECTED: 5, "SERVER_BUSY": 35}
    assert user.login_attempts == before + 5
    assert all('"tool": "send"' in replica.log and '"tool": "search"' in replica.log for replica in site.replicas)

    assert site.nginx.client(user, {"Host": "elsewhere.test"}).call("list_folders").status == 421
    assert "X-Mail-From is over 16 KiB" in site.nginx.client(user, {"X-Mail-From": "x" * 20_000}).call("search").text
    assert user.password not in site.nginx.logs

    with Redis.from_url(redis.url) as state:
        keys = state.keys()
        held = repr([keys, *(state.get(key) for key in keys if state.type(key) == b"string")])
        assert all(state.ttl(key) != -1 for key in keys)
    assert not any(word in held for word in (user.password, user.address, "guess", "Repeated", "Hello", "bob@"))


def test_killing_a_replica_under_load_delivers_nothing_twice(site, new_user, smtp):
    users = [new_user() for _ in range(8)]
    smtp.fail("ACCEPTED", stall=0.3, times=1000)  # the worst moment to die: delivered, and not yet known to be

    def keep_sending(user):
        """A careless client, which repeats whatever got no answer."""
        client, outcomes = site.nginx.client(user), {}
        for subject in (f"{user.address} {number}" for number in range(3)):
            while (result := send(client, subject)).status == 502:
                outcomes["repeated"] = True
            outcomes[subject] = result.code
        return outcomes

    load = in_background(at_once, keep_sending, users)
    wait_until(lambda: len(subjects(*users)) >= 8)
    site.replicas[0].process.kill()
    outcomes = {subject: code for each in load.result() for subject, code in each.items()}
    delivered = subjects(*users)
    assert outcomes.pop("repeated")
    assert set(delivered.values()) == {1}
    assert set(outcomes.values()) == {None, "SEND_OUTCOME_UNKNOWN"}
    assert {subject for subject, code in outcomes.items() if code is None} <= set(delivered)


def test_with_the_store_down_reading_goes_on_and_sending_refuses(start_gateway, shared_state, redis, user):
    server = start_gateway(*ALLOW_ALL, "--calls-per-minute", "100", env=shared_state)
    client = server.client(user)
    assert send(client, "Before").code is None
    redis.stop()
    assert client.call("search").code is None
    refusal = send(client, "During")
    assert refusal.code == "SERVER_BUSY" and "store" in refusal.text
    assert subjects(user) == {"Before": 1}
    codes = [with_password(client, f"guess {number}").call("search").code for number in range(6)]
    assert codes == [REJECTED] * 5 + ["SERVER_BUSY"]
    assert client.http("GET", "/ready").status == 200
    assert server.log.count("The state store is down") == 1


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_workers_share_limits_metrics_and_signals(request, store, start_gateway, user, smtp, tmp_path):
    env = request.getfixturevalue("shared_state") if store == "redis" else {}
    (policy := tmp_path / "policy.toml").write_text("")
    port = free_port()
    flags = ("--workers", "2", "--policy", policy, "--metrics-bind", f"{LOOPBACK}:{port}", "--calls-per-minute", "10")
    server = start_gateway(*flags, env=env)
    client = server.client(user)
    wait_until(lambda: server.log.count("Worker ready") == 2, 60)
    codes = at_once(lambda _: client.call("list_folders").code, range(30))
    assert Counter(codes) == {None: 10, "RATE_LIMIT_EXCEEDED": 20}
    metrics = HttpClient(port).http("GET", "/metrics").body
    assert 'mail_gateway_calls_total{outcome="RATE_LIMIT_EXCEEDED",tool="list_folders"} 20.0' in metrics
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert STATE_KEY not in repr([child.cmdline() for child in children])
    assert with_password(client, "wrong").call("search").code == REJECTED
    attempts = user.login_attempts
    assert set(at_once(lambda _: with_password(client, "wrong").call("search").code, range(20))) == {REJECTED}
    assert user.login_attempts == attempts

    policy.write_text('[[rule]]\nusers = "*"\ncalls_per_minute = 0\nallow_send = true\nsend_allow = "*"')
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.log.count("Reloaded") == 3)
    smtp.fail("ACCEPTED", stall=1.5)
    sending = in_background(send, client, "During shutdown")
    wait_until(lambda: user.deliveries)
    server.process.terminate()
    assert sending.result().data["sent"]
    assert server.process.wait(30) == 0
