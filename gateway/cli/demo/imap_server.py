"""An IMAP server that keeps its mail in memory, on pymap."""

import asyncio
import ssl
from argparse import Namespace
from collections import Counter
from datetime import datetime

from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, Identity, Login
from pymap.backend.dict.filter import FilterSet
from pymap.backend.dict.mailbox import MailboxSet
from pymap.exceptions import InvalidAuth
from pymap.imap import IMAPServer
from pymap.parsing.message import AppendMessage
from pymap.parsing.specials.flag import Seen
from pymap.user import UserMetadata
from pysasl.creds.server import ServerCredentials
from pysasl.hashing import Cleartext
from pysasl.identity import ClearIdentity
from pysasl.prep import noprep

FOLDERS = ("Drafts", "Sent", "Trash", "Junk", "Archive")


class _Passwords(Login):
    """Compares passwords byte for byte and names in any case, as real servers do and pymap does not."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.passwords: dict[str, str] = {}
        self.attempts: Counter[str] = Counter()

    async def authenticate(self, credentials: ServerCredentials) -> Identity:
        name = credentials.authcid.lower()
        self.attempts[name] += 1
        password = self.passwords.get(name)
        if password is None or not credentials.verify(ClearIdentity(credentials.authcid, password, prepare=noprep)):
            raise InvalidAuth
        return Identity(name, self, None, frozenset())

    async def authorize(self, authenticated: object, authzid: str) -> Identity:
        assert isinstance(authenticated, Identity)
        return authenticated


class MemoryImap:
    """An IMAP server whose users and mail are added by its methods.

    Pass `serve` to `asyncio.start_server`. With `starttls`, it offers that upgrade.
    """

    def __init__(self, starttls: ssl.SSLContext | None = None) -> None:
        self._config = Config(
            Namespace(proxy_protocol=None),
            host=None,
            port=0,
            demo_data=False,
            demo_user="",
            demo_password="",
            ssl_context=starttls,
            tls_enabled=starttls is not None,
            hash_context=Cleartext(),
            bad_command_limit=None,
        )
        self._login = _Passwords(self._config)
        self._server = IMAPServer(self._login, self._config)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await self._server(reader, writer, SocketInfoLocal(writer))

    async def add_user(self, name: str, password: str) -> None:
        mailboxes = MailboxSet()
        for folder in FOLDERS:
            await mailboxes.add_mailbox(folder)
        self._config.set_cache[name] = (mailboxes, FilterSet())
        self._login.users_dict[name] = UserMetadata(self._config, name)
        self._login.passwords[name] = password

    def login_attempts(self, name: str) -> int:
        return self._login.attempts[name]

    async def deliver(
        self, name: str, message: bytes, when: datetime, folder: str = "INBOX", seen: bool = False
    ) -> None:
        mailboxes, _ = self._config.set_cache[name]
        mailbox = await mailboxes.get_mailbox(folder)
        await mailbox.append(AppendMessage(message, when, frozenset([Seen] if seen else [])))
