"""What goes into composing a message's content, and what comes out.

Kept apart from `composer`, whose libraries are slow to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.address import Address
from gateway.content.compose.mime import Attachment, Body


@dataclass(frozen=True, slots=True)
class Original:
    """The message that is quoted or forwarded."""

    headers: bytes
    body: Body


@dataclass(frozen=True, slots=True)
class Order:
    """All that a worker needs to compose a message's content."""

    written: str | None
    """The new text. With None the draft's body stays; otherwise only the quote under it does."""
    form: str = "text"
    signature: str = ""
    quote: bool = True
    forward: bool = False
    original: Original | None = None
    draft: Body | None = None
    files: Sequence[Attachment] = ()
    quoted_pictures: Sequence[Attachment] = ()
    """The original's, each of which goes along only if the quote shows it."""
    calendar_reply: str = ""


@dataclass(frozen=True, slots=True)
class Shown:
    """What the person is shown of a message before it is sent."""

    text: str
    html: str
    """Empty where it says only what `text` says."""
    files: list[tuple[str, int]]
    """Each one's name and size."""


@dataclass(frozen=True, slots=True)
class Content:
    """A composed message without its header block."""

    entity: bytes = field(repr=False)
    shown: Shown | None
    """None for a saved draft's, which has not been read."""


@dataclass(frozen=True, slots=True)
class Rsvp:
    """The answer to an invitation."""

    organizer: Address
    subject: str
    sentence: str
    calendar: str
