"""Who is calling: the captured headers, and whether a bearer opens the configured logins."""

import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mcp.shared.inbound import decode_header_value

from gateway.accounts.header_login import HEADERS, HOW_TO_LOG_IN, LOGIN_HEADERS, USER, header_login
from gateway.accounts.login import Login
from gateway.errors import Code, GatewayError
from gateway.front.services import Services
from gateway.secret import Secret
from gateway.settings.model import Settings
from gateway.tools.catalog import offer_to
from gateway.tools.tool import Offer

_MAX_HEADER = 16 * 1024
_CAPTURED = {name.lower().encode(): name for name in HEADERS}


@dataclass(slots=True)
class Caller:
    """It lives for one HTTP request, or for the one client on stdio."""

    configured: bool
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    address: str = ""
    rejected: bool = False  # set by a call whose login failed, so that HTTP answers 401

    def offer(self, services: Services, account: str | None = None) -> Offer:
        user = services.accounts.user(account) if self.configured else self.headers.get(USER, "").strip()
        return offer_to(services, user, configured=self.configured)

    async def login(self, services: Services, account: str | None = None) -> Login:
        if self.configured:
            return await services.accounts.login(account)
        login = header_login(self.headers, services.settings)
        if account and account.casefold() != login.account.casefold():
            raise GatewayError(Code.ACCOUNT_NOT_FOUND, "A header login has only its own mailbox. Leave `account` out.")
        return login


def identify(raw_headers: Iterable[tuple[bytes, bytes]], settings: Settings, address: str) -> Caller:
    """Raises AUTH_FAILED if the request lacks a bearer that it needs, and INVALID_ARGUMENT for a malformed header."""
    captured: dict[str, list[bytes]] = {}
    bearers = []
    for name, value in raw_headers:
        if name in _CAPTURED:
            captured.setdefault(_CAPTURED[name], []).append(value)
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            bearers.append(value[7:].strip())

    def shows(token: Secret | None) -> bool:
        return token is not None and len(bearers) == 1 and hmac.compare_digest(bearers[0], token.value.encode())

    environment = settings.environment
    if any(name in captured for name in LOGIN_HEADERS):
        if environment.gate_token and not shows(environment.gate_token):
            raise GatewayError(Code.AUTH_FAILED, "This gateway also needs its gate token, as `Authorization: Bearer`.")
        return Caller(False, {name: _decode(name, values) for name, values in captured.items()}, address)
    if settings.has_configured_login and not shows(environment.auth_token):
        raise GatewayError(Code.AUTH_FAILED, f"Send `Authorization: Bearer` with MCP_AUTH_TOKEN. Or: {HOW_TO_LOG_IN}")
    return Caller(settings.has_configured_login, address=address)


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
