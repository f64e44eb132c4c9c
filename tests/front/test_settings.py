from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import gateway.cli.main
from gateway.errors import ConfigError
from gateway.settings.load import load_settings
from tests.support.gateway import run_command

LOGIN = {"MAIL_USER": "ann@example.org", "MAIL_PASSWORD": "pw", "IMAP_HOST": "mail.example.org"}


@pytest.mark.parametrize("word", ["true", "TRUE", "1", "Yes", " yes\r"])
def test_a_switch_is_on(word):
    assert load_settings({}, {"MAIL_READ_ONLY": word}).read_only


@pytest.mark.parametrize("word", ["false", "0", "NO", "", " "])
def test_a_switch_is_off(word):
    assert not load_settings({}, {"MAIL_READ_ONLY": word}).read_only


def test_the_flag_wins():
    assert load_settings({"max_recipients": "3"}, {"MAIL_MAX_RECIPIENTS": "junk"}).max_recipients == 3


@pytest.mark.parametrize(
    "typed", [("@example.org,bob@b.example",), ("@Example.ORG", " Bob@b.example "), "@example.org; bob@b.example,\r\n"]
)
def test_lists_repeat_or_take_separators(typed):
    settings = load_settings({"allow_send": True, "send_allow": typed}, {})
    assert settings.send_allow.patterns == ("@example.org", "bob@b.example")


def test_a_password_keeps_its_spaces_and_does_not_print():
    settings = load_settings({}, LOGIN | {"MAIL_PASSWORD": " two words "})
    assert settings.environment.password.value == " two words "
    assert "two words" not in repr(settings)


@pytest.mark.parametrize(
    ("protocol", "port", "security", "expected"),
    [
        ("imap", "", "", (993, "tls")),
        ("imap", "143", "", (143, "starttls")),
        ("imap", "", "STARTTLS", (143, "starttls")),
        ("imap", "1993", "", (1993, "tls")),
        ("smtp", "", "", (465, "tls")),
        ("smtp", "25", "", (25, "starttls")),
        ("smtp", "", "starttls", (587, "starttls")),
    ],
)
def test_port_and_security_default_from_each_other(protocol, port, security, expected):
    prefix = protocol.upper()
    environ = {f"{prefix}_HOST": "Mail.Example.org.", f"{prefix}_PORT": port, f"{prefix}_SECURITY": security}
    endpoint = getattr(load_settings({}, environ).environment, protocol).endpoint(protocol)
    assert (endpoint.host, endpoint.port, endpoint.security) == ("mail.example.org", *expected)


@pytest.mark.parametrize(
    ("environ", "named"),
    [
        ({"MAIL_READ_ONLY": "maybe"}, "MAIL_READ_ONLY"),
        ({"MAIL_CALLS_PER_MINUTE": "-1"}, "MAIL_CALLS_PER_MINUTE"),
        ({"MAIL_CALL_TIMEOUT": "nan"}, "MAIL_CALL_TIMEOUT"),
        ({"MAIL_BIND": "8033"}, "MAIL_BIND"),
        ({"MAIL_HOST_ALLOW": "10.0.0.0/99"}, "MAIL_HOST_ALLOW"),
        ({"MAIL_CA_FILE": "/no/such/file"}, "MAIL_CA_FILE"),
        ({"MAIL_ALLOW_SEND": "1", "MAIL_SEND_ALLOW": "example.org"}, "MAIL_SEND_ALLOW"),
        ({"MAIL_ALLOW_SEND": "1", "MAIL_SEND_ALLOW": "*@example.org"}, "MAIL_SEND_ALLOW"),
        ({"MAIL_SEND_ALLOW": "@example.org"}, "--allow-send"),
        ({"IMAP_HOST": "imap://mail.example.org"}, "IMAP_HOST"),
        ({"IMAP_PORT": "99999"}, "IMAP_PORT"),
        ({"IMAP_HOST": "mail.example.org", "IMAP_SECURITY": "plain"}, "loopback"),
        ({"MAIL_PIN_SERVERS": "1"}, "IMAP_HOST"),
        ({"MAIL_PIN_SERVERS": "1", "MAIL_ALLOW_SEND": "1", "IMAP_HOST": "mail.example.org"}, "SMTP_HOST"),
        ({"MAIL_USER": "ann"}, "MAIL_PASSWORD"),
        (LOGIN | {"MAIL_OAUTH_TOKEN": "t"}, "exactly one"),
        (LOGIN | {"SMTP_USER": "ann"}, "SMTP_PASSWORD"),
        (LOGIN | {"MCP_AUTH_TOKEN": "short"}, "16 characters"),
        ({"MCP_AUTH_TOKEN": "x" * 16}, "MAIL_GATE_TOKEN"),
        ({"MAIL_STATE_URL": "redis://127.0.0.1"}, "MAIL_STATE_KEY"),
    ],
)
def test_a_bad_setting_is_named(environ, named):
    with pytest.raises(ConfigError, match=named):
        load_settings({}, environ)


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [(["--max-recipients", "lots"], {}, "--max-recipients"), (["--stdio"], {}, "MAIL_USER"), ([], LOGIN, "MCP_AUTH")],
)
def test_the_command_stops_with_one_message(flags, env, named):
    done = run_command("serve", *flags, env=env)
    assert done.returncode == 1
    assert named in done.stderr
    assert "Traceback" not in done.stderr


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(gateway.cli.main, "sys", SimpleNamespace(platform="win32"))
    done = CliRunner().invoke(gateway.cli.main.main, ["serve"])
    assert done.exit_code == 1
    assert "WSL" in done.output
    assert len(done.output.splitlines()) == 1
