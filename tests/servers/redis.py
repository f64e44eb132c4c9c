"""A Redis server. Unless it is `durable`, it keeps nothing on disk."""

from tests.servers.background import Daemon, find_program
from tests.servers.ports import LOOPBACK, free_port


class Redis(Daemon):
    def __init__(self, *, durable=False):
        program = find_program("redis-server")
        super().__init__("redis")
        self.port = free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self._command = [program, "--bind", LOOPBACK, "--port", str(self.port), "--save", ""]
        self._command += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        self.start()

    def start(self):
        """Also starts it again, after its process has ended."""
        self.launch(self._command, self.port)
