"""A server's reply to one command, and what it means if it is a refusal."""

from dataclasses import dataclass

from gateway.accounts.refusals import is_rate_limit, is_throttling, says, server_busy
from gateway.errors import Cause, Code, GatewayError
from gateway.imap.encode import Argument, decode_folder, strings_in
from gateway.imap.responses import Response, number
from gateway.settings.endpoint import Endpoint

_REFUSALS = {
    "NONEXISTENT": (Code.FOLDER_NOT_FOUND, "Call list_folders for the names."),
    "TRYCREATE": (Code.FOLDER_NOT_FOUND, "Call list_folders for the names."),
    "EXPUNGEISSUED": (Code.MESSAGE_NOT_FOUND, "Another program has just removed some of it. Search again."),
    "ALREADYEXISTS": (Code.INVALID_ARGUMENT, "Choose another name."),
    "CANNOT": (Code.INVALID_ARGUMENT, "Change the request as its words say."),
    "NOPERM": (Code.NOT_ALLOWED, "This login lacks the right."),
    "READ-ONLY": (Code.NOT_ALLOWED, "This login lacks the right."),
    "OVERQUOTA": (Code.TOO_LARGE, "The mailbox is full: ask the person to free some space."),
    "TOOBIG": (Code.TOO_LARGE, "Make the message smaller."),
    "MESSAGELIMIT": (Code.TOO_LARGE, "Ask for fewer messages at once."),
}
_OTHER_CODES = {
    *("ALERT", "AUTHENTICATIONFAILED", "AUTHORIZATIONFAILED", "BADCHARSET", "CLIENTBUG", "CONTACTADMIN", "CORRUPTION"),
    *("EXPIRED", "INUSE", "LIMIT", "PARSE", "PRIVACYREQUIRED", "SERVERBUG", "THROTTLED", "UNAVAILABLE", "UNKNOWN-CTE"),
}
# Words that outrank the response code, or stand in for one.
_GMAIL_OVER_LIMITS = r"command or bandwidth limits"  # with OVERQUOTA, though the mailbox is not full
_UNCODED = {
    "EXPUNGEISSUED": r"messages? no longer exists?",  # Exchange
    "OVERQUOTA": r"quota exceeded|over ?quota|mailbox is full",
}


def step_name(command: str) -> str:
    """What the log calls the wait for a command's reply."""
    return "imap " + {"": "connect", "AUTHENTICATE": "login"}.get(command, command.lower())


@dataclass(frozen=True, slots=True)
class Reply:
    endpoint: Endpoint
    status: Response
    data: list[Response]
    warnings: list[Response]
    """The untagged NO responses."""
    arguments: Argument = ()
    """Those of the command, which a refusal may repeat."""
    command: str = ""

    @property
    def ok(self) -> bool:
        return self.status.kind == "OK"

    @property
    def text(self) -> str:
        return self.status.text.decode(errors="replace")

    @property
    def codes(self) -> str:
        """The status and a well-known response code, such as "NO [OVERQUOTA]". Any other could hold anything."""
        code = self.status.code[0]
        kind = self.status.kind if self.status.kind in ("OK", "NO", "BAD", "BYE", "PREAUTH") else "malformed"
        return f"{kind} [{code}]" if code in _REFUSALS or code in _OTHER_CODES else kind

    @property
    def reason(self) -> str:
        """The response code (RFC 5530) of a refusal that waiting will not change; else ""."""
        if self.ok or self.says(_GMAIL_OVER_LIMITS):
            return ""
        if self.status.code[0] in _REFUSALS:
            return self.status.code[0]
        return next((code for code, words in _UNCODED.items() if self.says(words)), "")

    @property
    def throttled(self) -> bool:
        """Whether the same command may work after a wait."""
        return not self.ok and not self.reason and is_throttling(self.text, self._ours)

    @property
    def rate_limited(self) -> bool:
        """Whether the server says that it is asked too much, so that no further command should be sent."""
        return self.throttled and is_rate_limit(self.text, self._ours)

    @property
    def server_fault(self) -> bool:
        """Whether the server failed on this very command. Yahoo adds "try again later", though that never helps."""
        return not self.ok and not self.rate_limited and self.says(r"\[SERVERBUG\]|server error")

    @property
    def message_limit(self) -> tuple[int, int] | None:
        """If the server stopped at its limit (RFC 9738): that limit, and the lowest UID that it reached, or 0."""
        for response in (self.status, *self.warnings):
            if response.code[0] == "MESSAGELIMIT":
                limit, lowest, *_ = (*response.code[1].split(), None, None)
                return number(limit), number(lowest)
        return None

    def says(self, pattern: str) -> bool:
        return says(pattern, self.text, self._ours)

    def require(self, action: str, otherwise: Code = Code.CONNECTION_FAILED) -> "Reply":
        """Raise unless the server said OK. `action` completes "refused to ..."."""
        if self.ok:
            return self
        raise self.error(action, otherwise)

    def error(self, action: str, otherwise: Code = Code.CONNECTION_FAILED) -> GatewayError:
        """The error for a reply that is not OK: throttling, or else a refusal."""
        if self.throttled:
            return self.noted_in(server_busy(self.endpoint, self.text, quote=True))
        return self.refusal(action, otherwise)

    def refusal(self, action: str, otherwise: Code) -> GatewayError:
        """The error with the advice for this reply's response code. With none known, its code is `otherwise`."""
        code, advice = _REFUSALS.get(self.reason, (otherwise, "Its words follow."))
        message = f"The IMAP server refused to {action}. {advice}"
        return self.noted_in(GatewayError(code, message, quoted=self.text, cause=Cause.REFUSED))

    def noted_in(self, error: GatewayError) -> GatewayError:
        """The error, with this reply's command and codes for the log."""
        error.step = step_name(self.command)
        return error.with_status(self.codes)

    @property
    def _ours(self) -> str:
        return "\n".join(
            f"{text.decode(errors='replace')}\n{decode_folder(text)}" for text in strings_in(self.arguments)
        )
