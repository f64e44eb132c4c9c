"""FETCH. Only peeking forms are offered, so fetching never marks a message read.

A server may stop early: at its limit (RFC 9738), or at a damaged message, as Yahoo does. What came is kept, and the
rest is asked for in ever smaller groups. What the server will not give even alone is noted in `Session.refused`.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.content.dates import from_fields
from gateway.content.pacing import paced
from gateway.imap.encode import decode_folder
from gateway.imap.habits import Habit
from gateway.imap.reply import Reply
from gateway.imap.responses import Response, Value, expand_set, number, pairs, words
from gateway.imap.search import search
from gateway.imap.session import Pending, Selection, Session

LABELS = "X-GM-LABELS"  # the item, on a server with Gmail's extensions

_MAX_ROUNDS, _GROUPS, _MAX_COMMANDS = 7, 8, 200  # of asking for the rest
_UNSOLICITED = frozenset({"UID", "FLAGS", "MODSEQ", LABELS})
_DATE_TIME = re.compile(r" ?(\d\d?)-(\w{3})-(\d{4}) (\d\d:\d\d:\d\d) ([+-]\d{4})")
_SECTION = re.compile(r"BODY\[([^ \]]*)[^\]]*\](?:<(\d{1,19})>)?")


@dataclass(slots=True)
class Row:
    """What the server said of one message, by item name."""

    sequence: int
    uid: int
    items: dict[str, Value]
    length: int  # of what the server sent, in bytes

    @property
    def flags(self) -> frozenset[str]:
        """The flags, in upper case."""
        return words(self.items.get("FLAGS"))

    @property
    def keywords(self) -> list[str]:
        """The flags that do not start with a backslash, as the server spells them."""
        return [name.decode(errors="replace") for name in self._names("FLAGS") if not name.startswith(b"\\")]

    @property
    def labels(self) -> list[str]:
        r"""Gmail's labels, other than the open folder's own. Those of the system start with a backslash: `\Inbox`."""
        return [decode_folder(name) for name in self._names(LABELS)]

    @property
    def size(self) -> int:
        return number(self.items.get("RFC822.SIZE"))

    @property
    def structure(self) -> Value:
        return self.items.get("BODYSTRUCTURE")

    @property
    def arrived(self) -> datetime | None:
        text = self.items.get("INTERNALDATE")
        if not (isinstance(text, bytes) and (parts := _DATE_TIME.fullmatch(text.decode("latin-1")))):
            return None
        return from_fields(*parts.groups())

    def section(self, name: str, start: int = 0) -> bytes | None:
        """The bytes asked for with `peek(name, start, ...)`. Any list of header fields is "HEADER.FIELDS"."""
        for item, value in self.items.items():
            if "[" in item and (match := _SECTION.match(item)) and match[1] == name and int(match[2] or 0) == start:
                return value if isinstance(value, bytes) else b""
        return None

    def _names(self, item: str) -> list[bytes]:
        names = self.items.get(item)
        return [name or b"NIL" for name in names if not isinstance(name, list)] if isinstance(names, list) else []


def peek(section: str, start: int = 0, length: int | None = None) -> str:
    return f"BODY.PEEK[{section}]" + (f"<{start}.{length}>" if length else "")


def header_fields(*names: str) -> str:
    """The section for these header fields, to give to `peek`."""
    return f"HEADER.FIELDS ({' '.join(names).upper()})"


def fetch(
    session: Session, uids: Collection[int], *items: str, back_in: Selection | None = None
) -> Pending[dict[int, Row]]:
    """Rows by UID. A message that is not there, or that the server will not give, has none."""
    selection, asked = back_in or session.selection, ["UID", *items]

    def ask(groups: Sequence[Collection[int]], back_in: Selection | None) -> tuple[list[str], Pending[list[Reply]]]:
        sets = [part for group in groups for part in session.uid_sets(group, asked)]
        return sets, session.send_each(
            "UID FETCH", [(part, asked) for part in sets], collect=("FETCH",), back_in=back_in
        )

    first = ask([uids], back_in)

    async def read() -> dict[int, Row]:
        rows: dict[int, Row] = {}
        wanted, refused, (sets, answer) = set(uids), set(), first
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            replies = await answer
            rows |= {row.uid: row for row in await _rows(replies, items) if row.uid in wanted}
            groups: list[list[int]] = []
            for part, reply in zip(sets, replies, strict=True):
                stopped = _stopped_early(session, reply, got_rows=bool(rows))
                named = expand_set(part.encode(), len(wanted)) if stopped else []
                rest = [uid for uid in named if uid not in rows]
                if len(named) > 1 and rounds_left and len(groups) < _MAX_COMMANDS:
                    groups += _split(rest)
                elif reply.reason != "EXPUNGEISSUED":
                    refused.update(rest)
            if not groups:
                break
            sets, answer = ask(groups, selection)
        if refused and selection:
            session.refused[selection.folder] |= refused
        return rows

    return Pending(read)


def fetch_positions(session: Session, first: int, last: int, *items: str) -> Pending[dict[int, Row]]:
    """Rows by UID, for a range of sequence numbers."""
    selection = session.selection
    answer = session.send("FETCH", f"{first}:{last}", ["UID", *items], collect=("FETCH",))

    async def read() -> dict[int, Row]:
        reply = await answer
        rows = {row.uid: row for row in await _rows([reply], items) if first <= row.sequence <= last}
        if _stopped_early(session, reply, got_rows=bool(rows)) and len(rows) <= last - first:
            uids = await search(session, [f"{first}:{last}"], back_in=selection)
            rest = set(uids[first - last - 1 :]) - rows.keys()
            rows |= await fetch(session, rest, *items, back_in=selection)
        return rows

    return Pending(read)


def fetch_sample(session: Session, positions: Collection[int], *items: str) -> Pending[dict[int, Row]]:
    """Rows by UID, for scattered sequence numbers. What the server leaves out is not asked for again."""
    asked = ["UID", *items]
    commands = [(part, asked) for part in session.uid_sets(positions, asked)]
    answer = session.send_each("FETCH", commands, collect=("FETCH",))

    async def read() -> dict[int, Row]:
        wanted = set(positions)
        return {row.uid: row for row in await _rows(await answer, items) if row.sequence in wanted}

    return Pending(read)


def _stopped_early(session: Session, reply: Reply, *, got_rows: bool) -> bool:
    """Whether messages that the reply left out may still be there. Raises where asking on is of no use."""
    if limit := reply.message_limit:
        session.message_limit = limit[0]
    elif reply.ok or reply.status.code[0] == "EXPUNGEISSUED":  # that code promises all the others
        return False
    elif reply.reason != "EXPUNGEISSUED":
        hopeless = reply.status.kind == "BAD" or reply.reason or (reply.throttled and not reply.server_fault)
        if reply.rate_limited or (hopeless and not got_rows):
            reply.require("fetch the mail")
    session.habits.add(Habit.STOPS_FETCHING)
    return True


def _split(uids: list[int]) -> list[list[int]]:
    """Group UIDs to ask for again. The first goes alone, as the likeliest to have stopped the server."""
    size = len(uids) // _GROUPS + 1
    return [uids[:1], *(uids[start : start + size] for start in range(1, len(uids), size))] if uids else []


async def _rows(replies: list[Reply], items: Sequence[str]) -> list[Row]:
    rows: dict[int, Row] = {}
    failed = any(not reply.ok or reply.status.code[0] == "EXPUNGEISSUED" for reply in replies)
    for response in replies[0].data if replies else ():
        found = await paced(len(response.text), _items, response)
        if failed and _is_placeholder(found):
            continue
        # A server may split one message's items over several responses, and name the UID in only one.
        row = Row(
            response.number, number(found.get("UID")), found, len(response.text) + sum(map(len, response.literals))
        )
        if earlier := rows.get(row.uid) if row.uid else _latest(rows, response.number):
            earlier.items.update(found)
            earlier.length += row.length
        elif row.uid:
            rows[row.uid] = row
    # Another client's flag change arrives as a row too, with nothing else in it.
    asked_for_more = not _UNSOLICITED.issuperset(items)
    return [row for row in rows.values() if not asked_for_more or not _UNSOLICITED.issuperset(row.items)]


def _items(response: Response) -> dict[str, Value]:
    return pairs(response.values[0]) if response.values else {}


def _is_placeholder(items: dict[str, Value]) -> bool:
    """Whether a row is the empty one that Dovecot makes up for a message that has just been erased."""
    return items.get("RFC822.SIZE") == b"0" or any(_SECTION.match(name) and items[name] is None for name in items)


def _latest(rows: dict[int, Row], sequence: int) -> Row | None:
    row = next(reversed(rows.values()), None)
    return row if row and row.sequence == sequence else None
