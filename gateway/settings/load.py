"""From flags and variables to checked settings."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from gateway.address import parse_address
from gateway.errors import ConfigError
from gateway.secret import Secret
from gateway.settings.endpoint import Protocol, ServerChoice, parse_host, parse_port, parse_security
from gateway.settings.model import FLAGS, Environment, Settings, flag_name, variable_name
from gateway.settings.values import problem_of

T = TypeVar("T")
_MIN_TOKEN_LENGTH = 16


def load_settings(flags: Mapping[str, Any], environ: Mapping[str, str] = os.environ) -> Settings:
    """Read and check the flags and variables. Raises ConfigError.

    `flags` holds what was typed on the command line, by field name. An empty variable counts as unset.
    """
    variables = {name: text for name in FLAGS if (text := environ.get(variable_name(name), "").strip())}
    try:
        settings = Settings.model_validate({**variables, **flags, "environment": _environment(environ)})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        source = flag_name(name) if name in flags else variable_name(name)
        raise ConfigError(f"{source}: {problem_of(error)}") from None
    if conflict := next(_conflicts(settings), None):
        raise ConfigError(conflict)
    return settings


def _environment(environ: Mapping[str, str]) -> Environment:
    def read(name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(environ[name].strip()) if environ.get(name, "").strip() else None
        except ValueError as error:
            raise ConfigError(f"{name}: {error}") from None

    def password(name: str) -> Secret | None:
        return Secret(environ[name]) if environ.get(name) else None

    def server(protocol: Protocol) -> ServerChoice:
        prefix = protocol.upper()
        choice = ServerChoice(
            read(f"{prefix}_HOST", parse_host),
            read(f"{prefix}_PORT", parse_port),
            read(f"{prefix}_SECURITY", parse_security),
        )
        if choice.security == "plain" and not choice.host:
            raise ConfigError(f"{prefix}_SECURITY: plain needs a loopback {prefix}_HOST")
        read(f"{prefix}_SECURITY", lambda _: choice.endpoint(protocol))
        return choice

    return Environment(
        user=read("MAIL_USER", str),
        password=password("MAIL_PASSWORD"),
        oauth_token=read("MAIL_OAUTH_TOKEN", Secret),
        sender=read("MAIL_FROM", parse_address),
        imap=server("imap"),
        smtp=server("smtp"),
        smtp_user=read("SMTP_USER", str),
        smtp_password=password("SMTP_PASSWORD"),
        auth_token=read("MCP_AUTH_TOKEN", _token),
        gate_token=read("MAIL_GATE_TOKEN", _token),
        state_key=read("MAIL_STATE_KEY", _token),
        sso_client_secret=read("MAIL_SSO_CLIENT_SECRET", Secret),
    )


def _token(text: str) -> Secret:
    if len(text) < _MIN_TOKEN_LENGTH:
        raise ValueError(f"needs {_MIN_TOKEN_LENGTH} characters or more; make one with `openssl rand -hex 24`")
    return Secret(text)


def _conflicts(settings: Settings) -> Iterator[str]:
    env = settings.environment
    secrets = [secret for secret in (env.password, env.oauth_token) if secret]
    if env.user and len(secrets) != 1:
        yield "MAIL_USER needs exactly one of MAIL_PASSWORD and MAIL_OAUTH_TOKEN."
    if secrets and not env.user:
        yield "MAIL_PASSWORD and MAIL_OAUTH_TOKEN need MAIL_USER."
    if bool(env.smtp_user) != bool(env.smtp_password):
        yield "Set both SMTP_USER and SMTP_PASSWORD, or neither."
    if env.smtp_user and not env.user:
        yield "SMTP_USER serves only the environment's own login: set MAIL_USER too, or unset it."
    if env.auth_token and not settings.has_configured_login:
        yield (
            "MCP_AUTH_TOKEN opens a configured login, and there is none. Set MAIL_USER or --accounts; "
            "to guard a shared server, use MAIL_GATE_TOKEN."
        )
    if env.gate_token and env.gate_token == env.auth_token:
        yield "MAIL_GATE_TOKEN must differ from MCP_AUTH_TOKEN, which staff must never hold."
    if settings.send_allow.patterns and not settings.allow_send:
        yield "--send-allow does nothing without --allow-send. Add it, or drop the list."
    if settings.pinned:
        cause = "--policy" if settings.policy else "--sign-in"
        pin = "--pin-servers" if settings.pin_servers else f"{cause} pins the servers, so it"
        if not env.imap.host:
            yield f"{pin} needs IMAP_HOST."
        if settings.allow_send and not env.smtp.host:
            yield f"{pin} needs SMTP_HOST to send."
    if settings.sign_in and settings.stdio:
        yield "--sign-in needs HTTP: drop it, or --stdio."
    if settings.sign_in and not settings.base_url:
        yield "--sign-in needs --public-url, the https address at which people reach the gateway."
    if settings.sign_in == "sso" and not (settings.sso_issuer and settings.sso_client_id):
        yield "--sign-in sso needs --sso-issuer and --sso-client-id."
    if settings.sign_in != "sso" and (settings.sso_issuer or settings.sso_client_id or settings.sso_scope):
        yield "The --sso-* flags do nothing without --sign-in sso. Add it, or drop them."
    if settings.file_links and settings.stdio:
        yield "--file-links needs HTTP. With --stdio, use --workspace for files."
    if settings.file_links and not settings.base_url:
        yield "--file-links needs --public-url, the https address at which people reach the gateway."
    if settings.workspace and not settings.workspace.is_dir():
        yield f"--workspace: {settings.workspace} is not a folder."
    if settings.state_url and not env.state_key:
        yield "--state-url needs MAIL_STATE_KEY, the same on every replica; make one with `openssl rand -hex 24`."
