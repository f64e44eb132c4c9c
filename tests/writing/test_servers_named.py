"""What follows from the SMTP server's name. Every name is resolved to loopback, and every port led to the rig."""

import asyncio
import socket
from ipaddress import ip_address

import pytest

from gateway.cli.services import build_services
from gateway.errors import GatewayError
from gateway.front.authentication import header_principal
from gateway.front.dispatch import call_tool
from gateway.net.network import Network
from gateway.settings.load import load_settings
from gateway.state import sqlite_store
from tests.servers.ports import LOOPBACK
from tests.servers.relay import Relay

pytestmark = pytest.mark.servers("dovecot")

NOTE = {"to": "bob@example.org", "body": "Hello"}


@pytest.fixture
def services(tmp_path, own, ca, smtp, imap, gateway_env):
    def build(smtp_host):
        wire = own(Relay(smtp.plain, tls=ca.context_for(smtp_host)))

        async def resolve(_):
            return [ip_address(LOOPBACK)]

        async def dial(_, port):
            sock = socket.create_connection((LOOPBACK, wire.endpoint.port if port == 465 else port))
            sock.setblocking(False)
            return sock

        sending = {"MAIL_ALLOW_SEND": "true", "MAIL_SEND_ALLOW": "@example.org", "MAIL_SENDS_PER_HOUR": "50"}
        env = gateway_env | sending | {"SMTP_HOST": smtp_host, "SMTP_PORT": "465", "MAIL_STATE_DIR": tmp_path}
        settings = load_settings({}, {name: str(value) for name, value in env.items()})
        return build_services(settings, Network(settings, resolve, dial))

    return build


async def send(services, headers):
    try:
        await call_tool(services, header_principal(services, headers), "send", NOTE, None)
    except GatewayError as error:
        return error.code


@pytest.mark.parametrize(
    ("host", "domain", "copies"),
    [
        ("smtp.gmail.com", "example.org", 0),
        ("smtp.office365.com", "example.org", 0),
        ("smtppro.zoho.eu", "example.org", 0),
        ("smtp.fastmail.com", "example.org", 1),
        ("relay.example.org", "gmail.com", 1),
    ],
)
def test_the_sent_copy_follows_the_host_and_not_the_address(services, new_user, host, domain, copies):
    user, gateway = new_user(f"sent-copy.{host}@{domain}"), services(host)

    async def steps():
        assert await send(gateway, user.login_headers) is None
        await gateway.close()

    asyncio.run(steps())
    assert (len(user.deliveries), len(user.uids("Sent"))) == (1, copies)


def test_strangers_with_their_own_server_cannot_fill_the_companys_ledger(services, user, monkeypatch):
    monkeypatch.setattr(sqlite_store, "MAX_ENTRIES", 20)
    monkeypatch.setattr(sqlite_store, "_SWEEP_SECONDS", 0)
    gateway = services("relay.example.org")

    async def steps():
        for number in range(20):
            await gateway.submission.ledger.store_for(f"{number}.evil.test").add(str(number), "begun", 60)
            await gateway.store.spend(str(number), 1, 50, 60)
        assert await send(gateway, user.headers) == "SERVER_BUSY"
        assert await send(gateway, user.login_headers) is None
        await gateway.close()

    asyncio.run(steps())
