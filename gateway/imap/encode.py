"""The one place where values become IMAP syntax.

A `str` is our own syntax and is checked to be printable ASCII. Everything that a user or a server chose is passed as
`bytes`, which become a quoted string or a literal, and so can never end the command or start another.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Literal:
    """Bytes that must travel as a literal: a message."""

    data: bytes


Argument: TypeAlias = "str | int | bytes | Literal | Sequence[Argument]"

MAX_COMMAND = 1000  # bytes in a line: all that Yahoo takes, and what RFC 2683 advises
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_SYNTAX = re.compile(r"[ !#-z|~]+")
_QUOTABLE = re.compile(rb"[ -~]{0,1000}")
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_LITERAL_MINUS_LIMIT = 4096
_LEAST_ROOM = 100


def encode(arguments: Sequence[Argument], capabilities: set[str]) -> list[bytes]:
    """A command without its tag. Between two pieces, the sender must wait for the server's `+`."""
    pieces: list[list[bytes]] = [[]]
    _write(arguments, capabilities, pieces)
    pieces[-1].append(b"\r\n")
    return [b"".join(piece) for piece in pieces]


def _write(values: Sequence[Argument], capabilities: set[str], pieces: list[list[bytes]]) -> None:
    for position, value in enumerate(values):
        if position:
            pieces[-1].append(b" ")
        if isinstance(value, str | int):
            if not _SYNTAX.fullmatch(str(value)):
                raise ValueError("not IMAP syntax")
            pieces[-1].append(str(value).encode())
        elif isinstance(value, Literal):
            _write_literal(value.data, capabilities, pieces)
        elif not isinstance(value, bytes):
            pieces[-1].append(b"(")
            _write(value, capabilities, pieces)
            pieces[-1].append(b")")
        elif _QUOTABLE.fullmatch(value):
            pieces[-1].append(b'"%s"' % value.replace(b"\\", b"\\\\").replace(b'"', b'\\"'))
        else:
            _write_literal(value, capabilities, pieces)


def _write_literal(data: bytes, capabilities: set[str], pieces: list[list[bytes]]) -> None:
    at_once = "LITERAL+" in capabilities or ("LITERAL-" in capabilities and len(data) <= _LITERAL_MINUS_LIMIT)
    pieces[-1].append(b"{%d%s}\r\n" % (len(data), b"+" if at_once else b""))
    if not at_once:
        pieces.append([])
    pieces[-1].append(data)


def strings_in(value: Argument) -> Iterator[bytes]:
    """The text that a user or a server chose, among these arguments."""
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)


def uid_sets(uids: Iterable[int], room: int = MAX_COMMAND // 2, most: int = 0) -> list[str]:
    """UIDs as sequence sets such as `1:4,9`. Each is at most `room` bytes long, and names at most `most`, if given."""
    ordered, room = sorted(set(uids)), max(room, _LEAST_ROOM)
    most = most or len(ordered) or 1
    sets: list[str] = []
    for start in range(0, len(ordered), most):
        may_extend = False
        for _, run in groupby(enumerate(ordered[start : start + most]), lambda pair: pair[1] - pair[0]):
            first, *rest = (uid for _, uid in run)
            span = f"{first}:{rest[-1]}" if rest else str(first)
            if may_extend and len(sets[-1]) + len(span) < room:
                sets[-1] += f",{span}"
            else:
                sets.append(span)
            may_extend = True
    return sets


def encode_folder(name: str) -> bytes:
    """Modified UTF-7 (RFC 3501, 5.1.3)."""

    def shift(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return re.sub(r"[^ -~]+", shift, name.replace("&", "&-")).encode()


def decode_folder(wire: bytes) -> str:
    def unshift(run: re.Match[str]) -> str:
        try:
            return base64.b64decode(run[1] + "==", b"+,").decode("utf-16-be") or "&"
        except ValueError:
            return run[0]

    return _SHIFTED.sub(unshift, wire.decode(errors="replace"))
