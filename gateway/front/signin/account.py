"""`/account`: a person proves their login, sees their connected clients, and ends any of them."""

import time

from starlette.requests import Request
from starlette.responses import Response

from gateway.front.pages.render import render_page
from gateway.front.services import Services
from gateway.front.signin.browser import Browser, Expired, redirect
from gateway.front.signin.parameters import Parameters, read_form
from gateway.front.signin.proving import Refused, by_password, by_provider, leave_for_provider
from gateway.front.signin.scopes import WORDING
from gateway.monitoring.audit import Record
from gateway.state.sealed import Revocations

PATH = "/account"
_COOKIE = "account"  # it holds the user's name, and opens nothing but this page
_CLIENT = "Account page"  # in the audit log


class AccountPage:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._revocations = Revocations(services.store)

    async def show(self, request: Request, browser: Browser) -> Response:
        if (user := await self._visitor(browser)) is None:
            return self._login_page(browser)
        connections = [
            {
                "id": id,
                "client": stored.client,
                "returns_to": stored.returns_to,
                "rights": ", ".join(WORDING[scope][0] for scope in stored.scopes),
                "created": _ago(stored.created),
                "used": _ago(stored.used),
            }
            for id, stored in (await self._services.sign_ins.of(user)).items()
            if stored.is_connected
        ]
        return render_page(
            "account.html",
            user=user,
            connections=connections,
            ended="ended" in request.query_params,
            address=f"{self._services.settings.base_url}/mcp",
            request=browser.seal("account form", {}),
        )

    async def submit(self, request: Request, browser: Browser) -> Response:
        form = await read_form(request)
        browser.unseal("account form", form.get("request"))
        if "end" in form:
            return await self._end(browser, form["end"])
        if "leave" in form:
            response = redirect(PATH)
            browser.forget(response, _COOKIE, PATH)
            return response
        try:
            if self._services.sso:
                return await leave_for_provider(self._services, browser, {}, offline=False)
            login = await by_password(self._services, browser, form, _CLIENT)
        except Refused as refused:
            return self._login_page(browser, refused, form.get("user", ""))
        return await self._admit(browser, login["user"])

    async def back_from_provider(self, answer: Parameters, browser: Browser) -> Response:
        try:
            login, _ = await by_provider(self._services, browser, answer, _CLIENT)
        except Refused as refused:
            return self._login_page(browser, refused)
        return await self._admit(browser, login["user"])

    async def _admit(self, browser: Browser, user: str) -> Response:
        response, generation = redirect(PATH), await self._revocations.generation(user)
        browser.remember(response, _COOKIE, {"user": user, "generation": generation}, PATH)
        return response

    async def _visitor(self, browser: Browser) -> str | None:
        """The user whom this browser has lately proved to be."""
        try:
            visit = browser.recall(_COOKIE)
        except Expired:
            return None
        user: str = visit["user"]
        revoked = visit["generation"] != await self._revocations.generation(user)
        return None if revoked or self._services.rules.blocking(user) else user

    async def _end(self, browser: Browser, id: str) -> Response:
        user = await self._visitor(browser)
        if user is None or (stored := (await self._services.sign_ins.of(user)).get(id)) is None:
            return redirect(PATH)
        await self._services.sign_ins.end(id)
        self._services.audit.answered(Record("sign_out", user, browser.address, client=stored.client), "ok")
        return redirect(f"{PATH}?ended")

    def _login_page(self, browser: Browser, refused: Refused | None = None, user: str = "") -> Response:
        return render_page(
            "account_login.html",
            refused.status if refused else 200,
            request=browser.seal("account form", {}),
            user=user,
            provider=self._services.sso and self._services.sso.name,
            error=refused and refused.advice,
        )


def _ago(moment: float) -> str:
    """How long ago, as in "3 days ago". A date would need the visitor's time zone."""
    for unit, seconds in (("day", 86400), ("hour", 3600)):
        if (count := int((time.time() - moment) // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "within the hour"
