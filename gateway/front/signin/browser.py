"""What a browser carries between our pages, so that the store holds nothing of a sign-in that was only begun.

Each browser gets a random cookie. Forms and further cookies are sealed with that and the state key. So nobody can
forge one, and one that was made in another browser is worthless: no site can post a form for the person, or have them
finish a sign-in to which someone else consented.
"""

import time

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.front.pages.render import PRIVATE_HEADERS
from gateway.state.sealed import Content, new_token, seal, unseal
from gateway.state.store import Store

_SECONDS = 30 * 60


class Expired(Exception):
    """A form or cookie is too old, or is not this browser's."""


class Browser:
    """The browser that sent one request."""

    def __init__(self, request: Request, store: Store, base_url: str) -> None:
        self.address = request.client.host if request.client else ""
        self._request = request
        self._digest = store.digest
        self._secure = base_url.startswith("https:")
        self._name = "__Host-browser" if self._secure else "browser"  # no neighbouring subdomain can plant the first
        self._id = request.cookies.get(self._name) or new_token()

    def secret(self, purpose: str) -> str:
        """A token that only this browser's cookie and the state key together yield."""
        return self._digest("browser", self._id, purpose) + self._digest("browser, more", self._id, purpose)

    def seal(self, purpose: str, content: Content) -> str:
        return seal(self.secret(purpose), "browser", {"expires": time.time() + _SECONDS, "content": content})

    def unseal(self, purpose: str, sealed: str | None) -> Content:
        opened = unseal(self.secret(purpose), "browser", sealed)
        if opened is None or opened["expires"] < time.time():
            raise Expired
        content: Content = opened["content"]
        return content

    def remember(self, response: Response, name: str, content: Content, path: str) -> None:
        value = self.seal(name, content).rstrip("=")
        response.set_cookie(name, value, _SECONDS, path=path, secure=self._secure, httponly=True)

    def recall(self, name: str) -> Content:
        return self.unseal(name, self._request.cookies.get(name, "") + "==")

    def forget(self, response: Response, name: str, path: str) -> None:
        response.delete_cookie(name, path, secure=self._secure, httponly=True)

    def identify(self, response: Response) -> None:
        """Give the browser its cookie."""
        if self._request.cookies.get(self._name) != self._id:
            response.set_cookie(self._name, self._id, secure=self._secure, httponly=True)


def redirect(url: str) -> Response:
    """Redirect with 303, so that a browser never repeats a form, with its password, at the new address."""
    return RedirectResponse(url, 303, PRIVATE_HEADERS)
