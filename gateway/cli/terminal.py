"""Text that a server wrote, made fit for a terminal."""

from gateway.content.clean import clean

_MAX_LENGTH = 600


def printable(text: str) -> str:
    line = " ".join(clean(text).split())
    return line if len(line) <= _MAX_LENGTH else f"{line[:_MAX_LENGTH]} [cut]"
