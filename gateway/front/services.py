"""What lives as long as the process, and is shared by its calls."""

import asyncio
from collections import defaultdict
from typing import Any

from gateway.accounts.configured import Accounts
from gateway.accounts.providers import provider_at
from gateway.monitoring.audit import Audit
from gateway.monitoring.metrics import Metrics, PrometheusMetrics
from gateway.net.network import Network
from gateway.policy.rates import Rates
from gateway.policy.rights import Rules
from gateway.sessions.guard import Guard
from gateway.sessions.pool import Sessions
from gateway.settings.model import Settings
from gateway.state.store import MemoryStore, Store
from gateway.workers.pool import Workers


class Services:
    """Building one checks every configured file, and raises ConfigError. It opens no connection."""

    def __init__(self, settings: Settings, network: Network | None = None, rules: Rules | None = None) -> None:
        self.settings = settings
        self.network = network or Network(settings)
        self.accounts = Accounts(settings, self.network)
        self.rules = rules or Rules(settings)
        self.audit = Audit(settings.audit_log)
        self.metrics = PrometheusMetrics() if settings.metrics_bind else Metrics()
        self.store = _open_store(settings, self.metrics)
        self._ledgers: defaultdict[str, Store] = defaultdict(self.store.apart)
        self.rates = Rates(self.store)
        self.guard = Guard(self.store, self.metrics, settings.call_timeout)
        self.sessions = Sessions(settings, self.network, self.guard)
        self.workers = Workers()
        self.running: set[asyncio.Future[None]] = set()  # one for each call, done when it has its answer
        self.unfinished: set[asyncio.Task[Any]] = set()  # see `Call.see_through`
        self.draining = False

    def ledger_store(self, smtp_host: str) -> Store:
        """Anyone can send without end through a server of their own, so those share one ledger, apart from the rest."""
        configured = (self.settings.environment.smtp.host, *(each.smtp.host for each in self.accounts if each.smtp))
        return self._ledgers[smtp_host if smtp_host in configured or provider_at(smtp_host) else ""]

    async def drain(self) -> None:
        """Wait for the calls that are running now. Each has a deadline."""
        self.draining = True
        if pending := self.running | self.unfinished:
            await asyncio.wait(pending)

    async def close(self) -> None:
        while self.unfinished:
            await asyncio.wait(self.unfinished)
        self.sessions.close()
        await self.workers.close()
        await self.store.close()
        self.audit.flush()


def _open_store(settings: Settings, metrics: Metrics) -> Store:
    if not settings.state_url:
        return MemoryStore(settings.environment.state_key)
    from gateway.state.redis_store import RedisStore  # slow to import

    return RedisStore(settings.state_url.strip(), settings.environment.state_key, metrics)
