"""`mail-gateway revoke`."""

import asyncio
from typing import Any

import click

from gateway.cli.options import settings_options, typed_flags
from gateway.cli.services import open_store
from gateway.errors import ConfigError
from gateway.monitoring.metrics import Metrics
from gateway.settings.load import load_settings
from gateway.settings.model import FLAGS
from gateway.state.sealed import Revocations
from gateway.state.store import Store, StoreDown


@click.command()
@click.argument("user")
@settings_options(*(name for name in FLAGS if name.startswith("state_")))
def revoke(user: str, **options: Any) -> None:
    """End all of USER's sign-ins and file links, on every replica."""
    store = open_store(load_settings(typed_flags(options)), Metrics())
    try:
        asyncio.run(_revoke(store, user))
    except StoreDown as error:
        raise ConfigError(f"The state store failed, so run this again: {error}.") from None
    click.echo(f"Ended every sign-in and link of {user.strip()}.")


async def _revoke(store: Store, user: str) -> None:
    try:
        await Revocations(store).revoke(user)
    finally:
        await store.close()
