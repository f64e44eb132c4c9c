import json

import pytest

from gateway.errors import ConfigError, GatewayError
from tests.setup.accounts import load, write_accounts

PASSWORD = " cänary secret4711 "
WORK = {
    "id": "work",
    "email": "ann@example.org",
    "name": "Änn Lee",
    "signature": "Ann\nSales",
    "password": PASSWORD,
    "imap_host": "mail.example.org",
    "imap_port": 143,
    "smtp_host": "mail.example.org",
}
CLEAN = json.dumps([WORK], indent=2, ensure_ascii=False)
OAUTH = {"auth_method": "oauth2", "oauth_client_id": "client", "password": None}


def servers(account):
    return [(server.host, server.port, server.security) for server in (account.imap, account.smtp)]


def refusal(*arguments, **options):
    with pytest.raises(ConfigError) as caught:
        load(*arguments, **options)
    assert "secret4711" not in str(caught.value) and "cänary" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("143", '" 143 "').encode(),
        CLEAN.replace("143", "143.0").encode(),
        CLEAN.replace('"imap_host": "mail', '"IMAP_Host ": " MAIL').encode(),
        CLEAN.replace("Ann\\n", "Ann\\r\\n").encode(),
        json.dumps([WORK | {"smtp_port": 0, "username": "", "ca_file": None, "_comment": "mine"}]).encode(),
    ],
    ids=["clean", "BOM", "UTF-16 CRLF", "quoted port", "port with point", "case", "CRLF in text", "blank fields"],
)
def test_it_reads_the_same_however_it_was_saved(tmp_path, data):
    file = write_accounts(tmp_path)
    file.write_bytes(data)
    account = load(file).find("work")
    assert servers(account) == [("mail.example.org", 143, "starttls"), ("mail.example.org", 465, "tls")]
    assert (account.user, account.access.secret.value) == ("ann@example.org", PASSWORD)
    assert (account.sender.name, account.signature) == ("Änn Lee", "Ann\nSales")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"email": None}, "email: missing"),
        ({"email": PASSWORD}, "email: write it as"),
        ({"password": None}, "password: missing"),
        ({"password": 4711}, "password: expected text"),
        ({"password": "secret4711\r\nA LOGOUT"}, "password: cannot hold a line break"),
        ({"password": "secret4711\ud800"}, "password: holds an escape"),
        ({"pasword": PASSWORD}, "pasword: no such field; the nearest is password"),
        ({f"password: {PASSWORD}": ""}, "a field with an odd name"),
        ({"name": "Ann\nBcc: x@example.org"}, "name: expected one line"),
        ({"imap_port": PASSWORD}, "imap_port: expected a port"),
        ({"imap_port": True}, "imap_port: expected a port"),
        ({"imap_host": None}, "imap_host: missing, and no server is known"),
        ({"imap_host": "imaps://mail.example.org"}, "imap_host: expected a host name"),
        ({"smtp_security": "plain"}, "smtp_security: plain is accepted only for a loopback"),
        ({"insecure_skip_verify": True}, "insecure_skip_verify: certificates are always verified; remove this"),
        ({"ca_file": "absent.pem"}, "ca_file: "),
        ({"auth_method": "magic"}, "auth_method: "),
        ({"auth_method": "oauth2"}, "oauth_client_id: missing"),
        (OAUTH, "oauth_token_url: an OAuth server other than"),
        (OAUTH | {"oauth_token_url": "http://login.example.org/"}, "oauth_token_url: expected an https URL"),
        (OAUTH | {"oauth_tenant": "../other"}, "oauth_tenant: "),
    ],
)
def test_a_mistake_names_the_file_the_account_and_the_field(tmp_path, change, expected):
    file = write_accounts(tmp_path, WORK | change)
    assert refusal(file).startswith(f"{file}: account 'work': {expected}")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "not valid JSON at line 1"),
        (CLEAN.replace('"\n  }', '",\n  }').encode(), "no comma after the last item"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (b"[]", "must be a JSON list"),
        (json.dumps(WORK).encode(), "must be a JSON list"),
        (b"[" * 100_000, "must be a JSON list"),
        (b" " * 2_000_000, "over 1 MB"),
        (CLEAN.replace('"name"', '"password"').encode(), "password: given twice"),
        (json.dumps([WORK, WORK | {"id": "WORK"}]).encode(), "account 'WORK': id: another account has it"),
        (json.dumps([WORK, WORK | {"id": None}]).encode(), "account number 2: id: missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_says_why(tmp_path, data, expected):
    file = write_accounts(tmp_path)
    file.write_bytes(data)
    message = refusal(file)
    assert message.startswith(str(file)) and expected in message


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o602])
def test_a_file_with_secrets_must_be_private(tmp_path, mode):
    file = write_accounts(tmp_path, WORK)
    file.chmod(mode)
    assert refusal(file).endswith(f"Run: chmod 600 {file}")


def test_a_file_without_secrets_may_be_shared(tmp_path):
    file = write_accounts(tmp_path, {"id": "ms", "email": "ann@outlook.com", **OAUTH})
    file.chmod(0o644)
    assert load(file).ids == ("ms",)


def test_the_setting_may_hold_the_json_and_is_never_echoed():
    assert load(CLEAN).ids == ("work",)
    assert refusal(f"'{CLEAN}'").startswith("MAIL_ACCOUNTS is not valid JSON")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"imap_port": 993, "smtp_port": 465, "insecure_skip_verify": False}, [(993, "tls"), (465, "tls")]),
        ({"imap_port": 1143, "smtp_port": 1025, "use_starttls": True}, [(1143, "starttls"), (1025, "starttls")]),
        ({"imap_port": 1993, "smtp_port": 587, "use_starttls": False}, [(1993, "tls"), (587, "tls")]),
        ({"imap_port": 993, "smtp_port": 587, "use_starttls": True}, [(993, "tls"), (587, "starttls")]),
        ({"imap_port": 1993, "imap_security": "tls", "use_starttls": True}, [(1993, "tls"), (587, "starttls")]),
    ],
)
def test_files_of_mcp_server_email_load(fields, expected):
    account = load(json.dumps([WORK | {"username": "ann"} | fields])).find(None)
    assert [server[1:] for server in servers(account)] == expected and account.user == "ann"


def test_paths_are_relative_to_the_file(tmp_path, ca):
    (tmp_path / "ca.pem").write_bytes(ca.file.read_bytes())
    fields = OAUTH | {"oauth_tenant": "example.org", "oauth_token_file": "token.json", "ca_file": "ca.pem"}
    account = load(write_accounts(tmp_path, WORK | fields)).find(None)
    assert (account.imap.ca_file, account.access.app.token_file) == (tmp_path / "ca.pem", tmp_path / "token.json")


def test_an_account_never_borrows_the_environments_server():
    assert "imap_host: missing" in refusal(json.dumps([WORK | {"imap_host": None}]), {"IMAP_HOST": "other.example"})


def test_choosing_an_account():
    source = json.dumps([WORK, WORK | {"id": "Home", "email": "ann@home.example"}])
    assert load(source).ids == ("work", "Home")
    assert load(source, {"MAIL_USER": "a@gmail.com", "MAIL_PASSWORD": "x"}).ids == ("a@gmail.com", "work", "Home")
    accounts = load(source, default_account="home")
    assert accounts.ids == ("Home", "work")
    assert [accounts.find(name).id for name in (None, " WORK ", "Ann@example.org")] == ["Home", "work", "work"]
    with pytest.raises(GatewayError, match=r"ACCOUNT_NOT_FOUND: .* Home, work"):
        accounts.find("play")
    assert refusal(source, default_account="play") == "--default-account: No such account. Use one of: work, Home."
