"""Requests to an OAuth server. They block. The addresses come from configuration, never from a caller."""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client

from gateway.accounts.oauth.app import OAuthApp
from gateway.accounts.oauth.token_file import Token
from gateway.errors import Cause, Code, GatewayError
from gateway.secret import Secret

_USUAL_LIFETIME = 3600
SIGN_IN_AGAIN = ("invalid_grant", "interaction_required", "consent_required", "login_required")
_BUSY = ("temporarily_unavailable", "server_error", "slow_down")
_REMEDIES = {
    "invalid_client": "Check oauth_client_id and oauth_client_secret, and that the app allows this way of signing in.",
    "unauthorized_client": "Check oauth_client_id and oauth_tenant, and that the app allows this way of signing in.",
    "invalid_scope": "Check oauth_scope and the app's permissions.",
    "access_denied": "The sign-in was declined. Run `mail-gateway login` again, and accept.",
    "authorization_declined": "The sign-in was declined. Run `mail-gateway login` again, and accept.",
    "expired_token": "The code expired. Run `mail-gateway login` again.",
}
_MICROSOFT_REMEDIES = {
    "AADSTS530035": "The tenant's security defaults block this. Run `mail-gateway login` without --device-code.",
    "AADSTS7000218": "Register http://localhost under the app's Mobile and desktop applications, not under Web.",
}


@contextlib.contextmanager
def oauth_client(app: OAuthApp, *secrets: Secret) -> Iterator[OAuth2Client]:
    """A client for the app's OAuth server.

    Whatever goes wrong inside the block becomes a GatewayError, with `secrets` removed from what it quotes.
    """
    host = urlsplit(app.server.token_url).hostname
    try:
        with OAuth2Client(
            app.client_id,
            app.client_secret and app.client_secret.value,
            token_endpoint_auth_method="client_secret_post" if app.client_secret else "none",
            scope=app.server.scope or None,
            code_challenge_method="S256",
            verify=app.tls,
            timeout=app.timeout,
        ) as client:
            yield client
    except AuthlibBaseError as error:
        refusal = _refusal(app, str(error.error), str(error.description))
        refusal.quoted = f"{error.error}: {error.description or ''}"
        for secret in filter(None, (app.client_secret, *secrets)):
            refusal.quoted = secret.redact(refusal.quoted)
        raise refusal from None
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        code = Code.SERVER_BUSY if status == 429 or status >= 500 else Code.CONNECTION_FAILED
        message = f"The OAuth server {host} answered HTTP {status}. Try again in 60 seconds."
        raise GatewayError(code, message, cause=Cause.REFUSED, status=[f"HTTP {status}"]) from None
    except (httpx2.HTTPError, httpx2.InvalidURL):
        message = f"The OAuth server {host} could not be reached. Check the network, its URL and its certificate."
        raise GatewayError(Code.CONNECTION_FAILED, message, cause=Cause.UNREACHABLE) from None
    except (ValueError, KeyError, TypeError):
        message = f"The OAuth server {host} sent an answer that OAuth does not allow. Check the account's OAuth URLs."
        raise GatewayError(Code.CONNECTION_FAILED, message, cause=Cause.PROTOCOL) from None


def refresh(app: OAuthApp, refresh_token: Secret) -> Token:
    with oauth_client(app, refresh_token) as client:
        return token_from(client.refresh_token(app.server.token_url, refresh_token.value))


def token_from(answer: Mapping[str, Any]) -> Token:
    if not re.fullmatch(r"[!-~]+", answer["access_token"]):
        raise ValueError("not a token")
    now = time.time()
    refresh_token = Secret(answer["refresh_token"]) if answer.get("refresh_token") else None
    lifetime = float(answer.get("expires_in") or _USUAL_LIFETIME)
    return Token(Secret(answer["access_token"]), refresh_token, now, now + lifetime)


def _refusal(app: OAuthApp, error: str, description: str) -> GatewayError:
    if remedy := next((remedy for code, remedy in _MICROSOFT_REMEDIES.items() if code in description), None):
        return GatewayError(Code.AUTH_FAILED, f"Account {app.account}: the OAuth server refused. {remedy}")
    if error in SIGN_IN_AGAIN:
        return app.sign_in_needed("the sign-in has expired or was revoked")
    if error in _BUSY:
        return GatewayError(Code.SERVER_BUSY, "The OAuth server is busy. Wait 60 seconds and try again.")
    remedy = _REMEDIES.get(error, "Check the account's OAuth fields, then run `mail-gateway login`.")
    return GatewayError(Code.AUTH_FAILED, f"Account {app.account}: the OAuth server refused. {remedy}")
