"""`mail-gateway revoke`."""

import asyncio
from typing import Any

import click

from gateway.cli.options import settings_options, typed_flags
from gateway.cli.services import open_store
from gateway.errors import ConfigError
from gateway.monitoring.metrics import Metrics
from gateway.settings.load import load_settings
from gateway.settings.model import Settings
from gateway.state.sign_ins import SignIns
from gateway.state.store import StoreDown

_SAME_STORE = "the user, --state-dir, --state-url and MAIL_STATE_KEY of `serve`"


@click.command()
@click.argument("user")
@settings_options()
def revoke(user: str, **options: Any) -> None:
    """End all of USER's sign-ins and file links, on every replica.

    It must open the store that `serve` uses, so it takes the same flags and variables.
    """
    settings = load_settings(typed_flags(options))
    where = "at --state-url" if settings.state_url else f"in {settings.state_folder}"
    if not settings.state_url and not (settings.state_folder / "state.sqlite3").exists():
        raise ConfigError(f"There is no store {where}. Run this with {_SAME_STORE}.")
    try:
        ended = asyncio.run(_revoke(settings, user))
    except StoreDown as error:
        raise ConfigError(f"The state store failed, so run this again: {error.reason}. {error.remedy}") from None
    click.echo(
        f"Revoked {user.strip()} in the store {where}: ended {ended} sign-in{'s' * (ended != 1)}, and every file link."
    )
    if not ended:
        click.echo(f"If you expected a sign-in, check the login's spelling, and that this ran with {_SAME_STORE}.")


async def _revoke(settings: Settings, user: str) -> int:
    store = open_store(settings, Metrics())
    try:
        return await SignIns(store, settings).revoke(user)
    finally:
        await store.close()
