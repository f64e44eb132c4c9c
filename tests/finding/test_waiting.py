"""`mark`, `new_since` and `wait`."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest

from tests.servers.background import wait_until
from tests.servers.dovecot import EXTENSIONS
from tests.servers.ports import LOOPBACK
from tests.support.messages import message

on_dovecot = pytest.mark.servers("dovecot")


def subjects(result):
    return [row["subject"] for row in result.data["messages"]]


def test_a_mark_shows_only_what_came_after_it(client, user):
    empty = client.call("search").data["mark"]
    user.append(message("Before"))
    mark = client.call("search", subject="nothing").data["mark"]
    assert subjects(client.call("search", new_since=mark)) == []
    user.append(message("Old, but new here", date=datetime(2020, 1, 1, tzinfo=UTC)))
    result = client.call("search", query="new here", new_since=mark)
    assert (subjects(result), result.data["total"]) == (["Old, but new here"], 1)
    assert subjects(client.call("search", new_since=result.data["mark"])) == []

    first = client.call("search", new_since=empty, limit=1).data
    user.append(message("Between the pages"))
    second = client.call("search", new_since=empty, limit=1, cursor=first["next_cursor"]).data
    assert subjects(client.call("search", new_since=second["mark"])) == ["Between the pages"]


@on_dovecot
def test_a_mark_belongs_to_its_folder(client, user):
    user.create("Box")
    mark = client.call("search", folder="Box").data["mark"]
    assert "mark" not in client.call("search", folder="*").data
    for arguments in ({"new_since": mark}, {"new_since": mark, "folder": "*"}, {"new_since": "today"}, {"wait": 5}):
        assert client.call("search", **arguments).code == "INVALID_ARGUMENT"
    user.remove("Box")
    user.create("Box")
    assert client.call("search", folder="Box", new_since=mark).code == "STALE_UID"


@on_dovecot
@pytest.mark.parametrize("hidden", [(), EXTENSIONS], ids=["idle", "polling"])
def test_waiting_ends_with_the_first_match(connect, new_user, dovecot, relay, hidden):
    user = new_user(imap=dovecot(hide=hidden))
    mark, wire = connect(user).call("search").data["mark"], relay(user.server)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(connect(user.via(imap=wire)).call, "search", subject="code", new_since=mark, wait=45)
        wait_until(lambda: wire.sent.count(b"EXAMINE") > 1 and (hidden or b" IDLE" in wire.sent))
        user.append(message("Other"))
        wait_until(lambda: wire.sent.count(b'SUBJECT "') > 1)
        user.append(message("Your code"))
        assert subjects(waiting.result()) == ["Your code"]
    assert (b" IDLE" in wire.sent) == (not hidden)


@on_dovecot
def test_waiting_ends_before_the_deadline(gateway, user, scripted, imap):
    refusing = scripted({"^IDLE": "$tag NO Not now"}, upstream=imap.plain)
    for route in (user, user.via(imap=refusing)):
        client = gateway("--call-timeout", "2").client(route)
        mark = client.call("search").data["mark"]
        data = client.call("search", new_since=mark, wait=600).data
        assert (data["messages"], data["mark"]) == ([], mark)


@on_dovecot
def test_waiting_calls_have_a_limit_of_their_own(connect, user, relay, imap):
    wire = relay(imap)
    client = connect(user.via(imap=wire))
    mark = client.call("search").data["mark"]
    with ThreadPoolExecutor(6) as threads:
        calls = [threads.submit(client.call, "search", new_since=mark, wait=45) for _ in range(6)]
        wait_until(lambda: sum(call.done() for call in calls) == 4 and wire.sent.count(b" IDLE") >= 2)
        assert client.call("list_folders").code is None
        user.append(message())
        assert sorted(str(call.result().code) for call in calls) == ["None"] * 2 + ["SERVER_BUSY"] * 4


@on_dovecot
def test_a_caller_who_hangs_up_frees_the_wait(connect, user, relay, imap):
    wire = relay(imap)
    client = connect(user.via(imap=wire))
    arguments = {"new_since": client.call("search").data["mark"], "wait": 45}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": arguments}}
    headers = client.headers | {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with closing(HTTPConnection(LOOPBACK, client.port)) as connection:
        connection.request("POST", "/mcp", json.dumps(call), headers)
        wait_until(lambda: b" IDLE" in wire.sent)
    wait_until(lambda: wire.open_connections == 0)


@on_dovecot
@pytest.mark.parametrize(("transport", "hidden"), [("http", ()), ("stdio", EXTENSIONS)])
def test_sigterm_ends_a_wait_and_says_so(start_gateway, stdio, new_user, dovecot, relay, transport, hidden):
    user = new_user(imap=dovecot(hide=hidden))
    user = user.via(imap=(wire := relay(user.server)))
    server = start_gateway() if transport == "http" else stdio(env=user.env)
    client = server.client(user) if transport == "http" else server
    mark = client.call("search").data["mark"]
    wire.reset()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.call, "search", new_since=mark, wait=45)
        wait_until(lambda: wire.sent.count(b"EXAMINE") > 1)
        server.process.terminate()
        data = waiting.result().data
    assert (data["messages"], data["mark"]) == ([], mark) and "Repeat the call" in data["skipped"]
    assert server.process.wait(30) == 0
