"""A bare OAuth client, and a person with a browser that runs no scripts."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlsplit

import httpx2
from selectolax.lexbor import LexborHTMLParser

from tests.support.gateway import ALLOW_ALL

PASSWORD = ("--sign-in", "password", "--file-links", *ALLOW_ALL)
REDIRECT = "http://127.0.0.1/callback"  # never fetched: tests read the Location header
BY_DOCUMENT = [  # a client's name, its id, and the redirect URI that it sends
    ("Claude", "https://claude.ai/oauth/mcp-oauth-client-metadata", "https://claude.ai/api/mcp/auth_callback"),
    ("Claude Code", "https://claude.ai/oauth/claude-code-client-metadata", "http://localhost:52163/callback"),
    ("ChatGPT", "https://chatgpt.com/oauth/client.json", "https://chatgpt.com/connector_platform_oauth_redirect"),
    ("Codex", "https://chatgpt.com/oauth/codex/client.json", "http://127.0.0.1:1455/callback"),
    ("Visual Studio Code", "https://vscode.dev/oauth/client-metadata.json", "http://127.0.0.1:60005/"),
    ("Visual Studio Code", "https://vscode.dev/oauth/client-metadata.json", "https://vscode.dev/redirect"),
]


def base_of(gateway):
    return gateway.url.removesuffix("/mcp")


def new_browser():
    """It keeps cookies and follows no redirect. It checks no certificate, since loading them is slow."""
    return httpx2.Client(verify=False, trust_env=False, timeout=60)


def answer_of(response):
    """The query with which a response sends the browser on."""
    assert response.status_code == 303, response.text
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def text_of(response, selector="main"):
    return " ".join(LexborHTMLParser(response.text).css_first(selector).text().split())


def submit(browser, page, index=0, /, **changes):
    """Post a page's form as it stands, but for `changes`."""
    form, fields = LexborHTMLParser(page.text).css("form")[index], {}
    for field in (node.attributes for node in form.css("input")):
        if field.get("type") != "checkbox" or "checked" in field:
            fields.setdefault(field["name"], []).append(field.get("value") or "")
    return browser.post(page.url.join(form.attributes["action"]), data=fields | changes)


def fill_in(user, **changes):
    return {"user": user.address, "password": user.password} | changes


class App:
    """A client that has registered, unless it is given a `client_id`. A parameter that is None is left out."""

    def __init__(self, gateway, client_id=None, redirect=REDIRECT, **metadata):
        self.gateway, self.redirect, self.browser = gateway, redirect, new_browser()
        self.verifier = secrets.token_urlsafe(48)
        self.id = client_id
        if client_id is None:
            self.registration = self.register(**metadata).raise_for_status().json()
            self.id = self.registration["client_id"]

    def register(self, **metadata):
        usual = {"client_name": "Test app", "redirect_uris": [self.redirect], "token_endpoint_auth_method": "none"}
        return self.browser.post(f"{base_of(self.gateway)}/register", json=usual | metadata)

    def authorize_url(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        usual = {"response_type": "code", "client_id": self.id, "redirect_uri": self.redirect, "state": "xyz"}
        pkce = {"code_challenge": challenge, "code_challenge_method": "S256"}
        return str(httpx2.URL(f"{base_of(self.gateway)}/authorize", params=_given(usual | pkce | changes)))

    def page(self, **changes):
        return self.browser.get(self.authorize_url(**changes))

    def code(self, user, **fields):
        return answer_of(submit(self.browser, self.page(), **fill_in(user, **fields)))["code"]

    def post(self, path, /, auth=None, **form):
        return self.browser.post(base_of(self.gateway) + path, data=_given({"client_id": self.id} | form), auth=auth)

    def redeem(self, code, /, **changes):
        usual = {"grant_type": "authorization_code", "code_verifier": self.verifier, "redirect_uri": self.redirect}
        return self.post("/token", **usual | {"code": code} | changes)

    def refresh(self, tokens, **changes):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    def sign_in(self, user, **fields):
        """The whole flow with a password. Returns the token response."""
        return self.redeem(self.code(user, **fields)).raise_for_status().json()


def bearer(gateway, tokens):
    """An MCP client that shows the access token."""
    return gateway.client(headers={"Authorization": f"Bearer {tokens['access_token']}"})


def error_of(response):
    return response.status_code, response.json().get("error")


def _given(parameters):
    return {name: value for name, value in parameters.items() if value is not None}
