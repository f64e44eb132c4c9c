"""The endpoints that a client calls by itself: discovery, registration, tokens and revocation."""

import asyncio
import base64
import hmac
import logging
from contextlib import suppress
from urllib.parse import unquote_plus

from authlib.oauth2.rfc6749 import InvalidClientError, InvalidGrantError, InvalidScopeError, UnsupportedGrantTypeError
from authlib.oauth2.rfc7636.challenge import CODE_VERIFIER_PATTERN, compare_s256_code_challenge
from mcp.shared.auth import OAuthMetadata, OAuthToken, ProtectedResourceMetadata
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from gateway.accounts.principal import SCOPES
from gateway.errors import Code, GatewayError
from gateway.front.services import Services
from gateway.front.signin.clients import AUTH_METHODS, GRANT_TYPES, Clients
from gateway.front.signin.parameters import Parameters, check_resource, optional, read_form, requested_scopes, required
from gateway.front.signin.principal import current_sso_token, signed_in
from gateway.front.signin.scopes import grantable_scopes
from gateway.monitoring.audit import Record
from gateway.state.sign_ins import ACCESS_SECONDS, SignIn, TokenKind, TokenPair

log = logging.getLogger(__name__)

NO_STORE = {"Cache-Control": "no-store", "Pragma": "no-cache"}
_DEAD = "The code or token is unknown, used, expired or revoked. Sign in again."
_SECONDS_FOR_THE_PROVIDER = 5


class Endpoints:
    """The handlers of those endpoints. They raise Authlib's `OAuth2Error`, which `routes.py` turns into the answer."""

    def __init__(self, services: Services, clients: Clients) -> None:
        self._services = services
        self._sign_ins = services.sign_ins
        self._clients = clients
        self._base = services.settings.base_url or ""

    async def resource_metadata(self, _: Request) -> Response:
        """Describe `/mcp`, and name the server that issues its tokens (RFC 9728)."""
        metadata = {
            "resource": f"{self._base}/mcp",
            "resource_name": "mail-gateway",
            "authorization_servers": [self._base],
            "scopes_supported": grantable_scopes(self._services.settings, self._services.rules),
        }
        return _answer(ProtectedResourceMetadata.model_validate(metadata))

    async def server_metadata(self, _: Request) -> Response:
        """List the endpoints, and what they support (RFC 8414)."""
        metadata = {
            "issuer": self._base,
            "authorization_endpoint": f"{self._base}/authorize",
            "token_endpoint": f"{self._base}/token",
            "registration_endpoint": f"{self._base}/register",
            "revocation_endpoint": f"{self._base}/revoke",
            "scopes_supported": grantable_scopes(self._services.settings, self._services.rules),
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            # A client that has a document never falls back on registering, so offer this only where it can work.
            "client_id_metadata_document_supported": self._clients.allows_a_site,
            "authorization_response_iss_parameter_supported": True,
        }
        return _answer(OAuthMetadata.model_validate(metadata))

    async def register(self, request: Request) -> Response:
        return JSONResponse(self._clients.register(await request.body()), 201, NO_STORE)

    async def token(self, request: Request) -> Response:
        form = await read_form(request)
        if (grant_type := required(form, "grant_type")) not in GRANT_TYPES:
            raise UnsupportedGrantTypeError("other")  # Authlib would repeat the caller's own text
        client = self._authenticate(request, form)
        check_resource(form, self._base)
        tokens, scopes = await (self._redeem if grant_type == "authorization_code" else self._refresh)(form, client)
        if tokens is None:
            raise InvalidGrantError(_DEAD)
        scope = " ".join(name for name in SCOPES if name in scopes)
        return _answer(
            OAuthToken(access_token=tokens.access, refresh_token=tokens.refresh, expires_in=ACCESS_SECONDS, scope=scope)
        )

    async def revoke(self, request: Request) -> Response:
        """End the whole sign-in of an access or refresh token (RFC 7009). An unknown token is no error."""
        form = await read_form(request)
        client, token = self._authenticate(request, form), required(form, "token")
        if sign_in := await self._sign_ins.open(token, "refresh") or await self._sign_ins.open(token, "access"):
            _check_client(sign_in, client)
            await self._sign_ins.end(sign_in.id)
            address = request.client.host if request.client else ""
            self._services.audit.answered(Record("sign_out", sign_in.user, address, sign_in.client), "ok")
        return Response(headers=NO_STORE)

    async def _redeem(self, form: Parameters, client: str) -> tuple[TokenPair | None, frozenset[str]]:
        code, verifier = required(form, "code"), required(form, "code_verifier")
        sign_in = await self._open(code, "code", client, verifier)
        asked = sign_in.content["request"]
        if not (
            CODE_VERIFIER_PATTERN.fullmatch(verifier) and compare_s256_code_challenge(verifier, asked["challenge"])
        ):
            raise InvalidGrantError("code_verifier does not match the code_challenge.")
        # OAuth 2.1 lets a client leave it out, since PKCE does its job.
        if optional(form, "redirect_uri") not in ("", asked["redirect_uri"]):
            raise InvalidGrantError("redirect_uri differs from that of the authorization request.")
        return await self._sign_ins.redeem(sign_in, code, verifier), sign_in.scopes

    async def _refresh(self, form: Parameters, client: str) -> tuple[TokenPair | None, frozenset[str]]:
        token = required(form, "refresh_token")
        sign_in = await self._open(token, "refresh", client)
        scopes = frozenset(requested_scopes(form)) or sign_in.scopes
        if not scopes <= sign_in.scopes:
            raise InvalidScopeError("A refresh cannot add to the scopes that the person granted.")
        return await self._sign_ins.rotate(sign_in, token, scopes), scopes

    async def _open(self, token: str, kind: TokenKind, client: str, verifier: str = "") -> SignIn:
        """The sign-in, if it is this client's and neither the admin nor the provider has ended it since."""
        if (sign_in := await self._sign_ins.open(token, kind)) is None:
            if await self._sign_ins.end_if_replayed(token, verifier):
                log.warning("A spent code or refresh token came back, so its sign-in was ended")
            raise InvalidGrantError(_DEAD)
        _check_client(sign_in, client)
        if not self._clients.allows(sign_in.content["request"]["redirect_uri"]):
            await self._sign_ins.end(sign_in.id)
            raise InvalidGrantError("This client is no longer allowed.")
        try:
            await signed_in(self._services, sign_in, "")
            if "sso" in sign_in.content:
                with suppress(TimeoutError):
                    await asyncio.wait_for(current_sso_token(self._services, sign_in), _SECONDS_FOR_THE_PROVIDER)
        except GatewayError as error:
            if error.code is Code.AUTH_FAILED:  # an outage of the provider is the next call's to report
                raise InvalidGrantError(_DEAD) from None
        return sign_in

    def _authenticate(self, request: Request, form: Parameters) -> str:
        """Check the client's id and secret, from the form or from HTTP Basic. Returns the id's digest."""
        client_id, secret = optional(form, "client_id"), optional(form, "client_secret")
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                basic_id, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":"))
            except ValueError:
                raise InvalidClientError("The Basic credentials are malformed.") from None
            if client_id not in ("", basic_id):
                raise InvalidClientError("client_id differs from the Basic credentials.")
            client_id = basic_id
        self._clients.authenticate(client_id, secret)
        return self._services.store.digest("client id", client_id)


def _check_client(sign_in: SignIn, client: str) -> None:
    if not hmac.compare_digest(sign_in.content["request"]["client"], client):
        raise InvalidGrantError("The code or token was issued to another client.")


def _answer(model: BaseModel) -> Response:
    return JSONResponse(model.model_dump(mode="json", exclude_none=True), headers=NO_STORE)
