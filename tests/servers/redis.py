"""A Redis server that keeps nothing on disk."""

from tests.servers.background import Daemon, find_program
from tests.servers.ports import LOOPBACK, free_port


class Redis(Daemon):
    def __init__(self):
        program = find_program("redis-server")
        super().__init__("redis")
        self.port = free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self.launch([program, "--bind", LOOPBACK, "--port", str(self.port), "--save", ""], self.port)
