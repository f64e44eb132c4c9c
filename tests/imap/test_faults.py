"""Every tool, file link and sign-in, with the IMAP server failing in every way at every step of the conversation."""

import http.client
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers.background import wait_until
from tests.signin.support import PASSWORD, App, fill_in, submit, text_of
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message
from tests.writing.test_composing import files
from tests.writing.test_file_links import DATA, download_link, fetch, put, upload_link

pytestmark = pytest.mark.servers("dovecot")

WRITE = {"in_reply_to": 1, "body": "Yes."}
CALLS = {
    "list_folders": ("list_folders", {}),
    "search": ("search", {"folder": "*", "preview": 50}),
    "read_message": ("read_message", {"uid": 1, "thread": True}),
    "read_attachment": ("read_attachment", {"uid": 1, "index": 0}),
    "draft": ("draft", WRITE),
    "send": ("send", WRITE),
    "organize": ("organize", {"action": "archive", "uids": [1]}),
    "delete": ("delete", {"uids": [1]}),
    "query": ("search", {"query": '"short note" from:bob has:attachment'}),
    "group_by": ("search", {"group_by": "from"}),
    "needs-reply": ("search", {"query": "is:needs-reply after:2026-01-01"}),
    "organize by query": ("organize", {"action": "archive", "query": "from:bob", "expect": 1}),
}
READS = ("list_folders", "search", "read_message", "read_attachment")
# Each fault, and its code where no retry or delivery hides it.
FAULTS = {
    "drop": (lambda wire, step: wire.cut(step), "CONNECTION_FAILED"),
    "bye": (lambda wire, step: wire.stall(step, say=b"* BYE Going down\r\n"), "CONNECTION_FAILED"),
    "garbage": (lambda wire, step: wire.stall(step, say=b"\x00\xff<html>\r\n"), "CONNECTION_FAILED"),
    "endless": (lambda wire, step: wire.stall(step, say=itertools.repeat(b"* OK " * 50_000)), "TOO_LARGE"),
    "stall": (lambda wire, step: wire.stall(step), "TIMEOUT"),
}
CUT_OR_STALL = ("drop", "stall")  # the connection ends the others as it does a drop, whatever the call
FLAGS = ("--call-timeout", "3", "--log-level", "debug")


def each_fault_at_each_step(gateway, prepare, faults=FAULTS, last=None):
    """Yields (fault, user, wire, result, where) for each, and then checks that the gateway has let go of all.

    `prepare()` gives a user, their relay and a call. `last` limits the steps of a conversation that repeats itself.
    If `prepare()` logs in, use a new gateway: one that has met the relay's port before skips a probe, and tags shift.
    """
    _, wire, call = prepare()
    call()
    wait_until(lambda: wire.open_connections == 0)
    # A step is the greeting, or the first command of each write, known by the number in its tag.
    firsts = (re.search(rb"(?m)^[A-P]+(\d+) (?!ID|LOGOUT)|^DONE", write) for write in wire.writes)
    steps = [0, *(rb"(?m)^[A-P]+%b " % first[1] if first[1] else b"^DONE" for first in firsts if first)][:last]

    cases = [(step, fault, *prepare()) for step in steps for fault in faults]
    planned = [FAULTS[fault][0](wire, step) for step, fault, _, wire, _ in cases]
    with ThreadPoolExecutor(len(cases)) as stalled, ThreadPoolExecutor(4) as others:
        results = [(stalled if fault == "stall" else others).submit(call) for _, fault, _, _, call in cases]
    for (step, fault, user, wire, _), future, plan in zip(cases, results, planned, strict=True):
        where = f"{fault} at step {step}: {future.result()!r:.1000}"
        assert plan.fired, where
        assert user.password not in repr(future.result()) + gateway.log
        yield fault, user, wire, future.result(), where

    sockets = psutil.Process(gateway.process.pid).net_connections
    wait_until(lambda: not [each for each in sockets() if each.raddr and each.laddr.port != gateway.port])
    assert '"error"' not in gateway.log


def start_counting(wire):
    wait_until(lambda: wire.open_connections == 0)
    wire.reset()


@pytest.mark.parametrize("name", CALLS)
def test_tools(gateway, new_user, relay, imap, name):
    gateway, (tool, arguments) = gateway(*ALLOW_ALL, "--file-links", *FLAGS), CALLS[name]

    def prepare():
        user, wire = new_user(), relay(imap, delay=0.01)
        user.append(message(to=user.address, attachments=[("a.txt", "words " * 20_000)]))
        own = arguments | {"uidvalidity": user.uidvalidity()} if "uids" in arguments else arguments
        return user, wire, lambda: gateway.client(user.via(imap=wire)).call(tool, **own)

    faults = FAULTS if name == tool else CUT_OR_STALL
    for fault, user, wire, result, where in each_fault_at_each_step(gateway, prepare, faults):
        if tool in READS and fault in ("drop", "bye"):
            assert (result.code, wire.connections) == (None, 2), where
            assert tool != "search" or len(result.data.get("groups") or result.data["messages"]) == 1, where
        elif user.deliveries:
            assert (result.data["sent"], len(user.deliveries)) == (True, 1), where
            wire.drop_connections()  # the gateway is still trying to file its copy
        else:
            assert (result.code, wire.connections) == (FAULTS[fault][1], 1), where
            if tool in READS and fault == "stall" and not wire.writes:
                assert "waiting to log in" in result.text, where
            assert tool == "delete" or len(user.uids()) + len(user.uids("Archive")) == 1, where


@pytest.mark.parametrize(
    ("tool", "arguments", "command"),
    [
        ("draft", WRITE, b"APPEND"),
        ("organize", {"action": "copy", "query": "from:bob", "expect": 1, "destination": "Archive"}, b"UID COPY"),
    ],
)
def test_a_change_whose_reply_is_lost_does_not_invite_a_repeat(connect, user, relay, imap, tool, arguments, command):
    user.append(message())
    (wire := relay(imap)).cut(command, after=True)
    result = connect(user.via(imap=wire)).call(tool, **arguments)
    assert result.code == "CONNECTION_FAILED" and "look before" in result.text and "Try again" not in result.text


def test_a_wait(start_gateway, new_user, relay, imap):
    gateway = start_gateway("--call-timeout", "7", "--log-level", "debug")  # so it begins even on a busy machine

    def prepare():
        user, wire = new_user(), relay(imap, delay=0.01)
        mark = gateway.client(user.via(imap=wire)).call("search").data["mark"]
        start_counting(wire)
        return user, wire, lambda: (mark, gateway.client(user.via(imap=wire)).call("search", new_since=mark, wait=2.5))

    for fault, _, wire, (mark, result), where in each_fault_at_each_step(gateway, prepare, CUT_OR_STALL, last=6):
        if fault == "drop":
            assert (result.data["mark"], result.data["messages"], wire.connections) == (mark, [], 2), where
        else:
            assert result.code == "TIMEOUT", where


def test_a_download(start_gateway, new_user, relay, imap):
    gateway = start_gateway(*ALLOW_ALL, "--file-links", *FLAGS)

    def download(url):
        try:
            response = fetch(url)
        except http.client.IncompleteRead:
            return "broken off", ""
        return response.status, "" if response.status == 200 else json.loads(response.data)["message"]

    def prepare():
        user, wire = new_user(), relay(imap, delay=0.01)
        url = download_link(gateway.client(user.via(imap=wire)), user, data=DATA[:1_200_000])
        start_counting(wire)
        return user, wire, lambda: download(url)

    statuses = set()
    for fault, _, _, (status, advice), where in each_fault_at_each_step(gateway, prepare, CUT_OR_STALL):
        assert status in ("broken off", 502 if fault == "drop" else 504) and "change" not in advice, where
        statuses.add(status)
    assert len(statuses) == 3


def test_an_upload(start_gateway, new_user, relay, imap):
    gateway = start_gateway(*ALLOW_ALL, "--file-links", *FLAGS)

    def prepare():
        user, wire = new_user(), relay(imap, delay=0.01)
        url = upload_link(gateway.client(user.via(imap=wire)))
        start_counting(wire)
        return user, wire, lambda: (url, *put(url, "a.bin", b"first"))

    for fault, user, _, (url, status, answer), where in each_fault_at_each_step(gateway, prepare, CUT_OR_STALL):
        if status == 200:
            assert "old version" in answer["warning"], where
        else:
            assert status == (502 if fault == "drop" else 504) and "600" not in answer["message"], where
            assert [files(draft) for draft in user.messages("Drafts")] == [{}], where
        assert put(url, "b.bin", b"second")[0] == 200, where
        assert [*files(user.messages("Drafts")[-1])] == ["a.bin"] * (status == 200) + ["b.bin"], where


def test_the_login_check_of_a_sign_in(start_gateway, relay, user, imap):
    wire = relay(imap)
    gateway = start_gateway(*PASSWORD, *FLAGS, env=wire.endpoint.env("imap"))
    app = App(gateway)
    # Once a login has worked, connections are opened ahead, and no sign-in meets a greeting.
    for step, fault in [(0, "garbage"), (0, "stall"), *((b"LOGIN|AUTHENTICATE", fault) for fault in FAULTS)]:
        plan = FAULTS[fault][0](wire, step)
        answer = submit(app.browser, app.page(), **fill_in(user))
        assert plan.fired
        if fault in ("drop", "bye"):
            assert answer.status_code == 303
        else:
            assert answer.status_code == 503 and "Try again" in text_of(answer) and "wrong" not in text_of(answer)
    assert app.sign_in(user)["access_token"]
    assert user.password not in gateway.log and '"error"' not in gateway.log
