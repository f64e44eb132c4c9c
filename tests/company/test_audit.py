"""The audit log, the structured log and metrics."""

import json
import os
import resource
import stat

import pytest

from tests.company.support import audit_lines, send, with_password
from tests.servers.background import wait_until
from tests.servers.ports import LOOPBACK, Endpoint, free_port
from tests.support.clients import HttpClient
from tests.support.gateway import ALLOW_ALL, run_command
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

BOB = "bob@example.org"
ALWAYS = ("version", "time", "request_id", "user", "tool", "duration_ms", "address", "server")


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


class Watched:
    """A gateway with an audit log and metrics."""

    def __init__(self, server, path, port):
        self.server, self.path, self._port = server, path, port

    def last_line(self, client, tool, **arguments):
        """Make a call, and return its audit line without the fields that all lines have."""
        skip = self.path.stat().st_size
        client.call(tool, **arguments)

        def lines():
            return [
                line
                for line in map(json.loads, self.path.read_text()[skip:].splitlines())
                if line["outcome"] != "sending"
            ]

        [line] = wait_until(lines)
        self.request_id = line["request_id"]
        return {name: value for name, value in line.items() if name not in ALWAYS}

    def logged(self):
        """The log's lines for the last call."""
        wait_until(lambda: f'"Call", "request_id": "{self.request_id}"' in self.server.log)
        return [json.loads(line) for line in self.server.log.splitlines() if self.request_id in line]

    def metric(self, name):
        lines = HttpClient(self._port).http("GET", "/metrics").body.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"mail_gateway_{name}_total "))


def watch(start, folder, *flags):
    path, port = folder / "audit.jsonl", free_port()
    path.touch()
    return Watched(start(*ALLOW_ALL, "--audit-log", path, "--metrics-bind", f"{LOOPBACK}:{port}", *flags), path, port)


@pytest.fixture(scope="module")
def watched(gateway, tmp_path_factory):
    return watch(gateway, tmp_path_factory.mktemp("watched"))


@pytest.mark.servers("dovecot", "cyrus")
def test_each_uid_stands_under_its_own_folder_and_each_change_names_its_destination(watched, user):
    client = watched.server.client(user)
    sent, drafts, trash, archive = map(user.folder, ("Sent", "Drafts", "Trash", "Archive"))
    for _ in range(3):
        user.append(message("Other"), "Sent")
    asked = user.append(message("Plan", message_id="<1@example.org>", attachments=[("a.txt", "A")]))
    answer = user.append(message("Re: Plan", in_reply_to="<1@example.org>", references="<1@example.org>"), "Sent")
    inbox = {"outcome": "ok", "folder": "INBOX", "uids": [asked]}

    def line(tool, **arguments):
        return watched.last_line(client, tool, **arguments)

    assert line("read_message", uid=asked, thread=True) == inbox | {
        "other_folders": [{"folder": sent, "uids": [answer]}]
    }
    assert line("read_message", uid=answer, folder="sent") == {"outcome": "ok", "folder": sent, "uids": [answer]}
    assert line("read_attachment", uid=asked, index=0) == inbox
    assert [line("search")["folder"], line("search", query="Plan")["folder"]] == ["INBOX", "*"]

    files = [{"uid": asked, "index": 0}, {"uid": answer, "folder": "sent"}, {"name": "b.txt", "text": "B"}]
    drafted = line("draft", to=BOB, attachments=files)
    assert drafted["destination"] == drafts and "uids" not in drafted
    assert drafted["attachments"] == [
        {"source": "message", "folder": "INBOX", "uid": asked, "index": 0},
        {"source": "message", "folder": sent, "uid": answer},
        {"source": "inline"},
    ]
    [draft] = user.uids("Drafts")
    gone = line("send", draft_uid=draft, uidvalidity=user.uidvalidity("Drafts"), in_reply_to=asked)
    assert gone.items() >= (inbox | {"destination": sent, "sent_copy": "filed"}).items()
    assert gone["other_folders"] == [{"folder": drafts, "uids": [draft]}]
    assert gone["attachments"] == [{"source": "message", "folder": drafts, "uid": draft}]
    assert line("send", forward=asked, to=BOB)["attachments"] == [
        {"source": "message", "folder": "INBOX", "uid": asked}
    ]

    chosen = {"uids": [asked, 999], "uidvalidity": user.uidvalidity()}
    assert line("organize", action="copy", destination="archive", **chosen) == inbox | {
        "action": "copy",
        "destination": archive,
    }
    by_query = {"action": "flag", "add": "seen", "query": "subject:Plan"}
    assert line("organize", **by_query, expect=1) == inbox | {"action": "flag"}
    assert line("organize", **by_query, expect=2).items() >= {"outcome": "INVALID_ARGUMENT", "folder": "INBOX"}.items()
    assert line("organize", action="trash", **chosen) == inbox | {"action": "trash", "destination": trash}
    last = user.uids("Trash")[-1:]
    erased = line("delete", folder="trash", uids=last, uidvalidity=user.uidvalidity("Trash"))
    assert erased == {"outcome": "ok", "folder": trash, "uids": last}
    assert line("organize", action="create_folder", destination="A")["destination"] == "A"
    renamed = line("organize", action="rename_folder", folder="A", destination="B")
    assert (renamed["folder"], renamed["destination"]) == ("A", "B")


def test_a_file_from_the_workspace_is_named(stdio, user, tmp_path):
    (workspace := tmp_path / "files").mkdir()
    (workspace / "report.txt").write_text("canary")
    client = stdio(*ALLOW_ALL, "--workspace", workspace, "--audit-log", tmp_path / "audit", env=user.env)
    client.call("send", to=BOB, attachments=[{"path": "report.txt"}])
    files = [line["attachments"] for line in audit_lines(tmp_path / "audit", 2)]
    assert files == [[{"source": "workspace", "path": "report.txt"}]] * 2


def test_a_refused_send_names_its_recipients(watched, user, smtp):
    client, eve = watched.server.client(user), "eve@evil.example"
    line = watched.last_line(client, "send", to=BOB, bcc=f"Eve <{eve}>", body="Hi")
    assert line == {"outcome": "NOT_ALLOWED", "step": "policy", "recipients": [BOB, eve], "refused": [eve]}
    lure = user.append(message("Answer me", reply_to=eve))
    assert watched.last_line(client, "send", in_reply_to=lure, body="Hi")["refused"] == [eve]
    routed = "eve%evil.example@example.org"
    line = watched.last_line(client, "send", to=routed, body="Hi")
    assert (line["outcome"], line["recipients"]) == ("INVALID_ARGUMENT", [routed])
    smtp.refuse("gone@example.org")
    line = watched.last_line(client, "send", to=[BOB, "gone@example.org"], body="Hi")
    assert (line["refused"], line["status"]) == (["gone@example.org"], ["550 5.1.1"])
    assert "recipients" not in watched.last_line(client, "search", to=eve)
    assert "evil.example" not in watched.server.log


def test_a_lost_sent_copy_is_audited_counted_and_explained(watched, user, scripted, imap):
    full = scripted({"^APPEND": "$tag NO [OVERQUOTA] canary"}, upstream=imap.plain)
    before = watched.metric("sent_copies_lost")
    line = watched.last_line(watched.server.client(user.via(imap=full)), "send", to=BOB, body="Hi")
    assert (line["outcome"], line["sent_copy"], watched.metric("sent_copies_lost")) == ("ok", "lost", before + 1)
    assert watched.logged()[0].items() >= {"step": "imap append", "status": ["NO [OVERQUOTA]"]}.items()


def test_each_failure_is_logged_with_its_cause_step_and_status(watched, user, imap, smtp, relay, scripted, ca):
    def why(route, tool="send", **headers):
        arguments = {"to": BOB, "body": "canary"} if tool == "send" else {}
        line = watched.last_line(watched.server.client(route, headers), tool, **arguments)
        found = [line.get(name) for name in ("cause", "step", "status")]
        assert [watched.logged()[-1].get(name) for name in ("cause", "step", "status")] == found
        return tuple(found)

    closed = Endpoint(free_port(), "tls")
    assert why(user.via(imap=closed), "search") == ("port_refused", "imap connect", None)
    assert why(user.via(smtp=closed)) == ("port_refused", "smtp connect", None)
    impostor = scripted(context=ca.context_for("other.example"))
    assert why(user.via(imap=impostor), "search") == ("certificate_mismatch", "imap connect", None)
    assert why(user.via(imap=Endpoint(imap.starttls.port, "tls")), "search") == (
        "port_speaks_plain",
        "imap connect",
        None,
    )
    wrong = {"X-Mail-Password": "canary"}
    assert why(user, "search", **wrong) == ("wrong_secret", "imap login", ["NO [AUTHENTICATIONFAILED]"])
    assert why(user, **wrong) == ("wrong_secret", "smtp login", ["535 5.7.8"])
    odd = scripted({"^(LIST|EXAMINE)": "$tag NO [CANARY] canary"}, upstream=imap.plain)
    assert why(user.via(imap=odd), "list_folders") == ("refused", "imap list", ["NO"])

    smtp.fail("RCPT", "451 4.7.1 Greylisted canary")
    assert why(user) == ("refused_for_now", "smtp rcpt", ["451 4.7.1"])
    smtp.fail("DATA", "554 5.7.1 Spam canary")
    assert why(user) == ("refused", "smtp end of data", ["554 5.7.1"])
    (wire := relay(smtp)).cut(b"^MAIL")
    assert why(user.via(smtp=wire)) == ("dropped", "smtp mail", None)
    assert not any(
        word in (watched.server.log + watched.path.read_text()).lower() for word in ("canary", user.password)
    )


def test_with_the_audit_disk_full_nothing_is_sent_and_no_line_is_torn(start_gateway, user, relay, smtp, tmp_path):
    full, wire = watch(start_gateway, tmp_path), relay(smtp)
    client = full.server.client(user.via(smtp=wire))
    os.truncate(full.path, size := 50_000_000)  # larger than any other file of the gateway's
    before = resource.prlimit(full.server.process.pid, resource.RLIMIT_FSIZE, (size + 30, resource.RLIM_INFINITY))
    refusal = send(client, "Unrecorded")
    assert refusal.code == "SERVER_BUSY" and "--audit-log" in refusal.text and b"DATA" not in wire.sent
    assert client.call("search").code is None
    wait_until(lambda: full.metric("audit_lines_lost") == 3)
    assert full.path.stat().st_size == size

    resource.prlimit(full.server.process.pid, resource.RLIMIT_FSIZE, before)
    assert "duplicate" not in send(client, "Unrecorded").data and len(user.deliveries) == 1


@pytest.mark.parametrize(("stall", "step"), [(b"AUTHENTICATE|LOGIN", "imap login"), (b"LIST", "imap list")])
def test_a_timeout_names_what_it_waited_for(gateway, user, relay, imap, stall, step):
    server, wire = gateway(*ALLOW_ALL, "--call-timeout", "3"), relay(imap)
    wire.stall(stall)
    assert server.client(user.via(imap=wire)).call("list_folders").code == "TIMEOUT"
    wait_until(lambda: f'"cause": "deadline", "step": "{step}"' in server.log)
