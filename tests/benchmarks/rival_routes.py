"""How the two single-user peers do each whole job, by the cheapest use of their tools that we found.

Where their tools leave the judging to the model, this code stands in for a model that never errs. It is also told what
ours is not: that two weeks of mail hold all that is unanswered, and what an attachment is called.

Neither peer reads a PDF or a sheet: they give a file's bytes. email-mcp's drafts take no attachments.
"""

import email
import itertools
import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr, parsedate_to_datetime
from typing import ClassVar, NamedTuple

from tests.benchmarks import real_mailbox
from tests.benchmarks.mail import NEWEST, OWNER
from tests.benchmarks.rivals import ACCOUNT, EmailMcp, McpEmailServer
from tests.benchmarks.routes import Route
from tests.benchmarks.timing import WrongAnswer

PAGE = 100  # The most that either peer lists or moves in one call.
RECENT = NEWEST - timedelta(days=14)
PATIENCE = 60  # Seconds for one call.


class Row(NamedTuple):
    uid: int
    sender: str
    subject: str
    date: datetime

    @property
    def is_personal(self):
        return not self.sender.endswith(("@shop.example", "@ci.example"))


class _PeerRoute(Route):
    """A subclass gives `listed` (one page of rows, and their total), `bodies`, `message_id` and `move`."""

    options: ClassVar = {}

    @classmethod
    def client_for(cls, bench, scene):
        client = cls.server(bench, scene.user, **cls.options).start().client
        client.patience = PATIENCE
        return client

    def triage(self):
        personal = [row for row in self.rows(unread=True) if row.is_personal]
        previews = self.bodies([row.uid for row in personal], 150)
        return {row.subject: preview for row, preview in zip(personal, previews, strict=True)}

    def unanswered(self):
        last_words, automatic = {}, []
        for folder, row in sorted(self.recent(), key=lambda found: found[1].date):
            if row.subject.startswith("Automatic reply: ") or row.sender.startswith("mailer-daemon@"):
                automatic.append(row)
            elif row.is_personal:
                last_words[re.sub("(?i)^re: ", "", row.subject)] = folder, row
        theirs = [row.subject for folder, row in last_words.values() if folder == "INBOX"]
        ours = [row for folder, row in last_words.values() if folder == "Sent"]
        bounces = "".join(self.bodies([row.uid for row in automatic if row.sender.startswith("mailer-daemon@")], 500))
        awaited = {}
        for row in ours:
            if any(each.subject.endswith(row.subject) for each in automatic):
                awaited[row.subject] = {"auto_reply"}
            else:
                awaited[row.subject] = {"bounced"} if self.message_id("Sent", row.uid) in bounces else set()
        return sorted(theirs), awaited

    def address(self):
        return self.listed(sender="maria", size=1)[0][0].sender

    def half_remembered(self):
        """Neither looks for several words at once. So each is sought alone, and a rare one counts for more."""
        scores = Counter()
        for word in self.scene.remembered_words.split():
            rows, total = self.listed(word=word)
            scores.update({row.uid: 1 + 1 / total for row in rows})
        return [uid for uid, _ in scores.most_common(10)]

    def top_senders(self):
        counts = Counter(row.sender for row in sorted(self.rows()))
        return counts.most_common(10)

    def archive_and_undo(self):
        left = []
        for source, destination in (("INBOX", "Archive"), ("Archive", "INBOX")):
            uids = [row.uid for row in self.rows(folder=source, sender=real_mailbox.NOTIFIER)]
            for start in range(0, len(uids), PAGE):
                self.move(uids[start : start + PAGE], source, destination)
            left.append(len(self.scene.user.uids()))
        return left

    def thread(self):
        """The newest mail quotes all the others, which is cheaper than to list and read them.

        email-mcp's `get_thread` never answers: it starts a download while its fetch still holds the connection.
        """
        return self.bodies([self.scene.thread.newest], 100_000)[0]

    def recent(self):
        return [(name, row) for name in ("INBOX", "Sent", "Trash") for row in self.rows(folder=name, since=RECENT)]

    def rows(self, **filters):
        rows, total = self.listed(**filters)
        for page in range(2, -(-total // PAGE) + 1):
            rows += self.listed(page=page, **filters)[0]
        return rows


class EmailMcpRoute(_PeerRoute):
    server, name = EmailMcp, EmailMcp.name
    _ROW = re.compile(r"^\[(\d+)\] (?:[^\x00-\x7f]+ )* ?(.*)\n  From: (.*) \| (\S+)$", re.M)

    def listed(self, folder="INBOX", page=1, size=PAGE, unread=False, sender=None, since=None, word=None):
        filters = {
            "query": word,
            "from": sender,
            "since": since and since.isoformat(),
            "seen": False if unread else None,
        }
        tool = "search_emails" if word else "list_emails"
        text = self._ask(tool, mailbox=folder, page=page, pageSize=size, **_given(filters))
        total = re.search(r"\] (\d+) (?:emails|result)", text)
        rows = [
            Row(int(uid), _address(sender), subject, datetime.fromisoformat(date))
            for uid, subject, sender, date in self._ROW.findall(text)
        ]
        return rows, int(total[1]) if total else 0

    def bodies(self, uids, length):
        text = self._ask("get_emails", ids=[*map(str, uids)], maxLength=length)
        return re.findall(r"^Date:   \S+\n(.*?)(?=^━━━ |\Z)", text, re.M | re.S)

    def message_id(self, folder, uid):
        return re.search(r"(?m)^ID: +(\S+)", self._ask("get_email", mailbox=folder, emailId=str(uid), maxLength=100))[1]

    def move(self, uids, source, destination):
        self._ask("bulk_action", action="move", ids=uids, mailbox=source, destination=destination)

    def _ask(self, tool, **arguments):
        return self.call(tool, account=ACCOUNT, **arguments).text


class McpEmailServerRoute(_PeerRoute):
    server, name = McpEmailServer, McpEmailServer.name
    # With fewer snapshot rows than INBOX has mails, it builds its index again for each page.
    options: ClassVar = {"ENABLE_ATTACHMENT_DOWNLOAD": "true", "METADATA_SNAPSHOT_ROWS": 10_000}

    def __init__(self, scene, client):
        super().__init__(scene, client)
        self._message_ids = {}

    def listed(self, folder="INBOX", page=1, size=PAGE, unread=False, sender=None, since=None, word=None):
        filters = {"body": word, "from_address": sender, "since": since and since.isoformat()}
        filters["seen"] = False if unread else None
        answer = self._ask("list_emails_metadata", mailbox=folder, page=page, page_size=size, **_given(filters))
        self._message_ids |= {(folder, int(each["email_id"])): each["message_id"] for each in answer["emails"]}
        rows = [
            Row(int(each["email_id"]), _address(each["sender"]), each["subject"], datetime.fromisoformat(each["date"]))
            for each in answer["emails"]
        ]
        return rows, answer["total"]

    def bodies(self, uids, length):
        answer = self._ask("get_emails_content", email_ids=[*map(str, uids)], max_body_length=length)
        return [each["body"] for each in answer["emails"]]

    def message_id(self, folder, uid):
        return self._message_ids[folder, uid]

    def move(self, uids, source, destination):
        folders = {"source_mailbox": source, "destination_mailbox": destination}
        self.call("move_emails", account_name=ACCOUNT, email_ids=[*map(str, uids)], **folders)

    def file_out_and_back(self):
        """By way of the server's own disk, which is the person's too."""
        scan = self.scene.scan
        path = self._ask("download_attachment", email_id=str(scan.uid), attachment_name=scan.name)["saved_path"]
        self.call("save_draft", account_name=ACCOUNT, subject="Scan", body="Here it is.", attachments=[path])

    def _ask(self, tool, **arguments):
        return json.loads(self.call(tool, account_name=ACCOUNT, **arguments).text)


class RawImapRoute(McpEmailServerRoute):
    """With the option that lets the model write IMAP itself, and so needs the right to erase any mail."""

    name = f"{McpEmailServer.name}, raw IMAP"
    options: ClassVar = McpEmailServerRoute.options | {
        "ENABLE_ATTACHMENT_CONTENT": "true",
        "ALLOW_PROTOCOL_COMMANDS": "true",
    }
    _NOT_BULK = 'NOT HEADER List-Id ""'
    _MOST_ROWS = 250  # Of one command. A longer reply may end in `protocol_interrupted`.

    def triage(self):
        [uids] = self._search(f"UNSEEN TO {OWNER} {self._NOT_BULK}")
        previews = self._fetch("INBOX", [",".join(uids)], "SUBJECT", " BODY.PEEK[TEXT]<0.150>")
        return {mail["Subject"]: mail.get_payload() for mail in previews.values()}

    def half_remembered(self):
        words = self.scene.remembered_words.split()
        found = self._search(
            *(" ".join(f"BODY {word}" for word in three) for three in itertools.combinations(words, 3))
        )
        uids = [uid for each in sorted(found, key=len) for uid in each][:10]
        return list(self._fetch("INBOX", [",".join(uids)], "FROM SUBJECT DATE")) if uids else []

    def top_senders(self):
        counts = Counter()
        ranges = self._ranges(1, self.scene.mailbox.messages)
        for start in range(0, len(ranges), 5):  # A call returns 4,096 blocks, and a row takes three.
            mails = self._fetch("INBOX", ranges[start : start + 5], "FROM")
            counts.update(_address(str(mail["From"])) for mail in mails.values())
        return counts.most_common(10)

    def archive_and_undo(self):
        found = self._imap("EXAMINE INBOX", f"UID SEARCH RETURN (ALL) FROM {real_mailbox.NOTIFIER}")
        moved = self._move_all(re.findall(r"UID ALL (\S+)", "\n".join(found)), "INBOX", "Archive")
        archived = len(self.scene.user.uids())
        self._move_all(re.findall(r"COPYUID \d+ \S+ (\S+)\]", "\n".join(moved)), "Archive", "INBOX")
        return [archived, len(self.scene.user.uids())]

    def recent(self):
        [uids] = self._search(f"SINCE {RECENT:%d-%b-%Y} {self._NOT_BULK} NOT HEADER Auto-Submitted generated")
        found = []
        for folder, wanted in (("INBOX", ",".join(uids)), ("Sent", "1:*"), ("Trash", "1:*")):
            for uid, mail in self._fetch(folder, [wanted], "FROM SUBJECT DATE MESSAGE-ID").items():
                self._message_ids[folder, uid] = mail["Message-ID"]
                date = parsedate_to_datetime(mail["Date"]).astimezone(UTC)
                found.append((folder, Row(uid, _address(mail["From"]), mail["Subject"], date)))
        return found

    def _move_all(self, uid_sets, source, destination):
        """One call, with as many commands as it takes."""
        commands = []
        for span in ",".join(uid_sets).split(","):
            first, last = int(span.partition(":")[0]), int(span.rpartition(":")[2])
            commands += [f"UID MOVE {uids} {destination}" for uids in self._ranges(first, last)]
        return self._imap(f"SELECT {source}", *commands)

    def _ranges(self, first, last):
        return [
            f"{start}:{min(start + self._MOST_ROWS - 1, last)}" for start in range(first, last + 1, self._MOST_ROWS)
        ]

    def _search(self, *criteria):
        """For each of the criteria, its UIDs in INBOX."""
        blocks = self._imap("EXAMINE INBOX", *(f"UID SEARCH {each}" for each in criteria))
        return [block.split()[1:] for block in blocks if block.startswith("SEARCH")]

    def _fetch(self, folder, uid_sets, fields, more=""):
        """Each UID's message, with only those header fields."""
        items = f"(BODY.PEEK[HEADER.FIELDS ({fields})]{more})"
        blocks = self._imap(f"EXAMINE {folder}", *(f"UID FETCH {uids} {items}" for uids in uid_sets))
        texts = {}
        for before, block in itertools.pairwise(blocks):
            if start := re.match(r"\d+ FETCH \(UID (\d+)", before):
                uid = int(start[1])
            if re.search(r"\{\d+\}$", before):
                texts[uid] = texts.get(uid, "") + block
        return {uid: email.message_from_string(text) for uid, text in texts.items()}

    def _imap(self, *commands):
        answer = self._ask("email_command", commands=[{"command": command} for command in commands])
        if answer["status"] != "completed":
            raise WrongAnswer(answer["error"])
        return [block["data"] for result in answer["results"] for block in result["responses"]]


def _address(sender):
    """The peers do not quote names, so `parseaddr` would stop at the comma of `Garcia, Maria <...>`."""
    return parseaddr(sender[max(sender.rfind("<"), 0) :])[1].lower()


def _given(filters):
    return {name: value for name, value in filters.items() if value is not None}
