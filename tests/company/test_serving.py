"""Starting, stopping, and requests that try to hold the server."""

import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import time

import pytest

from gateway.cli.serve import _with_own_token
from gateway.settings.load import load_settings
from tests.company.support import in_background, send
from tests.servers.background import stop_group, wait_until
from tests.servers.ports import LOOPBACK, free_port, is_listening
from tests.support.clients import HttpClient
from tests.support.gateway import ALLOW_ALL, COMMAND, Program, clean_env, run_command

pytestmark = pytest.mark.servers("dovecot")

POST = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def test_sigterm_fails_ready_and_finishes_the_send(start_gateway, user, smtp):
    server = start_gateway(*ALLOW_ALL)
    client = server.client(user)
    assert client.http("GET", "/ready").body == "OK"
    smtp.fail("ACCEPTED", stall=1)
    sending = in_background(send, client, "During shutdown")
    wait_until(lambda: user.deliveries)
    server.process.terminate()
    wait_until(lambda: client.http("GET", "/ready").status == 503)
    assert client.http("GET", "/health").body == "OK"
    assert sending.result().data["sent"] and len(user.uids("Sent")) == 1
    assert server.process.wait(30) == 0


def test_a_killed_worker_is_replaced_and_a_killed_supervisor_frees_the_port(start_gateway):
    server = start_gateway("--workers", "2")
    wait_until(lambda: server.log.count("Worker ready") == 2, 60)
    worker = int(re.search(r'"Worker ready", "pid": (\d+)', server.log)[1])
    os.kill(worker, signal.SIGSTOP)
    time.sleep(1)  # so that it dies while the supervisor waits for its health check
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: server.log.count("Worker ready") == 3, 50)

    server.process.kill()
    wait_until(lambda: not is_listening(server.port), 30)
    wait_until(lambda: "The supervisor has gone" in server.log)


@pytest.mark.parametrize("ending", ["sigterm", "end of input"])
def test_stdio_finishes_the_send_before_it_exits(stdio, user, smtp, ending):
    client = stdio(*ALLOW_ALL, env=user.env)
    smtp.fail("ACCEPTED", stall=0.5)
    sending = in_background(send, client, "During shutdown")
    wait_until(lambda: user.deliveries)
    client.process.terminate() if ending == "sigterm" else client.process.stdin.close()
    assert sending.result().data["sent"] and len(user.uids("Sent")) == 1
    assert client.process.wait(30) == 0


def test_slow_requests_are_dropped_while_others_are_served(own, gateway_env, user):
    impatient = "import gateway.cli.main as m, gateway.front.connection as c; c._FIRST_SECONDS = 1; m.main()"
    client = HttpClient(free_port(), user.headers)
    command = [sys.executable, "-c", impatient, "serve", "--bind", f"{LOOPBACK}:{client.port}"]
    own(Program(command, gateway_env)).await_port(client.port)
    beginnings = [b"", b"\r\n", POST + b"X-Slow: ", POST + b"Content-Length: 9000\r\n\r\n{"]
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection((LOOPBACK, client.port), 30)) for _ in beginnings]
        for connection, beginning in zip(slow, beginnings, strict=True):
            connection.sendall(beginning)
        assert client.call("list_folders").code is None
        with pytest.raises(ConnectionError):
            for _ in range(150):
                slow[-1].sendall(b" ")
                time.sleep(0.2)
        for connection in slow[:-1]:
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"X-Mail-Password: ", b"X-Mail-Password is over 16 KiB"),
        (b"Cookie: ", b"headers are too large"),
        (b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\nTrailer: ", b"headers are too large"),
    ],
)
def test_an_endless_header_is_refused(client, start, message):
    with socket.create_connection((LOOPBACK, client.port), 30) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(POST + start + b"x" * 200_000)
        assert message in connection.recv(4096)


def test_a_header_of_sixteen_kib_is_accepted(client):
    assert client.with_headers({"X-Mail-From": "x" * 16_384}).request("tools/list").code is None


def test_large_bodies_take_turns_and_an_oversized_one_is_refused(client):
    padded = {"_meta": {"padding": "x" * 1_500_000}}
    answers = [in_background(client.request, "ping", padded) for _ in range(12)]
    assert [answer.result().code for answer in answers] == [None] * 12
    headers = {"Content-Type": "application/json", "Content-Length": str(10**9)}
    assert client.http("POST", "/mcp", b"{", headers).status == 413


def test_get_opens_no_stream(client):
    assert client.http("GET", "/mcp", headers={"Accept": "text/event-stream"}).status == 405


@pytest.mark.parametrize("flag", ["--bind", "--metrics-bind"])
def test_a_port_in_use_is_named(flag):
    with socket.create_server((LOOPBACK, free_port())) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        result = run_command("serve", flag, address, env={"MAIL_BIND": f"{LOOPBACK}:{free_port()}"})
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"{address} is in use" in result.stderr and f"give {flag} another" in result.stderr


def test_on_a_terminal_the_printed_line_works(gateway_env, user, tmp_path):
    port, (screen, terminal) = free_port(), pty.openpty()
    command, env = [COMMAND, "serve", "--bind", f"{LOOPBACK}:{port}"], clean_env(tmp_path, gateway_env | user.env)
    process = subprocess.Popen(command, env=env, stderr=terminal, start_new_session=True)
    try:
        wait_until(lambda: is_listening(port), 60)
        host, bearer = re.search(
            r'http://(\S+)/mcp --header "Authorization: (.+)"', os.read(screen, 4096).decode()
        ).groups()
        assert host == f"{LOOPBACK}:{port}"
        assert HttpClient(port, {"Authorization": bearer}).call("list_folders").code is None
    finally:
        stop_group(process)
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize(("bind", "shown"), [("0.0.0.0:8033", "127.0.0.1:8033"), ("[::]:8033", "[::1]:8033")])
def test_the_printed_line_names_no_wildcard_address(capsys, monkeypatch, bind, shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    _with_own_token(load_settings({"bind": bind}, {}))
    assert f"http://{shown}/mcp" in capsys.readouterr().err
