"""What reading, searching and tidying work with: one call's IMAP session, the folder list and a parser."""

from gateway.imap.session import Pending, Session
from gateway.mailbox.folders import Folders, list_folders
from gateway.policy.rates import Kind
from gateway.sessions.call_session import CallSession
from gateway.workers.parser import Parser


class Mailbox:
    def __init__(self, session: CallSession, parser: Parser, download_limit: int) -> None:
        self.parser = parser
        self.memory = session.memory
        self.deadline = session.deadline
        self.server = session.login.imap
        self.download_limit = download_limit  # bytes, for the whole call
        self._session = session
        self._folders: Pending[Folders] | None = None

    async def imap(self) -> Session:
        """The call's session, logged in on first use. Check the arguments before asking for it."""
        return await self._session.imap()

    def ask_for_folders(self, session: Session) -> Pending[Folders]:
        """Send the command that lists the folders, once a call, so that it shares a round trip with what follows."""
        if self._folders is None:
            self._folders = list_folders(session)
        return self._folders

    async def folders(self) -> Folders:
        return await self.ask_for_folders(await self.imap())

    async def charge(self, kind: Kind, amount: int = 1) -> None:
        """Count drafts or removals against the mailbox's rate. Raises RATE_LIMIT_EXCEEDED."""
        await self._session.charge(kind, amount)

    async def begin_waiting(self) -> None:
        """Say that the call now waits for mail, so that it keeps no other call from a session. Raises SERVER_BUSY."""
        await self._session.begin_waiting()
