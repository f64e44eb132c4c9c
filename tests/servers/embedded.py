"""The demo's in-memory IMAP server, for machines with no other. It has no XOAUTH2, SPECIAL-USE or ESEARCH."""

import asyncio

from gateway.cli.demo.imap_server import MemoryImap
from tests.servers.background import Stoppable, run
from tests.servers.ports import LOOPBACK, ThreePorts


class Embedded(ThreePorts, Stoppable):
    name = "embedded"
    prefix = ""
    separator = "/"

    def __init__(self, ca):
        super().__init__()
        self._imap = MemoryImap(starttls=ca.server_context)
        self._listeners = [
            run(asyncio.start_server(self._imap.serve, LOOPBACK, endpoint.port, ssl=context))
            for endpoint, context in ((self.tls, ca.server_context), (self.starttls, None), (self.plain, None))
        ]

    def add_user(self, name, password, token):
        run(self._imap.add_user(name, password))

    def login_attempts(self, name):
        return self._imap.login_attempts(name)

    def stop(self):
        for listener in self._listeners:
            listener.get_loop().call_soon_threadsafe(listener.close)
