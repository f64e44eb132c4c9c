"""Signing in by typing a code on the provider's page, from any device (RFC 8628)."""

import time
from collections.abc import Callable
from typing import Any

from authlib.integrations.base_client import OAuthError

from gateway.accounts.oauth.app import OAuthApp
from gateway.accounts.oauth.client import oauth_client, token_from
from gateway.accounts.oauth.token_file import Token

_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_USUAL_INTERVAL = 5
_SLOW_DOWN_SECONDS = 5


def sign_in_by_device(app: OAuthApp, show: Callable[[str, str], None]) -> Token:
    """Sign in with a device code, and return the tokens. `show` gets the page and the code."""
    with oauth_client(app) as client:
        identity: Any = client.client_auth(client.token_endpoint_auth_method)
        response = client.post(app.server.device_url, data={"scope": app.server.scope}, auth=identity)
        grant = client.parse_response_token(response)
        show(str(grant["verification_uri"]), str(grant["user_code"]))
        interval = float(grant.get("interval", _USUAL_INTERVAL))
        deadline = time.monotonic() + float(grant["expires_in"])
        while time.monotonic() + interval < deadline:
            time.sleep(interval)
            try:
                return token_from(
                    client.fetch_token(app.server.token_url, grant_type=_GRANT, device_code=grant["device_code"])
                )
            except OAuthError as answer:
                if answer.error == "slow_down":
                    interval += _SLOW_DOWN_SECONDS
                elif answer.error != "authorization_pending":
                    raise
        raise OAuthError("expired_token")
