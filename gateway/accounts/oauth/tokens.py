"""A valid access token for each call, with one refresh however many calls and processes want it."""

import asyncio
import math
import time

from gateway.accounts.oauth.app import OAuthApp
from gateway.accounts.oauth.token_file import Token, locked, read_token, write_token
from gateway.errors import Code, GatewayError
from gateway.secret import Secret


class Tokens:
    """One account's access tokens. It keeps no token in memory, so a new `login` takes effect in a running server."""

    def __init__(self, app: OAuthApp) -> None:
        self.app = app
        self._fetching: asyncio.Future[Secret] | None = None

    async def current(self) -> Secret:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.get_running_loop().run_in_executor(None, access_token, self.app)
        # A call that gives up must not take the others' refresh with it.
        return await asyncio.shield(self._fetching)


def access_token(app: OAuthApp, max_age: float = math.inf) -> Secret:
    """The stored token, refreshed first if it is near its end or older than `max_age` seconds. This blocks."""

    def will_do(token: Token) -> bool:
        return not token.is_due(time.time()) and time.time() - token.issued_at < max_age

    if will_do(token := read_token(app)):
        return token.access
    try:
        with locked(app):
            if not will_do(token := read_token(app)):
                token = _refreshed(app, token)
                write_token(app, token)
    except GatewayError as error:
        # An outage of the OAuth server need not stop the mail while the old token lasts.
        if error.code is Code.AUTH_FAILED or time.time() >= token.expires_at:
            raise
    return token.access


def _refreshed(app: OAuthApp, token: Token) -> Token:
    if token.refresh is None:
        if time.time() < token.expires_at:
            return token
        raise app.sign_in_needed("the token has expired, and its server gave no refresh token")
    from gateway.accounts.oauth.client import refresh

    return refresh(app, token.refresh)
