"""Turns an HTTP request's headers into a `Principal`. A new way to log in is chosen here."""

import hmac
from collections.abc import Awaitable, Iterable
from dataclasses import replace
from typing import Any

from mcp.shared.inbound import decode_header_value

from gateway.accounts.header_login import HEADERS, HOW_TO_LOG_IN, LOGIN_HEADERS
from gateway.accounts.login import Proof
from gateway.accounts.principal import ConfiguredPrincipal, HeaderPrincipal, Principal
from gateway.errors import Code, GatewayError
from gateway.front.services import Services
from gateway.front.signin.principal import ENDED, signed_in, store_down
from gateway.secret import Secret
from gateway.settings.values import parse_timezone
from gateway.state.sign_ins import SignIn, is_token
from gateway.state.store import StoreDown

_MAX_HEADER = 16 * 1024
_TIMEZONE = "X-Mail-Timezone"
_CAPTURED = {name.lower().encode(): name for name in (*HEADERS, _TIMEZONE)}


def configured_principal(services: Services, address: str = "") -> Principal:
    return ConfiguredPrincipal(
        settings=services.settings, rights_of=services.rules.rights, address=address, configured=services.accounts
    )


def header_principal(services: Services, headers: dict[str, str], address: str = "") -> Principal:
    return HeaderPrincipal(
        settings=services.settings, rights_of=services.rules.rights, address=address, headers=headers
    )


async def authenticate(services: Services, raw_headers: Iterable[tuple[bytes, bytes]], address: str) -> Principal:
    """The caller of a request: by a sign-in's token, else by login headers, else by MCP_AUTH_TOKEN.

    Raises AUTH_FAILED if it lacks a bearer that it needs, INVALID_ARGUMENT for a malformed header, and SERVER_BUSY if
    a sign-in cannot be looked up.
    """
    captured: dict[str, list[bytes]] = {}
    bearers = []
    for name, value in raw_headers:
        if name in _CAPTURED:
            captured.setdefault(_CAPTURED[name], []).append(value)
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            bearers.append(value[7:].strip())

    def shows(token: Secret | None) -> bool:
        return token is not None and len(bearers) == 1 and hmac.compare_digest(bearers[0], token.value.encode())

    environment, has_login = services.settings.environment, any(name in captured for name in LOGIN_HEADERS)
    if services.settings.sign_in and not shows(environment.auth_token):
        if len(bearers) == 1 and is_token(token := bearers[0].decode("latin-1")):
            return await _signed_in(services, services.sign_ins.open(token, "access"), address)
        if not has_login:
            raise GatewayError(Code.AUTH_FAILED, ENDED if bearers else f"Sign in with OAuth. Or: {HOW_TO_LOG_IN}")
    if has_login:
        if environment.gate_token and not shows(environment.gate_token):
            raise GatewayError(Code.AUTH_FAILED, "This gateway also needs its gate token, as `Authorization: Bearer`.")
        headers = {name: _decode(name, values) for name, values in captured.items()}
        return _in_timezone(header_principal(services, headers, address), captured)
    if not services.settings.has_configured_login:
        return header_principal(services, {}, address)  # it may list the tools, and any call is told how to log in
    if not shows(environment.auth_token):
        raise GatewayError(Code.AUTH_FAILED, f"Send `Authorization: Bearer` with MCP_AUTH_TOKEN. Or: {HOW_TO_LOG_IN}")
    return _in_timezone(configured_principal(services, address), captured)


async def resume(services: Services, ticket: dict[str, Any], address: str) -> Principal:
    """The caller whose `Principal.ticket` this is. Raises AUTH_FAILED if their sign-in has ended since."""
    if ticket["proof"] == Proof.SIGN_IN:
        return await _signed_in(services, services.sign_ins.reopen(ticket["key"], frozenset(ticket["scopes"])), address)
    if ticket["proof"] == Proof.CONFIGURED:
        return configured_principal(services, address).for_account(ticket["account"])
    return header_principal(services, ticket["headers"], address)


async def _signed_in(services: Services, opening: Awaitable[SignIn | None], address: str) -> Principal:
    try:
        return await signed_in(services, await opening, address)
    except StoreDown:
        raise store_down() from None


def _in_timezone(principal: Principal, captured: dict[str, list[bytes]]) -> Principal:
    if _TIMEZONE not in captured:
        return principal
    try:
        return replace(principal, own_timezone=parse_timezone(_decode(_TIMEZONE, captured[_TIMEZONE])))
    except ValueError as error:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{_TIMEZONE}: {error}.") from None


def _decode(name: str, values: list[bytes]) -> str:
    if len(values) > 1:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{name} is repeated. Send it once.")
    if len(values[0]) > _MAX_HEADER:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{name} is over 16 KiB.")
    try:
        text = values[0].decode()
    except UnicodeDecodeError:  # TypeScript clients send Latin-1
        text = values[0].decode("latin-1")
    decoded = decode_header_value(text)
    if decoded is None:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{name} is not valid as =?base64?...?= of UTF-8 text.")
    if not decoded:
        raise GatewayError(Code.INVALID_ARGUMENT, f"{name} is empty. Give it a value, or leave it out.")
    return decoded
