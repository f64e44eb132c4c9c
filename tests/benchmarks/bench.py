"""What every section stands on: Dovecot, SMTP, the delay relay, filled mailboxes and gateways."""

import contextlib
import functools
import hashlib
import imaplib
import itertools
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks import mail
from tests.servers.certificates import Authority
from tests.servers.dovecot import Dovecot
from tests.servers.relay import Relay
from tests.servers.smtp import Smtp
from tests.support.gateway import ALLOW_ALL, NO_RATES, Gateway, StdioGateway
from tests.support.user import User

ROUND_TRIP = 0.030
MBIT = 100
DOVECOT_CONFIG = "mail_location = mdbox:~/mdbox\nauth_debug = no"


class Bench(contextlib.ExitStack):
    """Stops all that it started when it is left. `quick` asks for just enough work to see that a section runs."""

    def __init__(self, scratch, quick):
        super().__init__()
        self.scratch, self.quick = scratch, quick
        self.ca = Authority(Path(self.enter_context(tempfile.TemporaryDirectory())))
        self.smtp = self.enter_context(Smtp(self.ca))

    @functools.cached_property
    def imap(self):
        return self.dovecot()

    def dovecot(self, **options):
        return self.enter_context(Dovecot(self.ca, folders=mail.ROLE_FOLDERS, config=DOVECOT_CONFIG, **options))

    def relay(self, endpoint):
        return self.enter_context(Relay(endpoint, delay=ROUND_TRIP, mbit=MBIT))

    def user(self, mailbox=None, imap=None):
        """A new user, with a copy of the mailbox: whatever a section changes, the next starts from the same mail."""
        imap = imap or self.imap
        user = self.enter_context(contextlib.closing(User(imap, self.smtp)))
        if mailbox:
            imap.own(shutil.copytree(self._master_copy(mailbox), imap.homes / user.address))
        return user

    def gateway(self, user, *flags, env=None):
        """A shared gateway whose configured servers are the user's."""
        servers = user.endpoints["imap"].env("imap") | user.endpoints["smtp"].env("smtp")
        return self.enter_context(Gateway(*ALLOW_ALL, *flags, env=self._env | servers | (env or {})))

    def stdio(self, user, *flags):
        return self.enter_context(StdioGateway(*ALLOW_ALL, *flags, env=self._env | user.env))

    @property
    def _env(self):
        return NO_RATES | {"MAIL_CA_FILE": str(self.ca.file)}

    def _master_copy(self, mailbox):
        recipe = hashlib.sha256(Path(mail.__file__).read_bytes() + repr(mailbox).encode()).hexdigest()[:12]
        master = self.scratch / "mailboxes" / f"{mailbox.messages}-{mailbox.folders}-{recipe}"
        if not master.exists():
            print(f"Generating {mailbox.messages:,} messages in {mailbox.folders} folders", flush=True)
            user = self.user()
            _fill(user, mailbox)
            unfinished = master.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            shutil.move(self.imap.homes / user.address, unfinished).rename(master)
        return master


def _fill(user, mailbox):
    """Appends a thousand messages to a command (MULTIAPPEND), which imaplib has no method for."""
    for folder in mailbox.folder_names:
        if folder not in ("INBOX", *mail.ROLE_FOLDERS):
            user.create(folder)
        contents = iter(mailbox.contents(folder))
        while batch := list(itertools.islice(contents, 1000)):
            user.imap.send(b"fill APPEND %b%b\r\n" % (folder.encode(), b"".join(map(_append_arguments, batch))))
            while not (line := user.imap.readline()).startswith(b"fill "):
                assert line, "Dovecot hung up."
            assert line.startswith(b"fill OK"), line
    user.imap.logout()


def _append_arguments(item):
    flags, date = rb"\Seen" if item.seen else b"", imaplib.Time2Internaldate(item.arrived).encode()
    return b" (%b) %b {%d+}\r\n%b" % (flags, date, len(item.content), item.content)
