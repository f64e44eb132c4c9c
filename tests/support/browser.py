"""Chromium, driven by Playwright. It resolves no name and no address but loopback's."""

import contextlib

from tests.servers.background import find_program

_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
DESKTOP = {"width": 1000, "height": 800}


@contextlib.contextmanager
def chromium():
    """Playwright's `Browser`. While it is open, this thread has a running event loop, so `asyncio.run` fails."""
    from playwright.sync_api import sync_playwright

    path = find_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[_LOOPBACK_ONLY, "--no-proxy-server"])
        with contextlib.closing(browser):
            yield browser


def mail_page(browser):
    """A page that shows mail as a mail program does: it runs no scripts and fetches nothing. Use `set_content`."""
    page = browser.new_page(java_script_enabled=False, offline=True, viewport=DESKTOP)
    page.route("**/*", lambda route: route.abort())
    return page
