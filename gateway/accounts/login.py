"""One mailbox, and what opens it."""

from dataclasses import dataclass

from gateway.address import Address, parse_address
from gateway.errors import Code, GatewayError
from gateway.secret import Secret
from gateway.settings.endpoint import Endpoint


@dataclass(frozen=True, slots=True)
class Credentials:
    user: str
    secret: Secret
    oauth: bool = False

    def sasl(self) -> tuple[str, bytes]:
        """The SASL mechanism and its one response, the same on IMAP and SMTP."""
        if self.oauth:
            return "XOAUTH2", f"user={self.user}\x01auth=Bearer {self.secret.value}\x01\x01".encode()
        return "PLAIN", f"\0{self.user}\0{self.secret.value}".encode()


@dataclass(frozen=True, slots=True)
class Login:
    account: str  # the id of a configured account; else the user
    configured: bool  # from the environment or the accounts file, not from headers
    credentials: Credentials
    imap: Endpoint
    smtp_credentials: Credentials
    smtp: Endpoint | None
    sender: Address | None
    signature: str = ""

    def require_smtp(self) -> Endpoint:
        if self.smtp is None:
            where = "SMTP_HOST (smtp_host in an accounts file)" if self.configured else "the X-Mail-Smtp-Host header"
            raise GatewayError(Code.INVALID_ARGUMENT, f"No SMTP server is known for this login. Set {where}.")
        return self.smtp

    def require_sender(self) -> Address:
        if self.sender is None:
            where = "MAIL_FROM" if self.configured else "the X-Mail-From header"
            raise GatewayError(Code.INVALID_ARGUMENT, f"The login is not an address. Set {where} to write mail.")
        return self.sender

    def redact(self, text: str, arguments: str) -> str:
        """Servers repeat what they were given, so blanking a word of the call's `arguments` would confirm a guess."""
        for secret in (self.credentials.secret, self.smtp_credentials.secret):
            if secret.value not in arguments:
                text = secret.redact(text)
        return text


def address_of(user: str) -> Address | None:
    """The login as an address, if it is exactly one: `self` and the provider table must not be fooled by a name."""
    try:
        return None if "<" in user else parse_address(user)
    except ValueError:
        return None


def mailbox_key(endpoint: Endpoint, credentials: Credentials) -> str:
    """What rates, the send ledger and status are kept by. The port is left out: 993 and 143 are one mailbox."""
    return f"{endpoint.host} {credentials.user.casefold()}"
