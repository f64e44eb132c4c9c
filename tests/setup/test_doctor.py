import asyncio
import base64
import datetime
import json
import re
import shlex
import socket
from dataclasses import replace

import pytest

from gateway.cli.doctor.servers import ServerChecks
from gateway.cli.services import build_services
from gateway.net.network import Network
from gateway.settings.load import load_settings
from tests.servers.certificates import Authority
from tests.servers.ports import LOOPBACK, Endpoint, free_port
from tests.servers.scripted import STALL
from tests.servers.smtp import Smtp
from tests.setup.accounts import NO_SERVERS, entry, write_accounts
from tests.support.gateway import run_command
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
SENDING = ("--allow-send", "--send-allow", "@example.org")
LOGIN = "^(LOGIN|AUTHENTICATE)"


class Findings:
    def __init__(self, done):
        assert not done.stderr
        self.text, self.code = done.stdout, done.returncode
        self.document = json.loads(done.stdout)
        self.checks = self.document["checks"]
        assert self.document["ok"] is (self.code == 0)
        assert all(check.get("remedy") for check in self.checks if check["status"] != "ok")

    def __getitem__(self, name):
        return next(check for check in self.checks if check["name"] == name)

    def problems(self, account):
        return [c for c in self.checks if c["section"] == f"Account {account}" and c["status"] != "ok"]


@pytest.fixture
def doctor(gateway_env):
    def run(*flags, env=None):
        bind = ("--bind", f"{LOOPBACK}:{free_port()}")
        return Findings(run_command("doctor", "--json", *bind, *flags, env=gateway_env | (env or {})))

    return run


def test_a_sound_set_up_passes_and_nothing_changes(doctor, new_user, dovecot, smtp, tmp_path):
    user = new_user(imap=dovecot(folders=("Gesendet",), special_use=False))
    found = doctor("--stdio", *SENDING, "--audit-log", tmp_path / "audit", env=user.env)
    assert found.code == 0 and {check["status"] for check in found.checks} == {"ok"}
    assert found["Sent folder"]["detail"] == "Gesendet" and "first draft" in found["Drafts folder"]["detail"]
    assert found["SMTP login"]["detail"].endswith(f"password of {len(user.password)} characters")
    assert re.fullmatch(r"\d tools, [\d,]+ of 10,000 characters", found["tool budget"]["detail"])
    assert user.password not in found.text and smtp.attempts[user.address] == 1
    assert user.folders() == ["Gesendet", "INBOX"] and not user.deliveries and not list(tmp_path.iterdir())


def test_the_printed_configuration_works(doctor, user, stdio, tmp_path):
    accounts = write_accounts(tmp_path, entry("work", user))
    client = doctor("--accounts", accounts, "--read-only", env=NO_SERVERS).document["client"]
    server = client["mcpServers"]["mail"]
    assert server["args"] == ["serve", "--stdio"] and shlex.split(client["claude_code"])[-3] == server["command"]
    gateway = stdio(env={"MAIL_CA_FILE": None} | NO_SERVERS | server["env"])
    assert gateway.call("list_folders").code is None and "draft" not in gateway.tools()


def test_each_fault_is_told_apart(doctor, new_user, imap, smtp, scripted, ca, own, tmp_path):
    def refusing(words):
        return {"imap": scripted({LOGIN: f"$tag NO {words}"})}

    stranger = Authority(tmp_path)
    no_auth = own(Smtp(ca))
    no_auth.fail("AUTH", "535 5.7.139 Authentication unsuccessful, SmtpClientAuthentication is disabled for the Tenant")
    busy = own(Smtp(ca))
    busy.fail("AUTH", "454 4.7.0 Too many login attempts")
    expired = ca.context_for("localhost", not_after=datetime.datetime(2020, 1, 1))
    oauth_only = "* OK [CAPABILITY IMAP4rev1 LOGINDISABLED AUTH=XOAUTH2] Ready"
    no_starttls = replace(smtp.plain, security="starttls")
    faults = [
        ({"imap": Endpoint(free_port(), "tls")}, "IMAP reach", "port_refused", "Check the port"),
        ({"imap": replace(imap.starttls, security="tls")}, "IMAP reach", "port_speaks_plain", "to starttls"),
        ({"smtp": replace(smtp.starttls, security="tls")}, "SMTP reach", "port_speaks_plain", "to starttls"),
        ({"imap": replace(imap.tls, security="starttls")}, "IMAP reach", "no_greeting", "security to tls"),
        ({"smtp": replace(smtp.tls, security="starttls")}, "SMTP reach", "no_greeting", "security to tls"),
        ({"smtp": no_starttls}, "SMTP reach", "no_starttls", "TLS port"),
        ({"imap": scripted(context=stranger.server_context)}, "IMAP certificate", "certificate_untrusted", "--ca-file"),
        ({"smtp": own(Smtp(stranger)).starttls}, "SMTP certificate", "certificate_untrusted", "--ca-file"),
        ({"imap": scripted(context=expired)}, "IMAP certificate", "certificate_untrusted", "Renew"),
        ({"imap": scripted(context=ca.context_for("a.example"))}, "IMAP certificate", "certificate_mismatch", "name"),
        (refusing("[AUTHENTICATIONFAILED] Invalid"), "IMAP login", "wrong_secret", "Check the user"),
        (refusing("[ALERT] Application-specific password required"), "IMAP login", "app_password_needed", "app pass"),
        ({"imap": scripted(greeting=oauth_only)}, "IMAP login", "oauth_needed", "mail-gateway login"),
        (refusing("Request is throttled"), "IMAP login", "throttled", "Wait"),
        ({"smtp": no_auth}, "SMTP login", "auth_disabled", "mail admin"),
        ({"smtp": busy}, "SMTP login", "throttled", "Wait"),
    ]
    entries = [entry(f"a{number}", new_user().via(**fault[0])) for number, fault in enumerate(faults)]
    # A doctor that waited out the connect timeout would not end within the test's patience.
    patient = ("--connect-timeout", "100", "--call-timeout", "100")
    found = doctor("--stdio", *SENDING, *patient, "--accounts", write_accounts(tmp_path, *entries))
    assert found.code == 1
    for number, (_, name, cause, remedy) in enumerate(faults):
        [check] = [check for check in found.problems(f"a{number}") if check["status"] == "fail"]
        assert (check["name"], check["cause"]) == (name, cause) and remedy in check["remedy"]


def test_a_silent_server_is_not_taken_for_a_tls_port(doctor, user, scripted):
    silent = scripted(greeting=STALL, security="starttls")
    check = doctor("--stdio", "--connect-timeout", "1.5", env=user.via(imap=silent).env)["IMAP reach"]
    assert check["cause"] == "unreachable" and "says nothing" in check["detail"]


def test_a_name_that_does_not_resolve():
    async def resolver(endpoint):
        raise socket.gaierror

    async def examine():
        settings = load_settings({}, {"IMAP_HOST": "imap.example.org"})
        services = build_services(settings, Network(settings, resolver, dialer=None))
        return await ServerChecks(services, [], None).run(
            settings.environment.imap.endpoint("imap"), None, sending=False
        )

    [check] = asyncio.run(examine())
    assert (check.status, check.cause) == ("fail", "dns") and "spelling" in check.remedy


def test_a_wrong_password_is_tried_once(doctor, user, smtp):
    found = doctor("--stdio", *SENDING, env=user.env | {"MAIL_PASSWORD": "wrong"})
    assert (found.code, found["IMAP login"]["cause"], found["SMTP login"]["status"]) == (1, "wrong_secret", "warn")
    assert (user.login_attempts, smtp.attempts[user.address]) == (1, 0)


def test_smtp_matters_only_when_sending(doctor, user):
    found = doctor("--stdio", env=user.via(smtp=Endpoint(free_port(), "tls")).env)
    assert (found.code, found["SMTP reach"]["status"]) == (0, "warn")


def test_a_shared_server_is_checked_without_a_login(doctor, redis):
    secrets = {"MAIL_GATE_TOKEN": "gate-canary-0123456789", "MAIL_STATE_KEY": "state-canary-0123456789"}
    flags = (*SENDING, "--public-host", "mail.example.org", "--state-url", redis.url)
    found = doctor(*flags, env=secrets | {"IMAP_USER": "ann", "EMAIL_CONFIG_FILE": "a.json"})
    statuses = [found[name]["status"] for name in ("IMAP certificate", "SMTP certificate", "state store", "IMAP login")]
    assert (found.code, statuses) == (0, ["ok", "ok", "ok", "warn"]) and found["pinning"]["status"] == "warn"
    hints = [check["remedy"] for check in found.checks if check["name"] == "variables"]
    assert hints == ["Name it MAIL_USER.", "Name it MAIL_ACCOUNTS."]
    server = found.document["client"]["mcpServers"]["mail"]
    assert server["url"] == "https://mail.example.org/mcp" and "canary" not in found.text
    assert server["headers"]["Authorization"] == "Bearer ${MAIL_GATE_TOKEN}"

    redis.stop()
    assert doctor(*flags, env=secrets)["state store"]["status"] == "fail"


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        (["--max-recipients", "many"], {}, "--max-recipients"),
        ([], {"MAIL_PASSWORD": "canary", "EMAIL_IMAP_EMAIL": "ann@example.org"}, "Name it MAIL_USER"),
        ([], {"MAIL_ACCOUNTS": '[{"id": "work", "password": "canary"}]'}, "account 'work': email: missing"),
        (["--stdio"], {}, "needs a login"),
    ],
)
def test_a_bad_setting_is_a_failed_check(doctor, flags, env, expected):
    found = doctor(*flags, env=env)
    assert found.code == 1 and expected in found.text and "canary" not in found.text


def test_the_policy_is_validated_and_explained(doctor, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[rule]]\nusers = ["@sales.example"]\nallow_send = true\nsend_allow = ["@customer.example"]\n')
    found = doctor("--policy", policy, "--user", "Ann@Sales.example")
    assert "rule 1 (@sales.example) sets allow_send" in found["policy file"]["detail"]
    assert found["sending"]["detail"].startswith("to @customer.example")
    assert doctor("--policy", policy, "--user", "bob@example.org")["sending"]["detail"].startswith("off")
    policy.write_text('[[rule]]\nusers = ["ann"]\nallow_sned = true\n')
    found = doctor("--policy", policy)
    assert found.code == 1 and "allow_sned" in found["settings"]["detail"]


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_no_secret_and_no_control_character_comes_through(gateway_env, new_user, scripted, smtp, tmp_path, form):
    password = "canary-5f1e9c"
    encoded = base64.b64encode(f"\0someone\0{password}".encode()).decode()
    echo = f"{password} {encoded} can\x07ary-5f1e9c \x1b[2J[red]"
    folders = [f'* LIST (\\Sent) "/" {{{len(echo)}}}', echo, "$tag OK"]
    scripts = [
        {LOGIN: f"$tag NO {echo}"},
        {"^LIST": f"$tag NO {echo}"},
        {"^EXAMINE": ["* 1 EXISTS", "$tag OK"], "^LIST": folders},
    ]
    smtp.fail("AUTH", f"535 {password} {encoded}", times=3)
    entries = [entry(f"a{n}", new_user(password=password).via(imap=scripted(s))) for n, s in enumerate(scripts)]
    env = gateway_env | {"MAIL_ACCOUNTS": json.dumps(entries), "MAIL_LOG_LEVEL": "debug"}
    done = run_command("doctor", "--stdio", *SENDING, *form, env=env)
    output = done.stdout + done.stderr
    assert done.returncode == 1 and output.count("[secret] [secret] [secret] [2J[red]") == 2
    assert not re.search(rf"canary|{encoded[12:24]}|[\x00-\x09\x0b-\x1f]|\\u00", output)


def test_an_env_file_with_crlf_is_named_as_the_cause(doctor, user):
    found = doctor("--stdio", env={name: f"{value}\r" for name, value in user.env.items()})
    assert found["variables"]["detail"].startswith("MAIL_PASSWORD ends in a line break")
    assert found["IMAP reach"]["status"] == "ok" and user.password not in found.text


def test_the_tools_are_tried_and_no_message_is_marked(doctor, user):
    uid = user.append(message(html="<p>Lunch</p>"), "Archive")
    found = doctor("--stdio", env=user.env)
    assert found.code == 0 and found["IMAP read"]["detail"].startswith("read the newest")
    assert (user.flags(uid, "Archive"), user.login_attempts) == (set(), 1)


@pytest.mark.parametrize(("command", "step"), [("^LIST", "folders"), ("SEARCH|SORT", "search"), (r"PEEK\[\]", "read")])
def test_a_server_on_which_a_tool_fails_is_not_ready(doctor, user, imap, scripted, command, step):
    user.append(message())
    server = scripted({command: "$tag BAD Not here"}, upstream=imap.plain)
    found = doctor("--stdio", env=user.via(imap=server).env)
    assert (found.code, found[f"IMAP {step}"]["status"]) == (1, "fail")
    assert found[f"IMAP {step}"]["server_said"] == "Not here" and "--report" in found[f"IMAP {step}"]["remedy"]


def test_a_server_that_gives_no_mail_is_not_ready(doctor, user, imap, scripted):
    user.append(message())
    found = doctor("--stdio", env=user.via(imap=scripted({"FETCH": "$tag NO Never"}, upstream=imap.plain)).env)
    assert (found.code, found["IMAP search"]["status"]) == (1, "fail")


@pytest.mark.servers("stalwart")
def test_a_report_has_what_a_bug_report_needs_and_nothing_private(gateway_env, new_user, smtp, tmp_path):
    user = new_user("ann.lee@private.example")
    user.create("Divorce")
    user.append(message("Confidential"))
    smtp.fail("AUTH", f"535 5.7.8 No, {user.address}")
    accounts = write_accounts(tmp_path, entry("secretive", user, name="Ann Lee"))
    flags = ("--stdio", "--accounts", accounts, "--allow-send", "--send-allow", "boss@private.example")
    for form in (["--report"], ["--report", "--json"]):
        done = run_command("doctor", *form, *flags, env=gateway_env)
        for needed in ("Python 3", "UIDPLUS", "AUTH=XOAUTH2", "written together with the command", "IMAP read"):
            assert needed in done.stdout
        assert ("535 5.7.8" in done.stdout) == (done.returncode == 1) == (form == ["--report"])
        private = ("@", "ann.lee", "Ann", "private.ex", "localhost", "secretive", "Divorce", "Confid", user.password)
        assert [text for text in (*private, str(tmp_path)) if text in done.stdout] == []
