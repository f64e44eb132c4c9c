"""The memory budget: its queue, and through the command, request bodies and large mail."""

import asyncio
import base64
import contextlib
import json
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.arguments import ValueCounter
from gateway.errors import GatewayError
from gateway.memory import MOST_WAITING, Share
from gateway.settings.model import MEGABYTE
from tests.benchmarks.timing import side_by_side
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

on_dovecot = pytest.mark.servers("dovecot")


async def asked(share, owner, megabytes, reservation=None):
    """A reservation, and the task that waits for it to grow."""
    reservation = reservation or share.reservation(owner)
    task = asyncio.create_task(reservation.add(megabytes * MEGABYTE))
    await asyncio.sleep(0)
    return reservation, task


def test_large_calls_take_turns_and_smaller_ones_pass_them():
    async def scenario():
        share = Share(160 * MEGABYTE, 60)
        first, second, third = [await asked(share, owner, 100) for owner in "abc"]
        middling, small = await asked(share, "d", 8), await asked(share, "e", 1)
        assert [task.done() for _, task in (first, second, third, middling, small)] == [True, False, False, True, True]
        first[0].close()
        await second[1]
        assert not third[1].done()
        third[1].cancel()
        for reservation, _ in (second, middling, small):
            reservation.close()
        assert share.reserved == 0

    asyncio.run(scenario())


def test_a_long_wait_and_a_long_queue_end_in_server_busy():
    async def scenario():
        share = Share(160 * MEGABYTE, 0.05)
        await asked(share, "first", 140)
        tasks = [
            asyncio.create_task(share.reservation(number).add(50 * MEGABYTE)) for number in range(MOST_WAITING + 8)
        ]
        await asyncio.sleep(0)
        assert sum(task.done() for task in tasks) == 8
        errors = await asyncio.gather(*tasks, return_exceptions=True)
        assert {error.code for error in errors} == {"SERVER_BUSY"} and share.reserved == 140 * MEGABYTE

    asyncio.run(scenario())


def test_calls_that_all_need_more_finish_one_after_another():
    async def call(share, owner):
        with share.reservation(owner) as reservation:
            for megabytes in (40, 500):
                await reservation.add(megabytes * MEGABYTE)
                await asyncio.sleep(0)
            return share.reserved // MEGABYTE

    async def scenario():
        share = Share(160 * MEGABYTE, 5)
        await asked(share, "a slow download", 5)
        return await asyncio.gather(*(call(share, owner) for owner in range(6)))

    assert max(asyncio.run(scenario())) <= 160 + 500


def test_what_was_reserved_ahead_is_not_waited_for_again():
    async def scenario():
        share = Share(160 * MEGABYTE, 0)
        for owner in "ab":
            await (reservation := share.reservation(owner)).add(50 * MEGABYTE, ahead=20 * MEGABYTE)
        await reservation.add(20 * MEGABYTE)
        assert share.reserved == 140 * MEGABYTE
        with pytest.raises(GatewayError, match="SERVER_BUSY"):
            await reservation.add(MEGABYTE)

    asyncio.run(scenario())


def test_one_mailbox_leaves_room_for_the_others():
    async def scenario():
        share = Share(160 * MEGABYTE, 60)
        own = [await asked(share, "eve", 40) for _ in range(3)]
        assert [task.done() for _, task in (*own, await asked(share, "ann", 40))] == [True, True, False, True]
        with pytest.raises(GatewayError, match="SERVER_BUSY"):
            for _ in range(100):
                await share.reservation("eve").add(MEGABYTE)
        await share.reservation("ann").add(MEGABYTE)

    asyncio.run(scenario())


@given(st.lists(st.text('\\",[{a', max_size=8), min_size=1, max_size=30), st.integers(1, 9))
def test_values_are_counted_outside_strings_however_the_body_is_cut(texts, length):
    body, counter = json.dumps(texts).encode(), ValueCounter()
    for start in range(0, len(body), length):
        counter.add(body[start : start + length])
    assert len(texts) <= counter.count <= len(texts) * 1.5


@on_dovecot
def test_a_large_or_wide_body_needs_an_accepted_login(connect, new_user):
    large, wide = {"_meta": {"padding": "x" * 100_000}}, {"_meta": {"padding": [0] * 2000}}
    user = new_user()
    client = connect(user)
    nobody = client.with_headers(dict.fromkeys(client.headers))
    assert nobody.request("ping").code is None
    for stranger in (nobody, client.with_headers({"X-Mail-Password": "wrong"})):
        assert [stranger.request("ping", params).status for params in (large, wide)] == [401, 401]
    before = user.login_attempts
    assert [client.request("ping", params).code for params in (large, wide)] == [None, None]
    assert user.login_attempts == before + 1


@on_dovecot
@pytest.mark.parametrize("imap_is", ["well", "silent", "turned off"])
def test_a_large_send_may_be_the_very_first_call(imap_is, gateway, user, relay, imap, scripted):
    server, route = gateway(*ALLOW_ALL), user
    if imap_is == "silent":
        server, wire = gateway(*ALLOW_ALL, "--call-timeout", "12"), relay(imap)
        wire.stall(b"AUTHENTICATE|LOGIN")
        route = user.via(imap=wire)
    elif imap_is == "turned off":
        route = user.via(imap=scripted({"^(AUTHENTICATE|LOGIN)": ["$tag NO [PRIVACYREQUIRED] IMAP is disabled"]}))
    file = {"name": "a.bin", "base64": base64.b64encode(bytes(200_000)).decode()}
    assert server.client(route).call("send", to="bob@example.org", body="Here", attachments=[file]).code is None
    assert len(user.deliveries) == 1


@on_dovecot
def test_nobody_may_send_very_many_values(client):
    refused = client.call("search", **{f"a{number}": 0 for number in range(30_000)})
    assert refused.status == 413 and "20,000 values" in refused.text
    assert "too many items" in client.call("draft", to=json.dumps([[]] * 30_000)).text
    table = {"name": "a.csv", "text": '"1",[2],{3}\n' * 30_000}
    assert client.call("draft", to="bob@example.org", body="Figures", attachments=[table]).code is None


@on_dovecot
def test_stalled_uploads_hold_up_no_large_send(client, new_user, connect, user):
    file = {"name": "a.bin", "base64": base64.b64encode(bytes(3_000_000)).decode()}
    with contextlib.ExitStack() as stalled:
        for headers in [{}] * 8 + [connect(new_user()).headers] * 8:
            lines = [f"{name}: {value}\r\n" for name, value in (headers | {"Content-Length": 25_000_000}).items()]
            head = f"POST /mcp HTTP/1.1\r\nHost: {LOOPBACK}\r\n{''.join(lines)}\r\n"
            upload = stalled.enter_context(socket.create_connection((LOOPBACK, client.port)))
            upload.sendall(head.encode() + b'{"a": "' + b"x" * 1_500_000)
        assert client.call("send", to="bob@example.org", subject="Large", body="Here", attachments=[file]).code is None
    assert len(user.deliveries) == 1


@on_dovecot
def test_large_forwards_stay_within_the_budget_and_give_their_memory_back(start_gateway, new_user):
    gateway = start_gateway(*ALLOW_ALL, "--memory-mb", "128", "--call-timeout", "300")
    mail = message(attachments=[("a.bin", random.Random(1).randbytes(6_000_000))])
    forwards = [(gateway.client(user := new_user()), user.append(mail)) for _ in range(8)]

    def forward(client, uid):
        return client.call("draft", forward=uid, to="bob@example.org", body="See below").code

    def megabytes(field):
        status = Path(f"/proc/{gateway.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    assert forward(gateway.client(user), user.append(message())) is None  # loads the libraries
    idle = megabytes("VmRSS")
    codes = side_by_side(lambda each: forward(*each), forwards)
    assert codes == [None] * 8
    assert megabytes("VmHWM") < idle + 128
    wait_until(lambda: megabytes("VmRSS") < idle + 15)


@on_dovecot
def test_calls_that_queue_for_memory_leave_the_sessions_to_others(start_gateway, new_user, relay, imap, tmp_path):
    """The gateway is given two sessions for the server: one for a stalled forward, and one for all the rest."""
    (tmp_path / "sitecustomize.py").write_text(
        "from gateway.sessions import pool\n"
        "Slots = pool.Slots\n"
        "pool.Slots = lambda limit, **more: Slots(2 if limit == 100 else limit, **more)"
    )
    flags = (*ALLOW_ALL, "--memory-mb", "128", "--call-timeout", "300")
    gateway, wire = start_gateway(*flags, env={"PYTHONPATH": str(tmp_path)}), relay(imap)
    mail = message(attachments=[("a.bin", bytes(6_000_000))])
    *forwards, (bystander, _) = [
        (gateway.client(user.via(imap=wire)), user.append(mail)) for user in [new_user() for _ in range(5)]
    ]
    wire.inject(rb"BODY.PEEK\[2\]", go_on := threading.Event())
    with ThreadPoolExecutor(4) as threads:
        drafts = [threads.submit(client.call, "draft", forward=uid, to="bob@example.org") for client, uid in forwards]
        try:
            wait_until(lambda: wire.sent.count(b"BODYSTRUCTURE") == 4)
            assert bystander.call("search").code is None and not any(draft.done() for draft in drafts)
        finally:
            go_on.set()
    assert [draft.result().code for draft in drafts] == [None] * 4
