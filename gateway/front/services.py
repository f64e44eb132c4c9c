"""What lives as long as the process, and is shared by its calls. `cli/services.py` builds it."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gateway.accounts.configured import Accounts
from gateway.mailbox.search.waiting import Interrupted
from gateway.mailbox.writing.deliver import Submission
from gateway.memory import MemoryBudget
from gateway.monitoring.audit import Audit
from gateway.monitoring.metrics import Metrics
from gateway.net.network import Network
from gateway.policy.rates import Rates
from gateway.policy.rules import Rules
from gateway.sessions.pool import SessionPool
from gateway.settings.model import Settings
from gateway.state.links import Links
from gateway.state.sign_ins import SignIns
from gateway.state.store import Store
from gateway.workers.pool import Workers

if TYPE_CHECKING:
    from gateway.accounts.oauth.sso import IdentityProvider


@dataclass
class Services:
    settings: Settings
    network: Network
    accounts: Accounts
    rules: Rules
    audit: Audit
    metrics: Metrics
    store: Store
    rates: Rates
    sessions: SessionPool
    submission: Submission
    links: Links | None
    memory: MemoryBudget
    workers: Workers
    sign_ins: SignIns
    sso: "IdentityProvider | None"
    running: set[asyncio.Future[None]] = field(default_factory=set)
    """One future for each call, done when the call has its answer."""
    detached: set[asyncio.Task[Any]] = field(default_factory=set)
    """Work that outlives its call: see `sessions/call_session.py`."""
    draining: asyncio.Event = field(default_factory=asyncio.Event)

    async def interrupted(self, hung_up: Interrupted) -> None:
        """Return when the gateway begins to drain, or `hung_up` returns."""
        reasons = [asyncio.ensure_future(reason()) for reason in (self.draining.wait, hung_up)]
        try:
            await asyncio.wait(reasons, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for reason in reasons:
                reason.cancel()

    async def drain(self) -> None:
        """Wait for the calls that are running now. A download may take longer than any call, and is not waited for."""
        self.draining.set()
        if self.running:
            await asyncio.wait(self.running, timeout=self.settings.call_timeout + 1)
        if self.detached:
            await asyncio.wait(self.detached)

    async def close(self) -> None:
        while self.detached:
            await asyncio.wait(self.detached)
        self.sessions.close()
        await self.workers.close()
        await self.submission.ledger.close()
        await self.store.close()
        self.audit.flush()
