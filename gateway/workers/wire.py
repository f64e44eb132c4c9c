"""What the server, its fork server and the workers say to each other.

Rules:
- A job is pickled: a worker may trust the server.
- An answer is never unpickled, since a file may have taken its worker over. It is JSON of a bounded size, and is
  checked against the return annotation of the job's function.
- Bytes and long texts follow the JSON as they are, so they are neither escaped nor parsed.
"""

import dataclasses
import json
import pickle
import struct
from collections.abc import Awaitable, Callable, Mapping
from datetime import date, time
from enum import Enum
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar, cast, get_type_hints

from gateway.content.limits import TooLarge

T = TypeVar("T")

REQUEST = struct.Struct("!QI")
"""To the fork server: a worker's number, and a signal to send it or FORK, which comes with a new worker's socket."""
FORK = 0
COUNT_BYTES = 2
"""Jobs are sent in batches, each of which starts with how many it holds. A job is its `Limits`, then its call."""

_HEADER = struct.Struct("!II")  # the length of the JSON, and how many blobs follow it
_LENGTH = struct.Struct("!I")
_LONG_TEXT = 2048
_MAX_JSON_BYTES = 4 << 20
_MAX_BLOBS = 20_000
_BYTES, _TEXT = "\0bytes", "\0text"


@dataclasses.dataclass(frozen=True, slots=True)
class Setup:
    """The fork server's first argument, as JSON."""

    memory: int
    """What each worker may use, in bytes."""
    private: list[str]


@dataclasses.dataclass(frozen=True, slots=True)
class WorkerEvent:
    """From the fork server, as a line of JSON: a worker began, or ended. Its first line is its sandbox's gaps."""

    number: int
    pid: int = 0
    inherited: int = 0
    """The resident bytes that it shares with the fork server, files aside."""
    exit_code: int | None = None
    """Negative for a signal."""
    steps: int = 0
    peak_memory: int = 0


class Limits(NamedTuple):
    """What one job may use. Seconds are those of the CPU, and a step is a call of `limits.note_progress`."""

    seconds: float = 0
    stall_seconds: float = 0
    """Without a step."""
    steps: int = 0
    """If set, the job is stopped at this step."""


@dataclasses.dataclass(frozen=True, slots=True)
class Job(Generic[T]):
    """A module-level function, and the call of it that a worker is to make."""

    function: Callable[..., T]
    call: Callable[[], T]

    def checked(self, result: object) -> T:
        """A worker's result as the type that the function declares. Raises ValueError if it is not one."""
        return cast(T, _validator(_result_type(self.function))(result))


@dataclasses.dataclass(frozen=True, slots=True)
class Fault:
    """An exception, without its text, which may quote the mail."""

    exception: str
    stack: list[str]


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    result: Any = None
    too_large: str = ""
    fault: Fault | None = None
    spent: bool = False
    """The job was cut short, so the worker takes no other."""
    grown: bool = False
    """The worker holds too much memory to be kept idle."""


@cache
def _result_type(function: Callable[..., object]) -> Any:
    return get_type_hints(function)["return"]


@cache
def _validator(kind: Any) -> Callable[[object], Any]:
    from pydantic import TypeAdapter  # which workers never need

    return TypeAdapter(kind).validate_python


def pickled(value: object) -> list[bytes]:
    """The pickle in chunks, in which large bytes are the caller's own objects and not copies."""
    chunks: list[bytes] = []
    pickle.dump(value, SimpleNamespace(write=chunks.append), pickle.HIGHEST_PROTOCOL)
    return chunks


def encode_answer(answer: Answer) -> list[bytes]:
    blobs: list[bytes] = []
    text = json.dumps(_plain(answer, blobs), ensure_ascii=False).encode(errors="replace")
    if len(text) > _MAX_JSON_BYTES or len(blobs) > _MAX_BLOBS:
        raise TooLarge("it has too many parts")
    lengths = b"".join(_LENGTH.pack(len(blob)) for blob in blobs)
    return [_HEADER.pack(len(text), len(blobs)) + lengths + text, *blobs]


async def read_answer(read_exactly: Callable[[int], Awaitable[bytes]], most_bytes: int) -> Answer:
    """Raises OverflowError for an answer that is too large, and ValueError for one that is malformed."""
    text_length, count = _HEADER.unpack(await read_exactly(_HEADER.size))
    if text_length > _MAX_JSON_BYTES or count > _MAX_BLOBS:
        raise OverflowError
    lengths = [length for (length,) in _LENGTH.iter_unpack(await read_exactly(count * _LENGTH.size))]
    if sum(lengths) > most_bytes:
        raise OverflowError
    text = await read_exactly(text_length)
    blobs = {index: await read_exactly(length) for index, length in enumerate(lengths)}
    try:
        return cast(Answer, _validator(Answer)(json.loads(text, object_hook=partial(_with_blob, blobs))))
    except (KeyError, TypeError, RecursionError):
        raise ValueError("malformed answer") from None


def _plain(value: object, blobs: list[bytes]) -> object:
    """`value` as JSON can hold it. Its bytes and long texts are added to `blobs`, and named by their place there."""
    match value:
        case str() if len(value) > _LONG_TEXT:
            blobs.append(value.encode(errors="replace"))
            return {_TEXT: len(blobs) - 1}
        case str() | int() | float() | None:
            return value
        case bytes() | bytearray() | memoryview():
            blobs.append(bytes(value))
            return {_BYTES: len(blobs) - 1}
        case list() | tuple() | set() | frozenset():
            return [_plain(item, blobs) for item in value]
        case Mapping():
            return {key: _plain(item, blobs) for key, item in value.items()}
        case date() | time():
            return value.isoformat()
        case Enum():
            return value.value
    fields = dataclasses.fields(value)  # type: ignore[arg-type]  # anything else is a TypeError
    return {field.name: _plain(getattr(value, field.name), blobs) for field in fields}


def _with_blob(blobs: dict[int, bytes], fields: dict[str, Any]) -> object:
    """The blob that a JSON object names, else the object. Each is given once, so an answer cannot multiply itself."""
    if _BYTES in fields:
        return blobs.pop(fields[_BYTES])
    return blobs.pop(fields[_TEXT]).decode() if _TEXT in fields else fields
