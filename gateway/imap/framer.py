"""Cuts a byte stream into responses, within bounds. No I/O.

A sender decides how long a BODYSTRUCTURE is, and one mail must not fail every search of its folder. So a response with
an overlong one ends early, the rest of the structure is dropped as it arrives, and the sections that follow it come
as a second FETCH response.
"""

import re
from collections.abc import Iterator

from gateway.imap.responses import Response

MAX_LINE = 8 * 1024 * 1024  # a SEARCH reply for a million messages fits
MAX_STRUCTURE = 256 * 1024
_DROPPED_PER_BYTE_SPENT = 20  # what is dropped takes no memory, but must still end
_LINE_END = 1000  # holds any section's name and size
_STRUCTURE = b"BODYSTRUCTURE ("
_LINE_COST = 200  # a response takes memory however short it is
_HEAD = re.compile(rb"([^ ]++) (?:(\d{1,19}) )?([A-Za-z][\w-]*+) ?")
_LITERAL = re.compile(rb"\{(\d{1,19})\}\Z")
_SECTION = re.compile(rb"BODY\[[^\[\]]*+\](?:<\d++>)? \{\d{1,19}\}\Z")
_FREE_TEXT = frozenset({"OK", "NO", "BAD", "BYE", "PREAUTH"})  # these may end in `{5}` and mean nothing by it


class NotImap(Exception):
    pass


class LineTooLong(Exception):
    pass


class OverBudget(Exception):
    pass


class Framer:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._buffer = bytearray()
        self._scanned = 0  # no line ends before this offset
        self._tag = ""
        self._response: Response | None = None  # one that a literal interrupted
        self._lines: list[bytes] = []
        self._length = 0
        self._literal_size: int | None = None
        self._has_structure = False
        self._dropping: int | None = None  # the number of the message whose structure is too long

    @property
    def empty(self) -> bool:
        return not self._buffer and self._response is None and self._dropping is None

    def feed(self, data: bytes) -> Iterator[tuple[str, Response]]:
        """Yield each finished response with its tag: `*`, `+` or a command's."""
        self._buffer += data
        while self._drop_structure() and (line := self._next_line()) is not None:
            if self._response is None:
                if not line:
                    continue
                self._tag, self._response, line = _start(line)
            self._lines.append(line)
            self._has_structure = self._has_structure or _STRUCTURE in line
            if self._dropping is None and self._tag == "*" and self._response.kind not in _FREE_TEXT:
                self._literal_size = _literal_size(line)
            if self._literal_size is not None and self._has_structure and not _SECTION.search(line[-_LINE_END:]):
                self._length += self._literal_size
            if self._dropping is not None or (self._has_structure and self._length > MAX_STRUCTURE):
                self._dropping = self._response.number
            elif self._literal_size is not None:
                self._spend(self._literal_size)
                continue
            response, self._response = self._response, None
            response.text, self._lines, self._length = b"\n".join(self._lines), [], 0
            self._has_structure = False
            yield self._tag, response

    def _next_line(self) -> bytes | None:
        buffer = self._buffer
        if self._response is not None and self._literal_size is not None:
            if len(buffer) < self._literal_size:
                return None
            self._response.literals.append(bytes(memoryview(buffer)[: self._literal_size]))
            del buffer[: self._literal_size]
            self._literal_size = None
        end = buffer.find(b"\n", self._scanned)
        length = self._length + (len(buffer) if end < 0 else end)
        if length > MAX_STRUCTURE:
            start = bytes(buffer[: max(0, MAX_STRUCTURE - self._length)])
            if self._has_structure or _STRUCTURE in start:
                # The line stays in the buffer, since its end says whether a literal follows.
                self._dropping, self._scanned = 0, 0
                self._spend(len(start))
                return start
        if length > MAX_LINE:
            raise LineTooLong
        if end < 0:
            self._scanned = len(buffer)
            return None
        line = bytes(buffer[:end]).removesuffix(b"\r")
        del buffer[: end + 1]
        self._scanned = 0
        self._length += end
        self._spend(end + _LINE_COST)
        return line

    def _drop_structure(self) -> bool:
        """Discard what has arrived of an overlong BODYSTRUCTURE. Returns whether none of it is still to come."""
        buffer = self._buffer
        while self._dropping is not None:
            if self._literal_size:
                self._literal_size -= self._drop(min(self._literal_size, len(buffer)))
            end = buffer.find(b"\n")
            if end < 0:
                self._drop(max(0, len(buffer) - _LINE_END))
                return False
            line = bytes(buffer[max(0, end - _LINE_END) : end]).removesuffix(b"\r")
            self._drop(end + 1)
            if section := _SECTION.search(line):
                buffer[:0] = b"* %d FETCH (%s\n" % (self._dropping, section[0])
            self._literal_size = None if section else _literal_size(line)
            if self._literal_size is None:
                self._dropping = None
        return True

    def _drop(self, size: int) -> int:
        del self._buffer[:size]
        self._spend(1 + size // _DROPPED_PER_BYTE_SPENT)
        return size

    def _spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise OverBudget


def _literal_size(line: bytes) -> int | None:
    size = _LITERAL.search(line[-21:]) if line.endswith(b"}") else None
    return int(size[1]) if size else None


def _start(line: bytes) -> tuple[str, Response, bytes]:
    if line.startswith(b"+"):
        return "+", Response("", b""), line[2:]
    if line.startswith(b"[COPYUID "):  # Exchange 2013 leaves out the "* OK"
        return "*", Response("OK", b""), line
    head = _HEAD.match(line)
    if head is None:
        raise NotImap
    return head[1].decode("latin-1"), Response(head[3].decode().upper(), b"", int(head[2] or 0)), line[head.end() :]
