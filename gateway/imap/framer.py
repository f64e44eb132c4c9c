"""Cuts a byte stream into responses, within bounds. No I/O."""

import re
from collections.abc import Iterator

from gateway.imap.responses import Response

MAX_LINE = 8 * 1024 * 1024  # a SEARCH reply for a million messages fits
_LINE_COST = 200  # a response takes memory however short it is
_HEAD = re.compile(rb"([^ ]++) (?:(\d{1,19}) )?([A-Za-z][\w-]*+) ?")
_LITERAL = re.compile(rb"\{(\d{1,19})\}\Z")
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

    @property
    def empty(self) -> bool:
        return not self._buffer and self._response is None

    def feed(self, data: bytes) -> Iterator[tuple[str, Response]]:
        """Yield each finished response with its tag: `*`, `+` or a command's."""
        self._buffer += data
        while (line := self._next_line()) is not None:
            if self._response is None:
                if not line:
                    continue
                self._tag, self._response, line = _start(line)
            self._lines.append(line)
            if line.endswith(b"}") and self._tag == "*" and self._response.kind not in _FREE_TEXT:
                self._literal_size = int(size[1]) if (size := _LITERAL.search(line[-21:])) else None
            if self._literal_size is not None:
                self._spend(self._literal_size)
                continue
            response, self._response = self._response, None
            response.text, self._lines, self._length = b"\n".join(self._lines), [], 0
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
        if self._length + (len(buffer) if end < 0 else end) > MAX_LINE:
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

    def _spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise OverBudget


def _start(line: bytes) -> tuple[str, Response, bytes]:
    if line.startswith(b"+"):
        return "+", Response("", b""), line[2:]
    head = _HEAD.match(line)
    if head is None:
        raise NotImap
    return head[1].decode("latin-1"), Response(head[3].decode().upper(), b"", int(head[2] or 0)), line[head.end() :]
