"""Nothing here dials: the resolver and the dialer are stand-ins."""

import asyncio
import json
from ipaddress import ip_address

import pytest

from gateway.accounts.header_login import header_login
from gateway.accounts.login import Credentials
from gateway.accounts.refusals import login_refusal
from gateway.errors import Cause, ConfigError, GatewayError
from gateway.net.network import Network
from gateway.secret import Secret
from gateway.settings.endpoint import Endpoint
from gateway.settings.load import load_settings
from tests.setup.accounts import load


def from_environment(address, **variables):
    return load(None, {"MAIL_USER": address, "MAIL_PASSWORD": "x", **variables}).find(None)


def from_file(address, **fields):
    return load(json.dumps([{"id": "a", "email": address, "password": "x", **fields}])).find(None)


def from_headers(address):
    return header_login({"X-Mail-User": address, "X-Mail-Password": "x"}, load_settings({}, {}))


@pytest.fixture(scope="module")
def would_dial():
    seen = []

    async def resolver(endpoint):
        seen.append(endpoint.host)
        return [ip_address("127.0.0.1")]

    async def dialer(address, port):
        seen.append(port)

    def dial(endpoint):
        network = Network(load_settings({}, {}), resolver, dialer)  # a used one would remember its lookups
        asyncio.run(network.dial(endpoint))
        return *seen[-2:], endpoint.security

    return dial


@pytest.mark.parametrize("source", [from_environment, from_file, from_headers])
@pytest.mark.parametrize(
    ("address", "imap_host", "smtp_host"),
    [
        ("Ann@GMail.com", "imap.gmail.com", "smtp.gmail.com"),
        ("ann@hotmail.co.uk", "outlook.office365.com", "smtp.office365.com"),
        ("ann@yahoo.co.uk", "imap.mail.yahoo.com", "smtp.mail.yahoo.com"),
        ("ann@me.com", "imap.mail.me.com", "smtp.mail.me.com"),
        ("ann@fastmail.fm", "imap.fastmail.com", "smtp.fastmail.com"),
        ("ann@zohomail.com", "imap.zoho.com", "smtp.zoho.com"),
    ],
)
def test_an_address_is_enough(would_dial, source, address, imap_host, smtp_host):
    account = source(address)
    assert would_dial(account.imap) == (imap_host, 993, "tls")
    assert would_dial(account.smtp) == (smtp_host, 587, "starttls")


@pytest.mark.parametrize("source", [from_environment, from_file, from_headers])
@pytest.mark.parametrize(
    "domain", ["example.org", "gmail.com.example", "mail.gmail.com", "yahoo.example", "yahoo.co.jp"]
)
def test_an_unknown_domain_is_never_guessed(source, domain):
    with pytest.raises((ConfigError, GatewayError), match=r"(?i)imap.host"):
        source(f"ann@{domain}")


def test_what_is_given_wins(would_dial):
    account = from_file("ann@gmail.com", imap_host="mail.example.org", smtp_security="tls")
    assert would_dial(account.imap) == ("mail.example.org", 993, "tls")
    assert would_dial(account.smtp) == ("smtp.gmail.com", 465, "tls")
    assert would_dial(from_environment("ann@gmail.com", SMTP_PORT="465").smtp) == ("smtp.gmail.com", 465, "tls")


def test_oauth_endpoints_follow_the_server():
    oauth = {"auth_method": "OAuth2", "oauth_client_id": "client", "oauth_client_secret": "secret"}
    google = from_file("ann@example.org", imap_host="imap.gmail.com", **oauth).access.app
    assert google.server.authorization_url.startswith("https://accounts.google.com/o/oauth2/v2/auth?")
    assert (google.server.scope, google.server.device_url) == ("https://mail.google.com/", "")
    assert google.client_secret == Secret("secret")

    personal = from_file("ann@outlook.com", **oauth).access.app
    assert personal.server.device_url == "https://login.microsoftonline.com/common/oauth2/v2.0/devicecode"
    assert "offline_access" in personal.server.scope and personal.client_secret is None

    company = from_file("ann@example.org", imap_host="outlook.office365.com", oauth_tenant="example.org", **oauth)
    assert company.access.app.server.token_url == "https://login.microsoftonline.com/example.org/oauth2/v2.0/token"


@pytest.mark.parametrize(
    ("host", "oauth", "cause", "remedy"),
    [
        ("imap.gmail.com", False, Cause.WRONG_SECRET, "Gmail takes an app password"),
        ("outlook.office365.com", False, Cause.OAUTH_NEEDED, "auth_method oauth2"),
        ("outlook.office365.com", True, Cause.WRONG_SECRET, "mail-gateway login"),
        ("mail.example.org", False, Cause.WRONG_SECRET, "Check the user"),
    ],
)
def test_a_bare_refusal_gets_the_providers_remedy(host, oauth, cause, remedy):
    error = login_refusal(Endpoint("imap", host, 993, "tls"), Credentials("ann", Secret("x"), oauth), "LOGIN failed.")
    assert error.cause is cause and remedy in error.message
