"""What lives as long as the process, and is shared by its calls."""

import asyncio
from typing import Any

from gateway.accounts.configured import Accounts
from gateway.content.workers import Workers
from gateway.mailbox.sessions import Sessions
from gateway.net.network import Network
from gateway.policy.rights import Rules
from gateway.settings.model import Settings


class Services:
    """Building one checks every configured file, and raises ConfigError. It opens no connection."""

    def __init__(self, settings: Settings, network: Network | None = None) -> None:
        self.settings = settings
        self.network = network or Network(settings)
        self.accounts = Accounts(settings)
        self.rules = Rules(settings)
        self.sessions = Sessions(settings, self.network)
        self.workers = Workers()
        self.unfinished: set[asyncio.Task[Any]] = set()  # see `Call.see_through`

    async def close(self) -> None:
        if self.unfinished:
            await asyncio.wait(self.unfinished)
        self.sessions.close()
        await self.workers.close()
