"""Where a page ended. It names a place in the order, not a count, so arriving and vanishing mail shifts nothing."""

import base64
import struct
import zlib
from dataclasses import dataclass

from gateway.errors import Code, GatewayError
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.hits import Place

_FIELDS = struct.Struct(">qIIIiqB")


@dataclass(frozen=True, slots=True)
class Cursor:
    """All but `place` are the first page's."""

    place: Place
    uidvalidity: int
    total: int | None
    last_uid: int | None
    narrowing: Narrowing

    def encode(self, search: str) -> str:
        """`search` identifies the mailbox and the query, which the cursor then belongs to."""
        numbers = (-1 if number is None else number for number in (self.total, self.last_uid))
        packed = _FIELDS.pack(*self.place, self.uidvalidity, *numbers, self.narrowing)
        return base64.urlsafe_b64encode(packed + _checksum(packed, search)).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str, search: str) -> "Cursor":
        try:
            data = base64.urlsafe_b64decode(text.strip() + "==")
        except ValueError:
            data = b""
        packed, checksum = data[: _FIELDS.size], data[_FIELDS.size :]
        if checksum != _checksum(packed, search) or packed[-1] > max(Narrowing):
            raise GatewayError(
                Code.INVALID_ARGUMENT,
                "This cursor is not from this search. Pass next_cursor unchanged, with the same folder and filters, "
                "or leave it out to start again.",
            )
        seconds, rank, uid, uidvalidity, *numbers, narrowing = _FIELDS.unpack(packed)
        total, last_uid = (None if number < 0 else number for number in numbers)
        return cls(Place(seconds, rank, uid), uidvalidity, total, last_uid, Narrowing(narrowing))


def _checksum(packed: bytes, search: str) -> bytes:
    return zlib.crc32(packed + search.encode(errors="replace")).to_bytes(4)
