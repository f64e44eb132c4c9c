"""What a server's refusal means, on IMAP and SMTP alike, and the advice that fits it.

Rules:
- Only the server's own words count. It may repeat ours: a folder called "temporary" is no sign of throttling.
- The words of a refused login are read here and then dropped: they are the likeliest place for an echoed secret.
"""

import re

from gateway.accounts.login import Credentials
from gateway.accounts.providers import provider_at
from gateway.errors import Cause, Code, GatewayError
from gateway.settings.endpoint import Endpoint

_MAX_JUDGED = 2000  # characters
_NOT_CONNECTED = r"authenticated but not connected"  # Microsoft
_RATE_LIMITED = (
    r"\[(?:LIMIT|THROTTLED)\]|throttl|too many|rate.?limit|maximum number of conn|bandwidth"
    r"|(?<!quota )(?<!size )exceeded(?! (?:\w+ )?(?:quota|storage))"
)
_TEMPORARY = rf"\[(?:UNAVAILABLE|INUSE)\]|try again later|temporar|(?<![\w.])451\b|{_NOT_CONNECTED}"
_LOGIN_CAUSES = {
    # Yandex answers a wrong password with "invalid credentials or IMAP is disabled".
    Cause.AUTH_DISABLED: r"SmtpClientAuthentication is disabled|security defaults policy|not enabled for IMAP"
    r"|(?<!\bor )IMAP (?:access )?is disabled|yet to enable IMAP|\[CONTACTADMIN\]",
    Cause.APP_PASSWORD_NEEDED: r"app(?:lication)?[- ](?:specific )?password|#AUTH005",  # the number is Yahoo's
    Cause.OAUTH_NEEDED: r"basic ?auth\w* ?(?:is )?(?:disabled|blocked)|oauth2? (?:is )?required",
    # Even beside words of throttling, so that the login guard counts it.
    Cause.WRONG_SECRET: r"(?:invalid|wrong|incorrect) (?:credentials|password|user ?name)",
}
_REMEDIES = {
    Cause.WRONG_SECRET: "Check the user and the password or token. Do not retry with the same ones.",
    Cause.APP_PASSWORD_NEEDED: "It wants an app password: make one in the account's security settings.",
    Cause.OAUTH_NEEDED: "It takes no passwords: give the account auth_method oauth2, and run `mail-gateway login`.",
}
_TOKEN_REMEDY = "The token has expired, was revoked or is another user's. Get a new one: run `mail-gateway login`."
_TURNED_OFF = {
    "imap": "IMAP is turned off for this mailbox. Enable it in the mail settings, or ask the mail admin to.",
    "smtp": "Logging in to send (SMTP AUTH) is turned off. Ask the mail admin to enable it for this mailbox; Microsoft "
    "calls it Authenticated SMTP. Until then, `draft` saves mail that the person can send.",
}


def says(pattern: str, text: str, ours: str = "") -> bool:
    """Whether the server's `text` has words that match, other than words of `ours`, which it may have repeated."""
    words = (found[0] for found in re.finditer(pattern, text[:_MAX_JUDGED], re.IGNORECASE))
    # A status code such as 451 is not ours for standing inside a longer number.
    return any(not re.search(rf"(?<!\d){re.escape(word)}(?!\d)", ours, re.IGNORECASE) for word in words)


def is_rate_limit(text: str, ours: str = "") -> bool:
    """Whether the server says outright that it is asked too much."""
    return says(_RATE_LIMITED, text, ours)


def is_throttling(text: str, ours: str = "") -> bool:
    """Whether waiting may help: a rate limit, or a passing fault."""
    return is_rate_limit(text, ours) or says(_TEMPORARY, text, ours)


def server_busy(endpoint: Endpoint, text: str = "", *, quote: bool = False) -> GatewayError:
    """The error for a server that said `text`, which the caller sees only with `quote`."""
    server = f"The {endpoint.protocol.upper()} server {endpoint}"
    message = f"{server} is busy or throttling. Wait 60 seconds and try again."
    if says(_NOT_CONNECTED, text):
        message = (
            f"{server} took the login but opens no mailbox. Either IMAP is turned off for it, as Outlook.com has it at "
            "first: enable it in the mail settings, or ask the mail admin to. Or the server is throttling: if IMAP has "
            "worked before, wait 60 seconds and try again."
        )
    return GatewayError(Code.SERVER_BUSY, message, quoted=text if quote else "", cause=Cause.THROTTLED)


def login_failure(endpoint: Endpoint, cause: Cause, *, oauth: bool = False) -> GatewayError:
    provider = provider_at(endpoint.host)
    if provider and not provider.takes_passwords and not oauth and cause is Cause.WRONG_SECRET:
        cause = Cause.OAUTH_NEEDED
    if cause is Cause.AUTH_DISABLED:
        remedy = _TURNED_OFF[endpoint.protocol]
    else:
        remedy = _TOKEN_REMEDY if oauth and cause is Cause.WRONG_SECRET else _REMEDIES[cause]
    # Most providers answer the account's own password just as they answer a wrong one.
    if provider and provider.app_passwords and not oauth and cause in (Cause.WRONG_SECRET, Cause.APP_PASSWORD_NEEDED):
        remedy += f" {provider.name} takes an app password, made at {provider.app_passwords}."
    message = f"The {endpoint.protocol.upper()} server {endpoint} rejected the login. {remedy}"
    return GatewayError(Code.AUTH_FAILED, message, cause=cause)


def login_refusal(endpoint: Endpoint, credentials: Credentials, server_text: str) -> GatewayError:
    """The error for a login that the server answered with these words."""
    text, ours = credentials.secret.redact(server_text[:_MAX_JUDGED]), credentials.user
    cause = next((cause for cause, pattern in _LOGIN_CAUSES.items() if says(pattern, text, ours)), None)
    if cause is None and is_throttling(text, ours):
        return server_busy(endpoint, text)
    return login_failure(endpoint, cause or Cause.WRONG_SECRET, oauth=credentials.oauth)
