"""A mail user, and a way into their mailbox that does not go through the gateway."""

import base64
import contextlib
import copy
import email
import email.policy
import imaplib
import re
import secrets
import socket

from tests.servers.ports import LOOPBACK, endpoint_of


def header_value(text):
    """Text as a header can carry it whole."""
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


class User:
    """A new account on an IMAP and an SMTP server. Helpers take a folder as "Sent" or "A/B", or by its real name."""

    def __init__(self, imap, smtp, address=None, password=None):
        self.address = address or f"u{secrets.randbelow(10**12):012}@example.org"
        self.password = password or f"pw-{secrets.token_hex(8)}"
        self.token = f"token-{secrets.token_hex(8)}"
        self.server, self.smtp_server = imap, smtp
        self.endpoints = {"imap": imap.endpoint, "smtp": smtp.endpoint}
        self._sessions = []
        for server in (imap, smtp):
            server.add_user(self.address.lower(), self.password, self.token)

    def via(self, imap=None, smtp=None):
        """The same user, whom the gateway reaches through a relay, a script or another endpoint."""
        routed = copy.copy(self)
        routed.endpoints = {
            "imap": endpoint_of(imap or self.endpoints["imap"]),
            "smtp": endpoint_of(smtp or self.endpoints["smtp"]),
        }
        return routed

    @property
    def login_headers(self):
        return {"X-Mail-User": header_value(self.address), "X-Mail-Password": header_value(self.password)}

    @property
    def headers(self):
        return self.login_headers | self.endpoints["imap"].headers("imap") | self.endpoints["smtp"].headers("smtp")

    @property
    def env(self):
        """The variables that make this user a gateway's configured login."""
        login = {"MAIL_USER": self.address, "MAIL_PASSWORD": self.password}
        return login | self.endpoints["imap"].env("imap") | self.endpoints["smtp"].env("smtp")

    @property
    def deliveries(self):
        """What the SMTP server has accepted from this user."""
        return [delivery for delivery in self.smtp_server.deliveries if delivery.login == self.address.lower()]

    @property
    def login_attempts(self):
        """IMAP logins under this name, good or bad, other than the helpers' own."""
        return self.server.login_attempts(self.address.lower()) - len(self._sessions)

    @property
    def imap(self):
        """A logged-in `imaplib` connection."""
        if not self._sessions:
            session = imaplib.IMAP4(LOOPBACK, self.server.plain.port, timeout=60)
            session.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            session.authenticate("PLAIN", lambda _: f"\0{self.address}\0{self.password}".encode())
            self._sessions.append(session)
        return self._sessions[0]

    def close(self):
        for session in self._sessions:
            with contextlib.suppress(OSError):
                session.shutdown()

    def folder(self, name):
        """The name that this user's server gives a folder: "Sent" may be "INBOX.Sent"."""
        name = getattr(self.server, "real_names", {}).get(name, name)
        if name == "INBOX" or (self.server.prefix and name.startswith(self.server.prefix)):
            return name
        return self.server.prefix + name.replace("/", self.server.separator)

    def folders(self):
        names = [re.match(rb'\(.*?\) \S+ "?(.*?)"?$', row)[1].decode() for row in _ok(self.imap.list())]
        return sorted(from_utf7(re.sub(r"\\(.)", r"\1", name)) for name in names)

    def create(self, folder):
        _ok(self.imap.create(self._quoted(folder)))
        return self.folder(folder)

    def remove(self, folder):
        _ok(self.imap.delete(self._quoted(folder)))

    def append(self, message, folder="INBOX", flags="", date=None):
        r"""Returns the UID. `flags` is like r"\Seen \Flagged"; `date`, an aware datetime, is when it arrived."""
        reply = _ok(self.imap.append(self._quoted(folder), f"({flags})" if flags else None, date, bytes(message)))
        return int(re.search(rb"APPENDUID \d+ (\d+)", reply[0])[1])

    def uidvalidity(self, folder="INBOX"):
        return int(re.search(rb"UIDVALIDITY (\d+)", _ok(self.imap.status(self._quoted(folder), "(UIDVALIDITY)"))[0])[1])

    def uids(self, folder="INBOX"):
        return [int(uid) for uid in (self._in(folder, "SEARCH", "ALL")[0] or b"").split()]

    def flags(self, uid, folder="INBOX"):
        row = self._in(folder, "FETCH", str(uid), "(FLAGS)")[0]
        return {flag.decode() for flag in imaplib.ParseFlags(row)} - {r"\Recent"}

    def add_flags(self, uid, flags, folder="INBOX"):
        self._in(folder, "STORE", str(uid), "+FLAGS", f"({flags})", readonly=False)

    def raw(self, uid, folder="INBOX"):
        return self._in(folder, "FETCH", str(uid), "(BODY.PEEK[])")[0][1]

    def messages(self, folder="INBOX"):
        """The folder's messages, parsed, in UID order."""
        return [
            email.message_from_bytes(self.raw(uid, folder), policy=email.policy.default) for uid in self.uids(folder)
        ]

    def _in(self, folder, *command, readonly=True):
        _ok(self.imap.select(self._quoted(folder), readonly))
        data = _ok(self.imap.uid(*command))
        # Leave the folder, so that the gateway may rename or delete it. CLOSE erases nothing after EXAMINE.
        if not readonly:
            _ok(self.imap.select(self._quoted(folder), readonly=True))
        self.imap.close()
        return data

    def _quoted(self, folder):
        return '"' + re.sub(r'(["\\])', r"\\\1", to_utf7(self.folder(folder))) + '"'


def _ok(answer):
    status, data = answer
    assert status == "OK", data
    return data


def to_utf7(name):
    def encode(run):
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return re.sub(r"[^ -~]+", encode, name.replace("&", "&-"))


def from_utf7(name):
    return re.sub(r"&(.*?)-", lambda run: base64.b64decode(run[1] + "==", "+,").decode("utf-16-be") or "&", name)
