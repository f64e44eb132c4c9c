"""The policy file."""

import signal

import pytest

from gateway.errors import ConfigError
from gateway.policy.rules import Rules
from gateway.settings.load import load_settings
from tests.company.nginx import DEPLOY
from tests.company.support import send
from tests.servers.background import wait_until
from tests.support.gateway import run_command

EXAMPLE = (DEPLOY / "policy" / "policy.toml").read_text()
SERVERS = {"IMAP_HOST": "localhost", "SMTP_HOST": "localhost"}
ANN = '[[rule]]\nusers = ["ann@example.org"]\n'


@pytest.fixture
def rules(tmp_path):
    def load(text, env=SERVERS, **flags):
        (path := tmp_path / "policy.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Rules(load_settings({"policy": path, **flags}, env))

    return load


@pytest.mark.parametrize(
    ("user", "numbers"),
    [
        ("ann@example.org", [1, 2]),
        ("ANN@Example.Org", [1, 2]),
        ("bob@example.org", [1]),
        ("eve@sales.example.org", [2]),
        ("eve@eu.sales.example.org", []),
        ("eve@notexample.org", []),
        ("eve@evil.test@example.org", []),
        ("Ann <ann@example.org>", []),
        ("ann", []),
        (None, []),
    ],
)
def test_which_rules_match(rules, user, numbers):
    assert [rule.number for rule in rules(EXAMPLE).naming(user or "")] == numbers


def test_any_letter_case_matches_but_no_look_alike(rules):
    loaded = rules('[[rule]]\nusers = ["kim", "Jörg"]\nallow_delete = true')
    assert [loaded.rights(user).allow_delete for user in ("KIM", "JÖRG", "\u212aim")] == [True, True, False]


@pytest.mark.parametrize(
    "spelling",
    [
        "kim@bücher.example",
        " KIM@BÜCHER.example.",
        "\u212aim@xn--bcher-kva.example",
        '"kim"@bu\u0308cher.example',
        "ｋｉｍ＠bücher.example",
    ],
)
def test_no_spelling_of_a_login_slips_past_blocked_or_except(rules, spelling):
    loaded = rules(
        'Blocked = "Kim@Bücher.example; @gone.example"\n'
        '[[rule]]\nusers = "*"\nExcept = ["kim@bücher.example"]\nallow_delete = true'
    )
    assert loaded.blocking(spelling) and not loaded.rights(spelling).allow_delete
    assert loaded.blocking("anyone@GONE.example") == "@gone.example"
    assert not loaded.blocking("kimi@bücher.example") and loaded.rights("kimi@bücher.example").allow_delete


@pytest.mark.parametrize("login", ["ann.lee", "ann@localhost", r"EXAMPLE\tom", r"ann@example.org\shared@example.org"])
def test_each_form_of_login_can_be_blocked(rules, login):
    assert rules(f"blocked = ['{login}', 'bob@example.org cy@example.org']\n{ANN}").blocking(login)


def test_an_exception_keeps_what_other_rules_give(rules):
    own_rule = '[[rule]]\nusers = ["intern@example.org"]\nallow_organize = false\nallow_delete = true'
    rights = rules(EXAMPLE + own_rule).rights("intern@example.org")
    assert (rights.allow_organize, rights.allow_delete) == (False, True)


def test_rules_add_to_the_flags(rules):
    more = '[[rule]]\nusers = "*"\nsends_per_hour = 60\ncalls_per_minute = 0'
    rights = rules(EXAMPLE + more, allow_send=True, send_allow="boss@partner.example").rights("ann@example.org")
    assert rights.send_allow.patterns == ("boss@partner.example", "@example.org", "@customer.example")
    assert (rights.sends_per_hour, rights.calls_per_minute, rights.drafts_per_hour) == (200, 0, 100)
    assert rights.allow_organize and not rights.allow_delete


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + EXAMPLE.replace("\n", "  \r\n"),
        EXAMPLE.replace("[[rule]]", "[[Rule]]").replace("allow_send", "Allow-Send").replace("ann@", " ANN@"),
        EXAMPLE.replace("true", '"Yes"').replace("200", '"200"').replace('", "', "; "),
    ],
)
def test_it_reads_the_same_however_it_was_saved(rules, saved):
    assert rules(saved).all == rules(EXAMPLE).all


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (ANN + "allow_sned = true", {}, "rule 1, allow_sned: no such key; use allow_send"),
        (ANN + "[[rule]]\nallow_send = true", {}, "rule 2, users"),
        ('[[rule]]\nusers = ["*@example.org"]', {}, "rule 1, users: expected logins"),
        (ANN + 'allow_send = true\nsend_allow = ["example.org"]', {}, "rule 1, send_allow: 'example.org' is not"),
        (ANN + 'send_allow = ["@example.org"]', {}, "send_allow: it does nothing without allow_send"),
        (ANN + "allow_delete = false", {"allow_delete": True}, "stricter than --allow-delete"),
        (ANN + "sends_per_hour = 5", {}, "stricter than --sends-per-hour"),
        (ANN + "sends_per_hour = 500", {"sends_per_hour": 0}, "stricter than --sends-per-hour"),
        (ANN + 'from_allow = ["self"]', {}, "stricter than --from-allow"),
        (EXAMPLE + ANN + "allow_organize = false", {}, "rule 3, allow_organize: it cannot take away what rule 1"),
        (ANN + "allow_send = true", {"env": {"IMAP_HOST": "localhost"}}, "needs SMTP_HOST"),
        (ANN + "allow_send = true\nALLOW_SEND = false", {}, "given twice"),
        ('[rule]\nusers = ["ann"]', {}, "Start each rule with [[rule]]"),
        (ANN + "allow_send =", {}, "is not valid TOML"),
        (ANN + 'blocked = ["bob@example.org"]', {}, "rule 1, blocked: move it to the top"),
        ('blocked = ["*@example.org"]', {}, "blocked: expected logins"),
        ('blocked = ["mailto:bob@example.org"]', {}, "is not a login"),
        ('blocked = ["bob@"]', {}, "is not a login"),
        ('blocked = ["bob@example.org|cy@example.org"]', {}, "is not a login"),
        ('blocked = ["bob @example.org"]', {}, "may be one login or several"),
        (r'blocked = ["EXAMPLE\tom"]', {}, "write a backslash twice"),
        ('[[rule]]\nusers = "*"\nexcept = ["Ann Lee"]', {}, "rule 1, except: 'Ann Lee' may be"),
        ('blocked = ["Example.org"]\n' + ANN, {}, "Write @example.org"),
        ("blocked = true", {}, "blocked: expected a list"),
        (ANN + 'except = ["ann@exmaple.org"]', {}, "rule 1, except: ann@exmaple.org is not among"),
        (ANN.encode("utf-16"), {}, "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(rules, text, flags, message):
    with pytest.raises(ConfigError, match=r"policy\.toml") as refusal:
        rules(text, **flags)
    assert message in str(refusal.value)


def test_a_bad_file_stops_start_up(tmp_path):
    (path := tmp_path / "policy.toml").write_text(ANN + "max_recipients = 1")
    result = run_command("serve", "--policy", path, env=SERVERS)
    assert result.returncode == 1 and "rule 1, max_recipients" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.servers("dovecot")
def test_rules_are_enforced_and_reloaded_and_a_bad_file_changes_nothing(start_gateway, new_user, tmp_path):
    users = new_user(), new_user()
    rule = '[[rule]]\nusers = ["{}"]\nallow_delete = true\nallow_send = true\nsend_allow = ["@example.org"]'
    (path := tmp_path / "policy.toml").write_text(rule.format(users[0].address))
    server = start_gateway("--policy", path)
    clients = [server.client(user) for user in users]

    def reload(text, logged):
        path.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: logged in server.log)
        return [send(client, logged).code for client in clients]

    assert ["delete" in client.tools() for client in clients] == [True, False]
    assert clients[1].call("delete", folder="Junk", expect_messages=0).code == "NOT_ALLOWED"
    assert reload("[[rule]]\nusers = 7", "the old rules stay") == [None, "NOT_ALLOWED"]
    assert reload(rule.format(users[1].address), "Reloaded") == ["NOT_ALLOWED", None]


@pytest.mark.servers("dovecot")
def test_a_reload_takes_one_person_out_and_shuts_another_out(start_gateway, gateway_env, new_user, smtp, tmp_path):
    users = _, intern, leaver = new_user(), new_user(), new_user()
    rule = '[[rule]]\nusers = ["@example.org"]\nallow_send = true\nsend_allow = ["@example.org"]\n'
    (path := tmp_path / "policy.toml").write_text(rule)
    server = start_gateway("--policy", path, "--reuse-sessions", "60")
    clients = [server.client(user) for user in users]
    assert [send(client, "Before").code for client in clients] == [None] * 3

    path.write_text(f'blocked = ["{leaver.address}"]\n{rule}except = ["{intern.address}"]')
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloaded" in server.log)
    logins = leaver.login_attempts, smtp.attempts[leaver.address]
    assert [send(client, "After").code for client in clients] == [None, "NOT_ALLOWED", "NOT_ALLOWED"]
    assert [client.call("search").code for client in clients] == [None, None, "NOT_ALLOWED"]
    assert "NOT_ALLOWED" in clients[2].request("resources/read", {"uri": "email://status"}).body
    assert (leaver.login_attempts, smtp.attempts[leaver.address]) == logins

    for user, words in ((intern, "its `except` names this user"), (leaver, "This user is blocked")):
        assert (
            words in run_command("doctor", "--json", "--policy", path, "--user", user.address, env=gateway_env).stdout
        )
