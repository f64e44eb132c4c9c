"""OAuth clients: which one asks for a sign-in, and to which addresses the browser may be sent back.

A client is known in one of three ways, and none puts anything in the store:
- Its id is the URL of its metadata document, which is fetched if `--client-allow` and the address guard agree.
- It is one of the well-known clients, whose documents need no fetch. So they work where the gateway has no way out.
- It registers, and gets an id that holds its metadata under the state key's signature. Such an id never expires.
"""

import asyncio
import base64
import hmac
import json
import logging
import re
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, urlsplit

import httpx2
from authlib.oauth2.rfc6749 import InvalidClientError
from authlib.oauth2.rfc7591 import InvalidClientMetadataError, InvalidRedirectURIError
from mcp.shared.auth import OAuthClientMetadata
from pydantic import BaseModel, ValidationError

from gateway.content.clean import clean
from gateway.errors import GatewayError
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint, in_url, is_loopback
from gateway.state.store import Store
from gateway.state.table import Table

log = logging.getLogger(__name__)

_DEFAULT_ALLOW = (
    *("loopback", "claude.ai", "claude.com", "chatgpt.com"),
    *("vscode.dev", "insiders.vscode.dev", "www.cursor.com", "cursor:"),
)
AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]
GRANT_TYPES = ["authorization_code", "refresh_token"]

_URI = re.compile(r"[A-Za-z0-9._~:/?\[\]@!$&'()*+,;=%-]{1,512}")  # RFC 3986, without a fragment
_ID_VERSION = "c1"
_MAX_ID = 2000
_MAX_NAME = 60
_MAX_DOCUMENT = 16 * 1024
_FETCH_SECONDS = 5
_DOCUMENT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Client:
    name: str  # its own claim
    redirect_uris: tuple[str, ...]
    secret: str | None = None

    def declares(self, uri: str) -> bool:
        """Whether this is one of its redirect URIs, letter for letter. On loopback any port will do (RFC 8252)."""
        return _without_loopback_port(uri) in map(_without_loopback_port, self.redirect_uris)


_LOOPBACK_CALLBACKS = ("http://localhost/callback", "http://127.0.0.1/callback")
WELL_KNOWN = {
    "https://claude.ai/oauth/mcp-oauth-client-metadata": Client("Claude", ("https://claude.ai/api/mcp/auth_callback",)),
    "https://claude.ai/oauth/claude-code-client-metadata": Client("Claude Code", _LOOPBACK_CALLBACKS),
    "https://chatgpt.com/oauth/client.json": Client(
        "ChatGPT", ("https://chatgpt.com/connector_platform_oauth_redirect",)
    ),
    "https://chatgpt.com/oauth/codex/client.json": Client("Codex", _LOOPBACK_CALLBACKS),
    "https://vscode.dev/oauth/client-metadata.json": Client(
        "Visual Studio Code", ("http://127.0.0.1:33418/", "https://vscode.dev/redirect")
    ),
}


class _Declared(BaseModel):
    """A client's metadata as it was spelled. The SDK's model rewrites URIs, which must match exactly."""

    client_id: str | None = None
    client_name: str | None = None
    redirect_uris: list[str]


class Clients:
    def __init__(self, client_allow: tuple[str, ...], store: Store, network: Network) -> None:
        self._allowed = allow_rules(client_allow)
        self._digest = store.digest
        self._network = network
        self._documents: Table[Client] = Table(size=256)
        self._fetches = asyncio.Semaphore(8)

    @property
    def allows_a_site(self) -> bool:
        return any(map(is_site, self._allowed))

    def allows(self, uri: str) -> bool:
        """Whether `--client-allow` covers this URI, and it has a form that every browser reads as we do."""
        parts = _split(uri)
        if parts is None:
            return False
        if parts.scheme not in ("http", "https"):
            return f"{parts.scheme}:" in self._allowed
        if is_loopback(parts.hostname or ""):
            return "loopback" in self._allowed
        host = parts.netloc.lower().removesuffix(":443")
        return parts.scheme == "https" and is_site(host) and host in self._allowed

    def register(self, body: bytes) -> dict[str, Any]:
        """Dynamic registration (RFC 7591). Redirect URIs that are not allowed are left out, as some send several."""
        try:
            declared = _Declared.model_validate_json(body)
            if not (uris := [uri for uri in declared.redirect_uris if self.allows(uri)]):
                raise InvalidRedirectURIError("No redirect URI is allowed. Ask the admin to add it to --client-allow.")
            asked = OAuthClientMetadata.model_validate(json.loads(body) | {"redirect_uris": uris})
        except ValidationError:
            raise InvalidClientMetadataError("Expected client metadata as JSON, with redirect_uris.") from None
        method = asked.token_endpoint_auth_method or "client_secret_basic"
        if method not in AUTH_METHODS or GRANT_TYPES[0] not in asked.grant_types or "code" not in asked.response_types:
            raise InvalidClientMetadataError("Only the authorization code flow is offered, with a secret or none.")
        name = _name(declared.client_name)
        fields = json.dumps([name, uris, method != "none", secrets.token_hex(6)], separators=(",", ":"))
        payload = base64.urlsafe_b64encode(fields.encode()).decode().rstrip("=")
        client_id = f"{_ID_VERSION}.{payload}.{self._digest('client', payload)}"
        if len(client_id) > _MAX_ID:
            raise InvalidClientMetadataError("The redirect URIs are too many or too long.")
        secret = self.registered(client_id).secret
        granted = {
            "client_id": client_id,
            "client_secret": secret,
            "client_secret_expires_at": 0 if secret else None,
            "client_name": name,
            "redirect_uris": uris,
            "token_endpoint_auth_method": method,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
        }
        return {key: value for key, value in (asked.model_dump(mode="json") | granted).items() if value is not None}

    def registered(self, client_id: str) -> Client:
        """The client that got this id by registering. Raises InvalidClientError."""
        version, _, rest = client_id.partition(".")
        payload, _, signature = rest.partition(".")
        if version != _ID_VERSION or not _same(signature, self._digest("client", payload)):
            raise InvalidClientError("This client is not registered here. Remove the connection, and add it again.")
        name, uris, has_secret, _ = json.loads(base64.urlsafe_b64decode(payload + "=="))
        return Client(name, tuple(uris), self._digest("client secret", payload) if has_secret else None)

    def authenticate(self, client_id: str, secret: str) -> None:
        """Check a client's id and secret. Raises InvalidClientError.

        A client with a metadata document has no secret, so nothing is fetched.
        """
        if client_id.startswith("https://") and self.allows(client_id):
            return
        expected = self.registered(client_id).secret
        if expected and not _same(secret, expected):
            raise InvalidClientError("The client secret is missing or wrong.")

    async def find(self, client_id: str, redirect_uri: str) -> Client:
        """The client with this id. Raises InvalidClientError.

        A well-known client's document is fetched only if it asks for a `redirect_uri` that is new to us.
        """
        if not client_id.startswith("https://"):
            return self.registered(client_id)
        if not self.allows(client_id):
            raise InvalidClientError("This client is not allowed. Ask the admin to add its host to --client-allow.")
        if (client := WELL_KNOWN.get(client_id)) and (not redirect_uri or client.declares(redirect_uri)):
            return client
        if (client := self._documents.get(client_id)) is None:
            client = await self._read_document(client_id)
            self._documents.put(client_id, client, _DOCUMENT_SECONDS)
        return client

    async def _read_document(self, url: str) -> Client:
        path = urlsplit(url).path
        if not path.strip("/") or {".", ".."} & set(path.split("/")):
            raise InvalidClientError("The URL of a client's metadata needs a path, without dot segments.")
        try:
            async with asyncio.timeout(_FETCH_SECONDS), self._fetches:
                declared = _Declared.model_validate_json(await self._fetch(httpx2.URL(url)))
        except (GatewayError, OSError, httpx2.HTTPError, httpx2.InvalidURL):
            log.warning("A client's metadata could not be fetched", extra={"fields": {"host": urlsplit(url).hostname}})
            advice = "Try again in a minute, or ask the admin whether the gateway can reach the client's site."
            raise InvalidClientError(f"The client's metadata could not be fetched. {advice}") from None
        except ValueError:
            raise InvalidClientError("The client's metadata is too large or not valid. Tell its makers.") from None
        if declared.client_id != url:
            raise InvalidClientError("The client's metadata is another client's. Close this page.")
        return Client(_name(declared.client_name), tuple(declared.redirect_uris))

    async def _fetch(self, url: httpx2.URL) -> bytes:
        """GET from an address that the guard has judged, without a second lookup and without following a redirect."""
        addresses = await self._network.addresses(Endpoint("https", url.host, url.port or 443, "tls", guarded=True))
        headers = {"Host": url.netloc.decode(), "Accept": "application/json", "Accept-Encoding": "identity"}
        async with httpx2.AsyncClient(verify=self._network.tls(None), trust_env=False, headers=headers) as http:
            for address in addresses:
                at, body = url.copy_with(host=in_url(str(address))), b""
                try:
                    async with http.stream("GET", at, extensions={"sni_hostname": url.host}) as answer:
                        async for chunk in answer.raise_for_status().aiter_raw():
                            if len(body := body + chunk) > _MAX_DOCUMENT:
                                raise ValueError("too large")
                    return body
                except httpx2.ConnectError:
                    continue
        raise ConnectionError


def allow_rules(client_allow: tuple[str, ...]) -> list[str]:
    """The entries of `--client-allow`, after the default ones unless it says `none`."""
    return [rule for rule in (*(() if "none" in client_allow else _DEFAULT_ALLOW), *client_allow) if rule != "none"]


def is_site(rule: str) -> bool:
    """Whether an entry of `--client-allow` is a web site, and neither loopback nor an app's own scheme."""
    return rule != "loopback" and not rule.endswith(":")


def destination(redirect_uri: str) -> str:
    """Where an allowed redirect URI leads, in words for the person."""
    parts = urlsplit(redirect_uri)
    if parts.scheme not in ("http", "https"):
        return f"an app on this device ({parts.scheme}:)"
    return f"an app on this device ({parts.netloc})" if is_loopback(parts.hostname or "") else parts.netloc.lower()


def _split(uri: str) -> SplitResult | None:
    try:
        parts = urlsplit(uri)
        return parts if _URI.fullmatch(uri) and "@" not in parts.netloc and parts.port != 0 else None
    except ValueError:
        return None


def _without_loopback_port(uri: str) -> str:
    parts = _split(uri)
    if parts is None or parts.scheme != "http" or not is_loopback(host := parts.hostname or ""):
        return uri
    return parts._replace(netloc=in_url(host), path=parts.path or "/").geturl()


def _name(claimed: str | None) -> str:
    """A client's claimed name as one short line, with nothing invisible that could reorder the page's words."""
    name = " ".join(clean((claimed or "")[: 4 * _MAX_NAME]).split())
    return (name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 1] + "…") or "An unnamed client"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
