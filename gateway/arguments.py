"""Tool arguments: strict about names, and lenient about the forms that models send."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from gateway.address import CONTROLS
from gateway.errors import Code, GatewayError
from gateway.settings.values import problem_of

MOST_VALUES = 20_000
"""In one request, and in one argument that is sent as JSON text."""

MAX_UIDS, MAX_UIDS_IN_RANGES = 1000, 10_000

_MAX_PROBLEMS = 5
_LIST_OR_RANGES = {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "string"}]}
_BLANKS: tuple[object, ...] = ("", 0, [])


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls.names()
        return {name: value for name, value in given.items() if value is not None or name not in known}

    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def optional_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items() if not field.is_required()]

    @property
    def writes(self) -> bool:
        """Whether this call changes anything. One that does not may be retried."""
        return False


A = TypeVar("A", bound=Arguments)


def parse_arguments(model: type[A], given: dict[str, Any]) -> A:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)
    # Some models fill in every argument, with a blank for those that they do not mean.
    refused = {error["loc"][0] for error in errors if error["loc"]}
    if blank := {name for name in model.optional_names() if name in refused and given[name] in _BLANKS}:
        return parse_arguments(model, {name: value for name, value in given.items() if name not in blank})
    errors = errors[:_MAX_PROBLEMS]
    problems = []
    for error in errors:
        name = ".".join(str(step)[:40] for step in error["loc"])
        problem = "unknown argument" if error["type"] == "extra_forbidden" else problem_of(error)
        problems.append(f"{name}: " * bool(name) + problem.rstrip(".") + ".")
    if any(error["type"] == "extra_forbidden" and len(error["loc"]) == 1 for error in errors):
        problems.append(f"This tool takes: {', '.join(model.names())}.")
    raise GatewayError(Code.INVALID_ARGUMENT, " ".join(problems))


class ValueCounter:
    """Counts about how many values some JSON holds, a chunk at a time and without parsing it."""

    def __init__(self) -> None:
        self.count = 0
        self._in_string = self._escaping = False

    def add(self, chunk: bytes) -> None:
        """Count the values in the next chunk. Counting stops soon after MOST_VALUES."""
        if self._escaping or b"\\" in chunk:
            chunk = (b"\\" * self._escaping + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escaping = chunk.endswith(b"\\")
        pieces = chunk.split(b'"', 8 * MOST_VALUES)
        outside = b"".join(pieces[self._in_string :: 2])
        self.count += sum(map(outside.count, (b",", b"[", b"{"))) + len(pieces) // 8
        self._in_string ^= len(pieces) % 2 == 0


def as_list(value: Any) -> Any:
    """Read a value as a list: "" is an empty one, JSON text is parsed, and a single item is a list of one."""
    if value == "":
        return []
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        values = ValueCounter()
        values.add(value.encode(errors="replace"))
        if values.count > MOST_VALUES:
            raise ValueError("has too many items")
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, list) else [value]


def _uid_list(value: Any) -> Any:
    return (
        value.strip("[] ").replace(",", " ").split(maxsplit=MOST_VALUES) if isinstance(value, str) else as_list(value)
    )


def _require_one_line(text: str) -> str:
    if CONTROLS.search(text.replace("\t", " ")):
        raise ValueError("must be one line, with no control characters")
    return text


def _joined_lines(text: str) -> str:
    """Turn line ends into spaces. Text that was copied from a mail keeps them, and they mean no more."""
    return _require_one_line(text.replace("\n", " ")).strip()


def _expand_ranges(value: Any) -> Any:
    """Replace each range with its UIDs: `310:312` is 310, 311 and 312."""
    if isinstance(value, list) and len(value) > MAX_UIDS:
        raise ValueError(f"a list holds at most {MAX_UIDS}. For more, write ranges in a string, or use query")
    uids: list[Any] = []
    for item in _uid_list(value):
        if isinstance(item, str) and (span := re.fullmatch(r"([0-9]{1,10}):([0-9]{1,10})", item)):
            low, high = sorted(map(int, span.groups()))
            uids += range(low, high + 1)[: MAX_UIDS_IN_RANGES + 1]
        else:
            uids.append(item)
        if len(uids) > MAX_UIDS_IN_RANGES:
            raise ValueError(f"must name at most {MAX_UIDS_IN_RANGES} messages, counting every number in a range")
    return uids


def _one_number(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, str) and "@" in value:
        raise ValueError("must be the number that search returns, not a Message-ID")
    return value


Line = Annotated[str, Field(max_length=1000), AfterValidator(_require_one_line)]
Lines = Annotated[str, Field(max_length=100_000), AfterValidator(_joined_lines)]
Uid = Annotated[int, Field(ge=1, lt=2**32), BeforeValidator(_one_number)]
Uids = Annotated[list[Uid], BeforeValidator(_uid_list), AfterValidator(lambda uids: list(dict.fromkeys(uids)))]
UidRanges = Annotated[Uids, BeforeValidator(_expand_ranges), WithJsonSchema(_LIST_OR_RANGES)]
