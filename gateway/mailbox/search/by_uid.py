"""INBOX's order: mail arrives there, so the highest UID is the newest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.imap.encode import Argument
from gateway.imap.fetch import fetch_positions
from gateway.imap.search import search
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, open_folder, open_with
from gateway.mailbox.search.hits import Hit, Place, with_rows


@dataclass(slots=True)
class ByUid:
    folder: Opened
    total: int
    uids: list[int]  # not yet taken, ascending
    skipped: list[str] = field(default_factory=list)

    @classmethod
    async def start(
        cls, mailbox: Mailbox, criteria: Sequence[Argument], after: Place | None, uidvalidity: int | None
    ) -> "ByUid":
        if after:
            criteria = ["UID", f"1:{max(1, after.uid - 1)}", *criteria]
        folder, uids = await open_with(mailbox, "INBOX", uidvalidity, lambda session: search(session, criteria))
        return cls(folder, len(uids), [uid for uid in uids if uid < after.uid] if after else uids)

    @property
    def finished(self) -> bool:
        return not self.uids

    async def take(self, count: int) -> list[Hit]:
        taken = self.uids[-count:]
        del self.uids[-count:]
        return [Hit(self.folder, Place(0, 0, uid)) for uid in reversed(taken)]


async def newest(
    mailbox: Mailbox, count: int, items: Sequence[str], uidvalidity: int | None
) -> tuple[Opened, list[Hit]]:
    """The last messages of INBOX need no search, so this costs the same however many there are."""
    folder = await open_folder(mailbox, "INBOX", uidvalidity)
    if not folder.exists:
        return folder, []
    session = await mailbox.imap()
    rows = await fetch_positions(session, max(1, folder.exists - count + 1), folder.exists, *items)
    hits = [Hit(folder, Place(0, 0, uid), rows[uid]) for uid in sorted(rows, reverse=True)]
    return folder, await with_rows(session, hits, items)
