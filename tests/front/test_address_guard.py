"""Which server a header login reaches. The resolver and the dialer are stand-ins: nothing is dialled."""

import asyncio
from ipaddress import ip_address

import pytest

from gateway.accounts.header_login import header_login
from gateway.errors import GatewayError
from gateway.net.network import Network
from gateway.net.verdict import is_public
from gateway.settings.load import load_settings

LOGIN = {"X-Mail-User": "ann@example.org", "X-Mail-Password": "pw"}
COMPANY = {"IMAP_HOST": "mail.corp.example", "IMAP_PORT": "1143", "IMAP_SECURITY": "starttls"}
PUBLIC = "93.184.216.34"


def dial(headers, addresses, environ=None):
    """What would be dialled, or the error's code."""
    settings = load_settings({}, environ or {})

    async def resolver(endpoint):
        return [ip_address(address) for address in addresses]

    async def dialer(address, port):
        return str(address), port

    try:
        endpoint = header_login(LOGIN | headers, settings).imap
        return asyncio.run(Network(settings, resolver, dialer).dial(endpoint))
    except GatewayError as error:
        return error.code


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("0.255.255.255", "1.0.0.0"),
        ("10.0.0.0", "9.255.255.255"),
        ("10.255.255.255", "11.0.0.0"),
        ("100.64.0.0", "100.63.255.255"),
        ("100.127.255.255", "100.128.0.0"),
        ("127.255.255.255", "128.0.0.0"),
        ("169.254.169.254", "169.255.0.0"),
        ("168.63.129.16", "168.63.129.17"),
        ("172.16.0.0", "172.15.255.255"),
        ("172.31.255.255", "172.32.0.0"),
        ("192.0.0.192", "192.0.1.0"),
        ("192.168.255.255", "192.169.0.0"),
        ("198.19.255.255", "198.20.0.0"),
        ("224.0.0.1", "223.255.255.255"),
        ("::1", "2600::1"),
        ("fd00:ec2::254", "2a00::1"),
        ("fe80::1", "2a00::1"),
        ("ff0e::1", "2a00::1"),
        ("::ffff:10.0.0.1", "2a00::1"),
        ("::10.0.0.1", "2a00::1"),
        ("64:ff9b::10.0.0.1", "64:ff9b::93.184.216.34"),
        ("2002:a00:1::", "2003::1"),
        ("2001::1", "2001:200::1"),
    ],
)
def test_the_edges_of_each_range(inside, outside):
    assert not is_public(ip_address(inside))
    assert is_public(ip_address(outside))


@pytest.mark.parametrize(
    ("port", "addresses", "allow", "expected"),
    [
        ("993", [PUBLIC], "", (PUBLIC, 993)),
        ("993", ["10.0.0.5"], "", "NOT_ALLOWED"),
        ("993", [PUBLIC, "10.0.0.5"], "", "NOT_ALLOWED"),
        ("6379", [PUBLIC], "", "NOT_ALLOWED"),
        ("993", ["10.0.0.5"], "Mail.Other.example", ("10.0.0.5", 993)),
        ("993", ["10.0.0.5"], "10.0.0.0/24", ("10.0.0.5", 993)),
        ("993", ["10.0.1.5"], "10.0.0.0/24", "NOT_ALLOWED"),
        ("6379", ["10.0.0.5"], "mail.other.example,10.0.0.0/24", "NOT_ALLOWED"),
        ("1993", ["10.0.0.5"], "mail.other.example:1993", ("10.0.0.5", 1993)),
        ("1993", [PUBLIC], "another.example:1993", "NOT_ALLOWED"),
        ("993", ["10.0.0.5"], "mail.other.example:1993", "NOT_ALLOWED"),
    ],
)
def test_a_named_server_is_judged(port, addresses, allow, expected):
    headers = {"X-Mail-Imap-Host": "mail.other.example", "X-Mail-Imap-Port": port}
    assert dial(headers, addresses, {"MAIL_HOST_ALLOW": allow}) == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, ("10.0.0.5", 1143)),
        ({"X-Mail-Imap-Host": "MAIL.corp.example.", "X-Mail-Imap-Port": "1143"}, ("10.0.0.5", 1143)),
        ({"X-Mail-Imap-Host": "mail.corp.example"}, "NOT_ALLOWED"),
        ({"X-Mail-Imap-Port": "25"}, "NOT_ALLOWED"),
        ({"X-Mail-Imap-Security": "plain"}, "NOT_ALLOWED"),
    ],
)
def test_only_the_environments_exact_server_is_exempt(headers, expected):
    assert dial(headers, ["10.0.0.5"], COMPANY) == expected


def test_a_named_host_inherits_neither_port_nor_security():
    imap = header_login(LOGIN | {"X-Mail-Imap-Host": "mail.other.example"}, load_settings({}, COMPANY)).imap
    assert (imap.port, imap.security) == (993, "tls")


def test_plain_does_not_follow_a_changed_port():
    settings = load_settings({}, {"IMAP_HOST": "localhost", "IMAP_PORT": "1143", "IMAP_SECURITY": "plain"})
    assert header_login(LOGIN | {"X-Mail-Imap-Port": "143"}, settings).imap.security == "starttls"


def test_pinning_ignores_server_headers():
    headers = {"X-Mail-Imap-Host": "mail.other.example", "X-Mail-Imap-Port": "junk"}
    assert dial(headers, ["10.0.0.5"], COMPANY | {"MAIL_PIN_SERVERS": "1"}) == ("10.0.0.5", 1143)


def test_a_header_login_borrows_nothing():
    own = {"MAIL_USER": "boss", "MAIL_PASSWORD": "a", "MAIL_FROM": "boss@example.org"}
    settings = load_settings({}, COMPANY | own | {"SMTP_USER": "relay", "SMTP_PASSWORD": "b"})
    login = header_login(LOGIN, settings)
    assert (login.sender.bare, login.smtp_credentials) == ("ann@example.org", login.credentials)
    with pytest.raises(GatewayError, match="AUTH_FAILED"):
        header_login({"X-Mail-User": "boss"}, settings)


def test_an_unknown_domain_names_the_header():
    with pytest.raises(GatewayError, match="X-Mail-Imap-Host"):
        header_login(LOGIN, load_settings({}, {}))
