"""Connects to mail servers. A name is resolved once, so the address that was checked is the one that is dialled."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path

from gateway.errors import Code, ConfigError, GatewayError
from gateway.net import verdict
from gateway.net.failures import cause_of, connection_failure
from gateway.net.verdict import IpAddress
from gateway.settings.endpoint import Endpoint
from gateway.settings.model import Settings

Resolver = Callable[[Endpoint], Awaitable[list[IpAddress]]]
Dialer = Callable[[IpAddress, int], Awaitable[socket.socket]]

_SECONDS_BEFORE_NEXT_ADDRESS = 3
_SECONDS_RESOLVED = 5  # spares a busy gateway a lookup a call, and is shorter than any failover

# A lookup holds a thread and cannot be cancelled. Names that callers chose get threads of their own, so a slow
# name server of theirs cannot hold up the company's server.
_LOOKUPS = {guarded: ThreadPoolExecutor(16, "dns") for guarded in (False, True)}


async def _resolve(endpoint: Endpoint) -> list[IpAddress]:
    try:
        return [ip_address(endpoint.host)]
    except ValueError:
        found = await asyncio.get_running_loop().run_in_executor(
            _LOOKUPS[endpoint.guarded], socket.getaddrinfo, endpoint.host, None, socket.AF_UNSPEC, socket.SOCK_STREAM
        )
        return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


async def _dial(address: IpAddress, port: int) -> socket.socket:
    sock = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(sock, (str(address), port))
    except BaseException:
        sock.close()
        raise
    return sock


class Network:
    def __init__(self, settings: Settings, resolver: Resolver = _resolve, dialer: Dialer = _dial) -> None:
        self.connect_timeout = settings.connect_timeout
        self._settings = settings
        self._resolver = resolver
        self._dialer = dialer
        self._contexts: dict[Path | None, ssl.SSLContext] = {}
        self._resolved: dict[str, tuple[float, list[IpAddress]]] = {}  # only servers that no caller chose
        self.tls(None)

    def tls(self, ca_file: Path | None) -> ssl.SSLContext:
        """The verifying context for an endpoint's `ca_file`. Building one is slow, so each is built once."""
        if ca_file not in self._contexts:
            context = ssl.create_default_context()
            for path in filter(None, (self._settings.ca_file, ca_file)):
                try:
                    context.load_verify_locations(cadata=path.read_text("ascii", errors="ignore"))
                except (OSError, ValueError):
                    raise ConfigError(f"The CA file {path} is unreadable or holds no PEM certificate.") from None
            self._contexts[ca_file] = context
        return self._contexts[ca_file]

    async def dial(self, endpoint: Endpoint) -> socket.socket:
        """A connected, non-blocking socket. The caller verifies the certificate against `endpoint.host`."""
        try:
            async with asyncio.timeout(self.connect_timeout):
                *first, last = await self.addresses(endpoint)
                for address in first:
                    try:
                        async with asyncio.timeout(_SECONDS_BEFORE_NEXT_ADDRESS):
                            return await self._dialer(address, endpoint.port)
                    except OSError:
                        continue
                return await self._dialer(last, endpoint.port)
        except OSError as error:
            raise connection_failure(endpoint, cause_of(error)) from None

    async def addresses(self, endpoint: Endpoint) -> list[IpAddress]:
        """Where the endpoint may be dialled. Raises NOT_ALLOWED if it is guarded and the guard refuses."""
        if not endpoint.guarded:
            now = asyncio.get_running_loop().time()
            expires, addresses = self._resolved.get(endpoint.host, (0, []))
            if now >= expires:
                addresses = await self._resolver(endpoint)
                self._resolved[endpoint.host] = now + _SECONDS_RESOLVED, addresses
            return addresses
        rules = self._settings.host_allow
        if not (reason := verdict.port_refusal(endpoint, rules)):
            addresses = await self._resolver(endpoint)
            if not (reason := verdict.refusal(endpoint, addresses, rules)):
                return addresses
        raise GatewayError(
            Code.NOT_ALLOWED,
            f"The gateway will not connect to {endpoint}: {reason}. Correct the "
            f"X-Mail-{endpoint.protocol.title()}-* headers, or ask the admin to list the server in --host-allow.",
        )
