"""`mail-gateway serve`."""

import gc
import secrets
import sys
from dataclasses import replace
from typing import Any

import click
import pydantic

from gateway.cli.options import settings_options, typed_flags
from gateway.errors import ConfigError
from gateway.front.privacy import make_undumpable
from gateway.memory import return_freed_memory
from gateway.monitoring.logs import configure_logs
from gateway.secret import Secret
from gateway.settings.load import load_settings
from gateway.settings.model import Settings


@click.command()
@settings_options()
def serve(**options: Any) -> None:
    """Serve MCP over HTTP at /mcp, or over stdio.

    Each flag has a variable: --send-allow is MAIL_SEND_ALLOW. The flag wins.
    """
    gc.disable()  # until the imports are done: they make no garbage
    make_undumpable()
    return_freed_memory()
    settings = load_settings(typed_flags(options))
    configure_logs(settings.log_level, settings.log_format)
    if settings.stdio:
        _serve_stdio(settings)
    else:
        _serve_http(settings)


def _serve_stdio(settings: Settings) -> None:
    if not settings.has_configured_login:
        raise ConfigError("--stdio has no headers, so it needs a login: MAIL_USER and MAIL_PASSWORD, or --accounts.")
    # The client waits for this start. The SDK has hundreds of models, and a session uses a dozen.
    pydantic.BaseModel.model_config["defer_build"] = True
    import uvloop

    from gateway.cli.services import build_services
    from gateway.front.stdio import serve_stdio

    _calm_the_collector()
    uvloop.run(serve_stdio(build_services(settings)))


def _serve_http(settings: Settings) -> None:
    if settings.has_configured_login and not settings.environment.auth_token:
        settings = _with_own_token(settings)
    from gateway.cli.services import build_services
    from gateway.front.listener import serve_http

    _calm_the_collector()
    serve_http(build_services(settings), build_services)


def _calm_the_collector() -> None:
    gc.freeze()  # else a full collection walks every imported module, while all calls wait
    gc.set_threshold(20_000)  # a call's rows are freed when it ends, so walking them meanwhile finds nothing
    gc.enable()


def _with_own_token(settings: Settings) -> Settings:
    if not sys.stderr.isatty():
        raise ConfigError(
            "Over HTTP a configured login opens only to a bearer token. Set MCP_AUTH_TOKEN (16 characters or more; "
            "`openssl rand -hex 24` makes one), or use --stdio."
        )
    token = secrets.token_urlsafe(24)
    address = str(settings.bind.dialled)  # the Host check must know it too, or the printed line would not work
    click.echo(
        "MCP_AUTH_TOKEN is not set, so this run has a token of its own. Connect with:\n\n"
        f'  claude mcp add --transport http mail http://{address}/mcp --header "Authorization: Bearer {token}"\n',
        err=True,
    )
    environment = replace(settings.environment, auth_token=Secret(token))
    return settings.model_copy(update={"environment": environment, "public_host": (*settings.public_host, address)})
