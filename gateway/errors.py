"""The errors that a caller or an admin is meant to read."""

from enum import StrEnum, auto


class Code(StrEnum):
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    NOT_ALLOWED = "NOT_ALLOWED"
    AUTH_FAILED = "AUTH_FAILED"
    CONNECTION_FAILED = "CONNECTION_FAILED"
    SERVER_BUSY = "SERVER_BUSY"
    TIMEOUT = "TIMEOUT"
    ACCOUNT_NOT_FOUND = "ACCOUNT_NOT_FOUND"
    FOLDER_NOT_FOUND = "FOLDER_NOT_FOUND"
    MESSAGE_NOT_FOUND = "MESSAGE_NOT_FOUND"
    STALE_UID = "STALE_UID"
    TOO_LARGE = "TOO_LARGE"
    RECIPIENT_LIMIT_EXCEEDED = "RECIPIENT_LIMIT_EXCEEDED"
    RATE_LIMIT_EXCEEDED = "RATE_LIMIT_EXCEEDED"
    SEND_FAILED = "SEND_FAILED"
    SEND_OUTCOME_UNKNOWN = "SEND_OUTCOME_UNKNOWN"
    INTERNAL = "INTERNAL"


class Cause(StrEnum):
    """Why a connection or a login failed, for code that picks a remedy or decides to retry."""

    DNS = auto()
    PORT_REFUSED = auto()
    UNREACHABLE = auto()
    DROPPED = auto()
    PROTOCOL = auto()
    PORT_SPEAKS_PLAIN = auto()  # `tls` was set for a STARTTLS port
    NO_GREETING = auto()  # what `starttls` looks like on a TLS port
    NO_STARTTLS = auto()
    CERTIFICATE_UNTRUSTED = auto()
    CERTIFICATE_MISMATCH = auto()
    WRONG_SECRET = auto()
    APP_PASSWORD_NEEDED = auto()
    OAUTH_NEEDED = auto()
    AUTH_DISABLED = auto()
    THROTTLED = auto()


class GatewayError(Exception):
    """A failed call.

    `message` is ours and says what to do next. Anything that a mail server or a sender wrote goes in `quoted`,
    which reaches the model only inside a frame and never reaches a log. The login's secret is blanked in it,
    unless `redact` is false: a blank in an address or a folder's name, which the model knows, would give it away.
    """

    def __init__(
        self, code: Code, message: str, *, quoted: str = "", cause: Cause | None = None, redact: bool = True
    ) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.quoted = quoted
        self.cause = cause
        self.redact = redact


class ConfigError(Exception):
    """A setting or a file that stops start-up. The message names it, and never holds a secret."""
