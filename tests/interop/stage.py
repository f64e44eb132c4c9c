"""What the clients talk to: IMAP, SMTP and a shared gateway, all on loopback."""

import asyncio
import contextlib
import re
import tempfile
from pathlib import Path

from tests.interop.programs import Home
from tests.servers.background import Stoppable, run
from tests.servers.certificates import Authority
from tests.servers.embedded import Embedded
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.smtp import Smtp
from tests.support.gateway import ALLOW_ALL, Gateway
from tests.support.user import User

_REQUEST_LINE = re.compile(rb"\A[A-Z]+ \S+ HTTP/1\.1\r\n")


class Stage(contextlib.ExitStack):
    """Stops all that it started when it is left."""

    def __init__(self, path):
        super().__init__()
        self._path = path
        self.ca = Authority(self._folder())
        self.imap, self.smtp = self.enter_context(Embedded(self.ca)), self.enter_context(Smtp(self.ca))
        self.env = {"MAIL_CA_FILE": str(self.ca.file)} | self.imap.tls.env("imap") | self.smtp.tls.env("smtp")
        self.shared = self.gateway(*ALLOW_ALL)

    def gateway(self, *flags, env=None):
        return self.enter_context(Gateway(*flags, env=self.env | (env or {})))

    def user(self, password=None):
        return self.enter_context(contextlib.closing(User(self.imap, self.smtp, password=password)))

    def home(self):
        return Home(self._folder(), self._path)

    def tap(self, gateway, headers=None):
        return self.enter_context(Tap(gateway, headers or {}))

    def _folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="interop-"))).resolve()


class Tap(Stoppable):
    """Stands before a gateway. It keeps what clients `sent`, and adds headers for a client that cannot."""

    def __init__(self, gateway, headers):
        self.sent = b""
        self._upstream = gateway.port
        self._added = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}/mcp"
        self._listener = run(asyncio.start_server(self._accept, LOOPBACK, port))

    def header(self, name):
        """The bytes that a client last sent as this header, or None."""
        values = re.findall(rb"(?im)^%b: (.*)\r$" % name.encode(), self.sent)
        return values[-1] if values else None

    def stop(self):
        self._listener.get_loop().call_soon_threadsafe(self._listener.close)

    async def _accept(self, from_client, to_client):
        from_gateway, to_gateway = await asyncio.open_connection(LOOPBACK, self._upstream)
        await asyncio.gather(_pass_on(from_client, to_gateway, self._amend), _pass_on(from_gateway, to_client, bytes))

    def _amend(self, data):
        self.sent += data
        return _REQUEST_LINE.sub(lambda line: line[0] + self._added, data)


async def _pass_on(reader, writer, change):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(change(data))
