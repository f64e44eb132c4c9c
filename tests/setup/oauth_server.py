"""An OAuth server with the device flow, the code flow with PKCE, one-use refresh tokens and introspection."""

import base64
import hashlib
import json
import secrets
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.servers.background import Stoppable
from tests.servers.dovecot import Dovecot
from tests.servers.ports import HOST, LOOPBACK, free_port

CLIENT_ID, CLIENT_SECRET = "test-client", "client-secret-canary"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class OAuthServer(Stoppable):
    """Everyone who signs in is `user`. `grants` counts token requests by grant type, and `issued` holds every secret.

    `answers` are given, as (status, body), in place of the next token responses.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.reset(None)
        self._codes, self._access, self._refresh = {}, {}, {}
        self._server = ThreadingHTTPServer((LOOPBACK, self.port), _Handler)
        self._server.oauth = self
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def reset(self, user):
        self.user, self.grants, self.issued, self.answers = user, Counter(), [], []
        self.delay, self.rotates = 0, True

    def fields(self, flow="device"):
        """What an account needs in order to use this server."""
        return {
            "auth_method": "oauth2",
            "oauth_client_id": CLIENT_ID,
            "oauth_client_secret": CLIENT_SECRET,
            "oauth_token_url": f"{self.url}/token",
            f"oauth_{flow}_url": f"{self.url}/{flow}",
            "oauth_scope": "mail offline_access",
        }

    def expire_access_tokens(self):
        self._access.clear()

    def revoke(self):
        self._access.clear()
        self._refresh.clear()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def device(self, form):
        assert form["client_id"] == CLIENT_ID and form["scope"] == "mail offline_access"
        grant = {"user_code": "WDJB-MJHT", "verification_uri": f"{self.url}/verify", "expires_in": 30, "interval": 0.01}
        return 200, grant | {"device_code": self._issue(self._codes, "device")}

    def authorization(self, form):
        assert form["code_challenge_method"] == "S256" and urlsplit(form["redirect_uri"]).hostname in (LOOPBACK, HOST)
        code = self._issue(self._codes, (form["code_challenge"], form["redirect_uri"]))
        return 302, f"{form['redirect_uri']}?{urlencode({'code': code, 'state': form['state']})}"

    def token(self, form):
        self.grants[form["grant_type"]] += 1
        time.sleep(self.delay)
        if self.answers:
            return self.answers.pop(0)
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            return 401, {"error": "invalid_client"}
        if not self._redeem(form):
            return 400, {"error": "invalid_grant", "error_description": f"No good: {form}"}
        token = {"access_token": self._issue(self._access, self.user), "token_type": "Bearer", "expires_in": 3600}
        if self.rotates or form["grant_type"] != "refresh_token":
            token["refresh_token"] = self._issue(self._refresh, self.user)
        return 200, token

    def introspect(self, form):
        user = self._access.get(form["token"])
        return 200, {"active": True, "username": user} if user else {"active": False}

    def _redeem(self, form):
        if form["grant_type"] == "refresh_token":
            return (self._refresh.pop if self.rotates else self._refresh.get)(form["refresh_token"], None)
        if form["grant_type"] == DEVICE_GRANT:
            return self._codes.pop(form["device_code"], None) == "device"
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        return self._codes.pop(form["code"], None) == (challenge.decode(), form["redirect_uri"])

    def _issue(self, table, meaning):
        self.issued.append(secret := secrets.token_hex(16))
        table[secret] = meaning
        return secret


class IntrospectingDovecot(Dovecot):
    """It asks an OAuth server about each XOAUTH2 token, instead of looking in a file."""

    def __init__(self, ca, oauth):
        self._oauth = oauth
        super().__init__(ca)

    def launch(self, command, port):
        (self.folder / "oauth2.conf").write_text(
            f"introspection_url = {self._oauth.url}/introspect\nintrospection_mode = post\n"
            "username_attribute = username\nactive_attribute = active\nactive_value = true\n"
        )
        config = self.folder / "dovecot.conf"
        by_file = f"driver = passwd-file\n  args = {self.folder}/tokens/%Lu"
        assert by_file in config.read_text()
        config.write_text(config.read_text().replace(by_file, f"driver = oauth2\n  args = {self.folder}/oauth2.conf"))
        super().launch(command, port)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(urlsplit(self.path).query)

    def do_POST(self):
        self._answer(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def _answer(self, query):
        status, body = getattr(self.server.oauth, urlsplit(self.path).path[1:])(dict(parse_qsl(query)))
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header(*(("Location", body) if status == 302 else ("Content-Type", "application/json")))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
