"""What a refused login means, on IMAP and SMTP alike.

The server's words are read here and then dropped: a reply to a login is the likeliest place for an echoed secret.
"""

import re

from gateway.accounts.login import Credentials
from gateway.accounts.providers import provider_at
from gateway.errors import Cause, Code, GatewayError
from gateway.settings.endpoint import Endpoint

_THROTTLED = re.compile(
    r"\[(UNAVAILABLE|LIMIT|INUSE|THROTTLED)\]|throttl|too many|not connected|rate.?limit|try again later"
    r"|temporar|maximum number of conn|exceeded|\b451\b",
    re.IGNORECASE,
)
_CAUSES = (
    (Cause.AUTH_DISABLED, r"SmtpClientAuthentication is disabled|not enabled for IMAP|IMAP access is disabled"),
    (Cause.APP_PASSWORD_NEEDED, r"app(lication)?[- ](specific )?password"),
    (Cause.OAUTH_NEEDED, r"basic ?auth\w* ?(is )?(disabled|blocked)|oauth2? (is )?required"),
)
_REMEDIES = {
    Cause.WRONG_SECRET: "Check the user and the password or token. Do not retry with the same ones.",
    Cause.APP_PASSWORD_NEEDED: "It wants an app password: make one in the account's security settings.",
    Cause.OAUTH_NEEDED: "It takes no passwords: give the account auth_method oauth2, and run `mail-gateway login`.",
    Cause.AUTH_DISABLED: "This way of logging in is turned off: ask the mail admin to enable it for this mailbox.",
}
_TOKEN_REMEDY = "The token has expired, was revoked or is another user's. Get a new one: run `mail-gateway login`."


def is_throttling(server_text: str) -> bool:
    return _THROTTLED.search(server_text) is not None


def server_busy(endpoint: Endpoint, quoted: str = "") -> GatewayError:
    message = f"The {endpoint.protocol.upper()} server {endpoint} is busy or throttling. Wait 60 seconds and try again."
    return GatewayError(Code.SERVER_BUSY, message, quoted=quoted, cause=Cause.THROTTLED)


def login_failure(endpoint: Endpoint, cause: Cause, *, oauth: bool = False) -> GatewayError:
    provider = provider_at(endpoint.host)
    if provider and not provider.takes_passwords and not oauth and cause is Cause.WRONG_SECRET:
        cause = Cause.OAUTH_NEEDED
    remedy = _TOKEN_REMEDY if oauth and cause is Cause.WRONG_SECRET else _REMEDIES[cause]
    # Most providers answer the account's own password just as they answer a wrong one.
    if provider and provider.app_passwords and not oauth and cause in (Cause.WRONG_SECRET, Cause.APP_PASSWORD_NEEDED):
        remedy += f" {provider.name} takes an app password, made at {provider.app_passwords}."
    message = f"The {endpoint.protocol.upper()} server {endpoint} rejected the login. {remedy}"
    return GatewayError(Code.AUTH_FAILED, message, cause=cause)


def login_refusal(endpoint: Endpoint, credentials: Credentials, server_text: str) -> GatewayError:
    text = credentials.secret.redact(server_text[:2000])
    if is_throttling(text):
        return server_busy(endpoint)
    causes = (cause for cause, pattern in _CAUSES if re.search(pattern, text, re.IGNORECASE))
    return login_failure(endpoint, next(causes, Cause.WRONG_SECRET), oauth=credentials.oauth)
