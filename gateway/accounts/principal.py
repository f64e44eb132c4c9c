"""Who is calling. Each way to log in is a subclass of `Principal`; tools and operations never ask which."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

from gateway.accounts.configured import Accounts
from gateway.accounts.header_login import FROM, SERVER_HEADERS, USER, header_login
from gateway.accounts.login import Login, Proof
from gateway.accounts.workspace import Workspace
from gateway.errors import Code, GatewayError
from gateway.settings.model import Rights, Settings

READ, DRAFT, SEND, ORGANIZE, DELETE = SCOPES = ("mail:read", "mail:draft", "mail:send", "mail:organize", "mail:delete")
RIGHT_OF_SCOPE = {SEND: "allow_send", ORGANIZE: "allow_organize", DELETE: "allow_delete"}


@dataclass(frozen=True, kw_only=True)
class Principal(ABC):
    """The caller of one HTTP request, or the one client on stdio.

    It says who the caller claims to be. The mail server decides whether that is true, when `login` is tried on it.
    """

    proof: ClassVar[Proof]
    settings: Settings = field(repr=False)
    rights_of: Callable[[str], Rights]
    address: str = ""
    """The caller's IP address; empty on stdio."""
    own_timezone: ZoneInfo | None = None
    """The zone that this caller chose, if any."""
    scopes: frozenset[str] = frozenset(SCOPES)
    """What the person lets this client do. They only narrow `rights`."""
    client: str = ""
    """The name of the client that the person signed in to, if they did."""

    @property
    @abstractmethod
    def user(self) -> str:
        """The login name."""

    @abstractmethod
    async def login(self) -> Login:
        """The servers and the secret. This may refresh an OAuth token."""

    @abstractmethod
    def ticket(self) -> dict[str, Any]:
        """What `front.authentication.resume` needs to act as this caller later. It holds secrets, so seal it."""

    async def login_rejected(self, login: Login) -> None:  # noqa: B027
        """Called when a mail server has turned `login` down. Only a sign-in has anything to do then."""

    @property
    def rights(self) -> Rights:
        rights = self.rights_of(self.user)
        unticked = {right: False for scope, right in RIGHT_OF_SCOPE.items() if scope not in self.scopes}
        return rights.model_copy(update=unticked) if unticked else rights

    @property
    def read_only(self) -> bool:
        """Whether the caller may change nothing, not even mark a message read."""
        return self.settings.read_only or self.scopes <= {READ}

    @property
    def timezone(self) -> ZoneInfo | None:
        """Where the caller's dates are shown and days are counted. None is the machine's zone, as for `astimezone`."""
        return self.own_timezone or self.settings.timezone

    @property
    def identity(self) -> str:
        """Text that is equal for two requests only if they write as the same person, in the same mailbox."""
        return ascii((self.proof.value, self.user))

    @property
    def accounts(self) -> tuple[str, ...]:
        """The ids that a call's `account` argument may choose from."""
        return ()

    @property
    def has_aliases(self) -> bool:
        """Whether any of those accounts has further From addresses."""
        return False

    @property
    def workspace(self) -> Workspace | None:
        """The folder on this machine that the caller may read and write, if any."""
        return None

    def for_account(self, account: str | None) -> Self:
        """The same caller, acting in the account that a call names."""
        if account and account.casefold() != self.user.casefold():
            raise GatewayError(Code.ACCOUNT_NOT_FOUND, "This login has only its own mailbox. Leave `account` out.")
        return self


@dataclass(frozen=True, kw_only=True)
class HeaderPrincipal(Principal):
    """A caller whose request carries their mail login in `X-Mail-*` headers."""

    proof = Proof.HEADERS
    headers: Mapping[str, str] = field(repr=False)

    @property
    def user(self) -> str:
        return self.headers.get(USER, "").strip()

    async def login(self) -> Login:
        return header_login(self.headers, self.settings)

    def ticket(self) -> dict[str, Any]:
        return {"proof": self.proof, "headers": dict(self.headers)}

    @property
    def identity(self) -> str:
        return ascii((super().identity, [self.headers.get(name) for name in (FROM, *SERVER_HEADERS)]))

    def for_account(self, account: str | None) -> Self:
        return super().for_account(account) if self.user else self  # with no login at all, `login` says so


@dataclass(frozen=True, kw_only=True)
class ConfiguredPrincipal(Principal):
    """A caller who may use the logins that the admin configured."""

    proof = Proof.CONFIGURED
    configured: Accounts
    account: str | None = None
    """None is the default account."""

    @property
    def user(self) -> str:
        return self.configured.find(self.account).user

    async def login(self) -> Login:
        return await self.configured.find(self.account).login()

    def ticket(self) -> dict[str, Any]:
        return {"proof": self.proof, "account": self.configured.find(self.account).id}

    @property
    def accounts(self) -> tuple[str, ...]:
        return self.configured.ids

    @property
    def has_aliases(self) -> bool:
        return any(account.aliases for account in self.configured)

    @property
    def workspace(self) -> Workspace | None:
        return Workspace(self.settings.workspace) if self.settings.workspace else None

    def for_account(self, account: str | None) -> Self:
        return replace(self, account=self.configured.find(account).id)
