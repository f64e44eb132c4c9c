"""Where a page ended. It names a place in the order, not a count, so arriving and vanishing mail shifts nothing."""

import base64
import struct
import zlib
from dataclasses import dataclass

from gateway.errors import Code, GatewayError
from gateway.mailbox.search.hits import Place

_FIELDS = struct.Struct(">qIIIi?")


@dataclass(frozen=True, slots=True)
class Cursor:
    place: Place
    uidvalidity: int
    total: int | None  # as counted for the first page
    local_terms: bool  # the gateway, not the server, matches the non-ASCII terms

    def encode(self, search: str) -> str:
        """`search` identifies the mailbox and the query, which the cursor then belongs to."""
        total = -1 if self.total is None else self.total
        packed = _FIELDS.pack(*self.place, self.uidvalidity, total, self.local_terms)
        return base64.urlsafe_b64encode(packed + _checksum(packed, search)).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str, search: str) -> "Cursor":
        try:
            data = base64.urlsafe_b64decode(text.strip() + "==")
        except ValueError:
            data = b""
        packed, checksum = data[: _FIELDS.size], data[_FIELDS.size :]
        if checksum != _checksum(packed, search):
            raise GatewayError(
                Code.INVALID_ARGUMENT,
                "This cursor is not from this search. Pass next_cursor unchanged, with the same folder and filters, "
                "or leave it out to start again.",
            )
        seconds, rank, uid, uidvalidity, total, local_terms = _FIELDS.unpack(packed)
        return cls(Place(seconds, rank, uid), uidvalidity, None if total < 0 else total, local_terms)


def _checksum(packed: bytes, search: str) -> bytes:
    return zlib.crc32(packed + search.encode()).to_bytes(4)
