"""Three other mail MCP servers: how each is installed into the scratch folder, started, and asked."""

import base64
import subprocess
import sys
from pathlib import Path

from tests.servers.ports import LOOPBACK, free_port
from tests.support.clients import HttpClient, StdioClient
from tests.support.gateway import Program

ACCOUNT = "bench"


def installed(bench, name, commands):
    """Runs the commands, unless the very same ones have run to their end before."""
    folder = bench.scratch / "peers" / name
    receipt = folder / "installed"
    if not receipt.exists() or receipt.read_text() != repr(commands):
        print(f"Installing {name}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(command, cwd=folder, check=True)
        receipt.write_text(repr(commands))
    return folder


def _from_pypi(bench, name, *requirements):
    install = ["bin/pip", "install", "-qq", "--disable-pip-version-check", *requirements]
    python = str(Path(sys.executable).resolve())  # The same from every checkout, so that they can share the folder.
    return installed(bench, name, [[python, "-m", "venv", "."], install]) / "bin" / name


class _OnStdio:
    def __init__(self, bench, user, **options):
        """`options` are further settings, named as its variables are after their prefix."""
        self.command = [self.install(bench), "stdio"]
        imap, smtp = user.endpoints["imap"], user.endpoints["smtp"]
        settings = {self.address_variable: user.address, "PASSWORD": user.password, "ACCOUNT_NAME": ACCOUNT, **options}
        settings |= {"IMAP_HOST": imap.host, "IMAP_PORT": imap.port, "SMTP_HOST": smtp.host, "SMTP_PORT": smtp.port}
        self.env = {self.prefix + name: value for name, value in settings.items()} | {self.ca_variable: bench.ca.file}
        self._bench = bench

    def start(self):
        self.program = self._bench.enter_context(Program(self.command, self.env, pipes=True))
        self.client = StdioClient(self.program.process)
        self.client.initialize()
        return self


class EmailMcp(_OnStdio):
    """Node. Keeps its session open."""

    name = "email-mcp"
    prefix, address_variable, ca_variable = "MCP_EMAIL_", "ADDRESS", "NODE_EXTRA_CA_CERTS"

    def install(self, bench):
        command = ["npm", "install", "--prefix", ".", "--silent", "--ignore-scripts", "@codefuturist/email-mcp@0.2.0"]
        return installed(bench, self.name, [command]) / "node_modules" / ".bin" / self.name

    def newest(self, count, sender=None):
        return self.client.call("list_emails", account=ACCOUNT, pageSize=count, **({"from": sender} if sender else {}))

    def read(self, uid):
        return self.client.call("get_email", account=ACCOUNT, emailId=str(uid))

    def folders(self):
        return self.client.call("list_mailboxes", account=ACCOUNT)


class McpEmailServer(_OnStdio):
    """Python. Logs in for each call, and lists folders without their counts."""

    name = "mcp-email-server"
    prefix, address_variable, ca_variable = "MCP_EMAIL_SERVER_", "EMAIL_ADDRESS", "SSL_CERT_FILE"

    def install(self, bench):
        return _from_pypi(bench, self.name, "mcp-email-server==1.13.3")

    def newest(self, count, sender=None):
        return self.client.call("list_emails_metadata", account_name=ACCOUNT, page_size=count, from_address=sender)

    def read(self, uid):
        return self.client.call("get_emails_content", account_name=ACCOUNT, email_ids=[str(uid)])

    def folders(self):
        return self.client.call("list_mailboxes", account_name=ACCOUNT)


class McpEmail:
    """Python. Serves many tenants over HTTP, each in an MCP session."""

    name = "mcp-email"

    def __init__(self, bench, imap):
        command = _from_pypi(bench, self.name, "mcp-email==0.5.0", "mcp<2")
        self.port = free_port()
        env = {"IMAP_HOST": imap.host, "IMAP_PORT": imap.port, "SSL_CERT_FILE": bench.ca.file}
        self.program = bench.enter_context(Program([command, "--http", "--host", LOOPBACK, "--port", self.port], env))
        self.program.await_port(self.port)

    def lister(self, user, count):
        """A function that lists this user's newest messages."""
        login = base64.b64encode(f"{user.address}:{user.password}".encode()).decode()
        client = HttpClient(self.port, {"Authorization": f"Basic {login}"})
        client.initialize()
        return lambda: client.call("email_list_messages", limit=count)
