"""Checks on the gateway itself: its settings, where it listens, its store and its tools."""

import errno
import json
import socket

from gateway.cli.doctor.report import Check, failed, length_of
from gateway.front.authentication import configured_principal, header_principal
from gateway.front.services import Services
from gateway.secret import Secret
from gateway.settings.endpoint import is_loopback
from gateway.settings.given import Given, foreign_variables
from gateway.settings.model import Settings
from gateway.settings.values import Listen
from gateway.state.store import StoreDown
from gateway.tools.catalog import listings
from gateway.tools.tool import Offer

_TOOL_BUDGET = 10_000  # characters of tools/list, which the model reads on every turn


async def gateway_checks(services: Services, given: Given) -> list[Check]:
    settings = services.settings
    checks = [_settings(given), *_line_endings(given)]
    if not settings.has_configured_login:
        checks += foreign_hints()
    if settings.accounts:
        default, *others = services.accounts.ids
        checks.append(Check("accounts", "ok", ", ".join([f"{default} (default)", *others])))
    checks += [_stdio(settings)] if settings.stdio else _http(settings)
    if settings.metrics_bind:
        checks.append(_can_listen("metrics", settings.metrics_bind, "--metrics-bind"))
    checks.append(await _store(services))
    checks += _sandbox(await services.workers.sandbox_gaps())
    return [*checks, _tool_budget(services)]


def foreign_hints() -> list[Check]:
    return [
        Check("variables", "warn", f"{theirs} is set, and mail-gateway does not read it.", f"Name it {ours}.")
        for theirs, ours in foreign_variables().items()
    ]


def _settings(given: Given) -> Check:
    shown = [f"{name} ({length_of(v)})" if isinstance(v, Secret) else f"{name}={v}" for name, v in given.items()]
    return Check("settings", "ok", "\n".join(shown) or "all at their defaults", facts=" ".join(given))


def _line_endings(given: Given) -> list[Check]:
    """Warn of a password that ends in a line break, as from an env file with CRLF. Other values are trimmed."""
    remedy = "Save the file that sets it with LF line endings, and with no line break in the value."
    return [
        Check("variables", "warn", f"{name} ends in a line break, which counts as part of it.", remedy)
        for name in ("MAIL_PASSWORD", "SMTP_PASSWORD")
        if isinstance(password := given.get(name), Secret) and password.value.endswith(("\r", "\n"))
    ]


def _stdio(settings: Settings) -> Check:
    if settings.has_configured_login:
        return Check("listen", "ok", "stdio")
    return failed(
        "listen", "--stdio has no headers, so it needs a login. Set MAIL_USER and MAIL_PASSWORD, or --accounts."
    )


def _http(settings: Settings) -> list[Check]:
    checks = [_can_listen("listen", settings.bind, "--bind")]
    if not is_loopback(settings.bind.host) and not settings.public_names:
        detail = "Other machines can connect, but over plain HTTP, and only loopback names are accepted."
        checks.append(Check("public host", "warn", detail, "Put a TLS proxy in front, and name it in --public-url."))
    if settings.has_configured_login and not settings.environment.auth_token:
        detail = "MCP_AUTH_TOKEN is not set, so HTTP starts only on a terminal, with a new token each time."
        checks.append(Check("access", "warn", detail, "Use --stdio as below, or set it: `openssl rand -hex 24`."))
    return [*checks, _pinning(settings)]


def _can_listen(name: str, address: Listen, flag: str) -> Check:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return Check(name, "warn", f"{address} is in use.", f"Unless that is this gateway, change {flag}.")
        remedy = f"Give {flag} an address of this machine, and a port above 1023."
        return Check(name, "fail", f"Cannot listen on {address}: {error.strerror}.", remedy)
    return Check(name, "ok", f"{address} is free")


def _pinning(settings: Settings) -> Check:
    if settings.pinned:
        return Check("pinning", "ok", "on: callers reach only IMAP_HOST and SMTP_HOST")
    detail = "off: callers may name any public mail server" + (
        ", or one in --host-allow" if settings.host_allow else ""
    )
    if settings.environment.imap.host and not settings.has_configured_login:
        return Check("pinning", "warn", detail, "If everyone is on IMAP_HOST, add --pin-servers.")
    return Check("pinning", "ok", detail)


async def _store(services: Services) -> Check:
    settings = services.settings
    where = "at --state-url" if settings.state_url else f"in {settings.state_folder}"
    try:
        await services.store.ping()
    except StoreDown as failure:
        remedy = f"{failure.remedy} Until then, reading goes on and sending refuses."
        return Check("state store", "fail", f"The store {where} is down: {failure.reason}.", remedy)
    return Check("state store", "ok", f"{where}, and takes writes")


def _sandbox(gaps: list[str] | None) -> list[Check]:
    if gaps is None:
        return [failed("sandbox", "No worker can start, so no HTML or file can be read. Install mail-gateway again.")]
    confined = Check("sandbox", "ok", "workers have no files, no network and no other processes")
    return [failed("sandbox", gap, "warn") for gap in gaps] or [confined]


def _tool_budget(services: Services) -> Check:
    tools = listings(
        Offer.to(configured_principal(services) if services.accounts.ids else header_principal(services, {}))
    )
    size = len(json.dumps({"tools": tools}, ensure_ascii=False, separators=(",", ":")))
    detail = f"{len(tools)} tools, {size:,} of {_TOOL_BUDGET:,} characters"
    if size > _TOOL_BUDGET:
        return Check("tool budget", "warn", detail, "Leave off the tools that you do not use, such as --allow-delete.")
    return Check("tool budget", "ok", detail)
