"""A message that a search looks at, and what has been fetched of it so far."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from typing import Generic, NamedTuple, TypeVar

from gateway.content.headers import Headers
from gateway.content.pacing import paced
from gateway.imap.bodystructure import to_part
from gateway.imap.fetch import LABELS, Row, header_fields, peek
from gateway.imap.session import Session
from gateway.mailbox.folders import GMAIL
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.reading.message import Message, parse_undescribed

STRUCTURE = "BODYSTRUCTURE"
IDENTITY_HEADERS = ("Date", "From", "Subject", "Message-ID")
ROW_BYTES = 1500  # of memory, for a usual row
_MAX_HEADER_BYTES = 32 * 1024


T = TypeVar("T")


class _Once(Generic[T]):
    """`cached_property` without the lock that it takes in Python 3.11, which costs more than most of these values."""

    def __init__(self, compute: Callable[["Hit"], T]) -> None:
        self._compute = compute

    def __get__(self, hit: "Hit", _: object) -> T:
        value = hit.__dict__[self._compute.__name__] = self._compute(hit)
        return value


class Place(NamedTuple):
    """A message's place in the order of a search. The greatest comes first."""

    seconds: int
    folder_rank: int
    uid: int


BEFORE_ALL = Place(2**62, 0, 0)


class AttachmentMatch(NamedTuple):
    attachment: int
    name: str
    where: str
    snippet: str


@dataclass(eq=False)
class Hit:
    folder: Opened
    row: Row
    rank: int = 0
    """Of copies of one message, the one in the folder of the highest rank is shown."""
    message: Message | None = None
    """With its structure, once `with_structures` has set it."""
    uuencoded: Sequence[str] = ()
    """The names of the files in its text, once a query about files has looked for them."""
    snippet: str = ""
    scattered: bool = False
    """It has the query's bare words only far apart."""
    lacks: Sequence[str] = ()
    """The words that one of the closest messages does not have."""
    matches: list[AttachmentMatch] = field(default_factory=list)
    match_count: int = 0

    @property
    def uid(self) -> int:
        return self.row.uid

    @property
    def name(self) -> str:
        """How `skipped` names it."""
        return f"{self.folder.name[:60]} uid {self.uid}"

    @property
    def loaded(self) -> Message:
        assert self.message
        return self.message

    @_Once
    def headers(self) -> Headers:
        return Headers(self.row.section("HEADER.FIELDS") or b"")

    @_Once
    def written(self) -> datetime | None:
        return self.headers.date()

    @_Once
    def arrived(self) -> datetime | None:
        return self.row.arrived

    @_Once
    def written_seconds(self) -> int:
        """What SORT goes by: the Date field, in UTC if it names no zone, else the arrival."""
        if self.written:
            return int(self.written.timestamp())
        with suppress(ValueError, OverflowError, IndexError):
            if parts := parsedate_tz(self.headers.raw("date")[:100].decode("latin-1")):
                return max(0, min(mktime_tz((*parts[:9], 0)), 2**40))
        return int(self.arrived.timestamp()) if self.arrived else 0

    @_Once
    def seconds(self) -> int:
        """The message's date: its Date field, or its arrival if that is earlier."""
        return min(self.written_seconds, int(self.arrived.timestamp())) if self.arrived else self.written_seconds

    @_Once
    def place(self) -> Place:
        return Place(self.seconds, self.rank, self.uid)

    @property
    def is_draft(self) -> bool:
        """For a draft outside Drafts, as in Trash or All Mail. On Gmail the row needs its labels."""
        return "\\DRAFT" in self.row.flags or "\\Draft" in self.row.labels

    @property
    def identity(self) -> bytes:
        """Equal for copies of one message; empty if unknown. By Message-ID alone, one mail could hide another."""
        fields = [self.headers.raw(name) for name in IDENTITY_HEADERS]
        return b"\n".join(fields) if fields[-1] else b""


class Copies:
    """Tells a message from its copies in other folders."""

    def __init__(self) -> None:
        self._first_seen_in: dict[bytes, bytes] = {}

    def is_first(self, hit: Hit) -> bool:
        identity = hit.identity
        return not identity or self._first_seen_in.setdefault(identity, hit.folder.wire) == hit.folder.wire


def flag_items(session: Session) -> tuple[str, ...]:
    """The FETCH items for flags, and for labels where the server has them."""
    return ("FLAGS", LABELS) if GMAIL in session.capabilities else ("FLAGS",)


def header_item(*names: str) -> str:
    """The FETCH item for these header fields."""
    return peek(header_fields(*dict.fromkeys(name.upper() for name in names)), 0, _MAX_HEADER_BYTES)


async def with_structures(mailbox: Mailbox, hits: Sequence[Hit]) -> list[Hit]:
    """Set each hit's `message`, in at most one round trip. Returns the hits that are still there."""
    session = await mailbox.imap()
    lacking: dict[Opened, list[Hit]] = {}
    for hit in hits:
        if not hit.message and STRUCTURE not in hit.row.items:
            lacking.setdefault(hit.folder, []).append(hit)
    answers = [fetch_in(session, folder, [hit.uid for hit in group], STRUCTURE) for folder, group in lacking.items()]
    for group, answer in zip(lacking.values(), answers, strict=True):
        rows = await answer
        for hit in group:
            if row := rows.get(hit.uid):
                hit.row.items.update(row.items)
                hit.row.length += row.length
    for hit in hits:
        if not hit.message and STRUCTURE in (row := hit.row).items:
            root = await paced(row.length, to_part, row.structure)
            hit.message = Message(hit.folder, hit.uid, root, row.size, row.flags)
    await parse_undescribed(mailbox, [hit.message for hit in hits if hit.message])
    return [hit for hit in hits if hit.message]
