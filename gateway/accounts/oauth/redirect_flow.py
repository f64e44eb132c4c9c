"""Signing in through the browser, which then returns to a loopback port (RFC 8252, with PKCE)."""

import queue
import secrets
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from authlib.integrations.base_client import OAuthError

from gateway.accounts.oauth.app import OAuthApp
from gateway.accounts.oauth.client import oauth_client, token_from
from gateway.accounts.oauth.token_file import Token

_SECONDS_TO_SIGN_IN = 600


def sign_in_by_redirect(app: OAuthApp, show: Callable[[str], None]) -> Token:
    """Sign in through the browser, and return the tokens. `show` gets the page to open."""
    verifier = secrets.token_urlsafe(48)
    with _Listener() as listener, oauth_client(app) as client:
        client.redirect_uri = app.server.redirect_uri.format(port=listener.server_port)
        url, _ = client.create_authorization_url(
            app.server.authorization_url, listener.state, verifier, login_hint=app.user
        )
        show(url)
        answer = listener.wait()
        if "error" in answer:
            raise OAuthError(answer["error"], answer.get("error_description"))
        return token_from(client.fetch_token(app.server.token_url, code=answer["code"], code_verifier=verifier))


class _Listener(ThreadingHTTPServer):
    """The loopback server to which the browser returns.

    It has threads because browsers open spare connections and leave them idle.
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Redirect)
        self.state = secrets.token_urlsafe(24)
        self.answers: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()

    def wait(self) -> dict[str, str]:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            return self.answers.get(timeout=_SECONDS_TO_SIGN_IN)
        except queue.Empty:
            return {"error": "expired_token"}
        finally:
            self.shutdown()


class _Redirect(BaseHTTPRequestHandler):
    server: _Listener

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        # Any web page can call this port. Only the OAuth server knows the state, and nothing else ends the wait.
        if not secrets.compare_digest(query.get("state", "").encode(), self.server.state.encode()):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"mail-gateway has the answer. Close this tab and return to the terminal.\n")
        self.server.answers.put(query)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: the request line holds the code."""
