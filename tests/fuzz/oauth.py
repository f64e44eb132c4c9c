"""No request to the sign-in's endpoints and pages crashes, yields a token, or redirects to an undeclared address.

An input is a line that picks the endpoint, then its query or body. CLIENT stands for a registered client's id, and FORM
for a sealed form. No name resolves and nothing is dialled, so every login and every fetch fails.
"""

import asyncio
import functools
import logging
import re
import socket
import tempfile
from urllib.parse import quote, urlsplit

import httpx2

from gateway.cli.services import build_services
from gateway.front.http import create_app
from gateway.front.signin import routes  # noqa: F401 - imported now, so that coverage sees it
from gateway.net.network import Network
from gateway.settings.load import load_settings

BASE, DECLARED = "http://127.0.0.1:8033", ["https://claude.ai/back", "http://localhost/back"]
ASK = f"client_id=CLIENT&response_type=code&code_challenge={'c' * 43}&code_challenge_method=S256&state=s"
TOKEN = f"{'a' * 22}.{'b' * 43}"
ENDPOINTS = ["GET /authorize", "POST /authorize", "POST /token", "POST /revoke", "POST /register", "POST /account"]
SEEDS = [
    text.encode()
    for text in (
        f"0\n{ASK}&redirect_uri={DECLARED[0]}&scope=mail:read&resource={BASE}/mcp",
        f"0\n{ASK}&redirect_uri=http://localhost:5/back&scope=x",
        "0\nclient_id=https://claude.ai/client.json",
        "1\nrequest=FORM&user=ann&password=p&scope=mail:read&name=Ann <ann@example.org>&timezone=UTC",
        "1\nrequest=FORM&cancel=1",
        f"2\nclient_id=CLIENT&grant_type=authorization_code&code={TOKEN}&code_verifier={'v' * 43}",
        f"2\nclient_id=CLIENT&grant_type=refresh_token&refresh_token={TOKEN}\nBasic Q0xJRU5UOng=",
        f"3\nclient_id=CLIENT&token={TOKEN}",
        '4\n{"redirect_uris":["cursor://a/b","http://[::1]:1/"],"client_name":"x","grant_types":["authorization_code"]}',
        "5\nrequest=FORM&end=x",
    )
]
WORDS = [
    word.encode()
    for word in (
        *("CLIENT", "FORM", "&redirect_uri=", "&resource=", "&client_secret=", "https://", "claude.ai", "localhost"),
        *("%00", "%0d%0a", "%ff", "%ed%a0%80", "\\ud800", "xn--", "null", '"client_uri":', *'@#\\[]:/?&="'),
    )
]


async def _no_such_name(*_):
    raise socket.gaierror


@functools.cache
def _stage():
    logging.disable()
    folder, run = tempfile.TemporaryDirectory(), asyncio.new_event_loop().run_until_complete
    settings = load_settings({"sign_in": "password", "state_dir": folder.name}, {"IMAP_HOST": "imap.invalid"})
    app = create_app(build_services(settings, Network(settings, _no_such_name, _no_such_name)))
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url=BASE)
    registration = {"redirect_uris": DECLARED, "token_endpoint_auth_method": "none"}
    client = run(http.post("/register", json=registration)).json()["client_id"]
    page = run(http.get(f"/authorize?{ASK.replace('CLIENT', client)}&redirect_uri={DECLARED[0]}"))
    return run, http, client, re.search(r'name="request" value="(.*?)"', page.text)[1], folder


def check(data):
    run, http, client, form, _ = _stage()
    choice, payload, authorization = [*data.split(b"\n", 2), b"", b""][:3]
    method, path = ENDPOINTS[(sum(choice) - ord("0")) % len(ENDPOINTS)].split()
    payload = payload.replace(b"CLIENT", client.encode(), 2).replace(b"FORM", form.encode(), 2)
    if method == "GET":
        path, payload = f"{path}?{quote(payload, safe='%&=')}", b""
    response = run(http.request(method, path, content=payload, headers={"Authorization": authorization}))
    assert response.status_code != 500
    assert not (path == "/token" and response.is_success)
    if (location := response.headers.get("location")) not in (None, "/account"):
        to = urlsplit(location)
        assert (to.scheme, to.hostname, to.path) in {("https", "claude.ai", "/back"), ("http", "localhost", "/back")}
        assert to.query.startswith("error=")
