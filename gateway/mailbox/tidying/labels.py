"""Gmail's labels. There a folder is a label, and one message may have several.

All Mail, Sent, Starred and Important are views: they show mail wherever it is filed, so moving mail out of one would
leave it in the inbox. Of the labels that a call may set, none has a role, so the limits on Trash and Drafts hold.
"""

from gateway.errors import Code, GatewayError
from gateway.imap.fetch import Row
from gateway.mailbox.folders import Folders
from gateway.mailbox.opening import Opened
from gateway.mailbox.roles import role_by_name

EXPLICIT = "label:"  # before a name that would otherwise mean a flag, such as Read
INBOX = "\\Inbox"
_IMPORTANT = "\\Important"
_VIEWS = frozenset({"\\ALL", "\\SENT", "\\FLAGGED", "\\IMPORTANT"})
_SET_BY_GMAIL = {"\\Draft": "drafts", "\\Sent": "sent"}


def is_view(folders: Folders, wire: bytes) -> bool:
    return any(folder.wire == wire and folder.attributes & _VIEWS for folder in folders.listed)


def is_label(name: str) -> bool:
    """Whether a name that a caller gave for a flag means a label. `\\Seen` and `$Forwarded` are flags on Gmail too."""
    return not name.startswith(("\\", "$"))


def label_named(folders: Folders, name: str) -> str:
    """The label that a caller means, as Gmail spells it. Gmail creates one that is new."""
    name = name.removeprefix(EXPLICIT)
    folder = folders.find(name)
    if folder and folder.wire == b"INBOX":
        return INBOX
    if name.lower() == "important" or (folder and "\\IMPORTANT" in folder.attributes):
        return _IMPORTANT
    is_own = not (folders.role_of(folder.wire) or folder.attributes & _VIEWS) if folder else _is_free(name)
    if not is_own or folders.is_outbox(name):
        raise GatewayError(
            Code.NOT_ALLOWED, "That is no label that can be set. Use trash, archive or the flagged flag."
        )
    return folder.name if folder else name


def own_label(folders: Folders, source: Opened) -> str:
    """The label that all mail in this folder has, though Gmail leaves it out of their rows."""
    if source.wire == b"INBOX":
        return INBOX
    important = any(folder.wire == source.wire and "\\IMPORTANT" in folder.attributes for folder in folders.listed)
    return _IMPORTANT if important else source.name


def settable(row: Row) -> list[str]:
    """A message's labels that a call could put back, as a caller names them."""
    names = {INBOX: "INBOX", _IMPORTANT: "Important"}
    return [names.get(label, label) for label in row.labels if label in names or not label.startswith("\\")]


def home_of(folders: Folders, source: Opened, row: Row) -> str:
    """The folder to which a message must go back from Trash or Spam, to be as it was."""
    if folders.roles.get("all") is None or folders.roles["all"].wire != source.wire:
        return source.name
    roles = [role for label, role in _SET_BY_GMAIL.items() if label in row.labels and role in folders.roles]
    return folders.roles[roles[0]].name if roles else "INBOX" if INBOX in row.labels else source.name


def _is_free(name: str) -> bool:
    return bool(name) and not (
        name.startswith(("[", "\\", "^")) or role_by_name(name.lower()) or name.lower() in ("starred", "all mail")
    )
