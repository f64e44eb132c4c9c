"""The logins that the admin configured. A header login never reaches these."""

from collections.abc import Iterator
from pathlib import Path

from gateway.accounts.account import Account, entry_account, environment_account
from gateway.accounts.accounts_file import load_accounts_file
from gateway.accounts.oauth.tokens import Tokens
from gateway.errors import Code, ConfigError, GatewayError
from gateway.net.network import Network
from gateway.settings.model import Settings

_OWN_ENVIRONMENT = Path("/proc/self/environ")


class Accounts:
    """The configured accounts, by id in any letter case. Building it reads the accounts file. Raises ConfigError."""

    def __init__(self, settings: Settings, network: Network) -> None:
        self._accounts: dict[str, Account] = {}
        self.file: Path | None = None
        if account := environment_account(settings):
            self._accounts[account.id.casefold()] = account
        if settings.accounts:
            self._add_file(settings.accounts, settings, network)
        if settings.default_account:
            self._put_first(settings.default_account)
        if settings.workspace:
            state_key = None if settings.state_url else settings.state_folder / "key"
            self._keep_secrets_out_of(settings.workspace, settings.audit_log, state_key)

    def __iter__(self) -> Iterator[Account]:
        return iter(self._accounts.values())

    @property
    def ids(self) -> tuple[str, ...]:
        """The accounts' ids, the default one first."""
        return tuple(account.id for account in self)

    def find(self, name: str | None) -> Account:
        """The account with this id, else the only one with this address. With no name, the default one."""
        if not self._accounts:
            raise GatewayError(Code.ACCOUNT_NOT_FOUND, "No account is configured. Give --accounts, or set MAIL_USER.")
        key = (name or "").strip().casefold() or next(iter(self._accounts))
        if key in self._accounts:
            return self._accounts[key]
        owners = [account for account in self if account.sender and account.sender.bare.casefold() == key]
        if len(owners) != 1:
            raise GatewayError(Code.ACCOUNT_NOT_FOUND, f"No such account. Use one of: {', '.join(self.ids)}.")
        return owners[0]

    def _add_file(self, source: str, settings: Settings, network: Network) -> None:
        file = load_accounts_file(source)
        self.file = file.path
        for entry in file.entries:
            if entry.id.casefold() in self._accounts:
                raise file.mistake(repr(entry.id), "id: another account has it too")
            try:
                self._accounts[entry.id.casefold()] = entry_account(entry, settings, network)
            except ValueError as problem:
                raise file.mistake(repr(entry.id), problem) from None

    def _put_first(self, name: str) -> None:
        try:
            default = self.find(name)
        except GatewayError as error:
            raise ConfigError(f"--default-account: {error.message}") from None
        self._accounts = {default.id.casefold(): default} | self._accounts

    def _keep_secrets_out_of(self, workspace: Path, *own_files: Path | None) -> None:
        token_files = [account.access.app.token_file for account in self if isinstance(account.access, Tokens)]
        for path in filter(None, (self.file, *token_files, *own_files, _OWN_ENVIRONMENT)):
            # Comparing files rather than names sees through bind mounts and letter case.
            if any(folder.exists() and folder.samefile(workspace) for folder in path.resolve().parents):
                raise ConfigError(
                    f"--workspace: {workspace} contains {path}, which the model could then mail out. "
                    "Use a folder that holds no secrets."
                )
