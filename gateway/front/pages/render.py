"""Turns a template into a response.

A page extends `base.html`, and fills the blocks `title`, `content` and, if it has one, `script`. Values are escaped.
It may run only its own script, reach only its own origin, and load nothing. No other site can frame it.
"""

import secrets
from functools import cache
from typing import TYPE_CHECKING

from starlette.responses import HTMLResponse

if TYPE_CHECKING:
    from jinja2 import Environment

# `form-action` is left out: Chrome applies it to each redirect after a form, and a sign-in ends at the client.
_POLICY = (
    "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; frame-ancestors 'none'"
)
PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "strict-origin",  # a page's path may hold a token; `no-referrer` would blank a form's Origin
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def render_page(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    nonce = secrets.token_urlsafe(16)
    html = _templates().get_template(template).render(values, nonce=nonce)
    return HTMLResponse(html, status, PRIVATE_HEADERS | {"Content-Security-Policy": _POLICY.format(nonce=nonce)})


def notice_page(status: int, title: str, advice: str) -> HTMLResponse:
    """A page that only says what happened, and what to do about it."""
    return render_page("notice.html", status, title=title, advice=advice)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
