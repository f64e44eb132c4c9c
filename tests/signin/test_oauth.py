"""The authorization server: discovery, clients, codes and tokens, and the error that each bad request gets."""

import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.ports import LOOPBACK, free_port
from tests.signin.support import (
    PASSWORD,
    REDIRECT,
    App,
    answer_of,
    base_of,
    bearer,
    error_of,
    fill_in,
    new_browser,
    submit,
    text_of,
)

pytestmark = pytest.mark.servers("dovecot")
OWN_CLIENTS = ("--client-allow", "None, https://Agent.Example.org/any/path; myapp://")
INVALID_GRANT = (400, "invalid_grant")
KNOWN_CLIENTS = [
    "https://claude.ai/api/mcp/auth_callback",
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://vscode.dev/redirect",
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
    "http://[::1]/callback?kept=1",
]
NOT_ALLOWED = [
    "https://evil.example/callback",
    "https://claude.ai.evil.example/",
    "https://claude.ai@evil.example/",
    "https://evil.example\\@claude.ai/",
    "https://evil.example#@claude.ai/",
    "https://claude.ai:8443/",
    "https://claude.ai/callback#fragment",
    "http://claude.ai/callback",
    "http://localhost.evil.example/",
    "http://localhost:80@evil.example/",
    "http://127.0.0.1/\r\nSet-Cookie: a=b",
    "https://loopback/",
    "https://cursor:/",
    "javascript:alert(1)",
    "//evil.example/",
    "",
]


def test_a_client_finds_everything_from_the_401(server):
    refused = server.client().request("initialize")
    assert refused.status == 401
    scheme, _, url = refused.headers["WWW-Authenticate"].partition(" resource_metadata=")
    resource = new_browser().get(url.strip('"')).json()
    assert (scheme, resource["resource"], resource["authorization_servers"]) == (
        "Bearer",
        server.url,
        [base_of(server)],
    )
    metadata = new_browser().get(f"{base_of(server)}/.well-known/oauth-authorization-server").json()
    assert metadata["issuer"] == base_of(server) and metadata["code_challenge_methods_supported"] == ["S256"]
    assert (
        metadata["client_id_metadata_document_supported"]
        and "none" in metadata["token_endpoint_auth_methods_supported"]
    )
    assert metadata["authorization_response_iss_parameter_supported"]


def test_the_flow_ends_in_short_tokens_that_open_the_mailbox(server, app, user):
    answer = answer_of(submit(app.browser, app.page(resource=server.url), **fill_in(user)))
    assert (answer["state"], answer["iss"]) == ("xyz", base_of(server))
    response = app.redeem(answer["code"], resource=server.url)
    tokens = response.json()
    assert response.headers["cache-control"] == "no-store"
    assert len(tokens["access_token"]) < 100 and len(tokens["refresh_token"]) < 100
    assert bearer(server, tokens).call("list_folders").data["account"] == user.address


def test_each_token_does_only_its_own_job(server, app, user):
    code = app.code(user)
    assert bearer(server, {"access_token": code}).request("tools/list").status == 401
    tokens = app.redeem(code).json()
    refused = bearer(server, {"access_token": tokens["refresh_token"]}).request("tools/list")
    assert refused.status == 401 and 'error="invalid_token"' in refused.headers["WWW-Authenticate"]
    assert error_of(app.refresh({"refresh_token": tokens["access_token"]})) == INVALID_GRANT
    assert error_of(app.refresh({"refresh_token": tokens["refresh_token"][:23] + "A" * 43})) == INVALID_GRANT
    assert error_of(app.redeem(tokens["refresh_token"])) == INVALID_GRANT
    assert app.refresh(tokens).status_code == 200, "a guess must not end the sign-in"


@pytest.mark.parametrize("uri", KNOWN_CLIENTS)
def test_known_clients_may_return(server, user, uri):
    app = App(server, redirect=uri)
    sent_on = submit(app.browser, app.page(), **fill_in(user)) if uri.startswith("http") else None
    assert app.page().status_code == 200
    assert sent_on is None or (sent_on.headers["location"].startswith(uri) and "code" in answer_of(sent_on))


def test_no_redirect_goes_to_an_unchecked_address(server, app):
    for uri in NOT_ALLOWED:
        assert error_of(app.register(redirect_uris=[uri])) == (400, "invalid_redirect_uri"), uri
    mixed = App(server, redirect_uris=[REDIRECT, "https://claude.ai/a", NOT_ALLOWED[0]])
    assert mixed.registration["redirect_uris"] == [REDIRECT, "https://claude.ai/a"]
    near_misses = ["https://claude.ai/a/", "https://claude.ai/A", "https://claude.ai/a?b", "http://localhost/callback"]
    for uri in (*NOT_ALLOWED, *near_misses, f"{REDIRECT}/more", [REDIRECT, REDIRECT]):
        for response_type in ("code", "token"):
            page = mixed.page(redirect_uri=uri, response_type=response_type)
            assert page.status_code == 400 and "location" not in page.headers, uri
    for client_id in (None, "unknown", app.id[:-1] + "x", "https://evil.example/client.json"):
        page = app.page(client_id=client_id)
        assert page.status_code == 400 and "location" not in page.headers


def test_a_registration_returns_its_redirect_uri_as_it_must_be_sent(server):
    app = App(server, redirect="https://Claude.ai:443/a/../b")
    assert app.registration["redirect_uris"] == [app.redirect] and app.page().status_code == 200


def test_loopback_takes_any_port(app, user):
    app.redirect = "http://127.0.0.1:49152/callback"
    assert app.sign_in(user)["token_type"] == "Bearer"


def test_client_allow_replaces_the_default(gateway):
    server = gateway(*PASSWORD, *OWN_CLIENTS)
    app = App(server, redirect="https://agent.example.org/callback")
    assert app.register(redirect_uris=["myapp://callback"]).status_code == 201
    for uri in KNOWN_CLIENTS:
        assert error_of(app.register(redirect_uris=[uri])) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"response_type": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"scope": "mail:read mail:everything"}, "invalid_scope"),
        ({"scope": ["mail:read", "mail:send"]}, "invalid_request"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
    ],
)
def test_a_bad_request_returns_with_its_error(server, app, changes, error):
    answer = answer_of(app.page(**changes))
    assert (answer["error"], answer["state"], answer["iss"]) == (error, "xyz", base_of(server))


def test_pkce_cannot_be_left_out_or_downgraded(server, app, user):
    code = app.code(user)
    challenge = app.authorize_url().split("code_challenge=")[1][:43]
    assert error_of(app.redeem(code, code_verifier=None)) == (400, "invalid_request")
    for verifier in ("x" * 43, challenge, "é" * 43):
        assert error_of(app.redeem(code, code_verifier=verifier)) == INVALID_GRANT
    assert app.redeem(code).status_code == 200


def test_a_bad_token_request_gets_its_error(server, app, user):
    code = app.code(user)
    assert error_of(app.redeem(code, client_id=App(server).id)) == INVALID_GRANT
    assert error_of(app.redeem(code, redirect_uri=f"{REDIRECT}/other")) == INVALID_GRANT
    assert error_of(app.redeem(code, resource="https://other.example/mcp")) == (400, "invalid_target")
    assert error_of(app.redeem(code, client_id="unknown")) == (401, "invalid_client")
    assert error_of(app.redeem(code, grant_type="password")) == (400, "unsupported_grant_type")
    assert error_of(app.redeem(code, grant_type=None)) == (400, "invalid_request")
    assert error_of(app.redeem([code, code])) == (400, "invalid_request")
    assert app.redeem("x" * 100_000).status_code == 413
    tokens = app.redeem(code).json()
    assert error_of(App(server).refresh(tokens)) == INVALID_GRANT


def test_a_bad_registration_gets_its_error(server, app):
    for body in (b"", b"[]", b"\xff", b'{"redirect_uris": "x"}', b"[" * 5000):
        response = app.browser.post(f"{base_of(server)}/register", content=body)
        assert error_of(response) == (400, "invalid_client_metadata")
    too_many = [f"{REDIRECT}/{n}" for n in range(100)]
    for changes in (
        {"grant_types": ["implicit"]},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"redirect_uris": too_many},
    ):
        assert error_of(app.register(**changes)) == (400, "invalid_client_metadata")


def test_a_client_with_a_secret_must_show_it(server, user):
    app = App(server, token_endpoint_auth_method=None)
    secret, code = app.registration["client_secret"], app.code(user)
    assert app.registration["client_secret_expires_at"] == 0
    assert error_of(app.redeem(code)) == error_of(app.redeem(code, client_secret="wrong")) == (401, "invalid_client")
    tokens = app.redeem(code, client_id=None, auth=(app.id, secret)).json()
    assert app.refresh(tokens, client_secret=secret).status_code == 200


def test_a_code_works_once_and_its_replay_ends_the_sign_in(server, app, user):
    code = app.code(user)
    tokens = app.redeem(code).json()
    assert error_of(app.redeem(code, code_verifier="x" * 43)) == INVALID_GRANT
    assert bearer(server, tokens).tools(), "the code alone, as a history shows it, ends nothing"
    assert error_of(app.redeem(code)) == INVALID_GRANT
    assert bearer(server, tokens).request("tools/list").status == 401
    with ThreadPoolExecutor(6) as pool:
        statuses = [response.status_code for response in pool.map(app.redeem, [app.code(user)] * 6)]
    assert sorted(statuses) == [200] + [400] * 5


def test_a_refresh_survives_lost_replies(server, app, user):
    first = app.sign_in(user)
    for _ in range(12):
        latest = app.refresh(first).raise_for_status().json()
    assert latest["refresh_token"] != first["refresh_token"]
    with ThreadPoolExecutor(4) as pool:
        replies = [reply.raise_for_status().json() for reply in pool.map(app.refresh, [latest] * 4)]
    assert all(bearer(server, reply).tools() for reply in replies)
    assert app.refresh(replies[1]).status_code == 200


@pytest.mark.parametrize("old", ["parent", "sibling"])
def test_an_old_refresh_token_dies_and_its_return_ends_the_sign_in(server, app, user, old):
    parent = app.sign_in(user)
    sibling, second = app.refresh(parent).json(), app.refresh(parent).json()
    third = app.refresh(second).json()
    assert error_of(app.refresh(parent if old == "parent" else sibling)) == INVALID_GRANT
    assert error_of(app.refresh(third)) == INVALID_GRANT
    assert bearer(server, third).request("tools/list").status == 401


@pytest.mark.parametrize("chained", [True, False])
def test_a_thief_cannot_hide_by_refreshing_often(app, user, chained):
    stolen = app.sign_in(user)
    own = app.refresh(stolen).json()
    for _ in range(40 if chained else 10):
        latest = app.refresh(stolen).raise_for_status().json()
        stolen = latest if chained else stolen
    assert error_of(app.refresh(own)) == error_of(app.refresh(latest)) == INVALID_GRANT


def test_a_refresh_may_narrow_but_not_widen(server, app, user):
    tokens = app.sign_in(user, scope=["mail:read", "mail:draft"])
    assert error_of(app.refresh(tokens, scope="mail:read mail:send")) == (400, "invalid_scope")
    narrow = app.refresh(tokens, scope="mail:read offline_access").json()
    assert narrow["scope"] == "mail:read" and "draft" not in bearer(server, narrow).tools()
    assert app.refresh(narrow).json()["scope"] == "mail:read mail:draft"


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_can_revoke_its_own_sign_in(server, app, user, kind):
    tokens = app.sign_in(user)
    assert error_of(App(server).post("/revoke", token=tokens[kind])) == INVALID_GRANT
    assert app.post("/revoke", token="unknown").status_code == 200 and bearer(server, tokens).tools()
    assert app.post("/revoke", token=tokens[kind]).status_code == 200
    assert bearer(server, tokens).request("tools/list").status == 401
    assert error_of(app.refresh(tokens)) == INVALID_GRANT


def test_a_form_works_only_in_the_browser_that_asked_for_it(server, app, user):
    page, other = app.page(), App(server)
    other.page()
    for browser in (new_browser(), other.browser):
        refused = submit(browser, page, **fill_in(user))
        assert refused.status_code == 400 and "another browser" in text_of(refused)
    for header in ({"Origin": "https://evil.example"}, {"Origin": "null"}, {"Host": "evil.example"}):
        forged = new_browser()
        forged.cookies, forged.headers = app.browser.cookies, header
        assert submit(forged, page, **fill_in(user)).status_code in (403, 421)
    assert user.login_attempts == 0
    assert app.browser.get(app.authorize_url(), headers={"Origin": "null"}).status_code == 200


class _Documents(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        own = f"https://{self.headers['Host']}{self.path}"
        document = {"client_id": own, "client_name": "Claude Code", "redirect_uris": [REDIRECT, NOT_ALLOWED[0]]}
        document |= {"/other": {"client_id": f"{own}2"}, "/large": {"pad": "x" * 20_000}}.get(self.path, {})
        self.send_response({"/moved": 302, "/missing": 404}.get(self.path, 200))
        self.send_header("Location", "/client.json")
        self.end_headers()
        self.wfile.write(b"<html>" if self.path == "/page" else json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def documents(ca):
    """An HTTPS server of client metadata documents: .url .asked"""
    with http.server.ThreadingHTTPServer((LOOPBACK, free_port()), _Documents) as site:
        site.socket = ca.server_context.wrap_socket(site.socket, server_side=True)
        site.url, site.asked = f"https://localhost:{site.server_port}", []
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


def test_a_client_is_known_by_its_metadata_document(server, documents, user):
    app = App(server, f"{documents.url}/client.json", redirect="http://127.0.0.1:50123/callback")
    assert text_of(app.page(), "h1") == "Connect Claude Code to your mail"
    assert bearer(server, app.refresh(app.sign_in(user)).json()).tools()
    assert app.page(redirect_uri=NOT_ALLOWED[0]).status_code == 400, "declared, but not allowed"
    assert documents.asked == ["/client.json"]


def test_a_bad_metadata_document_is_refused(server, documents):
    paths = ["/other", "/large", "/moved", "/missing", "/page"]
    for path in (*paths, "", "/a/../client.json", "/client.json#x"):
        page = App(server, documents.url + path).page()
        assert page.status_code == 400 and "invalid_client" in text_of(page), path
    assert documents.asked == paths


@pytest.mark.parametrize("flags", [("--host-allow", "mail.example.org"), OWN_CLIENTS])
def test_metadata_is_fetched_only_where_the_guard_and_client_allow_agree(gateway, documents, flags):
    page = App(gateway(*PASSWORD, *flags), f"{documents.url}/client.json").page()
    assert page.status_code == 400 and documents.asked == []
