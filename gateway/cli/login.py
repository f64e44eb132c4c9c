"""`mail-gateway login`."""

import sys
import threading
import webbrowser
from functools import partial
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
@click.option("--device-code", is_flag=True, help="Sign in on another device, with a code. Google has no such way.")
@settings_options("accounts", "default_account", "ca_file", "connect_timeout")
def login(account: str | None, device_code: bool, **options: Any) -> None:
    """Sign in to ACCOUNT with OAuth, and store its token. A running gateway picks it up, and keeps it fresh.

    ACCOUNT is an id from the accounts file; by default, the first that uses OAuth.
    """
    settings = load_settings(typed_flags(options))
    app = _oauth_app(Accounts(settings, Network(settings)), account)
    if device_code and not app.server.device_url:
        raise ConfigError(
            f"Account {app.account} has no sign-in by device code. "
            "Leave out --device-code, or sign in on a machine with a browser and move the token file here."
        )
    click.echo(f"Signing in to account {app.account} as {app.user}.")
    try:
        # Microsoft's security defaults block the device flow, so it is used only on request or for want of another.
        if device_code or not app.server.authorization_url:
            token = sign_in_by_device(app, _show_code)
        else:
            token = sign_in_by_redirect(app, partial(_show_page, app))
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


def _show_page(app: OAuthApp, page: str) -> None:
    click.echo(f"\nOpen this page in a browser on this machine:\n\n  {page}\n")
    if app.server.device_url:
        redirect = app.server.redirect_uri.replace(":{port}", "")
        click.echo(f"The app must have the redirect URI {redirect}. With no browser here, use --device-code.")
    if sys.stdout.isatty():  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
