"""An imitation of Gmail's IMAP server, from its documentation and from reports of its habits.

- A folder is a label. One message has a UID of its own in each of its folders, and one set of flags.
- All Mail holds everything outside Trash and Spam. Moving out of it, or erasing in it, only adds the label or does
  nothing. Erasing under a label removes that label. Only Trash, Spam and Drafts erase for good.
- X-GM-LABELS leaves out the label of the open folder, and STORE cannot remove that one.
- Searches match whole words (gmail_search.py). There is no SORT or THREAD, and the greeting names no capabilities.

Dovecot stands behind it, to check logins and to describe and cut up messages. All of a user's mail is in its INBOX.
"""

import base64
import dataclasses
import datetime
import email
import email.policy
import functools
import itertools
import re
import select
import threading

from tests.servers import gmail_search
from tests.servers.background import Stoppable
from tests.servers.dovecot import Dovecot
from tests.servers.scripted import ThreeScripts, parse_command
from tests.support.user import from_utf7, to_utf7

ALL_MAIL, TRASH, SPAM = "[Gmail]/All Mail", "[Gmail]/Trash", "[Gmail]/Spam"
SYSTEM = {  # folder: its attribute, its label
    "INBOX": ("", "\\Inbox"),
    ALL_MAIL: ("\\All", ""),
    "[Gmail]/Drafts": ("\\Drafts", "\\Draft"),
    "[Gmail]/Important": ("\\Important", "\\Important"),
    "[Gmail]/Sent Mail": ("\\Sent", "\\Sent"),
    SPAM: ("\\Junk", "\\Spam"),
    "[Gmail]/Starred": ("\\Flagged", "\\Starred"),
    TRASH: ("\\Trash", "\\Trash"),
}
BINS = {"\\Trash", "\\Spam"}
ALWAYS = "* CAPABILITY IMAP4rev1 UNSELECT IDLE NAMESPACE ID CHILDREN X-GM-EXT-1"
BEFORE_LOGIN = f"{ALWAYS} STARTTLS SASL-IR AUTH=XOAUTH2 AUTH=PLAIN"
AFTER_LOGIN = f"{ALWAYS} UIDPLUS MOVE ESEARCH LIST-EXTENDED LIST-STATUS LITERAL- SPECIAL-USE"
OWN_ITEMS = ("UID", "FLAGS", "X-GM-LABELS", "X-GM-MSGID", "X-GM-THRID")


class Refused(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Mail:
    id: int  # its UID in Dovecot
    raw: bytes
    arrived: datetime.datetime
    flags: set
    labels: set = dataclasses.field(default_factory=set)
    thread: int = 0

    @functools.cached_property
    def parsed(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    def has_flag(self, flag):
        return flag.lower() in {own.lower() for own in self.flags}

    def has_label(self, label):
        return label.lower() in {own.lower() for own in self.labels}


class Folder:
    _validities = itertools.count(1)

    def __init__(self, label):
        self.label, self.uidvalidity, self.uidnext = label, next(self._validities), 1
        self.uids = {}  # by Mail, ascending

    def holds(self, mail):
        if binned := mail.labels & BINS:
            return self.label in binned
        return not self.label or self.label in mail.labels


class Account:
    def __init__(self):
        self.folders = {name: Folder(label) for name, (_, label) in SYSTEM.items()}
        self.threads = {}  # by Message-ID
        self.lock = threading.RLock()

    def folder(self, wire, code="NONEXISTENT"):
        name = from_utf7(wire).lower()
        for own, folder in self.folders.items():
            if own.lower() == name:
                return folder
        raise Refused(f"[{code}] Unknown Mailbox: {wire} (Failure)")

    def relabel(self, mail, add=(), remove=()):
        if BINS & set(add):
            mail.labels.clear()
        mail.labels = mail.labels - set(remove) | set(filter(None, add))
        for folder in self.folders.values():
            if not folder.holds(mail):
                folder.uids.pop(mail, None)
            elif mail not in folder.uids:
                folder.uids[mail], folder.uidnext = folder.uidnext, folder.uidnext + 1

    def expunge(self, mail, folder):
        mail.flags.discard("\\Deleted")
        if folder.label in (*BINS, "\\Draft"):
            for each in self.folders.values():
                each.uids.pop(mail, None)
        else:
            self.relabel(mail, remove=[folder.label])


class Gmail(ThreeScripts, Stoppable):
    """`labels(user, uid, folder)` gives a message's labels."""

    name = "gmail"
    prefix = ""
    separator = "/"
    real_names = {  # noqa: RUF012
        "Drafts": "[Gmail]/Drafts",
        "Sent": "[Gmail]/Sent Mail",
        "Trash": TRASH,
        "Junk": SPAM,
        "Archive": ALL_MAIL,
    }

    def __init__(self, ca):
        self._dovecot = Dovecot(ca, folders=())
        self._accounts = {}
        script = {"^(?!STARTTLS)": self._answer}
        super().__init__(ca, script, greeting="* OK Gimap ready for requests", upstream=self._dovecot.plain)
        self.login_attempts = self._dovecot.login_attempts

    def add_user(self, name, password, token):
        self._dovecot.add_user(name, password, token)
        self._accounts.setdefault(name, Account())

    def labels(self, user, uid, folder="INBOX"):
        uids = self._accounts[user.address.lower()].folders[user.folder(folder)].uids
        return next(mail.labels for mail in uids if uids[mail] == uid)

    def stop(self):
        super().stop()
        self._dovecot.stop()

    def _answer(self, talk):
        talk.state.setdefault("gmail", Conversation(talk, self._accounts)).answer()


class Conversation:
    """One connection. A method `do_x` answers the command X: it returns the OK's text, or raises Refused."""

    def __init__(self, talk, accounts):
        self.talk, self.accounts = talk, accounts
        self.account = self.folder = None
        self.writable = self.by_uid = False
        self.view = []  # the open folder's UIDs, as the client knows them
        self.lines = []

    def answer(self):
        name, *arguments = parse_command(self.talk.command)
        if by_uid := name.upper() == "UID":
            name, *arguments = arguments
        self.by_uid, self.lines, name = by_uid, [], name.lower()
        try:
            if not self.account and name not in ("capability", "login", "authenticate", "id", "noop", "logout"):
                raise ValueError
            if not self.folder and name in ("fetch", "search", "store", "copy", "move", "expunge", "close"):
                raise ValueError
            with self.account.lock if self.account and name != "idle" else threading.Lock():
                status = f"OK {getattr(self, f'do_{name}')(*arguments) or ''}Success"
                if by_uid or name not in ("fetch", "search", "store"):
                    self.catch_up()
        except Refused as refusal:
            status = f"NO {refusal}"
        except (ValueError, TypeError, IndexError, AttributeError):
            status = "BAD Could not parse command"
        lines = [line if isinstance(line, bytes) else f"{line}\r\n".encode() for line in self.lines]
        self.talk.socket.sendall(b"".join([*lines, self.talk.tag, f" {status}\r\n".encode()]))

    def catch_up(self):
        if self.folder:
            now = list(self.folder.uids.values())
            gone = set(self.view) - set(now)
            self.lines += [f"* {place} EXPUNGE" for place, uid in enumerate(self.view, 1) if uid in gone][::-1]
            if len(now) > len(self.view) - len(gone):
                self.lines.append(f"* {len(now)} EXISTS")
            self.view = now

    def behind(self, command):
        """Dovecot's responses to a command, the tagged one last."""
        self.talk.upstream.socket.sendall(b"g %b\r\n" % command)
        responses = [b""]
        while not responses[-1].startswith(b"g "):
            responses.append(self.talk.upstream.read_whole())
            if responses[-1].startswith(b"+"):
                self.talk.socket.sendall(responses[-1])
                self.talk.upstream.socket.sendall(self.talk.read_line())
        return responses[1:]

    def chosen(self, numbers):
        """The sequence number, UID and Mail of each message in a set."""
        mails = {uid: mail for mail, uid in self.folder.uids.items()}
        highest = max(self.view, default=0) if self.by_uid else len(self.view)
        return [
            (place, uid, mails[uid])
            for place, uid in enumerate(self.view, 1)
            if uid in mails and gmail_search.in_set(numbers, uid if self.by_uid else place, highest)
        ]

    def do_capability(self):
        self.lines.append(AFTER_LOGIN if self.account else BEFORE_LOGIN)

    def do_login(self, name, _password):
        self.log_in(self.talk.command, name)

    def do_authenticate(self, mechanism, response=None):
        if response is None:
            self.talk.send("+ ")
            response = self.talk.read_line().decode().strip()
        name = re.search(r"(?:\0|user=)([^\0\1]*)", base64.b64decode(response).decode())[1]
        self.log_in(f"AUTHENTICATE {mechanism} {response}".encode(), name)

    def log_in(self, command, name):
        if not self.behind(command)[-1].startswith(b"g OK"):
            raise Refused("[AUTHENTICATIONFAILED] Invalid credentials (Failure)")
        self.behind(b"EXAMINE INBOX")
        self.account = self.accounts[name.lower()]
        self.do_capability()

    def do_id(self, _):
        self.lines.append('* ID ("name" "GImap" "vendor" "Google, Inc.")')

    def do_noop(self):
        pass

    def do_subscribe(self, _):
        pass

    do_unsubscribe = do_subscribe

    def do_logout(self):
        self.lines.append("* BYE LOGOUT Requested")

    def do_namespace(self):
        self.lines.append('* NAMESPACE (("" "/")) NIL NIL')

    def do_idle(self):
        self.talk.send("+ idling")
        while not select.select([self.talk.socket], [], [], 0.02)[0]:
            with self.account.lock:
                self.catch_up()
            self.talk.send(self.lines)
            self.lines = []
        self.talk.read_line()

    def do_list(self, _reference, _pattern, _return="", options=()):
        self.lines.append('* LIST (\\HasChildren \\Noselect) "/" "[Gmail]"')
        for name in self.account.folders:
            is_parent = any(other.startswith(f"{name}/") for other in self.account.folders)
            attributes = f"\\Has{'' if is_parent else 'No'}Children {SYSTEM.get(name, [''])[0]}".strip()
            self.lines.append(f'* LIST ({attributes}) "/" {quoted(name)}')
            if "STATUS" in options:
                self.do_status(to_utf7(name), options[options.index("STATUS") + 1])

    def do_status(self, name, items):
        folder = self.account.folder(name)
        unseen = sum(not mail.has_flag("\\Seen") for mail in folder.uids)
        known = {"MESSAGES": len(folder.uids), "UNSEEN": unseen, "UIDNEXT": folder.uidnext}
        known["UIDVALIDITY"] = folder.uidvalidity
        self.lines.append(f"* STATUS {quoted(from_utf7(name))} ({' '.join(f'{key} {known[key]}' for key in items)})")

    def do_create(self, wire):
        name = from_utf7(wire)
        if name.lower() in {own.lower() for own in self.account.folders}:
            raise Refused(f"[ALREADYEXISTS] Duplicate folder name {wire} (Failure)")
        self.account.folders[name] = Folder(name)

    def do_delete(self, wire, heir=""):
        folder = self.account.folder(wire)
        if folder.label not in self.account.folders:
            raise Refused("[CANNOT] System folder cannot be changed (Failure)")
        if heir:
            self.do_create(heir)
        for mail in list(folder.uids):
            self.account.relabel(mail, [from_utf7(heir)], [folder.label])
        del self.account.folders[folder.label]

    do_rename = do_delete

    def do_select(self, name, writable=True):
        self.folder = None
        self.folder, self.writable = self.account.folder(name), writable
        self.view = list(self.folder.uids.values())
        self.lines += [
            r"* FLAGS (\Answered \Flagged \Draft \Deleted \Seen)",
            f"* OK [UIDVALIDITY {self.folder.uidvalidity}] UIDs valid.",
            f"* {len(self.view)} EXISTS",
            f"* OK [UIDNEXT {self.folder.uidnext}] Predicted next UID.",
        ]
        return "[READ-WRITE] " if writable else "[READ-ONLY] "

    def do_examine(self, name):
        return self.do_select(name, writable=False)

    def do_unselect(self):
        self.folder = None

    def do_close(self):
        if self.writable:
            self.do_expunge()
        self.folder = None

    def do_append(self, name, *rest):
        folder = self.account.folder(name, "TRYCREATE")
        *options, raw = rest
        raw = raw.encode(errors="surrogateescape")
        flags = next((option for option in options if isinstance(option, list)), [])
        arrived = datetime.datetime.now(datetime.UTC)
        if options and isinstance(options[-1], str):
            arrived = datetime.datetime.strptime(options[-1].strip(), "%d-%b-%Y %H:%M:%S %z")
        date = arrived.strftime("%d-%b-%Y %H:%M:%S %z").encode()
        stored = self.behind(b'APPEND INBOX "%b" {%d+}\r\n%b' % (date, len(raw), raw))[-1]
        mail = Mail(int(re.search(rb"APPENDUID \d+ (\d+)", stored)[1]), raw, arrived, set(flags))
        fields = re.findall(rb"(?im)^(?:message-id|references|in-reply-to):.*(?:\n[ \t].*)*", raw.split(b"\r\n\r\n")[0])
        ids = re.findall(rb"<[^>]+>", b" ".join(fields))
        mail.thread = next((self.account.threads[each] for each in ids if each in self.account.threads), mail.id)
        self.account.threads |= dict.fromkeys(ids, mail.thread)
        self.account.relabel(mail, [folder.label, "\\Starred" if mail.has_flag("\\Flagged") else ""])
        return f"[APPENDUID {folder.uidvalidity} {folder.uids[mail]}] "

    def do_search(self, *keys):
        if extended := str(keys[0]).upper() == "RETURN":
            keys = keys[2:]
        if str(keys[0]).upper() == "CHARSET":
            keys = keys[2:]
        found = [
            str(uid if self.by_uid else place)
            for place, uid, mail in self.chosen("1:*")
            if gmail_search.matches(keys, mail, uid, self.view)
        ]
        if extended:
            matched = f" ALL {','.join(found)}" if found else ""
            self.lines.append(f'* ESEARCH (TAG "{self.talk.tag.decode()}") UID{matched}')
        else:
            self.lines.append(" ".join(["* SEARCH", *found]))

    def do_fetch(self, numbers, items):
        items = [item.upper() for item in (items if isinstance(items, list) else [items])]
        chosen, described = self.chosen(numbers), {}
        if chosen and (others := [item for item in items if item not in OWN_ITEMS]):
            self.behind(b"NOOP")
            ids = ",".join(str(mail.id) for _, _, mail in chosen)
            *responses, status = self.behind(f"UID FETCH {ids} (UID {' '.join(others)})".encode())
            if not status.startswith(b"g OK"):
                raise ValueError
            rows = (re.fullmatch(rb"\* \d+ FETCH \(UID (\d+)( .*)\)\r\n", row, re.S) for row in responses)
            described = {int(row[1]): row[2] for row in rows if row}
        for place, uid, mail in chosen:
            labels = " ".join(map(quoted, sorted(mail.labels - {self.folder.label})))
            values = (uid, f"({' '.join(sorted(mail.flags))})", f"({labels})", mail.id, mail.thread)
            own = " ".join(
                f"{key} {value}" for key, value in zip(OWN_ITEMS, values, strict=True) if key in ("UID", *items)
            )
            self.lines.append(b"* %d FETCH (%b%b)\r\n" % (place, own.encode(), described.get(mail.id, b"")))

    def do_store(self, numbers, action, names):
        self.require_writable()
        names, action = names if isinstance(names, list) else [names], action.upper()
        adding = {"+": True, "-": False}[action[0]]
        if of_labels := "X-GM-LABELS" in action:
            labels = {self.label_named(name, create=adding) for name in names} - {self.folder.label}
            flags = {"\\Flagged"} if "\\Starred" in labels else set()
        else:
            flags = set(names)
            labels = {"\\Starred"} if "\\Flagged" in flags else set()
        for _, _, mail in self.chosen(numbers):
            mail.flags = mail.flags | flags if adding else mail.flags - flags
            self.account.relabel(mail, *((labels, ()) if adding else ((), labels)))
        if not action.endswith(".SILENT"):
            self.do_fetch(numbers, ["X-GM-LABELS" if of_labels else "FLAGS"])

    def label_named(self, wire, *, create):
        name = from_utf7(wire)
        known = {folder.label.lower(): folder.label for folder in self.account.folders.values()}
        if name.lower() not in known and name.startswith("\\"):
            raise ValueError
        if name.lower() not in known and create:
            self.do_create(wire)
        return known.get(name.lower(), name)

    def do_copy(self, numbers, name, moving=False):
        target, chosen = self.account.folder(name, "TRYCREATE"), self.chosen(numbers)
        for _, _, mail in chosen:
            left = {*BINS, self.folder.label if moving else ""} - {target.label}
            self.account.relabel(mail, [target.label], left)
        old, new = (",".join(map(str, uids)) for uids in ([c[1] for c in chosen], [target.uids[c[2]] for c in chosen]))
        return f"[COPYUID {target.uidvalidity} {old} {new}] " if chosen else ""

    def do_move(self, numbers, name):
        self.require_writable()
        return self.do_copy(numbers, name, moving=True)

    def do_expunge(self, numbers="1:*"):
        self.require_writable()
        for _, _, mail in self.chosen(numbers):
            if mail.has_flag("\\Deleted"):
                self.account.expunge(mail, self.folder)

    def require_writable(self):
        if not self.writable:
            raise Refused("STORE attempt on READ-ONLY folder (Failure)")


def quoted(name):
    return '"' + re.sub(r'(["\\])', r"\\\1", to_utf7(name)) + '"'
