"""Postfix as a submission server, in a private folder. It needs root.

It has no queue manager and no delivery agent, so mail stays in its queue, where `deliveries` reads it. It listens on
loopback and looks no name up. Dovecot checks its logins. `.ci/run` unpacks it into UNPACKED: installing it would start
a system service.
"""

import os
import pwd
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.servers.background import Daemon, NotInstalled, find_program
from tests.servers.dovecot import Dovecot
from tests.servers.ports import LOOPBACK, ThreePorts
from tests.servers.smtp import Delivery

UNPACKED = Path("/usr/local/lib/postfix/usr")
OWNER = "mail"

MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
meta_directory = {folder}
daemon_directory = {unpacked}/lib/postfix/sbin
shlib_directory = {unpacked}/lib/postfix
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
maillog_file = /dev/stdout
mail_owner = {owner}
setgid_group = news
myhostname = mail.example.org
mydestination =
mynetworks =
alias_maps =
inet_interfaces = {loopback}
inet_protocols = ipv4
in_flow_delay = 0
message_size_limit = 50000000
smtpd_peername_lookup = no
smtpd_client_connection_count_limit = 0
smtpd_error_sleep_time = 0
smtpd_tls_chain_files = {folder}/server.pem
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = {logins}
smtpd_helo_required = yes
smtpd_helo_restrictions = reject_invalid_helo_hostname reject_non_fqdn_helo_hostname
smtpd_recipient_restrictions = check_recipient_access inline:{{nobody@example.org=REJECT}}
smtpd_relay_restrictions = permit_sasl_authenticated reject
strict_rfc821_envelopes = yes
"""
MASTER = """
{loopback}:{tls} inet n - n - - smtpd -o smtpd_tls_wrappermode=yes
{loopback}:{starttls} inet n - n - - smtpd -o smtpd_tls_security_level=encrypt
{loopback}:{plain} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
rewrite unix - - n - - trivial-rewrite
proxymap unix - - n - - proxymap
tlsmgr unix - - n - 1 tlsmgr
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix(ThreePorts, Daemon):
    """It refuses the recipient nobody@example.org."""

    def __init__(self, ca):
        master = find_program("master", UNPACKED / "lib/postfix/sbin")
        if os.geteuid() != 0:
            raise NotInstalled("Postfix runs only as root")
        ThreePorts.__init__(self)
        Daemon.__init__(self, "postfix")
        self.account = pwd.getpwnam("root")
        self.folder.chmod(0o755)
        self._dovecot = Dovecot(ca, config="service auth {\n unix_listener smtp {\n mode = 0666\n }\n}")
        self._dovecot.folder.chmod(0o711)
        self.add_user = self._dovecot.add_user
        self._environment = {"LD_LIBRARY_PATH": str(UNPACKED / "lib/postfix"), "MAIL_CONFIG": str(self.folder)}
        shutil.copy(ca.server_file, self.folder / "server.pem")
        names = {"folder": self.folder, "unpacked": UNPACKED, "owner": OWNER, "loopback": LOOPBACK}
        ports = {name: getattr(self, name).port for name in ("tls", "starttls", "plain")}
        for name, text in (("main.cf", MAIN), ("master.cf", MASTER)):
            (self.folder / name).write_text(text.format(**names, **ports, logins=self._dovecot.folder / "run/smtp"))
            os.utime(self.folder / name, (0, 0))  # Postfix waits for a file that has just been written to settle
        for name in ("data", "queue/pid", "queue/public", "queue/private", "queue/incoming"):
            (self.folder / name).mkdir(parents=True)
            shutil.chown(self.folder / name, OWNER)
        self.launch([master, "-d"], self.plain.port, self._environment)

    def __getattr__(self, name):
        if name in ("attempts", "client_names", "fail", "refuse"):
            pytest.skip(f"Postfix has no `{name}`")
        raise AttributeError(name)

    def own(self, folder):
        """Postfix starts as root, and drops its rights by itself."""

    @property
    def deliveries(self):
        return [self._delivery(file) for file in sorted(self._queue(), key=lambda file: file.stat().st_ctime_ns)]

    def heal(self):
        for file in self._queue():
            file.unlink()

    def stop(self):
        super().stop()
        self._dovecot.stop()

    def _queue(self):
        """A queue file is executable once it is complete."""
        return [file for file in (self.folder / "queue/incoming").iterdir() if file.stat().st_mode & 0o100]

    def _delivery(self, file):
        def show(parts):
            command = [UNPACKED / "sbin/postcat", parts, file]
            return subprocess.run(command, env=self._environment, capture_output=True, check=True).stdout

        envelope = show("-e").decode()
        login, sender, recipients = (
            re.findall(rf"(?m)^{record}(.*)", envelope)
            for record in ("named_attribute: sasl_username=", "sender: ", "recipient: ")
        )
        as_submitted = re.sub(rb"\AReceived:.*\n(\t.*\n)*", b"", show("-hb")).replace(b"\n", b"\r\n")
        flags = re.search(r"(?m)^message_size:(?: +\d+){5} +(\d+)", envelope)
        return Delivery(login[0].lower(), sender[0], recipients, as_submitted, ["SMTPUTF8"] * (int(flags[1]) & 1))
