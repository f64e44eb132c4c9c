"""Moving, copying, flagging and erasing messages. Each change comes with the calls that reverse it.

Two destinations would do more than file a message. What lies in Drafts passes for the person's own writing, and can
be sent as it is, so only drafts go there. And some servers and mail programs send whatever lies in an Outbox.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.errors import Code, GatewayError
from gateway.imap import changes
from gateway.imap.fetch import Row, fetch
from gateway.imap.listing import Listed
from gateway.mailbox.folders import Folders, ensure_role
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, open_with
from gateway.mailbox.tidying import moving
from gateway.monitoring.audit import Record

_DRAFT = "\\Draft"


@dataclass(frozen=True, slots=True)
class Selection:
    folder: str
    uidvalidity: int
    uids: Sequence[int]
    record: Record
    """The audit record, which is told which of them were there."""


@dataclass(slots=True)
class Outcome:
    done: list[int] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    undo: list[dict[str, Any]] = field(default_factory=list)
    warning: str = ""

    def narrow_to(self, found: Collection[int]) -> None:
        """Another program may remove a message while this call runs."""
        self.missing = sorted(self.missing + [uid for uid in self.done if uid not in found])
        self.done = [uid for uid in self.done if uid in found]


async def copy(mailbox: Mailbox, selection: Selection, destination: str) -> Outcome:
    session = await mailbox.imap()
    listing = mailbox.ask_for_folders(session)
    source, rows, outcome = await _look(mailbox, selection, write=False)
    folders = await listing
    target = folders.require(destination)
    _check_destination(folders, source, target, rows)
    await changes.transfer(session, "COPY", outcome.done, target.wire)
    return outcome


async def move(mailbox: Mailbox, selection: Selection, destination: str | None, role: str = "") -> Outcome:
    """Move to the folder that `destination` names, else to the one with `role`."""
    session = await mailbox.imap()
    moving.require_move(session)
    listing = mailbox.ask_for_folders(session)
    source, rows, outcome = await _look(mailbox, selection, write=True)
    folders = await listing
    target: Listed
    if destination:
        target = folders.require(destination)
    elif role == "trash" and role not in folders.roles:
        message = "This mailbox has no Trash folder, so nothing was changed. Create one named Trash, or use move."
        raise GatewayError(Code.FOLDER_NOT_FOUND, message)
    else:
        target = await ensure_role(session, folders, role)
    if target.wire == source.wire:
        raise GatewayError(Code.INVALID_ARGUMENT, "The messages are already in that folder. Nothing was changed.")
    if not outcome.done:
        return outcome
    _check_destination(folders, source, target, rows)
    if folders.is_emptied(target.name):
        await mailbox.charge("removals", len(outcome.done))
    if folders.role_of(source.wire) == "drafts":  # not every mail program flags its drafts, and the undo needs that
        await changes.store(session, _not_drafts(rows), "+", [_DRAFT])
    arrived = await moving.move(session, outcome.done, target.wire)
    if not arrived.uids:
        outcome.warning = "The server did not name the new UIDs. To undo, search the destination for the messages."
        return outcome
    outcome.narrow_to(arrived.uids)
    if folders.is_outbox(source.name):
        outcome.warning = "There is no undo, as mail that is put in an Outbox may be sent."
    else:
        back = {"folder": target.name, "uidvalidity": arrived.uidvalidity, "uids": sorted(arrived.uids.values())}
        outcome.undo.append({"action": "move", **back, "destination": source.name})
    return outcome


async def flag(mailbox: Mailbox, selection: Selection, add: Sequence[str], remove: Sequence[str]) -> Outcome:
    session = await mailbox.imap()
    source, before, outcome = await _look(mailbox, selection, write=True)
    signed: dict[Literal["+", "-"], Sequence[str]] = {"+": add, "-": remove}
    for sign, flags in signed.items():
        if flags:
            await changes.store(session, outcome.done, sign, flags)
    after = await fetch(session, outcome.done, "FLAGS")
    outcome.narrow_to(after)
    # The undo restores each message's own state: one that was read before stays read.
    reversals: dict[tuple[int, ...], dict[str, list[str]]] = {}
    for name in (*add, *remove):
        states = {uid: name.upper() in row.flags for uid, row in sorted(after.items())}
        if any(state != (name in add) for state in states.values()):
            outcome.warning += f"The server did not keep the change to {name}. "
        if changed := tuple(uid for uid, state in states.items() if state != (name.upper() in before[uid].flags)):
            reversals.setdefault(changed, {}).setdefault("remove" if name in add else "add", []).append(name)
    for uids, reversal in reversals.items():
        where = {"folder": source.name, "uidvalidity": source.uidvalidity, "uids": uids}
        outcome.undo.append({"action": "flag", **where, **reversal})
    return outcome


async def erase(mailbox: Mailbox, selection: Selection) -> Outcome:
    session = await mailbox.imap()
    moving.require_erase(session)
    _, _, outcome = await _look(mailbox, selection, write=True)
    if outcome.done:
        await mailbox.charge("removals", len(outcome.done))
        await moving.erase(session, outcome.done)
    return outcome


def _check_destination(folders: Folders, source: Opened, target: Listed, rows: dict[int, Row]) -> None:
    if folders.is_outbox(target.name):
        raise GatewayError(Code.NOT_ALLOWED, "Mail in an Outbox may be sent, so none is put there. Use `send`.")
    if folders.role_of(target.wire) == "drafts" and source.wire != target.wire and _not_drafts(rows):
        raise GatewayError(Code.NOT_ALLOWED, "Only drafts can be put in Drafts. Use `draft` with `forward` instead.")


def _not_drafts(rows: dict[int, Row]) -> list[int]:
    return [uid for uid, row in rows.items() if _DRAFT.upper() not in row.flags]


async def _look(mailbox: Mailbox, selection: Selection, *, write: bool) -> tuple[Opened, dict[int, Row], Outcome]:
    """Open the folder and see which of the messages are there."""
    source, rows = await open_with(
        mailbox, selection.folder, selection.uidvalidity, lambda s: fetch(s, selection.uids, "FLAGS"), write=write
    )
    selection.record.uids = sorted(rows)
    return source, rows, Outcome(done=sorted(rows), missing=sorted(set(selection.uids) - rows.keys()))
