"""One mailbox, and what opens it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from gateway.address import Address, fold, parse_address
from gateway.errors import Code, GatewayError
from gateway.secret import Secret
from gateway.settings.endpoint import Endpoint


class Proof(StrEnum):
    """How a caller shows that a mailbox is theirs."""

    HEADERS = auto()  # each request brings the mail login
    CONFIGURED = auto()  # the admin stored the login; the caller is on stdio, or has the bearer token
    SIGN_IN_PAGE = auto()  # the person is signing in right now
    SIGN_IN = auto()  # the person signed in with a browser, and the client's token opens their login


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
    proof: Proof
    credentials: Credentials
    imap: Endpoint
    smtp_credentials: Credentials
    smtp: Endpoint | None
    sender: Address | None
    signature: str = ""
    aliases: tuple[Address, ...] = ()  # further From addresses of a configured account

    @property
    def addresses(self) -> tuple[Address, ...]:
        """The person's own addresses, the usual sender first."""
        return tuple(filter(None, (self.sender, address_of(self.credentials.user), *self.aliases)))

    @property
    def imap_key(self) -> str:
        """Identifies the mailbox, for rates, session limits and workers."""
        return mailbox_key(self.imap, self.credentials)

    @property
    def smtp_key(self) -> str:
        """Identifies the SMTP account, for the rate of sends and the send ledger."""
        return mailbox_key(self.require_smtp(), self.smtp_credentials)

    def require_smtp(self) -> Endpoint:
        if self.smtp is None:
            where = (
                "the X-Mail-Smtp-Host header"
                if self.proof is Proof.HEADERS
                else "SMTP_HOST (smtp_host in an accounts file)"
            )
            raise GatewayError(Code.INVALID_ARGUMENT, f"No SMTP server is known for this login. Set {where}.")
        return self.smtp

    def require_sender(self) -> Address:
        if self.sender is None and self.proof is Proof.SIGN_IN:
            how = "sign in again, and give the name to send under as Ann Lee <ann@example.org>"
            raise GatewayError(Code.INVALID_ARGUMENT, f"The login is not an address. To write mail, {how}.")
        if self.sender is None:
            where = "the X-Mail-From header" if self.proof is Proof.HEADERS else "MAIL_FROM"
            raise GatewayError(Code.INVALID_ARGUMENT, f"The login is not an address. Set {where} to write mail.")
        return self.sender

    def redact(self, text: str, arguments: str) -> str:
        """Blank this login's secrets in a server's words, except a secret that stands in the call's `arguments`.

        Servers repeat what they were given, so blanking that one would confirm a guess.
        """
        for secret in (self.credentials.secret, self.smtp_credentials.secret):
            if secret.value not in arguments:
                text = secret.redact(text)
        return text


def is_own(address: str, own: Iterable[Address]) -> bool:
    """Whether a bare address is one of `own`, with or without a +tag."""
    local, _, domain = fold(address).rpartition("@")
    spellings = (f"{local}@{domain}", f"{local.partition('+')[0]}@{domain}")
    return any(candidate.key in spellings for candidate in own)


def address_of(user: str) -> Address | None:
    """The login as an address, if it is exactly one: `self` and the provider table must not be fooled by a name."""
    try:
        return None if "<" in user else parse_address(user)
    except ValueError:
        return None


def mailbox_key(endpoint: Endpoint, credentials: Credentials) -> str:
    """Identifies one user on one server. The port is left out: 993 and 143 are one mailbox."""
    return f"{endpoint.host} {credentials.user.casefold()}"
