"""Checks on `--sign-in`: the public URL, which clients may connect, and the SSO provider."""

from urllib.parse import urlsplit

import httpx2

from gateway.accounts.oauth.sso import IdentityProvider
from gateway.cli.doctor.report import Check, failed
from gateway.errors import GatewayError
from gateway.front.services import Services
from gateway.front.signin.clients import WELL_KNOWN, allow_rules, is_site
from gateway.settings.endpoint import is_loopback
from gateway.settings.model import Settings


async def sign_in_checks(services: Services) -> list[Check]:
    settings = services.settings
    paste = f"by {settings.sign_in}. People paste {settings.base_url}/mcp into their client"
    checks = [
        Check("sign-in", "ok", paste),
        await _public_url(services),
        _clients(allow_rules(settings.client_allow)),
        *_warnings(settings),
    ]
    return checks + (await _provider(services.sso) if services.sso else [])


def _clients(allowed: list[str]) -> Check:
    """Say which clients may connect, and which of them need the gateway to reach their site."""
    detail = ", ".join(allowed) or "none"
    if built_in := [client.name for url, client in WELL_KNOWN.items() if urlsplit(url).netloc in allowed]:
        detail += f"\nKnown without a fetch: {', '.join(built_in)}"
    if any(map(is_site, allowed)):
        detail += "\nAny other client that has a metadata document needs direct HTTPS from here to its site"
    return Check("clients", "ok", detail)


async def _public_url(services: Services) -> Check:
    """Ask the public URL for the metadata, as a client first would."""
    base, tls = services.settings.base_url, services.network.tls(None)
    try:
        async with httpx2.AsyncClient(verify=tls, timeout=services.settings.connect_timeout, trust_env=False) as http:
            answer = await http.get(f"{base}/.well-known/oauth-authorization-server")
        issuer = answer.raise_for_status().json()["issuer"]
    except httpx2.TransportError:
        remedy = "If `serve` is running, check DNS, the proxy and its certificate. Else start it, and run doctor again."
        return Check("public URL", "warn", f"{base} does not answer from here.", remedy)
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        remedy = "Start `serve` with --sign-in, and have the proxy pass on every path, /.well-known/ included."
        return Check("public URL", "warn", f"{base} answers, but not with the sign-in's metadata.", remedy)
    if issuer != base:
        detail = f"The server at {base} calls itself by another address, so clients will refuse it."
        return Check("public URL", "fail", detail, "Give `serve` the same --public-url.")
    return Check("public URL", "ok", f"{base} answers with the sign-in's metadata")


def _warnings(settings: Settings) -> list[Check]:
    found = []
    if is_loopback(urlsplit(settings.base_url or "").hostname or ""):
        found.append("Only clients on this machine can sign in. For others, set --public-url to an https address.")
    elif not settings.trusted_proxy:
        found.append("The login guard sees everyone at the proxy's address. Name the proxy in --trusted-proxy.")
    if settings.environment.gate_token:
        found.append("MAIL_GATE_TOKEN guards only header logins. To limit who signs in, use `blocked` in --policy.")
    if settings.confirm_send:
        found.append("Claude on the web cannot confirm, so it cannot send. Have it draft, or drop --confirm-send.")
    return [failed("sign-in", message, "warn") for message in found]


async def _provider(sso: IdentityProvider) -> list[Check]:
    register = f"Register a web application at {sso.name}, with the redirect URI {sso.redirect_uri}"
    try:
        register += f"\nand the scopes {' '.join(await sso.scopes())}"
        await sso.check_client()
    except GatewayError as error:
        remedy = "Check --sso-issuer, --sso-client-id and MAIL_SSO_CLIENT_SECRET."
        issuer = Check("issuer", "fail", error.message.partition(". ")[0] + ".", remedy)
    else:
        issuer = Check("issuer", "ok", f"{sso.name} answers, and does not refuse the client id and secret")
    return [issuer, Check("to register", "ok", register)]
