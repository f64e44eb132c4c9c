"""Courier: a real server with no MOVE, LITERAL+ or SPECIAL-USE, which keeps every folder under `INBOX.`.

Debian won't install it beside Dovecot, so `.ci/run` unpacks it into UNPACKED. Its login program can only ask a
system-wide daemon, so a script stands in for that program. Like it, the script hands the connection to Courier's
`imapd`, and whatever was written behind the login is lost.
"""

import base64
import os
import secrets
import select
import shutil
import socket
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.servers.background import Stoppable, find_program, stop_group
from tests.servers.dovecot import ROLES
from tests.servers.scripted import ThreeScripts, parse_command

UNPACKED = Path("/usr/local/lib/courier/usr")
LIBRARIES = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, [UNPACKED / "lib", *UNPACKED.glob("lib/*-linux-gnu")]))}
CAPABILITIES = "IMAP4rev1 UIDPLUS CHILDREN NAMESPACE THREAD=ORDEREDSUBJECT THREAD=REFERENCES SORT QUOTA IDLE"
BEFORE_LOGIN = f"CAPABILITY {CAPABILITIES} AUTH=PLAIN STARTTLS"


class Courier(ThreeScripts, Stoppable):
    name = "courier"
    prefix = "INBOX."
    separator = "."

    def __init__(self, ca):
        file_monitor = find_program("gam_server", UNPACKED / "libexec")
        self._folder = Path(tempfile.mkdtemp(prefix="courier-"))
        # Without its file monitor, Courier takes seconds over each login.
        self._monitor = subprocess.Popen(
            [file_monitor, "--notimeout", self._folder.name], env=LIBRARIES, start_new_session=True
        )
        self._passwords, self._homes, self._attempts = {}, {}, Counter()
        script = {
            "^CAPABILITY": [f"* {BEFORE_LOGIN}", "$tag OK Done"],
            "^(LOGIN|AUTHENTICATE)": self._log_in,
            "^(?!STARTTLS|NOOP|LOGOUT)": "$tag NO Error in IMAP command received by server.",
        }
        super().__init__(ca, script, greeting=f"* OK [{BEFORE_LOGIN}] Courier-IMAP ready.")

    def add_user(self, name, password, token):
        self._passwords[name] = password
        maildir = self._homes.setdefault(name, self._folder / secrets.token_hex(8)) / "Maildir"
        for folder in (maildir, *(maildir / f".{role}" for role in ROLES)):
            for part in ("cur", "new", "tmp"):
                (folder / part).mkdir(parents=True, exist_ok=True)

    def login_attempts(self, name):
        return self._attempts[name]

    def stop(self):
        super().stop()
        stop_group(self._monitor, patience=0.2)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _log_in(self, talk):
        command, *arguments = parse_command(talk.command)
        if command.upper() == "AUTHENTICATE":
            talk.send("+ ")
            arguments = base64.b64decode(talk.read_line()).decode().split("\0")[1:]
        name, password = arguments[0].lower(), arguments[1]
        self._attempts[name] += 1
        if self._passwords.get(name) != password:
            return "$tag NO Login failed."
        environment = LIBRARIES | {
            "GAM_CLIENT_ID": self._folder.name,
            "IMAPLOGINTAG": talk.tag.decode(),
            "AUTHENTICATED": name,
            "IMAP_CAPABILITY": CAPABILITIES,
            "IMAP_KEYWORDS": "1",
            "TCPREMOTEIP": "127.0.0.1",
            "TCPREMOTEPORT": "1",
            "PROTOCOL": "IMAP",
        }
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [UNPACKED / "bin/imapd", "Maildir"],
                stdin=theirs,
                stdout=theirs,
                stderr=subprocess.DEVNULL,
                cwd=self._homes[name],
                env=environment,
            )
        with process, ours:
            _splice(talk.socket, ours)
        raise EOFError


def _splice(client, server):
    """Passes bytes both ways until either side hangs up."""
    while True:
        for source in select.select([client, server], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (server if source is client else client).sendall(data)
