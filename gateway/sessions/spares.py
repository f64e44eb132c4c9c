"""Connections that are open and secured but not logged in.

While calls are coming, each finds one ready and saves three round trips. A spare belongs to nobody: it has seen no
secret and no mail. Only servers that the admin or the provider table named get any.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

from gateway.errors import GatewayError
from gateway.imap.connect import connect
from gateway.imap.session import Session
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint

_FEWEST, _MOST = 2, 8  # for each server
_MAX_AGE = 40  # seconds; servers hang up on a silent client after a minute or more


class Spares:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._ready: defaultdict[Endpoint, dict[Session, asyncio.TimerHandle]] = defaultdict(dict)
        self._opening: defaultdict[Endpoint, set[asyncio.Task[None]]] = defaultdict(set)

    def take(self, endpoint: Endpoint) -> Session | None:
        ready = self._ready.get(endpoint)
        while ready:
            session = next(iter(ready))
            ready.pop(session).cancel()
            if session.idle:
                return session
            session.close()
        return None

    def replenish(self, endpoint: Endpoint) -> None:
        """Call after a successful login, so that the stock follows real demand and junk logins open nothing."""
        if endpoint.guarded:
            return
        opening = self._opening[endpoint]
        stock = len(self._ready[endpoint]) + len(opening)
        for _ in range(min(_MOST - stock, max(1, _FEWEST - stock))):
            task = asyncio.create_task(self._open(endpoint))
            opening.add(task)
            task.add_done_callback(opening.discard)

    def close(self) -> None:
        for endpoint, opening in self._opening.items():
            for task in opening:
                task.cancel()
            while session := self.take(endpoint):
                session.close()

    async def _open(self, endpoint: Endpoint) -> None:
        with suppress(GatewayError):  # the next call dials for itself, and reports it
            session = await connect(self._network, endpoint)
            expiry = asyncio.get_running_loop().call_later(_MAX_AGE, self._expire, endpoint, session)
            self._ready[endpoint][session] = expiry

    def _expire(self, endpoint: Endpoint, session: Session) -> None:
        del self._ready[endpoint][session]
        session.close()
