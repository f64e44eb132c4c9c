"""Creating, renaming and deleting folders. INBOX, role folders and parents are never renamed or deleted.

A role may follow from a folder's name, so no new name may take one from another folder, or give one to existing mail.
"""

from gateway.errors import Code, GatewayError
from gateway.imap import changes, listing
from gateway.imap.encode import encode_folder
from gateway.imap.listing import Listed
from gateway.imap.session import Session
from gateway.mailbox.folders import Folders
from gateway.mailbox.mailbox import Mailbox

_SPECIAL = frozenset({"\\ALL", "\\ARCHIVE", "\\DRAFTS", "\\FLAGGED", "\\IMPORTANT", "\\JUNK", "\\SENT", "\\TRASH"})


async def create(mailbox: Mailbox, name: str) -> str:
    """Create a folder. Returns the new folder's full name."""
    session = await mailbox.imap()
    folders = await mailbox.folders()
    full_name = await _free_name(session, folders, name.strip(" /"))
    if _role_by_name(folders, full_name) in folders.roles:
        raise _takes_a_role()
    await changes.create(session, encode_folder(full_name))
    return full_name


async def rename(mailbox: Mailbox, name: str, new_name: str) -> tuple[str, str]:
    """Rename a folder. Returns the old and the new full name."""
    session = await mailbox.imap()
    folders = await mailbox.folders()
    folder = _ordinary(folders, name)
    full_name = await _free_name(session, folders, new_name.strip("/"))  # an undo brings back spaces too
    if folders.is_outbox(folder.name) or folders.is_outbox(full_name):
        raise GatewayError(Code.NOT_ALLOWED, "Mail in an Outbox may be sent, so no folder gains or loses that name.")
    if _role_by_name(folders, full_name):
        raise _takes_a_role()
    if folders.is_emptied(full_name) and not folders.is_emptied(folder.name):
        await mailbox.charge("removals", await _count(session, folder))
    await changes.rename(session, folder.wire, encode_folder(full_name))
    return folder.name, full_name


async def delete(mailbox: Mailbox, name: str, expected: int) -> str:
    """Delete a folder if it holds exactly `expected` messages. Returns its full name."""
    session = await mailbox.imap()
    folder = _ordinary(await mailbox.folders(), name)
    if (count := await _count(session, folder)) != expected:
        message = f"The folder's message count is {count}, not {expected}, so it was kept. Look at what is in it."
        raise GatewayError(Code.INVALID_ARGUMENT, message)
    if count:
        await mailbox.charge("removals", count)
    await changes.delete(session, folder.wire)
    return folder.name


def _ordinary(folders: Folders, name: str) -> Listed:
    folder = folders.require(name)
    if folder.wire == b"INBOX" or folders.role_of(folder.wire) or folder.attributes & _SPECIAL:
        raise GatewayError(Code.NOT_ALLOWED, "INBOX and folders with a role cannot be renamed or deleted.")
    if folders.children_of(folder):
        raise GatewayError(Code.NOT_ALLOWED, "This folder has folders inside it. Move or delete those first.")
    return folder


async def _free_name(session: Session, folders: Folders, name: str) -> str:
    if name.strip(" /") in ("", "*"):
        raise GatewayError(Code.INVALID_ARGUMENT, "A folder needs a name, and `*` alone stands for all folders.")
    full_name = await folders.full_name(session, name)
    if name.upper() == "INBOX" or any(folder.name == full_name for folder in folders.selectable):
        raise GatewayError(Code.INVALID_ARGUMENT, "A folder of that name exists. Use it, or choose another name.")
    return full_name


def _role_by_name(folders: Folders, full_name: str) -> str:
    delimiter = folders.listed[0].delimiter if folders.listed else ""
    new = Listed(encode_folder(full_name), full_name, delimiter, frozenset())
    return Folders([new, *folders.listed], labels=folders.labels).role_of(new.wire)


def _takes_a_role() -> GatewayError:
    return GatewayError(Code.NOT_ALLOWED, "That name would give the folder a role, such as Trash. Choose another.")


async def _count(session: Session, folder: Listed) -> int:
    counts = await listing.status(session, [folder.wire])
    if folder.wire not in counts:
        raise GatewayError(Code.FOLDER_NOT_FOUND, "The server would not count that folder. Call list_folders.")
    return counts[folder.wire].messages
