"""Which folders a search covers, and what the provider leaves out of it."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

from gateway.accounts.providers import provider_at
from gateway.imap.listing import Listed
from gateway.mailbox.folders import GMAIL, Folders
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened
from gateway.mailbox.search.query import Label, Query


@dataclass(slots=True)
class Searched:
    folders: list[Opened]
    single: Opened | None  # None for a search of every folder
    skipped: list[str] = field(default_factory=list)


def everywhere(folders: Folders, also_in: Collection[bytes] = ()) -> list[Listed]:
    """All mail folders but Trash and Junk, unless `also_in` names those. On Gmail, All Mail stands for the others."""
    all_mail = folders.roles.get("all") if folders.labels else None
    return [
        folder
        for folder in folders.selectable
        if folders.holds_mail(folder)
        and (folder.wire in also_in if is_discarded(folders, folder) else all_mail in (None, folder))
    ]


def anywhere(folders: Folders) -> list[Listed]:
    """The same with Trash and Junk."""
    return everywhere(folders, {folder.wire for folder in folders.selectable})


def is_discarded(folders: Folders, folder: Listed) -> bool:
    return bool(folder.attributes & {"\\TRASH", "\\JUNK"}) or folders.is_emptied(folder.name)


def rank(folders: Folders, folder: Listed) -> int:
    """Of a message's copies, that of the highest rank is shown. Views such as All Mail refuse moves, and come last."""
    if folder.wire == b"INBOX":
        return 2**32 - 1
    tier = 0 if folder.attributes & {"\\ALL", "\\FLAGGED"} else 1 if is_discarded(folders, folder) else 2
    return tier << 30 | zlib.crc32(folder.wire) >> 2


async def provider_limits(mailbox: Mailbox, query: Query, searched: Searched, found_any: bool) -> list[str]:
    """What the provider is known to leave out of a search without saying so."""
    notes = []
    provider = provider_at(mailbox.server.host)
    shown = provider.visible_messages if provider else None
    if shown and any(folder.exists >= shown for folder in searched.folders):
        notes.append(f"This provider shows only the newest {shown} messages of a folder; older ones were not searched.")
    if query.texts and not found_any and GMAIL in (await mailbox.imap()).capabilities:
        notes.append("This server matches whole words only, so parts of words were not searched.")
    labels = [term.name for term in query.terms if isinstance(term, Label)]
    if labels and not found_any and not (folders := await mailbox.folders()).labels and any(map(folders.find, labels)):
        notes.append("On this server label: is a keyword. For the folder of that name, use in:.")
    return notes
