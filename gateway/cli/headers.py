"""`mail-gateway headers`."""

import base64
import json
from email.utils import quote
from typing import Any

import click

from gateway.accounts.account import Account
from gateway.accounts.configured import Accounts
from gateway.accounts.header_login import FROM, PASSWORD, TOKEN, USER
from gateway.accounts.oauth.tokens import Tokens, access_token
from gateway.cli.options import settings_options, typed_flags
from gateway.net.network import Network
from gateway.settings.load import load_settings

# A client runs this again after a 401, so the stored token will not do, unless another run has just fetched it.
_FRESH_SECONDS = 30


@click.command()
@click.argument("account", required=False)
@settings_options("accounts", "default_account", "ca_file", "connect_timeout")
def headers(account: str | None, **options: Any) -> None:
    """Print the X-Mail-* headers of ACCOUNT as one JSON object, for Claude Code's headersHelper.

    The output holds the account's password, or a fresh access token.
    """
    settings = load_settings(typed_flags(options))
    chosen = Accounts(settings, Network(settings)).find(account)
    values = _login_headers(chosen) | _server_headers(chosen)
    click.echo(json.dumps({name: _portable(value) for name, value in values.items()}))


def _login_headers(account: Account) -> dict[str, str]:
    values = {USER: account.user}
    if isinstance(account.access, Tokens):
        values[TOKEN] = access_token(account.access.app, max_age=_FRESH_SECONDS).value
    else:
        values[TOKEN if account.access.oauth else PASSWORD] = account.access.secret.value
    if sender := account.sender:
        values[FROM] = f'"{quote(sender.name)}" <{sender.bare}>' if sender.name else sender.bare
    return values


def _server_headers(account: Account) -> dict[str, str]:
    """The headers that name the account's servers.

    A gateway takes `plain` from no header, so such a server is left to the gateway's own settings.
    """
    return {
        f"X-Mail-{server.protocol.title()}-{part}": value
        for server in (account.imap, account.smtp)
        if server and server.security != "plain"
        for part, value in (("Host", server.host), ("Port", str(server.port)), ("Security", server.security))
    }


def _portable(value: str) -> str:
    """A header value that every client passes on whole, in base64 if need be.

    TypeScript clients trim spaces and refuse most of Unicode, and some expand `${NAME}`.
    The MCP library has nearly this function, but takes half a second to import.
    """
    if value.isascii() and value.isprintable() and value == value.strip() and "${" not in value and value[:2] != "=?":
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
