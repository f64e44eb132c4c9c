"""Moving, copying, flagging and erasing messages. Each change comes with the calls that reverse it.

Two destinations would do more than file a message. What lies in Drafts passes for the person's own writing, and can
be sent as it is, so only drafts go there. And some servers and mail programs send whatever lies in an Outbox.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gateway.errors import Code, GatewayError
from gateway.imap import changes
from gateway.imap.encode import uid_sets
from gateway.imap.fetch import LABELS, Row, fetch
from gateway.imap.listing import Listed
from gateway.imap.session import Pending, Session
from gateway.mailbox.folders import GMAIL, Folders, ensure_role
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, open_folder, open_with, refusal_notes
from gateway.mailbox.tidying import labels, moving
from gateway.monitoring.audit import Record

ROOM_FOR_UNDO, _ROOM_AROUND_UIDS = 40_000, 4000  # characters
_DRAFT = "\\Draft"
_MAX_NAMED = 10
_FLAG = re.compile(r"\\?[A-Za-z0-9$_.:/+#&@!-]{1,64}")


@dataclass(frozen=True, slots=True)
class Selection:
    folder: str
    uidvalidity: int
    uids: Sequence[int]
    record: Record
    """The audit record, which is told which of them were there, and where they go."""


@dataclass(slots=True)
class Outcome:
    done: list[int] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    undo: list[dict[str, Any]] = field(default_factory=list)
    warning: str = ""

    def narrow_to(self, found: Collection[int]) -> None:
        """Count as missing the messages that are not among `found`: another program may remove one meanwhile."""
        self.missing = sorted(self.missing + [uid for uid in self.done if uid not in found])
        self.done = [uid for uid in self.done if uid in found]

    def leave_out(self, uids: Collection[int], state: str) -> None:
        """Count as not done the messages that the server left alone. `state` completes "3 message(s) ..."."""
        if uids:
            self.done = [uid for uid in self.done if uid not in uids]
            named = ", ".join(map(str, sorted(uids)[:_MAX_NAMED])) + ", ..." * (len(uids) > _MAX_NAMED)
            self.warning += f"{len(uids)} message(s) {state}: uid {named}. "


async def copy(mailbox: Mailbox, selection: Selection, destination: str) -> Outcome:
    """Copy to the folder that `destination` names."""
    session = await mailbox.imap()
    listing = mailbox.ask_for_folders(session)
    source, rows, outcome = await _look(mailbox, selection, write=False)
    folders = await listing
    target = folders.require(destination)
    selection.record.destination = target.name
    _check_destination(folders, source, target, rows)
    if folders.labels and folders.is_emptied(target.name):  # Gmail keeps no copy outside Trash and Spam
        raise GatewayError(Code.INVALID_ARGUMENT, "On Gmail a copy to Trash or Spam would be a move. Use `move`.")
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
    elif role == "trash":
        target = _trash(folders)
    else:
        target = await ensure_role(session, folders, role)
    selection.record.destination = target.name
    if folders.labels and _is_relabelling(folders, source, target, role):
        add = [] if target == folders.roles.get("all") else [labels.EXPLICIT + target.name]
        remove = [] if target.wire == b"INBOX" else ["INBOX"]
        await _set_flags(session, folders, source, rows, outcome, add, remove)
        if outcome.undo or outcome.warning or not outcome.done:
            return outcome
        raise _already_there()
    if target.wire == source.wire:
        raise _already_there()
    if not outcome.done:
        return outcome
    _check_destination(folders, source, target, rows)
    if folders.is_emptied(target.name):
        await mailbox.charge("removals", len(outcome.done))
    if folders.role_of(source.wire) == "drafts":  # not every mail program flags its drafts, and the undo needs that
        await changes.store(session, _not_drafts(rows), "+", [_DRAFT])
    arrived = await _move(session, outcome, target)
    if not arrived.uids:
        if outcome.done:
            outcome.warning += "The server did not name the new UIDs. To undo, search the destination for the messages."
        return outcome
    if folders.is_outbox(source.name):
        outcome.warning += "There is no undo, as mail that is put in an Outbox may be sent."
    elif folders.labels:
        outcome.undo = _undo_with_labels(folders, source, target, rows, arrived)
    else:
        back = {"folder": target.name, "uidvalidity": arrived.uidvalidity, "uids": sorted(arrived.uids.values())}
        outcome.undo.append({"action": "move", **back, "destination": source.name})
    return outcome


async def flag(mailbox: Mailbox, selection: Selection, add: Sequence[str], remove: Sequence[str]) -> Outcome:
    """Add and remove flags and keywords. On Gmail a keyword is a label."""
    session = await mailbox.imap()
    listing = mailbox.ask_for_folders(session) if GMAIL in session.capabilities else None
    source, rows, outcome = await _look(mailbox, selection, write=True)
    await _set_flags(session, await listing if listing else None, source, rows, outcome, add, remove)
    return outcome


async def erase(mailbox: Mailbox, selection: Selection) -> Outcome:
    """Erase for good. On Gmail the messages go by way of Trash."""
    session = await mailbox.imap()
    moving.require_erase(session)
    listing = mailbox.ask_for_folders(session) if GMAIL in session.capabilities else None
    source, _, outcome = await _look(mailbox, selection, write=True)
    if not outcome.done:
        return outcome
    # Anywhere else, Gmail would only take the folder's label off.
    by_way_of_trash = listing and (await listing).role_of(source.wire) not in ("trash", "junk", "drafts")
    trash = _trash(await mailbox.folders()) if by_way_of_trash else None
    await mailbox.charge("removals", len(outcome.done))
    if not trash:
        await moving.erase(session, outcome.done)
        kept = await _fetch_flags(session, outcome.done)  # without the right to erase, Dovecot still answers OK
        outcome.leave_out(kept, "were not erased, as the server keeps them")
        return outcome
    arrived = await _move(session, outcome, trash)
    in_trash = outcome.done
    if arrived.uids:
        try:
            await open_folder(mailbox, trash.name, arrived.uidvalidity, write=True)
            await moving.erase(session, arrived.uids.values())
            kept = await _fetch_flags(session, arrived.uids.values())
        except GatewayError as error:
            raise error.reworded(f"The messages went to Trash, and may still be there. {error.message}") from None
        in_trash = [old for old, new in arrived.uids.items() if new in kept]
    outcome.leave_out(in_trash, "went to Trash, but were not erased there")
    return outcome


async def _move(session: Session, outcome: Outcome, target: Listed) -> changes.Arrived:
    """Move the messages of `outcome.done`, and narrow that to those which went."""
    arrived = await moving.move(session, outcome.done, target.wire)
    unnamed = set(outcome.done) - arrived.uids.keys()
    if not (unnamed or arrived.refusal):
        return arrived
    try:
        stayed = set(await _fetch_flags(session, outcome.done))
    except GatewayError:  # the undo for the others must not be lost
        stayed = unnamed if arrived.uids else set()
    outcome.leave_out(stayed, "were not moved")
    if stayed and arrived.refusal:
        outcome.warning += f"{arrived.refusal.message.removesuffix(' Its words follow.')} "
    if arrived.uids:
        outcome.narrow_to(arrived.uids)
    return replace(arrived, uids={old: new for old, new in arrived.uids.items() if old not in stayed})


def _trash(folders: Folders) -> Listed:
    if "trash" in folders.roles:
        return folders.roles["trash"]
    remedy = "Create one named Trash, or use move."
    if folders.labels:
        remedy = "The person can turn on Show in IMAP for it, in Gmail's settings under Labels."
    raise GatewayError(Code.FOLDER_NOT_FOUND, f"This mailbox has no Trash folder, so nothing was changed. {remedy}")


async def _set_flags(
    session: Session,
    folders: Folders | None,
    source: Opened,
    before: dict[int, Row],
    outcome: Outcome,
    add: Sequence[str],
    remove: Sequence[str],
) -> None:
    """Change flags, and with Gmail's `folders` labels too. The undo restores each message's own state."""
    as_label = {
        name: labels.label_named(folders, name) for name in (*add, *remove) if folders and labels.is_label(name)
    }
    own = labels.own_label(folders, source) if folders else ""
    if any(as_label.get(name) == own for name in remove):
        raise GatewayError(Code.INVALID_ARGUMENT, "To take mail out of the folder that you name, move it to `archive`.")
    if not all(name in as_label or _FLAG.fullmatch(name) for name in (*add, *remove)):
        raise GatewayError(
            Code.INVALID_ARGUMENT, "On this server a keyword has ASCII letters and digits, and no spaces."
        )

    def has(row: Row, name: str) -> bool:
        if name in as_label:
            return as_label[name].casefold() in map(str.casefold, [own, *row.labels])
        return name.upper() in row.flags

    will_change = {
        tuple(uid for uid in outcome.done if has(before[uid], name) != (name in add)) for name in (*add, *remove)
    }
    if sum(len(",".join(uid_sets(uids))) for uids in will_change) > ROOM_FOR_UNDO - _ROOM_AROUND_UIDS:
        message = "Nothing was changed. The undo for so many scattered messages would not fit. Do it in parts."
        raise GatewayError(Code.TOO_LARGE, message)
    signed: dict[Literal["+", "-"], Sequence[str]] = {"+": add, "-": remove}
    for sign, names in signed.items():
        if flags := [name for name in names if name not in as_label]:
            await changes.store(session, outcome.done, sign, flags)
        if spelled := [as_label[name] for name in names if name in as_label]:
            await changes.store_labels(session, outcome.done, sign, spelled)
    after = await _fetch_flags(session, outcome.done)
    outcome.narrow_to(after)
    reversals: dict[tuple[int, ...], dict[str, list[str]]] = {}
    for name in (*add, *remove):
        states = {uid: has(row, name) for uid, row in sorted(after.items())}
        if any(state != (name in add) for state in states.values()):
            outcome.warning += f"The server did not keep the change to {name}. "
        if changed := tuple(uid for uid, state in states.items() if state != has(before[uid], name)):
            reversals.setdefault(changed, {}).setdefault("remove" if name in add else "add", []).append(name)
    for uids, reversal in reversals.items():
        where = {"folder": source.name, "uidvalidity": source.uidvalidity, "uids": uids}
        outcome.undo.append({"action": "flag", **where, **reversal})


def _is_relabelling(folders: Folders, source: Opened, target: Listed, role: str) -> bool:
    """On Gmail, whether the mail is to leave the inbox rather than the folder in which it was found."""
    if folders.is_emptied(target.name) or folders.is_emptied(source.name) or source.wire == b"INBOX":
        return False
    return role == "archive" or labels.is_view(folders, source.wire)


def _undo_with_labels(
    folders: Folders, source: Opened, target: Listed, rows: dict[int, Row], arrived: changes.Arrived
) -> list[dict[str, Any]]:
    """Reverse a move on Gmail: put back the labels that Trash took, and keep the target's where a message had it."""
    steps: dict[tuple[str, str], list[int]] = {}
    for old, new in sorted(arrived.uids.items()):
        had = labels.settable(rows[old]) if old in rows else []
        if folders.is_emptied(target.name):
            home = labels.home_of(folders, source, rows[old]) if old in rows else source.name
            own = [*(("flag", labels.EXPLICIT + label) for label in had if label != home), ("move", home)]
        elif folders.is_emptied(source.name):
            own = [("move", source.name)]
        else:
            own = [("copy" if target.name in had or labels.is_view(folders, target.wire) else "move", source.name)]
        for step in own:
            steps.setdefault(step, []).append(new)
    where = {"folder": target.name, "uidvalidity": arrived.uidvalidity}
    return [
        {"action": action, **where, "uids": uids, **({"add": [name]} if action == "flag" else {"destination": name})}
        for (action, name), uids in sorted(steps.items())  # labels first, while the UIDs hold
    ]


def _already_there() -> GatewayError:
    return GatewayError(Code.INVALID_ARGUMENT, "The messages are already in that folder. Nothing was changed.")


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
        mailbox, selection.folder, selection.uidvalidity, lambda s: _fetch_flags(s, selection.uids), write=write
    )
    selection.record.touched(source.name, sorted(rows))
    warning = "".join(f"{note} " for note in refusal_notes(await mailbox.imap()))
    return source, rows, Outcome(sorted(rows), sorted(set(selection.uids) - rows.keys()), warning=warning)


def _fetch_flags(session: Session, uids: Collection[int]) -> Pending[dict[int, Row]]:
    return fetch(session, uids, "FLAGS", *([LABELS] if GMAIL in session.capabilities else []))
