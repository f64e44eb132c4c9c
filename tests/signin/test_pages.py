"""The pages in Chromium. SCREENSHOTS=folder keeps a picture of each, on a phone and a desktop, light and dark."""

import http.server
import os
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.servers.ports import LOOPBACK, free_port
from tests.signin.support import App, base_of, bearer
from tests.support.browser import DESKTOP
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
PHONE = {"width": 360, "height": 740}


class _Callback(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def callback():
    """The URL of a client's blank page."""
    with http.server.ThreadingHTTPServer((LOOPBACK, free_port()), _Callback) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://{LOOPBACK}:{site.server_port}/callback"
        site.shutdown()


@pytest.fixture
def app(server, callback):
    return App(server, redirect=callback, client_name="Claude Code")


def look(page, name):
    """The page must fit a phone."""
    for device, size in {"phone": PHONE, "desktop": DESKTOP}.items():
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        for scheme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder) / f"{name}-{device}-{scheme}.png", full_page=True)


def answer(page, callback):
    page.wait_for_url(f"{callback}?*")
    return dict(parse_qsl(urlsplit(page.url).query))


def log_in(page, user, password=None):
    page.get_by_label("Email address or login").fill(user.address)
    page.get_by_label("Mail password").fill(password or user.password)
    page.get_by_role("button", name="Sign in").click()


def log_in_at_provider(page, user):
    page.get_by_role("button", name="Continue with").click()
    page.locator("[name=login]").fill(user.address)
    page.get_by_role("button", name="Sign in").click()


def test_signing_in_by_keyboard_with_a_name_a_zone_and_fewer_rights(browser, server, app, callback, user):
    user.append(message("Lunch"))
    with closing(browser.new_page(timezone_id="Asia/Kolkata")) as page:  # Chromium calls it Asia/Calcutta
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda line: complaints.append(line.text))
        page.goto(url := app.authorize_url())
        assert urlsplit(callback).netloc in page.inner_text("main") and (requests, complaints) == ([url], [])
        hints = [page.get_attribute(f"[name={name}]", "autocomplete") for name in ("user", "password")]
        assert hints == ["username", "current-password"]
        look(page, "password")
        for text in (user.address, user.password, "Ann Meyer"):
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        for key in ("Tab", "Tab", "Tab", "Space", "Tab", "Space", "Enter"):
            page.keyboard.press(key)
        tokens = app.redeem(answer(page, callback)["code"]).json()
    client = bearer(server, tokens)
    assert tokens["scope"] == "mail:read mail:draft mail:send" and list(client.tools())[-2:] == ["draft", "send"]
    assert client.call("search").data["messages"][0]["date"].endswith("+05:30")
    client.call("send", to="bob@example.org", subject="Hi", body="Hello")
    assert user.deliveries[0].message["From"] == f"Ann Meyer <{user.address}>"


def test_a_wrong_password_keeps_the_rest_of_the_form_and_needs_no_scripts(browser, app, callback, user):
    with closing(browser.new_page(java_script_enabled=False)) as page:
        page.goto(app.authorize_url())
        page.get_by_label("Erase mail for good").uncheck()
        log_in(page, user, "not the password")
        assert "wrong" in page.get_by_role("alert").inner_text() and "not the password" not in page.content()
        assert page.input_value("[name=user]") == user.address
        look(page, "wrong")
        log_in(page, user)
        assert "mail:delete" not in app.redeem(answer(page, callback)["code"]).json()["scope"]


def test_cancel_returns_a_refusal(page, server, app, callback):
    page.goto(app.authorize_url())
    page.get_by_role("button", name="Cancel").click()
    assert answer(page, callback) == {"error": "access_denied", "state": "xyz", "iss": base_of(server)}


def test_a_clients_name_stays_text(page, server, callback):
    name = '<img src=x onerror=alert(1)>"\u202e\n' + "W" * 500
    page.goto(App(server, redirect=callback, client_name=name).authorize_url())
    assert page.inner_text("h1 bdi") == '<img src=x onerror=alert(1)>" ' + "W" * 29 + "…"
    assert page.locator("img").count() == 0
    look(page, "hostile")
    page.goto(App(server, redirect=callback, client_name="a" + "\u0316" * 59).authorize_url())
    assert page.evaluate("getComputedStyle(document.querySelector('h1')).overflowY") == "clip"
    look(page, "accents")
    page.goto(App(server, redirect=callback).authorize_url(redirect_uri="https://evil.example/"))
    assert "has not declared" in page.inner_text("main")
    look(page, "refused")


def test_no_other_page_can_frame_it(page, app, callback):
    page.goto(callback)
    page.set_content(f'<iframe src="{app.authorize_url()}"></iframe>')
    assert page.frames[1].locator("form").count() == 0


def test_the_account_page_lists_and_ends_clients(page, server, app, user):
    cursor = App(server, client_name="Cursor")
    kept, ended = app.sign_in(user), cursor.sign_in(user, scope=["mail:read"])
    page.goto(f"{base_of(server)}/account")
    look(page, "account-login")
    log_in(page, user)
    page.get_by_role("button", name="Sign out").wait_for()
    assert page.locator("li strong").all_inner_texts() == ["Cursor", "Claude Code"]
    look(page, "account")
    page.get_by_role("button", name="Disconnect Cursor").click()
    assert "Disconnected" in page.get_by_role("status").inner_text()
    assert page.locator("li strong").all_inner_texts() == ["Claude Code"]
    assert bearer(server, kept).tools() and bearer(server, ended).request("tools/list").status == 401
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Mail password").wait_for()


def test_signing_in_at_the_provider_and_its_account_page(page, sso, callback, employee):
    app = App(sso, redirect=callback, client_name="Claude Code")
    page.goto(app.authorize_url())
    assert page.locator("[type=password]").count() == 0
    look(page, "sso")
    log_in_at_provider(page, employee)
    client = bearer(sso, app.redeem(answer(page, callback)["code"]).json())
    assert client.call("list_folders").data["account"] == employee.address

    page.context.clear_cookies()
    page.goto(f"{base_of(sso)}/account")
    log_in_at_provider(page, employee)
    page.get_by_role("button", name="Disconnect Claude Code").click()
    assert "Disconnected" in page.get_by_role("status").inner_text()
    assert client.request("tools/list").status == 401
