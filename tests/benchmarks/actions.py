"""Every tool and action, as calls that can be made again and again on a generated mailbox."""

import functools
import itertools

from tests.benchmarks.mail import INVOICE, LAST_WORDS, UNREAD, refs, sender_address
from tests.support.messages import message

RECIPIENT = "bob@example.org"
SPARE = "Archive"


def says(words):
    return lambda answer: words in answer.text


def has(key):
    return lambda answer: answer.data.get(key)


class Actions:
    """`all` maps a name to a function that sets the scene and returns (tool, arguments, check).

    INBOX keeps its messages: whatever is moved or erased was put into Archive for that purpose.
    """

    def __init__(self, user, mailbox):
        self.user, self.mailbox = user, mailbox
        self._serial = itertools.count()
        self._original = {folder: set(user.uids(folder)) for folder in ("Drafts", "Sent", "Trash", SPARE)}
        self._folders = set(user.folders())

    def all(self):
        reading = {name: lambda call=call: call for name, call in self._reading().items()}
        return reading | self._writing() | self._tidying()

    def tidy(self):
        """Takes away what the actions added, so that a long run keeps doing the same work."""
        for folder, original in self._original.items():
            if added := set(self.user.uids(folder)) - original:
                self.user.add_flags(",".join(map(str, added)), r"\Deleted", folder)
                self.user.imap.select(folder)
                self.user.imap.close()
        for folder in set(self.user.folders()) - self._folders:
            self.user.remove(folder)

    def _reading(self):
        box = self.mailbox

        def search(uids, **arguments):
            return "search", arguments, lambda answer: refs(answer.text) == uids

        def read(check, **arguments):
            return "read_message", arguments, check

        return {
            "list_folders": ("list_folders", {}, lambda answer: len(answer.data["folders"]) >= box.folders),
            "list_folders: one": ("list_folders", {"folder": "INBOX"}, says(f"ref{box.messages:06}")),
            "search: newest 20": search(box.newest(20)),
            "search: from": search(box.newest(20, 7), from_=sender_address(7)),
            "search: subject": search([box.note], subject=f"ref{box.note:06}"),
            "search: text": search([box.note], text=f"ref{box.note:06}"),
            "search: unread, previews": search(box.newest(UNREAD), unseen=True, preview=150),
            "search: has_attachments": ("search", {"has_attachments": True}, says(f"ref{box.with_pdf:06}")),
            "search: Sent": ("search", {"folder": "sent"}, has("messages")),
            "search: all folders": search([box.note], folder="*", subject=f"ref{box.note:06}"),
            "search: attachment_text": ("search", {"folder": SPARE, "attachment_text": INVOICE}, says("scan.pdf")),
            "read_message": read(says(LAST_WORDS), uid=box.note),
            "read_message: newsletter": read(says("Story 20"), uid=box.newsletter),
            "read_message: 20": read(lambda answer: refs(answer.text) == box.newest(20), uids=box.newest(20)),
            "read_message: thread": read(lambda answer: len(answer.texts) == 5, uid=box.thread, thread=True),
            "read_attachment: PDF": ("read_attachment", {"uid": box.with_pdf, "index": 0}, says(LAST_WORDS)),
        }

    def _writing(self):
        def write(tool, **arguments):
            # Each body differs, or the gateway would take a send for a repeat.
            arguments["body"] = f"Note {next(self._serial)} of {self.user.address}"
            return tool, arguments, has("drafted") if tool == "draft" else _newly_sent

        def saved_draft():
            draft = message(f"Draft {next(self._serial)}", from_=self.user.address, to=RECIPIENT)
            return {"draft_uid": self.user.append(draft, "Drafts"), "uidvalidity": self.user.uidvalidity("Drafts")}

        return {
            "draft": lambda: write("draft", to=RECIPIENT, subject="Hello"),
            "draft: update": lambda: write("draft", **saved_draft()),
            "send": lambda: write("send", to=RECIPIENT, subject="Hello"),
            "send: reply": lambda: write("send", in_reply_to=self.mailbox.note),
            "send: forward": lambda: write("send", to=RECIPIENT, forward=self.mailbox.with_pdf),
            "send: a draft": lambda: ("send", saved_draft(), _newly_sent),
        }

    def _tidying(self):
        def spare_message(folder=SPARE):
            uid = self.user.append(message(), folder)
            return {"folder": folder, "uids": [uid], "uidvalidity": self.user.uidvalidity(folder)}

        def organize(action, source=SPARE, **arguments):
            return "organize", {"action": action, **spare_message(source), **arguments}, has("done")

        def new_name():
            return f"New{next(self._serial)}"

        def leaves(name, present):
            return lambda answer: (name in self.user.folders()) == present

        def create_folder():
            name = new_name()
            return "organize", {"action": "create_folder", "folder": name}, leaves(name, True)

        def rename_folder():
            old, new = self.user.create(new_name()), new_name()
            return "organize", {"action": "rename_folder", "folder": old, "destination": new}, leaves(new, True)

        def delete_folder():
            name = self.user.create(new_name())
            return "delete", {"folder": name, "expect_messages": 0}, leaves(name, False)

        def delete():
            target = spare_message()
            return "delete", target, lambda answer: target["uids"][0] not in self.user.uids(SPARE)

        def mark_read():
            uid = self.user.append(message(), SPARE)
            arguments = {"folder": SPARE, "uid": uid, "mark_read": True}
            return "read_message", arguments, lambda answer: r"\Seen" in self.user.flags(uid, SPARE)

        return {
            "read_message: mark_read": mark_read,
            "organize: flag": functools.partial(organize, "flag", add=["flagged"]),
            "organize: copy": functools.partial(organize, "copy", destination="Sent"),
            "organize: move": functools.partial(organize, "move", destination="Sent"),
            "organize: archive": functools.partial(organize, "archive", "Sent"),
            "organize: trash": functools.partial(organize, "trash"),
            "organize: create_folder": create_folder,
            "organize: rename_folder": rename_folder,
            "delete": delete,
            "delete: a folder": delete_folder,
        }


def _newly_sent(answer):
    return answer.data["sent"] and not answer.data.get("duplicate")
