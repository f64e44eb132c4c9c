"""The client configuration that suits these settings. A secret appears only as `${NAME}`."""

import sys
from pathlib import Path

from gateway.cli.doctor.report import ClientSetup
from gateway.secret import Secret
from gateway.settings.given import Given
from gateway.settings.model import Settings, variable_name

_NAME = "mail"
_ONLY_FOR_HTTP = (
    *map(variable_name, ("stdio", "bind", "public_url", "public_host", "trusted_proxy", "host_allow", "workers")),
    "MCP_AUTH_TOKEN",
    "MAIL_GATE_TOKEN",
)


def client_setup(settings: Settings, given: Given) -> ClientSetup:
    if settings.sign_in:
        return _with_sign_in(f"{settings.base_url}/mcp")
    if settings.has_configured_login and (settings.stdio or not settings.environment.auth_token):
        return _over_stdio(given)
    return _over_http(settings)


def _with_sign_in(url: str) -> ClientSetup:
    return ClientSetup(
        f"Start `mail-gateway serve` with these settings. In Claude or ChatGPT, add a connector with the URL {url}",
        [["claude", "mcp", "add", "--transport", "http", _NAME, url]],
        {"mcpServers": {_NAME: {"type": "http", "url": url}}},
    )


def _over_stdio(given: Given) -> ClientSetup:
    # Desktop clients do not have the shell's PATH.
    script = Path(sys.executable).with_name("mail-gateway")
    command = [*([str(script)] if script.exists() else [sys.executable, "-m", "gateway"]), "serve", "--stdio"]
    env = {
        name: f"${{{name}}}" if isinstance(value, Secret) else value
        for name, value in given.items()
        if name not in _ONLY_FOR_HTTP
    }
    options = [["--env", f"{name}={value}"] for name, value in env.items()]
    return ClientSetup(
        "The client starts the gateway itself.",
        [["claude", "mcp", "add", _NAME], *options, ["--", *command]],
        {"mcpServers": {_NAME: {"command": command[0], "args": command[1:], "env": env}}},
    )


def _over_http(settings: Settings) -> ClientSetup:
    environment = settings.environment
    if settings.has_configured_login:
        headers = {"Authorization": "Bearer ${MCP_AUTH_TOKEN}"}
    else:
        headers = {"X-Mail-User": "${MAIL_USER}", "X-Mail-Password": "${MAIL_PASSWORD}"}
        if environment.gate_token:
            headers["Authorization"] = "Bearer ${MAIL_GATE_TOKEN}"
    url = f"https://{settings.public_host[0]}/mcp" if settings.public_host else f"http://{settings.bind.dialled}/mcp"
    url = f"{settings.public_url}/mcp" if settings.public_url else url
    options = [["--header", f"{name}: {value}"] for name, value in headers.items()]
    return ClientSetup(
        "Start `mail-gateway serve` with these settings first.",
        [["claude", "mcp", "add", "--transport", "http", _NAME, url], *options],
        {"mcpServers": {_NAME: {"type": "http", "url": url, "headers": headers}}},
    )
