"""FETCH. Only peeking forms are offered, so fetching never marks a message read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.content.pacing import paced
from gateway.imap.encode import MONTHS, decode_folder, uid_sets
from gateway.imap.responses import Response, Value, number, pairs, words
from gateway.imap.session import Pending, Reply, Session

LABELS = "X-GM-LABELS"  # the item, on a server with Gmail's extensions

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
        """In upper case."""
        return words(self.items.get("FLAGS"))

    @property
    def labels(self) -> list[str]:
        r"""Gmail's labels, other than the open folder's own. Those of the system start with a backslash: `\Inbox`."""
        names = self.items.get(LABELS)
        return (
            [decode_folder(name or b"NIL") for name in names if not isinstance(name, list)]
            if isinstance(names, list)
            else []
        )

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
        day, month, year, time, zone = parts.groups()
        try:
            return datetime.fromisoformat(f"{year}-{MONTHS.index(month.title()) + 1:02}-{day:0>2}T{time}{zone}")
        except ValueError:
            return None

    def section(self, name: str, start: int = 0) -> bytes | None:
        """The bytes asked for with `peek(name, start, ...)`. Any list of header fields is "HEADER.FIELDS"."""
        for item, value in self.items.items():
            if (match := _SECTION.match(item)) and match[1] == name and int(match[2] or 0) == start:
                return value if isinstance(value, bytes) else b""
        return None


def peek(section: str, start: int = 0, length: int | None = None) -> str:
    return f"BODY.PEEK[{section}]" + (f"<{start}.{length}>" if length else "")


def header_fields(*names: str) -> str:
    """The section for these header fields, to give to `peek`."""
    return f"HEADER.FIELDS ({' '.join(names).upper()})"


def fetch(session: Session, uids: Collection[int], *items: str) -> Pending[dict[int, Row]]:
    """Rows by UID. A message that is not there has none."""
    answers = [session.send("UID FETCH", part, ["UID", *items], collect=("FETCH",)) for part in uid_sets(uids)]

    async def read() -> dict[int, Row]:
        wanted = set(uids)
        return {row.uid: row for row in await _rows(answers, items) if row.uid in wanted}

    return Pending(read)


def fetch_positions(session: Session, first: int, last: int, *items: str) -> Pending[dict[int, Row]]:
    """Rows by UID, for a range of sequence numbers."""
    answer = session.send("FETCH", f"{first}:{last}", ["UID", *items], collect=("FETCH",))

    async def read() -> dict[int, Row]:
        return {row.uid: row for row in await _rows([answer], items) if first <= row.sequence <= last}

    return Pending(read)


async def _rows(answers: Sequence[Pending[Reply]], items: Sequence[str]) -> list[Row]:
    rows: dict[int, Row] = {}
    for answer in answers:
        reply = await answer
        # NO with rows means that some messages were erased meanwhile, or are damaged: the others still count.
        some_erased = reply.status.code[0] == "EXPUNGEISSUED"
        if reply.throttled or not (reply.data or some_erased):
            reply.require("fetch the mail")
        for response in reply.data:
            found = await paced(len(response.text), _items, response)
            if some_erased and _is_placeholder(found):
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
    return [row for row in rows.values() if not asked_for_more or row.items.keys() - _UNSOLICITED]


def _items(response: Response) -> dict[str, Value]:
    return pairs(response.values[0]) if response.values else {}


def _is_placeholder(items: dict[str, Value]) -> bool:
    """For a message that has just been erased, Dovecot makes up an empty one."""
    return items.get("RFC822.SIZE") == b"0" or any(_SECTION.match(name) and items[name] is None for name in items)


def _latest(rows: dict[int, Row], sequence: int) -> Row | None:
    row = next(reversed(rows.values()), None)
    return row if row and row.sequence == sequence else None
