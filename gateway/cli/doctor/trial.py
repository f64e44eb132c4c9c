"""Runs `list_folders`, `search` and `read_message` as a client's calls would, on the session that `doctor` has opened.

They leave no audit line and use up no rate. Each step says what it did, in words that hold nothing from the mailbox.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, timedelta
from typing import Any

from gateway.accounts.login import Login
from gateway.arguments import parse_arguments
from gateway.errors import Code, GatewayError
from gateway.front.authentication import configured_principal
from gateway.front.services import Services
from gateway.imap.session import Session
from gateway.mailbox.folders import Folders
from gateway.mailbox.mailbox import Mailbox
from gateway.monitoring.audit import Record
from gateway.policy.rates import Quota
from gateway.sessions.call_session import CallSession, Deadline
from gateway.tools.catalog import TOOLS
from gateway.tools.tool import Call
from gateway.workers.parser import Parser

_DAYS_SEARCHED = 30
_ROWS = 5
_REPORT_IT = "Report it, with the output of `doctor --report`."


class ToolTrial:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._folder = "INBOX"
        self._newest: list[dict[str, Any]] = []

    async def folders(self) -> Folders:
        return await self._call.mailbox.folders()

    async def list_folders(self) -> str:
        """List the folders, and choose the first with mail in it for the other steps."""
        rows = (await self._run("list_folders"))["folders"]
        self._folder = next((row["name"] for row in rows if row.get("messages")), "INBOX")
        roles = ", ".join(sorted((await self.folders()).roles)) or "none"
        return f"{len(rows):,} listed; roles: {roles}"

    async def search(self) -> str:
        """Search first by a filter, which travels with the command that opens the folder, as in most calls."""
        since = date.today() - timedelta(days=_DAYS_SEARCHED)
        await self._run("search", folder=self._folder, subject="mail-gateway", since=since.isoformat(), limit=1)
        self._newest = (await self._run("search", folder=self._folder, limit=_ROWS))["messages"]
        if not self._newest and any((await self._call.mailbox.imap()).refused.values()):
            raise GatewayError(Code.CONNECTION_FAILED, f"search fails: the server gives none of the mail. {_REPORT_IT}")
        return f"searched one folder by subject and date, and listed its newest {len(self._newest)}"

    async def read(self) -> str:
        if not self._newest:
            return "not tried, as there is no mail"
        await self._run("read_message", folder=self._folder, uid=self._newest[0]["uid"])
        return "read the newest, without marking it read"

    async def _run(self, name: str, **arguments: Any) -> dict[str, Any]:
        tool = TOOLS[name]
        try:
            return (await tool.run(self._call, parse_arguments(tool.arguments, arguments))).data
        except GatewayError as error:
            if error.code is Code.SERVER_BUSY:
                raise
            problem = error.message.partition(". ")[0].removesuffix(".")
            raise error.reworded(f"{name} fails: {problem}. {_REPORT_IT}") from None


class _OpenSession(CallSession):
    """A call's session that is logged in already, so that `doctor` tries each secret only once."""

    opened: Session

    async def imap(self) -> Session:
        return self.opened


@asynccontextmanager
async def tool_trial(services: Services, login: Login, session: Session) -> AsyncIterator[ToolTrial]:
    settings, key = services.settings, login.imap_key
    principal = configured_principal(services).for_account(login.account)
    quota, deadline = Quota(services.rates, key, principal.rights), Deadline.after(settings.call_timeout)
    memory = services.memory.calls.reservation(key)
    async with _OpenSession(services.sessions, login, quota, deadline, memory, services.detached) as own:
        own.opened = session
        mailbox = Mailbox(own, Parser(services.workers, key), settings.max_message_bytes)
        yield ToolTrial(
            Call(principal, login, principal.rights, settings, own, mailbox, services.submission, None, Record())
        )
