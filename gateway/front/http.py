"""The FastAPI app: `/mcp`, `/health`, `/ready`, and the routes of sign-in and file links where those are on."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from fastapi import FastAPI
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import INVALID_REQUEST
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from gateway.accounts.header_login import HOW_TO_LOG_IN
from gateway.errors import Code, GatewayError
from gateway.front.authentication import authenticate
from gateway.front.file_links import FileLinks
from gateway.front.request_body import largest_body, read_body
from gateway.front.server import HUNG_UP, LOGIN_REJECTED, PRINCIPAL, build_server
from gateway.front.services import Services
from gateway.monitoring.logs import flush_logs
from gateway.settings.model import Settings

log = logging.getLogger(__name__)

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_STATUSES = {
    Code.AUTH_FAILED: 401,
    Code.TIMEOUT: 408,
    Code.TOO_LARGE: 413,
    Code.CONNECTION_FAILED: 503,
    Code.SERVER_BUSY: 503,
}
# Inside a JSON string the quotes would be escaped, so no mail can spell this.
_REJECTION = re.compile(rb'"error": ?\{"code": ?%d\b' % LOGIN_REJECTED)
_MAX_REJECTION = 4096


def create_app(services: Services) -> FastAPI:
    settings = services.settings
    manager = StreamableHTTPSessionManager(
        build_server(services),
        stateless=True,
        json_response=True,
        security_settings=_accepted_hosts(settings),
        max_request_body_size=largest_body(settings),
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with manager.run():
            yield
            await services.close()
        flush_logs()

    endpoint = _McpEndpoint(manager, services)
    app = FastAPI(lifespan=lifespan, openapi_url=None, routes=[Route("/mcp", endpoint), Route("/mcp/", endpoint)])
    if settings.sign_in:
        from gateway.front.signin.routes import sign_in_routes  # slow to import

        app.router.routes.extend(sign_in_routes(services, _accepted_hosts(settings)))

    if services.links:
        app.router.routes.append(Route("/files/{token}", FileLinks(services, services.links)))

    @app.get("/health")
    async def health() -> Response:
        return PlainTextResponse("OK")

    @app.get("/ready")
    async def ready() -> Response:
        """Answer 503 while draining, else 200.

        It does not ask the state store: reading goes on without one, so a replica must stay in service.
        """
        return PlainTextResponse("Draining", 503) if services.draining.is_set() else PlainTextResponse("OK")

    @app.post("/register")
    async def register() -> Response:
        """Refuse OAuth registration, with a message that says how to log in.

        After a 401, Claude Code tries OAuth and hides the 401's message, but shows this one. With --sign-in, the real
        endpoint comes first.
        """
        description = (
            "mail-gateway has no OAuth sign-in: the mail login or bearer token was missing or rejected. "
            f"{HOW_TO_LOG_IN} Check their values in this server's headers, and any `Authorization: Bearer` that "
            "the gateway's admin gave you."
        )
        return JSONResponse({"error": "invalid_client_metadata", "error_description": description}, 400)

    return app


class _McpEndpoint:
    """Finds the principal for the MCP handlers, and turns a rejected login into 401."""

    def __init__(self, manager: StreamableHTTPSessionManager, services: Services) -> None:
        self._manager = manager
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = scope["client"][0] if scope["client"] else ""
        challenge = _challenge(self._services.settings, scope)
        with ExitStack() as held:
            try:
                principal = await authenticate(self._services, scope["headers"], address)
                if scope["method"] != "POST":  # a GET would hold a stream open, on which this server never speaks
                    await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
                    return
                receive = await read_body(self._services, principal, scope, receive, held)
            except GatewayError as error:
                log.info("Request refused", extra={"fields": {"outcome": error.code, "address": address}})
                await _refusal(error, challenge)(scope, receive, send)
            except ClientDisconnect:
                pass
            else:
                scope = {**scope, PRINCIPAL: principal, HUNG_UP: partial(_hung_up, receive)}
                await self._manager.handle_request(scope, receive, _with_401(send, challenge))


async def _hung_up(receive: Receive) -> None:
    """Return when the client has gone. Its request must have been read."""
    while (await receive())["type"] != "http.disconnect":
        pass


def _challenge(settings: Settings, scope: Scope) -> str:
    """The WWW-Authenticate of a 401 to this request. With sign-in, a client finds everything from it."""
    if not settings.sign_in:
        return 'Bearer realm="mail-gateway"'
    dead_token = 'error="invalid_token", ' if any(name == b"authorization" for name, _ in scope["headers"]) else ""
    return f'Bearer {dead_token}resource_metadata="{settings.base_url}/.well-known/oauth-protected-resource/mcp"'


def _with_401(send: Send, challenge: str) -> Send:
    """Wrap `send` so that the JSON-RPC error for a rejected login goes out as HTTP 401. The SDK would say 200."""
    held: list[Message] = []

    async def send_with_status(message: Message) -> None:
        if message["type"] == "http.response.start":
            held.append(message)
            return
        if held:
            start = held.pop()
            if _REJECTION.search(message.get("body", b""), 0, _MAX_REJECTION):
                header = (b"www-authenticate", challenge.encode())
                start = {**start, "status": 401, "headers": [*start["headers"], header]}
            await send(start)
        await send(message)

    return send_with_status


def _refusal(error: GatewayError, challenge: str) -> Response:
    """The response to a request that is turned away before its body is parsed, so it has no JSON-RPC id."""
    unauthorized = error.code is Code.AUTH_FAILED
    problem = {"code": LOGIN_REJECTED if unauthorized else INVALID_REQUEST, "message": str(error)}
    headers = {"WWW-Authenticate": challenge} if unauthorized else None
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": problem}, _STATUSES.get(error.code, 400), headers)


def _accepted_hosts(settings: Settings) -> TransportSecuritySettings:
    hosts = [name + port for name in (*_LOOPBACK_NAMES, *settings.public_names) for port in ("", ":*")]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
