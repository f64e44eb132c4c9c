"""`mail-gateway serve`."""

import asyncio
import secrets
import sys
from dataclasses import replace
from typing import Any

import click

from gateway.cli.options import settings_options, typed_flags
from gateway.errors import ConfigError
from gateway.logs import configure_logs
from gateway.secret import Secret
from gateway.settings.load import load_settings
from gateway.settings.model import Settings


@click.command()
@settings_options()
def serve(**options: Any) -> None:
    """Serve MCP over HTTP at /mcp, or over stdio.

    Each flag has a variable: --send-allow is MAIL_SEND_ALLOW. The flag wins.
    """
    settings = load_settings(typed_flags(options))
    configure_logs(settings.log_level, settings.log_format)
    if settings.stdio:
        _serve_stdio(settings)
    else:
        _serve_http(_with_auth_token(settings))


def _serve_stdio(settings: Settings) -> None:
    if not settings.has_configured_login:
        raise ConfigError("--stdio has no headers, so it needs a login: MAIL_USER and MAIL_PASSWORD, or --accounts.")
    from gateway.front.stdio import serve_stdio
    from gateway.mailbox.services import Services

    asyncio.run(serve_stdio(Services(settings)))


def _serve_http(settings: Settings) -> None:
    import uvicorn

    from gateway.front.http import create_app
    from gateway.mailbox.services import Services

    host, port = settings.bind
    uvicorn.run(
        create_app(Services(settings)),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        forwarded_allow_ips=[str(network) for network in settings.trusted_proxy],
    )


def _with_auth_token(settings: Settings) -> Settings:
    if settings.environment.auth_token or not settings.has_configured_login:
        return settings
    if not sys.stderr.isatty():
        raise ConfigError(
            "Over HTTP a configured login opens only to a bearer token. Set MCP_AUTH_TOKEN (16 characters or more; "
            "`openssl rand -hex 24` makes one), or use --stdio."
        )
    token = secrets.token_urlsafe(24)
    click.echo(
        "MCP_AUTH_TOKEN is not set, so this run has a token of its own. Connect with:\n\n"
        f'  claude mcp add --transport http mail http://{settings.bind}/mcp --header "Authorization: Bearer {token}"\n',
        err=True,
    )
    return settings.model_copy(update={"environment": replace(settings.environment, auth_token=Secret(token))})
