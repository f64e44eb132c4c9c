"""What a server says, parsed. No I/O, no recursion, linear time, and no input makes it raise."""

import re
from dataclasses import dataclass, field
from typing import TypeAlias

Value: TypeAlias = "bytes | list[Value] | None"

_TOKEN = re.compile(
    rb"""[()]
    | "(?:[^"\\]++|\\.)*+"?
    | ~?\{\d++\}\n
    | (?i:BODY|BINARY)\[[^\]]*+\]?(?:<\d++>)?
    | [^ ()"]++""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_CODE = re.compile(rb"\[([^ \]]++) ?([^\]]*+)\]")
_QUOTE, _OPEN, _CLOSE, _BACKSLASH, _LINE_FEED = b'"()\\\n'
_MAX_DEPTH = 400  # Python frees and compares nested lists by recursion


@dataclass(slots=True)
class Response:
    """One response. `text` follows the kind; each literal in it is left as `{size}` and a line feed."""

    kind: str  # FETCH, LIST, OK, NO and so on
    text: bytes
    number: int = 0  # the 7 of `* 7 FETCH`
    literals: list[bytes] = field(default_factory=list)
    _values: list[Value] | None = None

    @property
    def values(self) -> list[Value]:
        if self._values is None:
            self._values = parse_values(self.text, self.literals)
        return self._values

    @property
    def code(self) -> tuple[str, bytes]:
        """The response code of a status response: `[UIDNEXT 7]` is `("UIDNEXT", b"7")`."""
        match = _CODE.match(self.text)
        return (word(match[1]), match[2]) if match else ("", b"")


def parse_values(text: bytes, literals: list[bytes]) -> list[Value]:
    """Nested lists of bytes, with None for NIL. Lists nested too deep are left out."""
    top: list[Value] = []
    stack: list[list[Value]] = []
    current = top
    remaining = iter(literals)
    for token in _TOKEN.findall(text):
        first = token[0]
        if first == _QUOTE:
            current.append(_ESCAPE.sub(rb"\1", token[1:-1]) if _BACKSLASH in token else token[1:-1])
        elif first == _OPEN:
            stack.append(current)
            inner: list[Value] = []
            if len(stack) <= _MAX_DEPTH:
                current.append(inner)
            current = inner
        elif first == _CLOSE:
            current = stack.pop() if stack else top
        elif token[-1] == _LINE_FEED:
            current.append(next(remaining, b""))
        else:
            current.append(None if token in (b"NIL", b"nil") else token)
    return top


def word(value: Value) -> str:
    """An atom in upper case; '' for anything else."""
    return value.upper().decode("ascii", "replace") if isinstance(value, bytes) else ""


def words(value: Value) -> frozenset[str]:
    return frozenset(map(word, value)) if isinstance(value, list) else frozenset()


def number(value: Value) -> int:
    """A number; 0 for anything else."""
    return int(value) if isinstance(value, bytes) and value.isdigit() and len(value) < 20 else 0


def pairs(value: Value) -> dict[str, Value]:
    """`(NAME value NAME value)` as a mapping."""
    return dict(zip(map(word, value[::2]), value[1::2], strict=False)) if isinstance(value, list) else {}


def expand_set(text: Value, limit: int) -> list[int]:
    """The first `limit` numbers of a sequence set, in the order written."""
    numbers: list[int] = []
    for span in re.finditer(rb"(\d{1,10})(?::(\d{1,10}))?", text if isinstance(text, bytes) else b""):
        low, high = sorted((int(span[1]), int(span[2] or span[1])))
        numbers.extend(range(low, high + 1)[: limit - len(numbers)])
        if len(numbers) >= limit:
            break
    return numbers
