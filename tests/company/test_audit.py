"""The audit log, the structured log and metrics."""

import json
import stat

import pytest

from tests.company.support import audit_lines, with_password
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import HttpClient
from tests.support.gateway import ALLOW_ALL, run_command
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")


def test_each_call_leaves_a_line_and_a_count_but_no_content(start_gateway, user, tmp_path):
    path, port = tmp_path / "audit.jsonl", free_port()
    server = start_gateway(*ALLOW_ALL, "--audit-log", path, "--metrics-bind", f"{LOOPBACK}:{port}")
    client = server.client(user, {"X-Forwarded-For": "192.0.2.1"})
    uid = user.append(message("canary subject", "canary body"))
    client.call("search", text="canary")
    client.call("read_message", uid=uid)
    sent = client.call("send", to="bob@example.org", bcc="eve@example.org", subject="canary", body="canary").data
    with_password(client, "canary password").call("list_folders")
    client.call("canary\ntool")

    lines = audit_lines(path, 6)
    assert lines.pop(2)["outcome"] == "sending"
    assert [(line["tool"], line["outcome"]) for line in lines] == [
        ("search", "ok"),
        ("read_message", "ok"),
        ("send", "ok"),
        ("list_folders", "AUTH_FAILED"),
        ("unknown", "INVALID_ARGUMENT"),
    ]
    # No proxy is trusted here, so the forwarded address is not believed.
    assert {(line["version"], line["user"], line["address"]) for line in lines} == {(1, user.address, LOOPBACK)}
    assert (lines[1]["folder"], lines[1]["uids"]) == ("INBOX", [uid])
    assert (lines[2]["recipients"], lines[2]["message_id"]) == (
        ["bob@example.org", "eve@example.org"],
        sent["message_id"],
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    wait_until(lambda: lines[-1]["request_id"] in server.log)
    logged = [json.loads(line) for line in server.log.splitlines()]
    assert logged[0]["url"] == server.url
    assert [line["request_id"] for line in logged[1:]] == [line["request_id"] for line in lines]

    metrics = HttpClient(port).http("GET", "/metrics").body
    assert 'mail_gateway_calls_total{outcome="ok",tool="send"} 1.0' in metrics
    assert 'mail_gateway_logins_total{outcome="rejected",protocol="imap"} 1.0' in metrics
    assert "mail_gateway_calls_in_flight 0.0" in metrics and "example.org" not in metrics
    assert not any(word in path.read_text() + server.log + metrics for word in ("canary", user.password))

    path.rename(tmp_path / "audit.1")
    client.call("list_folders")
    assert [line["tool"] for line in audit_lines(path, 1)] == ["list_folders"]


def test_an_audit_log_that_cannot_be_written_stops_start_up(tmp_path):
    result = run_command("serve", "--audit-log", tmp_path / "missing" / "audit.jsonl")
    assert result.returncode == 1 and "--audit-log: cannot write" in result.stderr
