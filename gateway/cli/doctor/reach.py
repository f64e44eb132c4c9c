"""Reaching one server and judging its certificate, the same for IMAP and SMTP. No secret is sent."""

import asyncio
import ssl
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from gateway.cli.doctor.report import Check
from gateway.errors import Cause, Code, GatewayError
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint

T = TypeVar("T")

_SECONDS_BEFORE_TRYING_TLS = 1
_DAYS_OF_NOTICE = 7
_TLS_PORT = "speaks TLS from the start on this port. Set the security to tls, or use the STARTTLS port."
_SILENT = "takes the connection and then says nothing, with or without TLS. Check the port, any proxy and the server."


async def reach(network: Network, endpoint: Endpoint, connect: Callable[..., Coroutine[Any, Any, T]]) -> T:
    """Connect as a call would.

    On a TLS port both ends wait for the other, which looks just like a silent server. So where the greeting is late,
    a second connection tries TLS. The first goes on waiting, as some servers greet late on purpose.
    """
    connecting = asyncio.create_task(connect(network, endpoint))
    if endpoint.security == "tls":
        return await connecting
    await asyncio.wait([connecting], timeout=_SECONDS_BEFORE_TRYING_TLS)
    if connecting.done():
        return connecting.result()
    probe = asyncio.create_task(_speaks_tls(network, endpoint))
    try:
        await asyncio.wait([connecting, probe], return_when=asyncio.FIRST_COMPLETED)
        if connecting.done() or not probe.result():
            return await connecting
    except GatewayError as error:
        if error.cause is not Cause.NO_GREETING:
            raise
        raise _failure(endpoint, Cause.UNREACHABLE, _SILENT) from None
    finally:
        connecting.cancel()
        probe.cancel()
    raise _failure(endpoint, Cause.NO_GREETING, _TLS_PORT)


def _failure(endpoint: Endpoint, cause: Cause, words: str) -> GatewayError:
    return GatewayError(
        Code.CONNECTION_FAILED, f"The {endpoint.protocol.upper()} server {endpoint} {words}", cause=cause
    )


async def _speaks_tls(network: Network, endpoint: Endpoint) -> bool:
    try:
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol,
            sock=await network.dial(endpoint),
            ssl=network.tls(endpoint.ca_file),
            server_hostname=endpoint.host,
        )
    except (OSError, GatewayError) as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    transport.abort()
    return True


def certificate_check(name: str, certificate: dict[str, Any] | None, shown: Callable[[str], str]) -> Check:
    """Judge a certificate's expiry.

    `certificate` has been verified already. `shown` makes a server's words fit to print.
    """
    if not certificate:
        return Check(name, "ok", "none: plain text, on this machine only")
    issuer = dict(pair for names in certificate["issuer"] for pair in names)
    days = int((ssl.cert_time_to_seconds(certificate["notAfter"]) - time.time()) // 86400)
    by = shown(issuer.get("organizationName") or issuer.get("commonName") or "its CA")
    detail = f"from {by}, valid for {days:,} more days"
    return Check(name, "ok", detail) if days >= _DAYS_OF_NOTICE else Check(name, "warn", detail, "Have it renewed.")
