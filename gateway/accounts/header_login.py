"""The login that a request's `X-Mail-*` headers describe.

It never borrows a secret or a sender from the environment, and a server that it names is marked for the address guard.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from gateway.accounts.login import Credentials, Login, Proof, address_of
from gateway.accounts.providers import over_provider
from gateway.address import parse_address
from gateway.errors import Code, GatewayError
from gateway.secret import Secret
from gateway.settings.endpoint import Endpoint, Protocol, ServerChoice, parse_host, parse_port, parse_security
from gateway.settings.model import Settings

T = TypeVar("T")

USER, PASSWORD, TOKEN, FROM = "X-Mail-User", "X-Mail-Password", "X-Mail-Oauth-Token", "X-Mail-From"
LOGIN_HEADERS = (USER, PASSWORD, TOKEN)
SERVER_HEADERS = tuple(f"X-Mail-{p}-{part}" for p in ("Imap", "Smtp") for part in ("Host", "Port", "Security"))
HEADERS = (*LOGIN_HEADERS, FROM, *SERVER_HEADERS)

HOW_TO_LOG_IN = f"Send {USER} and exactly one of {PASSWORD} and {TOKEN}."
_MAX_USER_LENGTH = 320


def header_login(headers: Mapping[str, str], settings: Settings) -> Login:
    if USER not in headers or (PASSWORD in headers) == (TOKEN in headers):
        raise GatewayError(Code.AUTH_FAILED, HOW_TO_LOG_IN)
    user = _read(headers, USER, _user) or ""
    secret = _read(headers, PASSWORD, _password) or _read(headers, TOKEN, _token)
    assert secret is not None
    credentials = Credentials(user, secret, oauth=TOKEN in headers)
    imap = _endpoint(headers, "imap", user, settings)
    if imap is None:
        raise GatewayError(Code.INVALID_ARGUMENT, "No IMAP server is known for this login. Set X-Mail-Imap-Host.")
    return Login(
        account=user,
        proof=Proof.HEADERS,
        credentials=credentials,
        imap=imap,
        smtp_credentials=credentials,
        smtp=_endpoint(headers, "smtp", user, settings),
        sender=_read(headers, FROM, parse_address) or address_of(user),
    )


def _endpoint(headers: Mapping[str, str], protocol: Protocol, user: str, settings: Settings) -> Endpoint | None:
    configured = settings.environment.imap if protocol == "imap" else settings.environment.smtp
    if settings.pinned:
        return configured.endpoint(protocol)
    prefix = f"X-Mail-{protocol.title()}"
    named = ServerChoice(
        _read(headers, f"{prefix}-Host", parse_host),
        _read(headers, f"{prefix}-Port", parse_port),
        _read(headers, f"{prefix}-Security", parse_security),
    )
    if named.security == "plain":
        raise GatewayError(Code.NOT_ALLOWED, f"{prefix}-Security: a header cannot turn TLS off. Use tls or starttls.")
    trusted = over_provider(configured, user, protocol).endpoint(protocol)
    chosen = over_provider(named.over(configured), user, protocol).endpoint(protocol)
    if chosen is None or (trusted and (chosen.host, chosen.port) == (trusted.host, trusted.port)):
        return chosen
    if chosen.security == "plain":  # the admin allowed it for one port only
        chosen = ServerChoice(chosen.host, chosen.port).endpoint(protocol)
        assert chosen is not None
    return replace(chosen, guarded=True)


def _read(headers: Mapping[str, str], name: str, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(headers[name]) if name in headers else None
    except ValueError as error:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{name}: {error}.") from None


def _user(text: str) -> str:
    if not text.strip() or not text.isprintable() or len(text) > _MAX_USER_LENGTH:
        raise ValueError(f"expected up to {_MAX_USER_LENGTH} printable characters")
    return text.strip()


def _password(text: str) -> Secret:
    if re.search(r"[\0\r\n]", text):
        raise ValueError("a password cannot hold a line break or NUL")
    return Secret(text)


def _token(text: str) -> Secret:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("expected the access token alone, with no spaces")
    return Secret(text.strip())
