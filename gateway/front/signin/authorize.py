"""The sign-in page: checks a client's request, asks the person, and sends them back with a code.

Until the client and its redirect URI have been checked, an error is a page. Only after that is it a redirect.
"""

import logging
import re
from contextlib import suppress
from typing import TypedDict, cast
from urllib.parse import urlencode

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import InvalidRequestError, InvalidScopeError
from starlette.requests import Request
from starlette.responses import Response

from gateway.accounts.login import address_of
from gateway.address import CONTROLS, parse_address
from gateway.front.pages.render import render_page
from gateway.front.services import Services
from gateway.front.signin.browser import Browser, redirect
from gateway.front.signin.clients import Clients, destination
from gateway.front.signin.parameters import Parameters, check_resource, optional, read_form, requested_scopes, required
from gateway.front.signin.proving import Refused, by_password, by_provider, leave_for_provider
from gateway.front.signin.scopes import WORDING, grantable_scopes
from gateway.settings.values import parse_timezone
from gateway.state.sealed import Content

log = logging.getLogger(__name__)

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_MAX_STATE = 1500  # it must fit in a cookie
_MAX_NAME = 100
_ADD_AGAIN = "Close this page, remove the connection in your client, and add it again."


class _Asked(TypedDict):
    """A client's request, checked."""

    client: str  # the digest of its id
    client_name: str
    redirect_uri: str
    state: str
    challenge: str
    scopes: list[str]


class _Consent(TypedDict):
    """What the person chose on the page."""

    scopes: list[str]
    name: str
    sender: str
    timezone: str


class Authorize:
    def __init__(self, services: Services, clients: Clients) -> None:
        self._services = services
        self._clients = clients
        self._base = services.settings.base_url or ""

    async def show(self, request: Request, browser: Browser) -> Response:
        query = request.query_params
        client_id, uri = required(query, "client_id"), optional(query, "redirect_uri")
        client = await self._clients.find(client_id, uri)
        uri = uri or (client.redirect_uris[0] if len(client.redirect_uris) == 1 else "")
        if not client.declares(uri):
            raise InvalidRequestError(f"The client has not declared the address to return to. {_ADD_AGAIN}")
        if not self._clients.allows(uri):
            raise InvalidRequestError("This client is not allowed. Ask the admin to add it to --client-allow.")
        if len(ascii(state := query.get("state", ""))) > _MAX_STATE:
            raise InvalidRequestError("The client's state is too long. Tell its makers.")
        try:
            challenge, scopes = self._check(query)
        except OAuth2Error as error:
            return self._return(uri, state, **dict(error.get_body()))
        digest = self._services.store.digest("client id", client_id)
        asked = _Asked(
            client=digest, client_name=client.name, redirect_uri=uri, state=state, challenge=challenge, scopes=scopes
        )
        return self._page(browser, asked, Parameters([("scope", scope) for scope in scopes]))

    async def submit(self, request: Request, browser: Browser) -> Response:
        form = await read_form(request)
        asked = cast(_Asked, browser.unseal("authorize", form.get("request")))
        if "cancel" in form:
            return self._return(asked["redirect_uri"], asked["state"], error="access_denied")
        try:
            consent = _consent(form, asked["scopes"])
            if self._services.sso:
                errand = {"asked": asked, "consent": consent}
                return await leave_for_provider(self._services, browser, errand, offline=True)
            login = await by_password(self._services, browser, form, asked["client_name"])
        except Refused as refused:
            return self._page(browser, asked, form, refused)
        return await self._grant(asked, consent, login)

    async def back_from_provider(self, answer: Parameters, browser: Browser, errand: Content) -> Response:
        asked, consent = errand["asked"], errand["consent"]
        if answer.get("error") == "access_denied":
            return self._return(asked["redirect_uri"], asked["state"], error="access_denied")
        try:
            login, person = await by_provider(self._services, browser, answer, asked["client_name"])
        except Refused as refused:
            chosen = [*(("scope", scope) for scope in consent["scopes"]), ("name", consent["name"])]
            return self._page(browser, asked, Parameters(chosen), refused)
        if person.token.refresh is None:
            log.warning("The provider gave no refresh token, so this sign-in ends with its access token")
        consent["name"] = consent["name"] or _one_line(person.name)
        if not consent["sender"] and not address_of(login["user"]):
            consent["sender"] = person.email
        return await self._grant(asked, consent, login)

    def _check(self, query: Parameters) -> tuple[str, list[str]]:
        """The PKCE challenge, and the scopes to offer."""
        optional(query, "state")
        if required(query, "response_type") != "code":
            raise OAuth2Error("Only response_type=code is offered.", error="unsupported_response_type")
        challenge = required(query, "code_challenge")
        if optional(query, "code_challenge_method") != "S256" or not _S256_CHALLENGE.fullmatch(challenge):
            raise InvalidRequestError("PKCE with code_challenge_method=S256 is required.")
        check_resource(query, self._base)
        wanted, grantable = requested_scopes(query), grantable_scopes(self._services.settings, self._services.rules)
        if not (scopes := [scope for scope in grantable if scope in wanted or not wanted]):
            raise InvalidScopeError(f"This gateway grants only: {' '.join(grantable)}.")
        return challenge, scopes

    def _page(self, browser: Browser, asked: _Asked, form: Parameters, refused: Refused | None = None) -> Response:
        return render_page(
            "sign_in.html",
            refused.status if refused else 200,
            client=asked["client_name"],
            returns_to=destination(asked["redirect_uri"]),
            request=browser.seal("authorize", dict(asked)),
            scopes=[(scope, *WORDING[scope], scope in form.getlist("scope")) for scope in asked["scopes"]],
            user=form.get("user", ""),
            name=form.get("name", ""),
            provider=self._services.sso and self._services.sso.name,
            error=refused and refused.advice,
        )

    async def _grant(self, asked: _Asked, consent: _Consent, login: Content) -> Response:
        uri = asked["redirect_uri"]
        request = {"client": asked["client"], "redirect_uri": uri, "challenge": asked["challenge"]}
        code = await self._services.sign_ins.begin(
            login["user"],
            {**login, **consent, "request": request},
            asked["client_name"],
            destination(uri),
            consent["scopes"],
        )
        return self._return(uri, asked["state"], code=code)

    def _return(self, uri: str, state: str, **answer: str) -> Response:
        """Send the browser to a redirect URI that has been checked."""
        query = urlencode(answer | ({"state": state} if state else {}) | {"iss": self._base})
        return redirect(f"{uri}{'&' if '?' in uri else '?'}{query}")


def _consent(form: Parameters, offered: list[str]) -> _Consent:
    if not (scopes := [scope for scope in offered if scope in form.getlist("scope")]):
        raise Refused("Tick at least one thing that it may do, or cancel.")
    name, sender, timezone = form.get("name", ""), "", ""
    if "@" in name:
        try:
            address = parse_address(name)
        except ValueError:
            raise Refused("Write your name as Ann Lee, or with an address as Ann Lee <ann@example.org>.") from None
        name, sender = address.name, address.bare
    with suppress(ValueError):  # without scripts there is none, and --timezone counts
        timezone = parse_timezone(form.get("timezone", "")).key
    return _Consent(scopes=scopes, name=_one_line(name), sender=sender, timezone=timezone)


def _one_line(name: str) -> str:
    return " ".join(CONTROLS.sub(" ", name).split())[:_MAX_NAME]
