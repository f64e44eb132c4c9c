"""A mailbox's folders, and the one that a caller means."""

import difflib
import unicodedata
from collections.abc import Sequence

from gateway.address import Address, fold
from gateway.content.clean import clean
from gateway.content.pacing import paced
from gateway.errors import Code, GatewayError
from gateway.imap import changes, listing
from gateway.imap.encode import encode_folder
from gateway.imap.listing import Listed
from gateway.imap.session import Pending, Session
from gateway.mailbox.roles import ROLES, assign_roles, groupware_folders, is_outbox_name, role_by_name

GMAIL = "X-GM-EXT-1"  # the capability
_SHARED_ROOTS = ("shared", "#shared", "shared folders", "other users", "#users", "users", "user")
_MAX_COMPARED = 500  # folders looked at for a near name


class Folders:
    def __init__(self, listed: Sequence[Listed], *, labels: bool = False, exchange: bool = False) -> None:
        self.listed = sorted(listed, key=lambda folder: (folder.wire != b"INBOX", folder.name.casefold()))
        self.selectable = [folder for folder in self.listed if folder.selectable]
        self.labels = labels  # Gmail: one message may show in many folders
        self.roles = assign_roles(self.listed, labels=labels)
        self._groupware = groupware_folders(self.listed, exchange=exchange)

    def holds_mail(self, folder: Listed) -> bool:
        """Whether it is a mail folder. Exchange also lists its calendars, contacts and tasks."""
        return not any(_is_within(top, folder.name) for top in self._groupware)

    def role_of(self, wire: bytes) -> str:
        return next((role for role, folder in self.roles.items() if folder.wire == wire), "")

    def find(self, name: str) -> Listed | None:
        """The folder that a caller means by `name`, or None.

        It tries the exact name, then the role, then the one name that differs only in case or in what does not show.
        """
        if exact := next((folder for folder in self.selectable if folder.name == name), None):
            return exact
        loose = _loosely(name)
        if loose in ROLES and loose in self.roles:
            return self.roles[loose]
        alike = [folder for folder in self.selectable if _loosely(folder.name) == loose]
        if not alike and all(folder.name.startswith("INBOX.") for folder in self.listed[1:]):
            nested = f"inbox.{loose.replace('/', '.')}"  # as `full_name` would create it
            alike = [folder for folder in self.selectable if _loosely(folder.name) == nested]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> Listed:
        if found := self.find(name):
            return found
        wanted = _loosely(name)[:60]
        names = {_loosely(folder.name)[-60:]: folder.name for folder in self.selectable[:_MAX_COMPARED]}
        near = [key for key in names if wanted in key] or difflib.get_close_matches(wanted, names, 5, 0.5) or names
        nearest = [names[key] for key in list(near)[:5]]
        if same_role := self.roles.get(role_by_name(wanted)):
            nearest = [same_role.name]
        raise GatewayError(
            Code.FOLDER_NOT_FOUND,
            "There is no such folder. Use one of the nearest names, below, or call list_folders.",
            quoted="\n".join(nearest),
            redact=False,
        )

    def is_under(self, role: str, name: str) -> bool:
        """Whether `name` is the folder with this role, or lies inside it."""
        return role in self.roles and _is_within(self.roles[role], name)

    def is_emptied(self, name: str) -> bool:
        """Whether servers erase what lies in this folder after a while."""
        return self.is_under("trash", name) or self.is_under("junk", name)

    def is_outbox(self, name: str) -> bool:
        """Whether a server or a mail program may send what lies in it. Projects/Outbox is somebody's own folder."""
        return is_outbox_name(_loosely(name).removeprefix("inbox.").removeprefix("inbox/"))

    def shared_sent(self, owner: Address) -> Listed | None:
        """The Sent folder of a shared mailbox, such as `shared/support@example.org/Sent` or `user.support.Sent`."""
        for folder in self.selectable:
            separator = folder.delimiter or "\0"
            parent, _, leaf = folder.name.casefold().rpartition(separator)
            root, _, name = parent.removesuffix(f"{separator}inbox").partition(separator)
            spellings = (owner.key, fold(owner.local)) if root in _SHARED_ROOTS else (owner.key,)
            is_theirs = (name or root).replace("^", ".") in spellings  # Cyrus writes a dot in a name as ^
            if is_theirs and root != "inbox" and ("\\SENT" in folder.attributes or role_by_name(leaf) == "sent"):
                return folder
        return None

    def children_of(self, parent: Listed) -> list[Listed]:
        prefix = parent.name + parent.delimiter
        return [folder for folder in self.listed if parent.delimiter and folder.name.startswith(prefix)]

    async def full_name(self, session: Session, name: str) -> str:
        """The name that a new folder must have: Courier and Cyrus keep everything under `INBOX.`."""
        delimiter = self.listed[0].delimiter if self.listed else ""
        prefix = await listing.personal_prefix(session)
        if prefix is None:
            others = [folder.name for folder in self.listed if folder.wire != b"INBOX"]
            nested = others and delimiter == "." and all(other.startswith("INBOX.") for other in others)
            prefix = "INBOX." if nested else ""
        if delimiter:
            name = name.replace("/", delimiter)
        return name if name.upper().startswith(prefix.upper()) else prefix + name


def list_folders(session: Session, *, counts: bool = False) -> Pending[Folders]:
    """Ask for the mailbox's folders. The result may be awaited more than once."""
    answer = listing.list_all(session, counts=counts)
    folders: Folders | None = None

    async def read() -> Folders:
        nonlocal folders
        if folders is None:
            listed = await answer
            size = sum(len(folder.wire) for folder in listed)
            labels, exchange = GMAIL in session.capabilities, session.greets_as("Exchange")
            folders = await paced(size, Folders, listed, labels=labels, exchange=exchange)
        return folders

    return Pending(read)


async def ensure_role(session: Session, folders: Folders, role: str) -> Listed:
    """The folder with this role, created if there is none."""
    if role not in folders.roles:
        name = await folders.full_name(session, role.title())
        try:
            await changes.create(session, encode_folder(name))
        except GatewayError:
            if role not in (folders := await list_folders(session)).roles:  # unless another call just made it
                raise
        else:
            folders.roles[role] = Listed(encode_folder(name), name, "", frozenset())
    return folders.roles[role]


def _is_within(top: Listed, name: str) -> bool:
    return name == top.name or name.startswith(top.name + (top.delimiter or "\0"))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", clean(name)).strip().casefold()
