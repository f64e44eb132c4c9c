"""A TCP relay that behaves like a distant or failing network, and counts what crosses it."""

import asyncio
import contextlib
import re
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

from tests.servers.background import Stoppable, run
from tests.servers.ports import LOOPBACK, Endpoint, free_port


@dataclass
class Fault:
    then: str
    at: int | bytes
    after: bool
    say: bytes | Iterable[bytes] | threading.Event
    fired: bool = False

    def is_due(self, number, data):
        return not self.fired and (number == self.at if isinstance(self.at, int) else re.search(self.at, data, re.I))


class Relay(Stoppable):
    """Passes bytes to `upstream`. With `tls`, a server context, it speaks TLS to the client and sees clear text.

    delay        seconds of round trip, which the TCP handshake pays too
    mbit         bandwidth in each direction
    writes       what clients wrote, piece by piece; `sent` is all of it
    bytes_up, bytes_down, connections, open_connections
    round_trips  the longest chain of waits on one connection, the greeting and TCP handshake aside. Exact with a
                 delay (0.02 will do); with none, a quick answer may split commands that were sent together
    """

    def __init__(self, upstream, *, tls=None, delay=0, mbit=None):
        self.upstream, self.delay, self.mbit = upstream, delay, mbit
        self.endpoint = Endpoint(free_port(), "tls" if tls else upstream.security)
        self.faults = []
        self.base_depth = 0
        self._links = set()
        self.reset()
        self._listener = run(asyncio.start_server(self._accept, LOOPBACK, self.endpoint.port, ssl=tls, backlog=512))

    def reset(self):
        """Counts from zero again, on connections that are open too."""
        self.base_depth += 1_000_000  # Deeper than anything that is still in flight.
        self.writes = []
        self.bytes_up = self.bytes_down = self.connections = self.round_trips = 0

    @property
    def sent(self):
        return b"".join(self.writes)

    @property
    def open_connections(self):
        return len(self._links)

    @property
    def open_sessions(self):
        """The open connections on which the client has spoken, which leaves out those that it opened ahead."""
        return sum(link.writes > 0 for link in list(self._links))

    def cut(self, at, *, after=False, say=b""):
        """Hang up, once, at a connection's Nth client write (0: before the greeting) or at one that matches a regex.

        With `after`, the server gets that write and acts on it, and its answer is lost. `say` goes to the client
        first: bytes, or an iterable of them, which may be endless. The result's `fired` tells if it came to that.
        """
        return self._plan(Fault("cut", at, after, say))

    def stall(self, at, *, after=False, say=b""):
        """As `cut`, but stay connected and silent."""
        return self._plan(Fault("stall", at, after, say))

    def inject(self, at, say, *, after=False):
        """As `cut`, but go on afterwards: nothing is lost. If `say` is an Event, wait for that and say nothing."""
        return self._plan(Fault("go on", at, after, say))

    def drop_connections(self):
        run(self._drop_connections())

    def stop(self):
        self._listener.get_loop().call_soon_threadsafe(self._listener.close)
        self.drop_connections()

    def _plan(self, fault):
        self.faults.append(fault)
        return fault

    async def _drop_connections(self):
        for link in self._links:
            link.abort()

    async def _accept(self, reader, writer):
        self.connections += 1
        link = _Link(self, (reader, writer), await asyncio.open_connection(LOOPBACK, self.upstream.port))
        self._links.add(link)
        try:
            await link.run()
        finally:
            self._links.remove(link)


class _Link:
    """One connection. Each piece carries its depth: how many times the client had to wait before it could exist."""

    def __init__(self, relay, client, server):
        self.relay = relay
        self.from_client, self.to_client = client
        self.from_server, self.to_server = server
        self.depth_at_client = self.depth_at_server = self.writes = 0
        self.muted = False
        self.answered = asyncio.Event()

    async def run(self):
        now, delay = time.monotonic(), self.relay.delay
        with contextlib.suppress(OSError):
            await self._apply_fault(b"")
        await asyncio.gather(
            self._carry(self.from_client, self.to_server, now + delay, self._depth_of_write, self._up),
            self._carry(self.from_server, self.to_client, now + delay * 1.5, lambda: self.depth_at_server, self._down),
        )

    def _depth_of_write(self):
        return max(self.depth_at_client, self.relay.base_depth) + 1

    def abort(self):
        self.to_client.transport.abort()
        self.to_server.transport.abort()

    async def _carry(self, source, sink, line_free_at, depth, deliver):
        in_flight = asyncio.Queue()

        async def arrive():
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while piece := await in_flight.get():
                    due, data, piece_depth = piece
                    await asyncio.sleep(due - time.monotonic())
                    await deliver(data, piece_depth)

        arriving = asyncio.create_task(arrive())
        with contextlib.suppress(OSError):
            while data := await source.read(65536):
                on_the_wire = len(data) * 8 / (self.relay.mbit * 1e6) if self.relay.mbit else 0
                line_free_at = max(line_free_at, time.monotonic()) + on_the_wire
                in_flight.put_nowait((line_free_at + self.relay.delay / 2, data, depth()))
        in_flight.put_nowait(None)
        await arriving

    async def _up(self, data, depth):
        self.writes += 1
        self.depth_at_server = depth
        self.relay.writes.append(data)
        self.relay.bytes_up += len(data)
        if not self.muted and not await self._apply_fault(data):
            self.to_server.write(data)
            await self.to_server.drain()

    async def _down(self, data, depth):
        self.answered.set()
        if self.muted:
            return
        self.depth_at_client = depth
        self.relay.round_trips = max(self.relay.round_trips, depth - self.relay.base_depth)
        self.relay.bytes_down += len(data)
        self.to_client.write(data)
        await self.to_client.drain()

    async def _apply_fault(self, data):
        """Returns whether a fault took charge of this write."""
        fault = next((fault for fault in self.relay.faults if fault.is_due(self.writes, data)), None)
        if not fault:
            return False
        fault.fired = True
        self.muted = fault.then != "go on"
        if fault.after:
            self.answered.clear()
            self.to_server.write(data)
            with contextlib.suppress(TimeoutError):  # A part of a command gets no answer.
                await asyncio.wait_for(self.answered.wait(), 0.5)
            await asyncio.sleep(0.05)  # The first answer may be to only one of several commands.
        if isinstance(fault.say, threading.Event):
            while not fault.say.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            return fault.after or self.muted
        for piece in [fault.say] if isinstance(fault.say, bytes) else fault.say:
            self.to_client.write(piece)
            await self.to_client.drain()
            await asyncio.sleep(0)
        if fault.then == "cut":
            self.to_client.close()
            self.to_server.close()
        return fault.after or self.muted
