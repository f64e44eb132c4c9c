"""Fits text into a result: pages of long text, and names cut so that the cut shows and misleads nobody."""

from typing import Annotated

from pydantic import Field

from gateway.content.headers import Person, show_person
from gateway.tools.framing import FRAME_SIZE, MAX_RESULT

_LONGEST_ADDRESS = 254
DEFAULT_CHARS = 20_000
MaxChars = Annotated[int, Field(ge=1, le=1_000_000)]
Offset = Annotated[int, Field(ge=0, le=1_000_000_000)]


def room_for_text(max_chars: int, computed: int, blocks: int) -> int:
    """How many characters `blocks` text blocks may hold together, beside a Computed object of that length."""
    if max_chars >= MAX_RESULT:
        return max_chars
    return MAX_RESULT - computed - (blocks + 1) * FRAME_SIZE


def shorten(text: str, longest: int) -> str:
    """Cut out the middle, since the end of a file name or an address says what it is."""
    return text if len(text) <= longest else f"{text[: longest - 30]}[…]{text[-27:]}"


def list_people(people: list[Person], most: int, longest_name: int) -> str:
    """People on one line. A long name is shortened by itself, so that it cannot push its address out of sight."""
    shown = [show_person((shorten(name, longest_name), shorten(at, _LONGEST_ADDRESS))) for name, at in people[:most]]
    if len(people) > most:
        shown.append(f"and {len(people) - most} more")
    return ", ".join(shown)
