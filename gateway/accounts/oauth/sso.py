"""The company's OpenID Connect provider, at which people sign in with `--sign-in sso`.

Its addresses come from the admin's issuer, never from a caller. The provider says who a person claims to be; only the
mail server, by accepting the token for that login, proves it.
"""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from gateway.accounts.oauth.client import SIGN_IN_AGAIN, token_from
from gateway.accounts.oauth.token_file import Token
from gateway.accounts.providers import microsoft_oauth
from gateway.errors import Code, GatewayError
from gateway.secret import Secret
from gateway.settings.model import Settings

CALLBACK_PATH = "/sso/callback"
TIMEOUT_SECONDS = 8  # Claude gives a token request 10
_CLOCK_LEEWAY_SECONDS = 120
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
_OUR_MISTAKES = ("invalid_client", "unauthorized_client", "invalid_scope")


@dataclass(frozen=True, slots=True)
class _Habits:
    """What differs between providers."""

    name: str
    issuer: str
    mail_scopes: tuple[str, ...] = ()
    login_claims: tuple[str, ...] = ("email", "preferred_username", "sub")
    offline: dict[str, str] = field(default_factory=lambda: {"prompt": "consent"})
    """The parameters without which it gives no refresh token."""


def _habits(issuer: str) -> _Habits:
    if issuer == "google":
        offline = {"access_type": "offline", "prompt": "consent"}
        return _Habits("Google", "https://accounts.google.com", ("https://mail.google.com/",), ("email",), offline)
    if issuer.startswith("microsoft:"):
        tenant = issuer.removeprefix("microsoft:")
        url, scopes = f"https://login.microsoftonline.com/{tenant}/v2.0", tuple(microsoft_oauth(tenant).scope.split())
        # `prompt=consent` would stop everyone in a tenant where only admins may consent.
        return _Habits("Microsoft", url, scopes, ("preferred_username", "email"), {"prompt": "select_account"})
    return _Habits(httpx2.URL(issuer).host, issuer)


@dataclass(frozen=True, slots=True)
class SsoUser:
    """Who signed in, by the provider's word."""

    logins: tuple[str, ...]  # what their mail login may be, the likeliest first
    name: str
    email: str
    token: Token


class IdentityProvider:
    """A client of that provider.

    Methods raise AUTH_FAILED if the person must sign in again, and CONNECTION_FAILED for any other failure.
    """

    def __init__(self, settings: Settings, tls: ssl.SSLContext) -> None:
        self._settings = settings
        self._tls = tls
        self._habits = _habits(settings.sso_issuer or "")
        self._metadata: dict[str, Any] = {}
        self.name = self._habits.name
        self.redirect_uri = f"{settings.base_url}{CALLBACK_PATH}"

    async def scopes(self) -> list[str]:
        """The scopes to ask for: the mail scopes, and those of OpenID's own that the provider has."""
        supported = (await self._discover()).get("scopes_supported")
        usual = [name for name in ("email", "profile", "offline_access") if not supported or name in supported]
        return list(dict.fromkeys(["openid", *usual, *(self._settings.sso_scope or self._habits.mail_scopes)]))

    async def authorization_url(self, state: str, nonce: str, verifier: str, *, offline: bool) -> str:
        """Where to send the browser. With `offline`, the provider is asked for a refresh token."""
        scopes = [name for name in await self.scopes() if offline or name != "offline_access"]
        async with self._client() as client:
            endpoint, more = self._metadata["authorization_endpoint"], self._habits.offline if offline else {}
            url, _ = client.create_authorization_url(endpoint, state, verifier, nonce=nonce, scope=scopes, **more)
        return str(url)

    async def redeem(self, code: str, issuer: str | None, nonce: str, verifier: str) -> SsoUser:
        """Trade the code that the browser brought back. `issuer` is the `iss` that came with it (RFC 9207)."""
        metadata = await self._discover()
        promised = metadata.get("authorization_response_iss_parameter_supported")
        if (issuer is not None or promised) and issuer != metadata["issuer"]:
            raise GatewayError(Code.AUTH_FAILED, f"The answer did not come from {self.name}.")
        async with self._client() as client:
            answer = await client.fetch_token(metadata["token_endpoint"], code=code, code_verifier=verifier)
            keys = await client.request("GET", metadata["jwks_uri"], withhold_token=True)
            claims = self._checked_claims(answer["id_token"], keys.raise_for_status().json(), nonce)
            if self._habits.login_claims[0] not in claims and "userinfo_endpoint" in metadata:
                bearer = {"Authorization": f"Bearer {answer['access_token']}"}
                more = await client.request("GET", metadata["userinfo_endpoint"], withhold_token=True, headers=bearer)
                is_json = more.is_success and "json" in more.headers.get("content-type", "")
                if is_json and more.json()["sub"] == claims["sub"]:
                    claims = more.json() | claims
            if claims.get("email_verified") in (False, "false"):
                claims.pop("email", None)
            logins = dict.fromkeys(str(claims[name]) for name in self._habits.login_claims if claims.get(name))
            return SsoUser(tuple(logins), claims.get("name") or "", claims.get("email") or "", token_from(answer))

    async def refresh(self, refresh_token: Secret) -> Token:
        metadata = await self._discover()
        async with self._client() as client:
            token = token_from(await client.refresh_token(metadata["token_endpoint"], refresh_token.value))
        return replace(token, refresh=token.refresh or refresh_token)  # Google sends no new one

    async def check_client(self) -> None:
        """Raises if the provider refuses the gateway's id or secret. It is asked to refresh a made-up token."""
        metadata = await self._discover()
        async with self._client() as client:
            try:
                await client.refresh_token(metadata["token_endpoint"], "none")
            except AuthlibBaseError as error:
                if error.error in _OUR_MISTAKES:
                    raise

    def _checked_claims(self, id_token: str, keys: Any, nonce: str) -> dict[str, Any]:
        token = jwt.decode(id_token, KeySet.import_key_set(keys), _ALGORITHMS)
        expected: Any = {"iss": {"essential": True, "value": self._metadata["issuer"]}}
        ours = {"nonce": nonce, "client_id": self._settings.sso_client_id}
        CodeIDToken(token.claims, token.header, expected, ours).validate(leeway=_CLOCK_LEEWAY_SECONDS)
        return dict(token.claims)

    async def _discover(self) -> dict[str, Any]:
        if not self._metadata:
            issuer = self._habits.issuer.rstrip("/")
            async with self._client() as client:
                answer = await client.request("GET", f"{issuer}/.well-known/openid-configuration", withhold_token=True)
                found = answer.raise_for_status().json()
                # Microsoft answers for a tenant's domain with an issuer that holds the tenant's id.
                if found["issuer"].rstrip("/") != issuer and self.name != "Microsoft":
                    raise self._failure("calls itself by another issuer than --sso-issuer")
                if not all(found[name] for name in ("authorization_endpoint", "token_endpoint", "jwks_uri")):
                    raise ValueError("an endpoint is missing")
                self._metadata = found
        return self._metadata

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        """An OAuth client. A failure in the block becomes a GatewayError that holds none of the provider's words."""
        secret = self._settings.environment.sso_client_secret
        takes_post = "client_secret_post" in self._metadata.get("token_endpoint_auth_methods_supported", ())
        method = "client_secret_post" if takes_post else "client_secret_basic"
        try:
            async with AsyncOAuth2Client(
                self._settings.sso_client_id,
                secret and secret.value,
                token_endpoint_auth_method=method if secret else "none",
                redirect_uri=self.redirect_uri,
                code_challenge_method="S256",
                verify=self._tls,
                timeout=TIMEOUT_SECONDS,
            ) as client:
                yield client
        except JoseError:
            raise self._failure("sent an ID token that is not valid for this sign-in") from None
        except AuthlibBaseError as error:
            if error.error in SIGN_IN_AGAIN:
                raise GatewayError(Code.AUTH_FAILED, f"The sign-in at {self.name} has expired or ended.") from None
            if error.error in _OUR_MISTAKES:
                what = "--sso-client-id, MAIL_SSO_CLIENT_SECRET or --sso-scope"
                raise self._failure(f"does not accept the gateway's {what} ({error.error})") from None
            raise self._failure("refused the request") from None
        except httpx2.HTTPStatusError as error:
            raise self._failure(f"answered HTTP {error.response.status_code}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL):
            raise self._failure("could not be reached") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._failure("sent an answer that OpenID Connect does not allow") from None

    def _failure(self, what: str) -> GatewayError:
        message = f"The sign-in provider {self.name} {what}. Try again in a minute, or tell the gateway's admin."
        return GatewayError(Code.CONNECTION_FAILED, message)
