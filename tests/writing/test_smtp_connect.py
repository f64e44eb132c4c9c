"""A connection that fails says why."""

import asyncio
from ipaddress import ip_address

import pytest

from gateway.errors import Cause, GatewayError
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint
from gateway.settings.model import Settings
from gateway.smtp.connect import connect
from tests.servers.ports import HOST, LOOPBACK


@pytest.mark.parametrize(
    ("port", "security", "host", "trusted", "cause"),
    [
        ("tls", "tls", HOST, False, Cause.CERTIFICATE_UNTRUSTED),
        ("starttls", "starttls", HOST, False, Cause.CERTIFICATE_UNTRUSTED),
        ("tls", "tls", "other.test", True, Cause.CERTIFICATE_MISMATCH),
        ("starttls", "starttls", "other.test", True, Cause.CERTIFICATE_MISMATCH),
        ("starttls", "tls", HOST, True, Cause.PORT_SPEAKS_PLAIN),
        ("tls", "starttls", HOST, True, Cause.NO_GREETING),
        ("plain", "starttls", HOST, True, Cause.NO_STARTTLS),
    ],
)
def test_causes(smtp, ca, port, security, host, trusted, cause):
    async def to_loopback(_):
        return [ip_address(LOOPBACK)]

    settings = Settings(ca_file=ca.file if trusted else None, connect_timeout=0.3 if cause is Cause.NO_GREETING else 15)
    endpoint = Endpoint("smtp", host, getattr(smtp, port).port, security)
    with pytest.raises(GatewayError) as failure:
        asyncio.run(connect(Network(settings, to_loopback), endpoint))
    assert failure.value.cause is cause
