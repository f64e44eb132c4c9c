"""Dovecot 2.3 in a private folder: the reference server."""

import base64
import contextlib
import grp
import imaplib
import re
import secrets
import shutil

from tests.servers.background import Daemon, find_program, wait_until
from tests.servers.ports import LOOPBACK, ThreePorts

ROLES = ("Drafts", "Sent", "Trash", "Junk", "Archive")
CAPABILITIES = """
IMAP4rev1 SASL-IR LOGIN-REFERRALS ID ENABLE IDLE SORT SORT=DISPLAY THREAD=REFERENCES THREAD=REFS MULTIAPPEND
UNSELECT CHILDREN NAMESPACE UIDPLUS LIST-EXTENDED CONDSTORE QRESYNC ESEARCH ESORT SEARCHRES WITHIN CONTEXT=SEARCH
LIST-STATUS BINARY MOVE PREVIEW STATUS=SIZE SAVEDATE LITERAL+ SPECIAL-USE
"""
EXTENSIONS = tuple(CAPABILITIES.split()[1:])

# Each user has a password file of their own: Dovecot would notice a change to a shared one only a second later.
# The first passdb checks nothing: it only turns off the pause after a failed login.
CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = {loopback}
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
default_process_limit = 500
default_client_limit = 2100
default_vsz_limit = 2G
first_valid_uid = 1
mail_max_userip_connections = 0
mail_location = maildir:~/Maildir:LAYOUT=fs
mail_fsync = never
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
disable_plaintext_auth = no
auth_mechanisms = plain login xoauth2
auth_username_chars =
auth_failure_delay = 0
auth_debug = yes
passdb {{
  driver = static
  args = password=unused noauthenticate=y nodelay=y
}}
passdb {{
  {token_passdb}
  mechanisms = xoauth2
  result_failure = return-fail
}}
passdb {{
  driver = passwd-file
  args = {folder}/passwords/%Lu
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={homes}/%Lu
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  process_min_avail = 1
  process_limit = 2
  inet_listener imap {{
    port = {starttls}
  }}
  inet_listener plain {{
    port = {plain}
  }}
  inet_listener imaps {{
    port = {tls}
  }}
}}
service imap {{
  service_count = 0
  process_limit = 500
}}
namespace inbox {{
  inbox = yes
  prefix = {prefix}
  separator = {separator}
{mailboxes}
}}
"""


class Dovecot(ThreePorts, Daemon):
    """
    hide         capabilities not to announce, such as ("MOVE", "UIDPLUS"); EXTENSIONS leaves only IMAP4rev1
    folders      what each user starts with, beside INBOX
    special_use  whether the folders named in ROLES carry their flags
    prefix       "INBOX." puts every folder under INBOX, with "." as the separator
    token_passdb the driver and args of the passdb that checks XOAUTH2, in place of each user's fixed token
    config       more lines for dovecot.conf
    """

    name = "dovecot"

    def __init__(self, ca, *, hide=(), folders=ROLES, special_use=True, prefix="", config="", token_passdb=""):
        program = find_program("dovecot")
        ThreePorts.__init__(self)
        Daemon.__init__(self, self.name)
        self.prefix, self.separator = prefix, prefix[-1:] or "/"
        self.homes = self.folder / "homes"
        for folder in (self.homes, self.folder / "passwords", self.folder / "tokens"):
            folder.mkdir(exist_ok=True)
        shutil.copy(ca.server_file, self.folder / "server.pem")
        text = CONFIG.format(
            folder=self.folder,
            homes=self.homes,
            loopback=LOOPBACK,
            user=self.account.pw_name,
            group=grp.getgrgid(self.account.pw_gid).gr_name,
            uid=self.account.pw_uid,
            gid=self.account.pw_gid,
            tls=self.tls.port,
            starttls=self.starttls.port,
            plain=self.plain.port,
            prefix=prefix,
            token_passdb=token_passdb or f"driver = passwd-file\n  args = {self.folder}/tokens/%Lu",
            separator=self.separator,
            mailboxes="".join(_mailbox(name, special_use) for name in folders),
        )
        if hide:
            text += f"imap_capability = {' '.join(name for name in CAPABILITIES.split() if name not in hide)}\n"
        (self.folder / "dovecot.conf").write_text(f"{text}{config}\n")
        self.launch([program, "-F", "-c", self.folder / "dovecot.conf"], self.plain.port)

    def add_user(self, name, password, token):
        for kind, secret in (("passwords", password), ("tokens", token)):
            encoded = base64.b64encode(secret.encode()).decode()
            (self.folder / kind / name).write_text(f"{name}:{{PLAIN.B64}}{encoded}\n")

    def login_attempts(self, name):
        # The log is written a moment late. Once a later login shows in it, so do all earlier ones.
        marker = secrets.token_hex(8)
        self.add_user(marker, marker, marker)
        with contextlib.closing(imaplib.IMAP4(LOOPBACK, self.plain.port).socket()) as connection:
            connection.sendall(f"a LOGIN {marker} {marker}\r\n".encode())
            wait_until(lambda: self._attempts_in_log(marker))
        return self._attempts_in_log(name)

    def _attempts_in_log(self, name):
        log = (self.folder / "log").read_text(errors="replace")
        return len(
            re.findall(rf"client passdb out: (?:OK|FAIL)\t\d+\tuser={re.escape(name)}(?:\t|$)", log, re.I | re.M)
        )


def _mailbox(name, special_use):
    flag = f"    special_use = \\{name}\n" if special_use and name in ROLES else ""
    return f'  mailbox "{name}" {{\n    auto = subscribe\n{flag}  }}\n'
