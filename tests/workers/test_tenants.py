"""Through the command: what one tenant's mail cannot do to another, and what the admin is told."""

import contextlib
import json
import signal
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from gateway.cli.demo.sample_files import pdf
from tests.reading import files
from tests.servers.background import wait_until
from tests.support.gateway import run_command
from tests.support.messages import message
from tests.workers.support import living_workers

pytestmark = pytest.mark.servers("dovecot")


def meeting(offset):
    zone = [
        "BEGIN:STANDARD",
        "DTSTART:16010101T000000",
        f"TZOFFSETFROM:{offset}",
        f"TZOFFSETTO:{offset}",
        "END:STANDARD",
    ]
    lines = [
        *("BEGIN:VCALENDAR", "VERSION:2.0", "METHOD:REQUEST"),
        *("BEGIN:VTIMEZONE", "TZID:Customized Time Zone", *zone, "END:VTIMEZONE"),
        *("BEGIN:VEVENT", "UID:1", "SUMMARY:Lunch", "DTSTART;TZID=Customized Time Zone:20260701T120000", "END:VEVENT"),
        "END:VCALENDAR",
    ]
    return message(attachments=[("invite.ics", "\r\n".join(lines), "text/calendar")])


def test_one_tenants_time_zone_does_not_move_anothers_meeting(connect, new_user):
    def start(offset):
        client = connect(user := new_user()).with_headers({"X-Mail-Timezone": "UTC"})
        return client.call("read_message", uid=user.append(meeting(offset))).data["invite"]["start"]

    moments = [datetime.fromisoformat(start(offset)).astimezone(UTC).hour for offset in ("+0900", "-0500", "+0900")]
    assert moments == [3, 17, 3]


def test_even_a_tiny_page_is_parsed_in_a_confined_worker_of_its_mailbox(start_gateway, new_user):
    gateway, seen = start_gateway(), []
    for user in (new_user(), new_user()):
        uid = user.append(message(body=None, html="<p>Hello"))

        def new_worker(user=user, uid=uid):
            assert gateway.client(user).call("read_message", uid=uid).texts == ["Hello"]
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
                for worker in set(living_workers(gateway.process.pid)) - set(seen):
                    if "Seccomp:\t2" in Path(f"/proc/{worker.pid}/status").read_text():
                        seen.append(worker)
                        return True
            return False

        wait_until(new_worker)
    assert "not fully confined" not in gateway.log


def test_a_gateway_that_is_killed_leaves_no_process(start_gateway, user):
    gateway = start_gateway()
    uid = user.append(message(body=None, html="<p>Hello", attachments=[("a.pdf", pdf(["Soup"]))]))
    assert gateway.client(user).call("read_attachment", uid=uid, index=0).code is None
    wait_until(lambda: living_workers(gateway.process.pid))
    family = psutil.Process(gateway.process.pid).children(recursive=True)
    gateway.process.kill()

    def has_ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(lambda: all(map(has_ended, family)))


def test_a_library_that_is_missing_is_our_fault_and_not_the_files(stdio, user, tmp_path):
    for library in ("pypdfium2", "pyseccomp"):
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    client = stdio(env=user.env | {"PYTHONPATH": str(tmp_path)})
    uid = user.append(message(attachments=[("a.pdf", pdf(["Soup"])), ("a.xlsx", files.xlsx([["Bread"]]))]))
    assert client.call("read_attachment", uid=uid, index=0).code == "INTERNAL"
    assert "Bread" in client.call("read_attachment", uid=uid, index=1).texts[0]
    wait_until(lambda: '"exception": "ImportError"' in client.log)
    wait_until(lambda: "pypdfium2.py:1" in client.log and "Workers are not fully confined" in client.log)


def test_doctor_says_whether_workers_are_confined(gateway_env, tmp_path):
    def sandbox():
        report = run_command("doctor", "--json", env=gateway_env | {"PYTHONPATH": str(tmp_path)})
        [check] = [each for each in json.loads(report.stdout)["checks"] if each["name"] == "sandbox"]
        return check["status"], check.get("remedy", "")

    assert sandbox() == ("ok", "")
    (tmp_path / "pyseccomp.py").write_text("raise RuntimeError")
    assert sandbox() == ("warn", "Install libseccomp2, and allow seccomp.")


def test_the_server_is_never_dumpable(start_gateway, tmp_path):
    """Root may look into any process, so the process is asked: prctl's PR_GET_DUMPABLE."""
    ask = "lambda *_: print('dumpable:', ctypes.CDLL(None).prctl(3), file=sys.stderr)"
    (tmp_path / "sitecustomize.py").write_text(f"import ctypes, signal, sys\nsignal.signal(signal.SIGUSR1, {ask})")
    gateway = start_gateway(env={"PYTHONPATH": str(tmp_path)})
    gateway.process.send_signal(signal.SIGUSR1)
    wait_until(lambda: "dumpable:" in gateway.log)
    assert "dumpable: 0" in gateway.log
