"""An SMTP server that delivers to the demo's users, and discards mail for anyone else."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

from gateway.cli.demo.imap_server import MemoryImap

# aiosmtpd warns of its own deprecated attribute at each login.
logging.getLogger("mail.log").setLevel(logging.ERROR)


class LocalSmtp:
    def __init__(self, imap: MemoryImap, passwords: Mapping[str, str]) -> None:
        self._imap = imap
        self._passwords = passwords

    def protocol(self) -> SMTP:
        return SMTP(self, hostname="localhost", authenticator=self._check, auth_require_tls=False, enable_SMTPUTF8=True)

    def _check(
        self, server: SMTP, session: Session, envelope: Envelope, mechanism: str, given: LoginPassword
    ) -> AuthResult:
        password = self._passwords.get(given.login.decode().lower())
        return AuthResult(success=password == given.password.decode(), handled=False)

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        for name in self._passwords.keys() & map(str.lower, envelope.rcpt_tos):
            await self._imap.deliver(name, envelope.original_content or b"", datetime.now(UTC))
        return "250 2.0.0 Delivered"
