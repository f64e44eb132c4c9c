"""Every tool, with the IMAP server failing in every way at every step of the conversation."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers.background import wait_until
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

WRITE = {"in_reply_to": 1, "body": "Yes."}
CALLS = {
    "list_folders": {},
    "search": {"folder": "*", "preview": 50},
    "read_message": {"uid": 1, "thread": True},
    "read_attachment": {"uid": 1, "index": 0},
    "draft": WRITE,
    "send": WRITE,
    "organize": {"action": "archive", "uids": [1]},
    "delete": {"uids": [1]},
}
READS = list(CALLS)[:4]
# Each fault, and its code where no retry or delivery hides it.
FAULTS = {
    "drop": (lambda wire, step: wire.cut(step), "CONNECTION_FAILED"),
    "bye": (lambda wire, step: wire.stall(step, say=b"* BYE Going down\r\n"), "CONNECTION_FAILED"),
    "garbage": (lambda wire, step: wire.stall(step, say=b"\x00\xff<html>\r\n"), "CONNECTION_FAILED"),
    "endless": (lambda wire, step: wire.stall(step, say=itertools.repeat(b"* OK " * 50_000)), "TOO_LARGE"),
    "stall": (lambda wire, step: wire.stall(step), "TIMEOUT"),
}


@pytest.mark.parametrize("tool", CALLS)
def test_each_fault_at_each_step(gateway, new_user, relay, imap, tool):
    gateway = gateway(*ALLOW_ALL, "--call-timeout", "3", "--log-level", "debug")
    process = psutil.Process(gateway.process.pid)

    def prepare():
        user, wire = new_user(), relay(imap, delay=0.01)
        user.append(message(attachments=[("a.txt", "words " * 20_000)]))
        arguments = CALLS[tool] | {"uidvalidity": user.uidvalidity()} if "uids" in CALLS[tool] else CALLS[tool]
        return user, wire, lambda: gateway.client(user.via(imap=wire)).call(tool, **arguments)

    def steps_of_a_good_call():
        _, wire, call = prepare()
        assert call().code is None
        wait_until(lambda: wire.open_connections == 0)
        # A step is the greeting, or the first command of each write, known by the number in its tag.
        firsts = (re.search(rb"(?m)^[A-P]+(\d+) (?!ID|LOGOUT)", write) for write in wire.writes)
        return [0, *(rb"(?m)^[A-P]+%b " % first[1] for first in firsts if first)]

    def sockets():
        return [each for each in process.net_connections() if each.raddr and each.laddr.port != gateway.port]

    cases = [(step, fault, *prepare()) for step in steps_of_a_good_call() for fault in FAULTS]
    planned = [FAULTS[fault][0](wire, step) for step, fault, _, wire, _ in cases]
    with ThreadPoolExecutor(len(cases)) as stalled, ThreadPoolExecutor(4) as others:
        results = [(stalled if fault == "stall" else others).submit(call) for _, fault, _, _, call in cases]

    for (step, fault, user, wire, _), future, plan in zip(cases, results, planned, strict=True):
        result = future.result()
        where = f"{fault} at step {step}: {result}"
        assert plan.fired, where
        if tool in READS and fault in ("drop", "bye"):
            assert (result.code, wire.connections) == (None, 2), where
        elif user.deliveries:
            assert (result.data["sent"], len(user.deliveries)) == (True, 1), where
        else:
            assert (result.code, wire.connections) == (FAULTS[fault][1], 1), where
        assert user.password not in result.body + gateway.log
        if user.deliveries:  # the gateway is still trying to file its copy
            wire.drop_connections()
    wait_until(lambda: not sockets())
    assert '"error"' not in gateway.log
