"""`mail-gateway login`."""

import sys
import threading
import webbrowser
from typing import Any

import click

from gateway.accounts.configured import Accounts
from gateway.accounts.oauth.app import OAuthApp
from gateway.accounts.oauth.device_flow import sign_in_by_device
from gateway.accounts.oauth.redirect_flow import sign_in_by_redirect
from gateway.accounts.oauth.token_file import locked, write_token
from gateway.accounts.oauth.tokens import Tokens
from gateway.cli.options import settings_options, typed_flags
from gateway.cli.terminal import printable
from gateway.errors import ConfigError, GatewayError
from gateway.net.network import Network
from gateway.settings.load import load_settings


@click.command()
@click.argument("account", required=False)
@settings_options("accounts", "default_account", "ca_file", "connect_timeout")
def login(account: str | None, **options: Any) -> None:
    """Sign in to ACCOUNT with OAuth, and store its token. A running gateway picks it up, and keeps it fresh.

    ACCOUNT is an id from the accounts file; by default, the first that uses OAuth.
    """
    settings = load_settings(typed_flags(options))
    app = _oauth_app(Accounts(settings, Network(settings)), account)
    click.echo(f"Signing in to account {app.account} as {app.user}.")
    try:
        token = sign_in_by_device(app, _show_code) if app.server.device_url else sign_in_by_redirect(app, _show_page)
    except GatewayError as error:
        if error.quoted:
            click.echo(f"The OAuth server said: {printable(error.quoted)}", err=True)
        raise
    with locked(app):
        write_token(app, token)
    click.echo(f"Signed in. The token is in {app.token_file}. Check the account with `mail-gateway doctor`.")
    if token.refresh is None:
        click.echo("The server gave no refresh token, so this lasts only until it expires. Check oauth_scope.")


def _oauth_app(accounts: Accounts, name: str | None) -> OAuthApp:
    chosen = accounts.find(name)
    for account in [chosen] if name else accounts:
        if isinstance(account.access, Tokens):
            return account.access.app
    raise ConfigError(
        f"Account {chosen.id} has a password or token of its own, so there is nothing to sign in to. "
        "For OAuth, give it auth_method oauth2 and an oauth_client_id in the accounts file."
    )


def _show_code(page: str, code: str) -> None:
    click.echo(f"\nOpen {printable(page)} on any device, and enter the code {printable(code)}\n")


def _show_page(page: str) -> None:
    click.echo(f"\nOpen this page in a browser on this machine:\n\n  {page}\n")
    if sys.stdout.isatty():  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
