"""The `demo` command, from its tour to the line that a person pastes."""

import re
import signal
from types import SimpleNamespace

from tests.servers.background import wait_until
from tests.servers.ports import block, free_port, is_listening
from tests.signin.support import App
from tests.support.clients import HttpClient
from tests.support.gateway import COMMAND, Program, run_command


def test_the_tour_shows_real_answers_and_ignores_the_persons_own_settings():
    done = run_command("demo", "--once", "--port", 0, env={"MAIL_READ_ONLY": "true", "MAIL_USER": "someone"})
    assert (done.returncode, done.stderr) == (0, "")
    for expected in (
        r"is:needs-reply.*\n.*Mailbox check.*\n.*Budget for Q2.*\n.*Team day in May.*\n\n",
        r"Archive, scan-0031\.pdf, Page 7\n.*\n +\[Page 7\]\n +Invoice 4711\n.*\n.*EUR 1,180\.00\n\n",
        r"group_by.*\n +4 from hello@news\.example\n",
        r"4 moved\. .*\n.*destination=\"INBOX\".*\n +4 moved back",
        r"Travel +4,?000 +5,?250",
        r"Ann Meyer.*: The boathouse, if it holds 14 people\.\n",
        r"Re: Team day in May \| Yes, 12 May is fine",
        r"-----BEGIN PrivateCommunication [0-9a-f]{16,}-----",
        r"NOT_ALLOWED: ",
    ):
        assert re.search(expected, done.stdout), done.stdout


def assert_stops(demo, stop, port):
    demo.process.send_signal(stop)
    assert demo.process.wait(20) == 0
    assert not is_listening(port)
    assert "Traceback" not in demo.log


def test_the_printed_line_works_until_the_demo_is_stopped(own):
    taken = block().start - 1
    demo = own(Program([COMMAND, "demo", "--port", taken]))
    wait_until(lambda: "Ctrl+C" in demo.log or demo.process.poll() is not None, 60)
    line = re.search(r"claude mcp add --transport http \S+ http://127.0.0.1:(\d+)/mcp (.*)", demo.log)
    assert line, demo.log
    ann = HttpClient(int(line[1]), dict(re.findall(r'--header "(.*?): (.*?)"', line[2])))
    bob = ann.with_headers({"X-Mail-User": "bob@example.org", "X-Mail-Password": "bob-demo"})

    served = SimpleNamespace(url=f"http://127.0.0.1:{ann.port}/mcp")
    address, password = re.search(r"Use (\S+) and the password (\S+)\.", demo.log).groups()
    tokens = App(served).sign_in(SimpleNamespace(address=address, password=password))
    signed_in = HttpClient(ann.port, {"Authorization": f"Bearer {tokens['access_token']}"})
    assert signed_in.call("list_folders").data["account"] == "ann@example.org"

    assert bob.call("send", to="ann@example.org", subject="Lunch", body="At noon?").data["sent"]
    assert ann.call("search").data["messages"][0]["subject"] == "Lunch"
    assert ann.with_headers({"X-Mail-Password": "wrong"}).call("search").status == 401

    assert_stops(demo, signal.SIGINT, ann.port)


def test_it_can_be_stopped_during_the_tour(own):
    demo = own(Program([COMMAND, "demo", "--port", port := free_port()]))
    wait_until(lambda: "> search" in demo.log or demo.process.poll() is not None, 60)
    assert_stops(demo, signal.SIGTERM, port)


def test_a_missing_extra_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pymap'] = None")
    done = run_command("demo", "--once", env={"PYTHONPATH": tmp_path})
    assert done.returncode == 1
    assert 'pip install ".[demo]"' in done.stderr
