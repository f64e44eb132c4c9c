"""The sign-in's routes, and how each kind answers an error: JSON for a client, a page for a person."""

from collections.abc import Awaitable, Callable

from authlib.oauth2 import OAuth2Error
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gateway.accounts.oauth.sso import CALLBACK_PATH
from gateway.front.pages.render import notice_page
from gateway.front.services import Services
from gateway.front.signin import account
from gateway.front.signin.authorize import Authorize
from gateway.front.signin.browser import Browser, Expired
from gateway.front.signin.clients import Clients
from gateway.front.signin.endpoints import NO_STORE, Endpoints
from gateway.front.signin.principal import store_down
from gateway.front.signin.proving import errand_cookie
from gateway.state.store import StoreDown

PageHandler = Callable[[Request, Browser], Awaitable[Response]]

_MAX_BODY = 32 * 1024
# A client may run in a browser. These endpoints take no cookies, so any site may call them.
_ANY_ORIGIN = Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])


def sign_in_routes(services: Services, hosts: TransportSecuritySettings) -> list[Route]:
    """Every route of sign-in. `hosts` are the Host and Origin values under which the pages answer."""
    clients = Clients(services.settings.client_allow, services.store, services.network)
    endpoints, authorize = Endpoints(services, clients), Authorize(services, clients)
    visits = account.AccountPage(services)

    async def back_from_provider(request: Request, browser: Browser) -> Response:
        answer = request.query_params
        cookie = errand_cookie(answer.get("state", ""))
        if errand := browser.recall(cookie):
            response = await authorize.back_from_provider(answer, browser, errand)
        else:
            response = await visits.back_from_provider(answer, browser)
        browser.forget(response, cookie, CALLBACK_PATH)
        return response

    def page(method: str, path: str, handler: PageHandler) -> Route:
        return _page_route(method, path, handler, services, TransportSecurityMiddleware(hosts))

    return [
        _client_route("GET", "/.well-known/oauth-protected-resource/mcp", endpoints.resource_metadata),
        _client_route("GET", "/.well-known/oauth-protected-resource", endpoints.resource_metadata),
        _client_route("GET", "/.well-known/oauth-authorization-server", endpoints.server_metadata),
        _client_route("POST", "/register", endpoints.register),
        _client_route("POST", "/token", endpoints.token),
        _client_route("POST", "/revoke", endpoints.revoke),
        page("GET", "/authorize", authorize.show),
        page("POST", "/authorize", authorize.submit),
        page("GET", account.PATH, visits.show),
        page("POST", account.PATH, visits.submit),
        *([page("GET", CALLBACK_PATH, back_from_provider)] if services.sso else []),
    ]


def _client_route(method: str, path: str, handler: Callable[[Request], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await handler(request)
        except OAuth2Error as error:
            if error.error == "invalid_client":
                tried_basic = "authorization" in request.headers  # else a browser would ask the person for a password
                challenge = {"WWW-Authenticate": 'Basic realm="mail-gateway"'} if tried_basic else {}
                return JSONResponse(dict(error.get_body()), 401, NO_STORE | challenge)
            return JSONResponse(dict(error.get_body()), 400, NO_STORE)
        except StoreDown:
            problem = {"error": "temporarily_unavailable", "error_description": store_down().message}
            return JSONResponse(problem, 503, NO_STORE | {"Retry-After": "60"})
        except ClientDisconnect:
            return Response(status_code=400)

    return Route(path, endpoint, methods=[method, "OPTIONS"], middleware=[_ANY_ORIGIN], max_body_size=_MAX_BODY)


def _page_route(
    method: str, path: str, handler: PageHandler, services: Services, hosts: TransportSecurityMiddleware
) -> Route:
    base_url = services.settings.base_url or ""

    async def endpoint(request: Request) -> Response:
        # Only a form must come from our own origin: other sites send people to these pages.
        judged = [header for header in request.headers.raw if method == "POST" or header[0] != b"origin"]
        if refusal := await hosts.validate_request(Request({**request.scope, "headers": judged})):
            return notice_page(refusal.status_code, "Wrong address", f"Use the gateway's own pages, at {base_url}.")
        browser = Browser(request, services.store, base_url)
        try:
            response = await handler(request, browser)
        except OAuth2Error as error:
            return notice_page(400, "This sign-in cannot start", f"{error.description} ({error.error})")
        except Expired:
            advice = "It is over 30 minutes old, or was begun in another browser, or cookies are off. Start again."
            return notice_page(400, "This page has expired", advice)
        except StoreDown:
            return notice_page(503, "Sign-in is not available", store_down().message)
        except ClientDisconnect:
            return Response(status_code=400)
        browser.identify(response)
        return response

    return Route(path, endpoint, methods=[method], max_body_size=_MAX_BODY)
