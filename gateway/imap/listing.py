"""LIST, STATUS and NAMESPACE."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gateway.content.pacing import pace
from gateway.imap.encode import Argument, decode_folder
from gateway.imap.responses import Response, Value, number, pairs, words
from gateway.imap.session import Pending, Session

_COUNTED = ("MESSAGES", "UNSEEN")


class Counts(NamedTuple):
    messages: int
    unseen: int


@dataclass(frozen=True, slots=True)
class Listed:
    wire: bytes  # the name as the server spells it
    name: str
    delimiter: str
    attributes: frozenset[str]  # in upper case
    counts: Counts | None = None

    @property
    def selectable(self) -> bool:
        return not self.attributes & {"\\NOSELECT", "\\NONEXISTENT"}


def list_all(session: Session, *, counts: bool = False) -> Pending[list[Listed]]:
    """Every folder. `counts` come along only where the server has LIST-STATUS."""
    returns: list[Argument] = []
    if {"SPECIAL-USE", "LIST-EXTENDED"} <= session.capabilities:
        returns.append("SPECIAL-USE")
    if counts and "LIST-STATUS" in session.capabilities:
        returns += ["STATUS", _COUNTED]
    options: list[Argument] = ["RETURN", returns] if returns else []
    answer = session.send("LIST", b"", b"*", *options, collect=("LIST", "STATUS") if counts else ("LIST",))

    async def read() -> list[Listed]:
        data = (await answer).require("list the folders").data
        counted = await _counts(data)
        folders = {}
        for response in data:
            await pace()
            if response.kind == "LIST" and len(response.values) >= 3 and (wire := _name(response.values[2])):
                attributes, delimiter = words(response.values[0]), _text(response.values[1])
                folders[wire] = Listed(wire, decode_folder(wire), delimiter, attributes, counted.get(wire))
        return list(folders.values())

    return Pending(read)


def status(session: Session, folders: Iterable[bytes]) -> Pending[dict[bytes, Counts]]:
    """Counts by folder. One that the server refuses to count is left out, unless it throttles them all."""
    answers = [session.send("STATUS", folder, _COUNTED, collect=("STATUS",)) for folder in folders]

    async def read() -> dict[bytes, Counts]:
        replies = [await answer for answer in answers]
        if replies and all(reply.rate_limited for reply in replies):
            replies[0].require("count the mail")
        return await _counts([response for reply in replies for response in reply.data])

    return Pending(read)


async def personal_prefix(session: Session) -> str | None:
    """What new folders' names must start with, such as `INBOX.`; None if the server does not say."""
    if "NAMESPACE" in session.capabilities:
        for response in (await session.send("NAMESPACE", collect=("NAMESPACE",))).data:
            match response.values:
                case [[[bytes(prefix), *_], *_], *_]:
                    return decode_folder(prefix)
    return None


async def _counts(responses: list[Response]) -> dict[bytes, Counts]:
    counts = {}
    for response in responses:
        await pace()
        if response.kind == "STATUS" and len(response.values) >= 2:
            items = pairs(response.values[1])
            counts[_name(response.values[0])] = Counts(*(number(items.get(name)) for name in _COUNTED))
    return counts


def _name(value: Value) -> bytes:
    if value is None:  # a folder called NIL needs no quotes
        return b"NIL"
    if isinstance(value, list):
        return b""
    return b"INBOX" if value.upper() == b"INBOX" else value


def _text(value: Value) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else ""
