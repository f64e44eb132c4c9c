"""The arguments and the size limit that the two reading tools share."""

from typing import Annotated

from pydantic import Field

from gateway.tools.framing import FRAME_SIZE, MAX_RESULT

DEFAULT_CHARS = 20_000
MaxChars = Annotated[int, Field(ge=1, le=1_000_000)]
Offset = Annotated[int, Field(ge=0, le=1_000_000_000)]


def room_for_text(max_chars: int, computed: int, blocks: int) -> int:
    """How many characters `blocks` text blocks may hold together, beside a Computed object of that length."""
    if max_chars >= MAX_RESULT:
        return max_chars
    return MAX_RESULT - computed - (blocks + 1) * FRAME_SIZE
