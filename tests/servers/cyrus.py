"""Cyrus in a private folder: a second real server, which keeps every folder under `INBOX.`.

Debian's cyrus-imapd can't be installed beside dovecot-imapd, so `.ci/run` unpacks it into UNPACKED.
"""

import grp
import shutil
import socketserver
import threading
from collections import Counter

from tests.servers.background import Daemon, find_program
from tests.servers.dovecot import ROLES
from tests.servers.ports import HOST, LOOPBACK, ThreePorts

INSTALLED = "/usr/lib/cyrus/bin"
UNPACKED = f"/usr/local/lib/cyrus-imapd{INSTALLED}"

CONFIG = """
configdirectory: {folder}/config
defaultpartition: default
partition-default: {folder}/mail
sievedir: {folder}/sieve
cyrus_user: {user}
cyrus_group: {group}
servername: {host}
altnamespace: no
unixhierarchysep: no
virtdomains: userid
allowplaintext: yes
failedloginpause: 0
skiplist_unsafe: yes
delete_mode: immediate
sasl_mech_list: PLAIN LOGIN
sasl_pwcheck_method: saslauthd
sasl_saslauthd_path: {folder}/passwords
tls_server_cert: {folder}/server.pem
tls_server_key: {folder}/server.pem
tls_session_timeout: 0
autocreate_quota: 0
autocreate_inbox_folders: {folders}
"""
SERVICES = """
SERVICES {{
  tls cmd="{imapd} -s" listen="{loopback}:{tls}" proto="tcp4" prefork=1
  starttls cmd="{imapd}" listen="{loopback}:{starttls}" proto="tcp4"
  plain cmd="{imapd}" listen="{loopback}:{plain}" proto="tcp4" prefork=1
}}
"""


class Cyrus(ThreePorts, Daemon):
    name = "cyrus"
    prefix = "INBOX."
    separator = "."

    def __init__(self, ca):
        imapd, master = find_program("imapd", INSTALLED, UNPACKED), find_program("master", INSTALLED)
        ThreePorts.__init__(self)
        Daemon.__init__(self, self.name)
        for folder in ("config/db", "config/socket", "config/proc", "mail", "sieve"):
            (self.folder / folder).mkdir(parents=True)
        shutil.copy(ca.server_file, self.folder / "server.pem")
        config, services = self.folder / "imapd.conf", self.folder / "cyrus.conf"
        config.write_text(
            CONFIG.format(
                folder=self.folder,
                user=self.account.pw_name,
                group=grp.getgrgid(self.account.pw_gid).gr_name,
                host=HOST,
                folders=" | ".join(ROLES),
            )
            + "".join(f"xlist-{role.lower()}: {role}\n" for role in ROLES)
        )
        services.write_text(
            SERVICES.format(
                imapd=f"{imapd} -C {config}",
                loopback=LOOPBACK,
                tls=self.tls.port,
                starttls=self.starttls.port,
                plain=self.plain.port,
            )
        )
        self._checker = _PasswordChecker(str(self.folder / "passwords"))
        self.launch([master, "-C", config, "-M", services, "-p", self.folder / "master.pid"], self.plain.port)

    def add_user(self, name, password, token):
        self._checker.passwords[name] = password

    def login_attempts(self, name):
        return self._checker.attempts[name]

    def stop(self):
        super().stop()
        self._checker.shutdown()
        self._checker.server_close()


class _PasswordChecker(socketserver.UnixStreamServer):
    """Stands in for saslauthd: it is asked four strings, each after its length in two bytes, and answers one."""

    request_queue_size = 128

    def __init__(self, path):
        super().__init__(path, socketserver.BaseRequestHandler)
        self.passwords = {}
        self.attempts = Counter()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request, client_address):
        with request.makefile("rb") as question:
            login, password, _service, realm = (
                question.read(int.from_bytes(question.read(2))).decode(errors="replace") for _ in range(4)
            )
        name = (f"{login}@{realm}" if realm else login).lower()
        self.attempts[name] += 1
        request.sendall(b"\0\2OK" if self.passwords.get(name) == password else b"\0\2NO")
