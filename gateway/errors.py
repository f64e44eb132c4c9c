"""The errors that a caller or an admin is meant to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    """Why a call failed, more exactly than its `Code`: for the log, and for code that picks a remedy or retries."""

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
    REFUSED_FOR_NOW = auto()  # an SMTP 4xx reply, such as greylisting
    REFUSED = auto()  # an SMTP 5xx reply, or an IMAP NO or BAD
    NO_REPLY = auto()
    DEADLINE = auto()  # --call-timeout
    NO_SESSION_FREE = auto()
    NO_MEMORY_FREE = auto()
    NO_WORKER_FREE = auto()
    WORKER_FAULT = auto()
    LOCKED_OUT = auto()  # by our own login guard
    BLOCKED = auto()  # by the policy file
    BEGUN_BEFORE = auto()
    KEY_REUSED = auto()
    STORE_DOWN = auto()
    AUDIT_DOWN = auto()


class GatewayError(Exception):
    """A failed call.

    `message` is ours and says what to do next. Anything that a mail server or a sender wrote goes in `quoted`,
    which reaches the model only inside a frame and never reaches a log. The login's secret is blanked in it,
    unless `redact` is false: a blank in an address or a folder's name, which the model knows, would give it away.

    The log gets `cause`, `step` and `status`, so they hold only our own words and status codes, such as "smtp rcpt"
    and "451 4.7.1". `refused` holds the addresses that policy or the server turned down, for the audit log alone.
    """

    def __init__(
        self,
        code: Code,
        message: str,
        *,
        quoted: str = "",
        cause: Cause | None = None,
        redact: bool = True,
        step: str = "",
        status: Sequence[str] = (),
        refused: Sequence[str] = (),
    ) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.quoted = quoted
        self.cause = cause
        self.redact = redact
        self.step = step
        self.status = status
        self.refused = refused

    @property
    def diagnosis(self) -> dict[str, object]:
        """What a log may say of the failure, besides its code."""
        fields = {"cause": self.cause, "step": self.step, "status": list(self.status)}
        return {name: value for name, value in fields.items() if value}

    def with_status(self, *status: str) -> "GatewayError":
        self.status = status
        return self

    def reworded(self, message: str) -> "GatewayError":
        """The same failure with another message."""
        error = GatewayError(self.code, message)
        vars(error).update(vars(self), message=message)
        return error


@contextmanager
def during(step: str) -> Iterator[None]:
    """Name the step in which a failure or a cancellation happens, unless a step within has done so."""
    try:
        yield
    except BaseException as error:
        vars(error)["step"] = step_of(error) or step
        raise


def step_of(error: BaseException | None) -> str:
    """The step that `during` named. A timeout has that of the cancellation behind it."""
    return "" if error is None else getattr(error, "step", "") or step_of(error.__cause__)


class ConfigError(Exception):
    """A setting or a file that stops start-up. The message names it, and never holds a secret."""
