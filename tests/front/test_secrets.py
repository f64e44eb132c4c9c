"""A secret reaches no log, no error and no `doctor` output, whatever the server answers."""

import base64
import os
import subprocess
import sys

import pytest

from gateway.secret import Secret
from tests.servers.background import wait_until
from tests.servers.scripted import DROP
from tests.support.clients import StdioClient
from tests.support.gateway import COMMAND, Program, run_command

pytestmark = pytest.mark.servers("dovecot")
CANARY = 'canary-qzwx"\\vkjy-canary'


def echoing(template):
    """Answers with the secret as typed, and with the command that carried it."""

    def reply(talk):
        login = next(command for command in talk.server.commands if command.startswith(("AUTHENTICATE", "LOGIN")))
        return [template.format(f"{CANARY} {login}"), DROP]

    return reply


SCRIPTS = [
    *({"^(AUTHENTICATE|LOGIN)": echoing(line)} for line in ("$tag NO {}", "$tag BAD {}", "X9 OK {}", "* BYE {}", "{}")),
    *({"^(EXAMINE|LIST)": echoing(line)} for line in ("$tag NO {}", "$tag NO [UNAVAILABLE] {}", "* BYE {}")),
]
GREETINGS = [None, "* OK [CAPABILITY IMAP4rev1] Only LOGIN"]


def assert_hidden(text):
    assert "qzwx" not in text
    assert "vkjy" not in text
    for padding in (b"", b"x", b"xx"):
        assert base64.b64encode(padding + CANARY.encode()).decode()[4:20] not in text


@pytest.mark.parametrize("header", ["X-Mail-Password", "X-Mail-Oauth-Token"])
def test_errors_and_debug_logs(start_gateway, new_user, scripted, header):
    gateway = start_gateway("--log-level", "debug")
    for number, script in enumerate(SCRIPTS):
        for greeting in GREETINGS:
            server = scripted(script, greeting=greeting)
            headers = {"X-Mail-Password": None, header: CANARY}
            result = gateway.client(new_user().via(imap=server), headers).call("search")
            assert result.code is not None, number
            assert server.commands, number
            assert_hidden(result.body)
    gateway.stop()
    assert_hidden(gateway.log)


@pytest.mark.parametrize("script", [SCRIPTS[0], SCRIPTS[5]])
def test_doctor(gateway_env, user, scripted, script):
    env = gateway_env | user.via(imap=scripted(script)).env | {"MAIL_PASSWORD": CANARY}
    done = run_command("doctor", "--stdio", "--log-level", "debug", env=env)
    assert done.returncode == 1
    assert_hidden(done.stdout + done.stderr)


def test_redaction_keeps_the_rest():
    assert Secret("hunter22").redact("NO hunter22 is wrong") == "NO [secret] is wrong"
    assert Secret("test").redact('The latest try, "test", failed') == 'The latest try, "[secret]", failed'


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_no_other_process_of_the_user_reads_the_servers_environment(own, gateway_env, user):
    # Root may read any process, so it runs all of these as nobody, who keeps only the right to read the installation.
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    nobody += [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    as_user = nobody if os.geteuid() == 0 else []

    def environment_of(program):
        return subprocess.run([*as_user, "cat", f"/proc/{program.process.pid}/environ"], capture_output=True)

    ordinary = own(Program([*as_user, "sleep", "100"], user.env))
    wait_until(lambda: user.password.encode() in environment_of(ordinary).stdout)
    server = own(Program([*as_user, COMMAND, "serve", "--stdio"], gateway_env | user.env, pipes=True))
    assert StdioClient(server.process).initialize().result["serverInfo"]["name"] == "mail-gateway"
    refused = environment_of(server)
    assert refused.stdout == b"" and b"Permission denied" in refused.stderr
