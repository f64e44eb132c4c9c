"""A message that the server matched, and what is known of it so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from gateway.content.headers import Headers
from gateway.content.pacing import paced
from gateway.imap.bodystructure import to_part
from gateway.imap.fetch import Row, header_fields, peek
from gateway.imap.session import Session
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.reading.message import Message

_MAX_HEADER_BYTES = 32 * 1024


class Place(NamedTuple):
    """A message's place in an order. The greatest comes first."""

    seconds: int
    folder_rank: int
    uid: int


class AttachmentMatch(NamedTuple):
    attachment: int
    name: str
    where: str
    snippet: str


@dataclass(eq=False)
class Hit:
    folder: Opened
    place: Place
    row: Row | None = None
    """With all of `row_items`, once fetched."""
    matches: list[AttachmentMatch] = field(default_factory=list)
    message: Message = field(init=False)
    """Set by `with_rows`."""

    @property
    def uid(self) -> int:
        return self.place.uid

    @cached_property
    def headers(self) -> Headers:
        assert self.row
        return headers_of(self.row)


class Order(Protocol):
    """The server's matches, newest first, from where the cursor left off."""

    @property
    def total(self) -> int: ...

    @property
    def finished(self) -> bool: ...

    @property
    def skipped(self) -> list[str]: ...

    async def take(self, count: int) -> list[Hit]: ...


def header_item(*names: str) -> str:
    return peek(header_fields(*names), 0, _MAX_HEADER_BYTES)


def headers_of(row: Row) -> Headers:
    return Headers(row.section("HEADER.FIELDS") or b"")


def seconds_of(row: Row, headers: Headers) -> list[int]:
    """The times that are known of a message: its Date header first, then its arrival."""
    return [int(moment.timestamp()) for moment in (headers.date(), row.arrived) if moment] or [0]


def identity_of(headers: Headers) -> bytes:
    """Equal for copies of one message; empty if unknown. By Message-ID alone, one mail could hide another."""
    fields = [headers.raw(name) for name in ("message-id", "date", "from", "subject")]
    return b"\n".join(fields) if fields[0] else b""


def row_items(*more_headers: str) -> tuple[str, ...]:
    headers = header_item("Date", "From", "Subject", "Message-ID", *more_headers)
    return "FLAGS", "INTERNALDATE", "RFC822.SIZE", "BODYSTRUCTURE", headers


async def with_rows(session: Session, hits: Sequence[Hit], items: Sequence[str]) -> list[Hit]:
    """The hits that are still there, each with its row, in one round trip."""
    lacking: dict[Opened, list[Hit]] = {}
    for hit in hits:
        if hit.row is None:
            lacking.setdefault(hit.folder, []).append(hit)
    answers = [fetch_in(session, folder, [hit.uid for hit in group], *items) for folder, group in lacking.items()]
    for group, answer in zip(lacking.values(), answers, strict=True):
        rows = await answer
        for hit in group:
            hit.row = rows.get(hit.uid)
    for hit in hits:
        if row := hit.row:
            root = await paced(row.length, to_part, row.structure)
            hit.message = Message(hit.folder, hit.uid, root, row.size, row.flags)
    return [hit for hit in hits if hit.row]
