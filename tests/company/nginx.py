"""nginx with the documented configuration. Only its addresses and paths are changed."""

import contextlib
import http.client
import json
import re
import socket
from pathlib import Path

from tests.servers.background import Daemon, find_program
from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import PATIENCE, REVISION, Client
from tests.support.results import Result

DEPLOY = Path(__file__).parents[2] / "docs" / "deploy"
NAME = "mail-gateway.example.org"


class Nginx(Daemon):
    def __init__(self, ca, replicas):
        program = find_program("nginx")
        super().__init__("nginx")
        self.port, self._ca = free_port(), ca
        pem = self.folder / "site.pem"
        ca.issuer.issue_cert(NAME).private_key_and_cert_chain_pem.write_to_path(pem)
        ports = iter(replica.port for replica in replicas)
        site = (DEPLOY / "nginx.conf").read_text()
        site, upstreams = re.subn(r"server \S+:8033", lambda _: f"server {LOOPBACK}:{next(ports)}", site)
        site, listeners = re.subn(r"listen 443", f"listen {LOOPBACK}:{self.port}", site)
        assert (upstreams, listeners) == (len(replicas), 1)
        site = re.sub(r"/etc/nginx/tls/\w+\.pem", str(pem), site)
        site = site.replace("/var/log/nginx/access.log", "access")
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log access; {scratch}\n{site}}}"
        (self.folder / "nginx.conf").write_text(main)
        self.launch([program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"], self.port)

    @property
    def logs(self):
        return (self.folder / "access").read_text() + (self.folder / "output").read_text()

    def client(self, user, headers=None):
        return HttpsClient(self.port, self._ca.client_context, user.login_headers | (headers or {}))


class HttpsClient(Client):
    """Dials loopback, and checks the certificate against the company's name."""

    def __init__(self, port, context, headers):
        self.port, self.context, self.headers = port, context, headers

    def send(self, message):
        usual = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISION,
        }
        with contextlib.closing(http.client.HTTPConnection(NAME)) as connection:
            plain = socket.create_connection((LOOPBACK, self.port), PATIENCE)
            connection.sock = self.context.wrap_socket(plain, server_hostname=NAME)
            connection.request("POST", "/mcp", json.dumps(message), usual | self.headers)
            response = connection.getresponse()
            return Result(response.read().decode(), response.status, response.headers)
