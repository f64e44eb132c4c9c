"""A configured account, from the environment or from an entry of the accounts file."""

from dataclasses import dataclass, replace

from gateway.accounts.entry import Entry
from gateway.accounts.login import Credentials, Login, Proof, address_of
from gateway.accounts.oauth.app import OAuthApp, default_token_file
from gateway.accounts.oauth.tokens import Tokens
from gateway.accounts.providers import over_provider
from gateway.address import Address
from gateway.errors import ConfigError
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint, Protocol, ServerChoice
from gateway.settings.model import Settings


@dataclass(frozen=True, slots=True)
class Account:
    id: str
    user: str
    access: Credentials | Tokens
    imap: Endpoint
    smtp: Endpoint | None
    sender: Address | None
    signature: str = ""
    aliases: tuple[Address, ...] = ()
    smtp_credentials: Credentials | None = None  # where they are not IMAP's

    async def login(self) -> Login:
        credentials = self.access
        if isinstance(credentials, Tokens):
            credentials = Credentials(self.user, await credentials.current(), oauth=True)
        for_smtp = self.smtp_credentials or credentials
        return Login(
            self.id,
            Proof.CONFIGURED,
            credentials,
            self.imap,
            for_smtp,
            self.smtp,
            self.sender,
            self.signature,
            self.aliases,
        )


def environment_account(settings: Settings) -> Account | None:
    env = settings.environment
    secret = env.password or env.oauth_token
    if not env.user or not secret:
        return None
    imap = _endpoint(env.imap, "imap", env.user, settings)
    if imap is None:
        raise ConfigError("No IMAP server is known for MAIL_USER. Set IMAP_HOST.")
    return Account(
        id=env.user,
        user=env.user,
        access=Credentials(env.user, secret, oauth=env.oauth_token is not None),
        imap=imap,
        smtp=_endpoint(env.smtp, "smtp", env.user, settings),
        sender=env.sender or address_of(env.user),
        smtp_credentials=Credentials(env.smtp_user, env.smtp_password) if env.smtp_user and env.smtp_password else None,
    )


def entry_account(entry: Entry, settings: Settings, network: Network) -> Account:
    """Build the account of one entry. Raises a ValueError that starts with the field at fault.

    Nothing is borrowed from IMAP_HOST, which may be another provider's server.
    """
    user = entry.username or entry.email.bare
    imap, smtp = _entry_endpoint(entry, "imap", settings), _entry_endpoint(entry, "smtp", settings)
    if imap is None:
        why = "the servers are pinned" if settings.pinned else "no server is known for this domain"
        raise ValueError(f"imap_host: missing, and {why}")
    try:
        network.tls(entry.ca_file)
    except ConfigError:
        raise ValueError(f"ca_file: {entry.ca_file} is unreadable or holds no PEM certificate") from None
    access: Credentials | Tokens
    if entry.uses_oauth:
        access = Tokens(_oauth_app(entry, user, imap, network))
    elif entry.password:
        access = Credentials(user, entry.password)
    else:
        raise ValueError("password: missing; give one, or set auth_method to oauth2")
    sender = replace(entry.email, name=entry.name or entry.email.name)
    return Account(entry.id, user, access, imap, smtp, sender, entry.signature, entry.aliases)


def _oauth_app(entry: Entry, user: str, imap: Endpoint, network: Network) -> OAuthApp:
    if not entry.oauth_client_id:
        raise ValueError("oauth_client_id: missing, and oauth2 needs it")
    server = entry.oauth_server(imap.host)
    return OAuthApp(
        account=entry.id,
        user=user,
        server=server,
        client_id=entry.oauth_client_id,
        client_secret=None if server.refuses_client_secret else entry.oauth_client_secret,
        token_file=entry.oauth_token_file or default_token_file(user),
        tls=network.tls(entry.ca_file),
        timeout=network.connect_timeout,
    )


def _entry_endpoint(entry: Entry, protocol: Protocol, settings: Settings) -> Endpoint | None:
    try:
        endpoint = _endpoint(entry.server(protocol), protocol, entry.email.bare, settings)
    except ValueError as error:
        raise ValueError(f"{protocol}_security: {error}") from None
    return endpoint and replace(endpoint, ca_file=entry.ca_file)


def _endpoint(choice: ServerChoice, protocol: Protocol, address: str, settings: Settings) -> Endpoint | None:
    return (choice if settings.pinned else over_provider(choice, address, protocol)).endpoint(protocol)
