"""The logins that the admin configured. A header login never reaches these."""

from gateway.accounts.login import Credentials, Login, address_of
from gateway.accounts.providers import default_server
from gateway.errors import Code, ConfigError, GatewayError
from gateway.settings.model import Settings


class Accounts:
    def __init__(self, settings: Settings) -> None:
        self._logins = {login.account: login for login in _environment_login(settings)}

    @property
    def ids(self) -> tuple[str, ...]:
        """The default account comes first."""
        return tuple(self._logins)

    def user(self, account: str | None) -> str:
        """The login name of an account, without touching its secret."""
        return self._find(account).credentials.user

    async def login(self, account: str | None) -> Login:
        return self._find(account)

    def _find(self, account: str | None) -> Login:
        if (login := self._logins.get(account or self.ids[0])) is None:
            raise GatewayError(Code.ACCOUNT_NOT_FOUND, f"No such account. Use one of: {', '.join(self.ids)}.")
        return login


def _environment_login(settings: Settings) -> list[Login]:
    env = settings.environment
    secret = env.password or env.oauth_token
    if not env.user or not secret:
        return []
    credentials = Credentials(env.user, secret, oauth=env.oauth_token is not None)
    imap = env.imap.over(default_server(env.user, "imap")).endpoint("imap")
    if imap is None:
        raise ConfigError("No IMAP server is known for MAIL_USER. Set IMAP_HOST.")
    smtp = env.smtp if settings.pinned else env.smtp.over(default_server(env.user, "smtp"))
    own = Credentials(env.smtp_user, env.smtp_password) if env.smtp_user and env.smtp_password else credentials
    return [Login(env.user, True, credentials, imap, own, smtp.endpoint("smtp"), env.sender or address_of(env.user))]
