"""Where a mail server is, and how port and security default from each other."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from gateway.address import parse_domain

Protocol = Literal["imap", "smtp"]
Security = Literal["tls", "starttls", "plain"]

MAIL_PORTS = frozenset({143, 993, 25, 465, 587})
_STARTTLS_PORTS = {"imap": (143,), "smtp": (587, 25)}
_TLS_PORT = {"imap": 993, "smtp": 465}


@dataclass(frozen=True, slots=True)
class Endpoint:
    protocol: Protocol | Literal["https"]
    host: str  # canonical: see `parse_host`
    port: int
    security: Security
    guarded: bool = False  # a caller chose it, so its addresses are judged before dialling
    ca_file: Path | None = None  # trusted for this server, besides the system's store and --ca-file

    @property
    def on_usual_port(self) -> bool:
        return self.port == 443 if self.protocol == "https" else self.port in MAIL_PORTS

    def __str__(self) -> str:
        return f"{in_url(self.host)}:{self.port}"


@dataclass(frozen=True, slots=True)
class ServerChoice:
    """What one source (the environment, the headers, an account) says of a server. Any part may be missing."""

    host: str | None = None
    port: int | None = None
    security: Security | None = None

    def over(self, base: "ServerChoice") -> "ServerChoice":
        """Fill the gaps from `base`. A host of its own inherits nothing."""
        if self.host:
            return self
        return ServerChoice(base.host, self.port or base.port, self.security or base.security)

    def endpoint(self, protocol: Protocol) -> Endpoint | None:
        if not self.host:
            return None
        security = self.security or ("starttls" if self.port in _STARTTLS_PORTS[protocol] else "tls")
        if security == "plain" and not is_loopback(self.host):
            raise ValueError("plain is accepted only for a loopback host; use tls or starttls")
        port = self.port or (_TLS_PORT[protocol] if security == "tls" else _STARTTLS_PORTS[protocol][0])
        return Endpoint(protocol, self.host, port, security)


def parse_host(text: str) -> str:
    """One spelling for each host: lower-case ASCII with no final dot, or a compressed IP address."""
    text = text.strip()
    try:
        return str(ipaddress.ip_address(text.removeprefix("[").removesuffix("]")))
    except ValueError:
        pass
    try:
        return parse_domain(text.removesuffix("."))
    except ValueError:
        raise ValueError("expected a host name or an IP address, with no scheme or port") from None


def parse_port(text: str) -> int:
    text = text.strip()
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and 0 < int(text) < 65536):
        raise ValueError("expected a port from 1 to 65535")
    return int(text)


def parse_security(text: str) -> Security:
    security = text.strip().lower()
    if security not in ("tls", "starttls", "plain"):
        raise ValueError("expected tls or starttls")
    return cast(Security, security)


def split_host_port(text: str) -> tuple[str, int | None]:
    """Parse `name`, `name:port`, `::1` or `[::1]:port`."""
    host, colon, port = text.strip().rpartition(":")
    if colon and (":" not in host or host.endswith("]")):
        return parse_host(host), parse_port(port)
    return parse_host(text), None


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
