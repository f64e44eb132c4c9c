"""Loopback ports and endpoints.

Each process claims one block of ports below the range that the kernel hands out, by listening on the block's first
port. So parallel runs never race for a port, and a gateway can be told at its start of every port that a later test
may use.
"""

import functools
import itertools
import socket
import threading
from dataclasses import dataclass

HOST = "localhost"
LOOPBACK = "127.0.0.1"
BLOCK_SIZE = 128

_turns = itertools.count()
_claim = socket.socket()
_lock = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    port: int
    security: str
    host: str = HOST

    def env(self, protocol):
        return {f"{protocol.upper()}_{key.upper()}": value for key, value in self._fields().items()}

    def headers(self, protocol):
        return {f"X-Mail-{protocol.title()}-{key}": value for key, value in self._fields().items()}

    def _fields(self):
        return {"Host": self.host, "Port": str(self.port), "Security": self.security}


def endpoint_of(target):
    """An endpoint itself, or the one that a server, relay or script is reached at."""
    return getattr(target, "endpoint", target)


class ThreePorts:
    """A server with a TLS, a STARTTLS and a plain port."""

    def __init__(self):
        self.tls = self.endpoint = Endpoint(free_port(), "tls")
        self.starttls = Endpoint(free_port(), "starttls")
        self.plain = Endpoint(free_port(), "plain")


@functools.cache
def block():
    for first in range(12_000, 32_000, BLOCK_SIZE):
        try:
            _claim.bind((LOOPBACK, first))
        except OSError:
            continue
        _claim.listen()
        return range(first + 1, first + BLOCK_SIZE)
    raise RuntimeError("Every block of test ports is taken.")


def free_port():
    """Ports come in rotation, so that one is not reused soon after its server stopped."""
    with _lock:
        for turn in itertools.islice(_turns, BLOCK_SIZE):
            port = block()[turn % len(block())]
            try:
                socket.create_server((LOOPBACK, port)).close()
            except OSError:
                continue
            return port
    raise RuntimeError("Every port of this process's block is in use.")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
