"""What the person is shown before a message is sent.

The model chose every word of it, so the facts come first, each on one line, and each line of the body is marked.
"""

from collections.abc import Sequence

from gateway.address import Address
from gateway.content.clean import clean
from gateway.content.compose.mime import file_name
from gateway.content.compose.outgoing_headers import OutgoingHeaders, one_line

_MAX_TEXT = 50_000
_MAX_HIDDEN = 5_000


def question(
    outgoing: OutgoingHeaders, text: str, files: Sequence[tuple[str, int]], hidden_words: Sequence[str]
) -> str:
    visible = clean(text)
    invisible = len(text.replace("\r\n", "\n")) - len(visible)
    facts = [
        ("From", _addresses([outgoing.sender])),
        ("To", _addresses(outgoing.to)),
        ("Cc", _addresses(outgoing.cc)),
        ("Bcc", _addresses(outgoing.bcc)),
        ("Reply-To", _addresses(outgoing.reply_to)),
        ("Subject", outgoing.subject or "(none)"),
        *(("Attachment", f"{file_name(name)} ({size:,} bytes)") for name, size in files),
        ("Only in the HTML version", _cut(" ".join(hidden_words), _MAX_HIDDEN)),
        ("Not shown", f"{invisible:,} invisible characters" if invisible else ""),
        ("Not shown", f"the last {len(visible) - _MAX_TEXT:,} characters" if len(visible) > _MAX_TEXT else ""),
    ]
    lines = [f"{name}: {one_line(value)}" for name, value in facts if value]
    body = [f"| {line}" for line in visible[:_MAX_TEXT].split("\n")]
    return clean("\n".join(["Send this message?", "", *lines, "", *body]))


def _addresses(addresses: Sequence[Address]) -> str:
    """List the bare addresses. A display name could pose as anyone."""
    return ", ".join(address.bare for address in addresses)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]} [and {len(text) - length:,} more characters]"
