"""Plain text, CSV and the like, as written."""

from gateway.content.charset import decode
from gateway.content.documents.output import File, Output

_PIECE = 64 * 1024


def read(file: File) -> Output:
    text = decode(file.data, file.charset).rstrip("\r\n")
    start = 0
    while (end := text.find("\n", start + _PIECE)) >= 0:
        yield text[start:end].removesuffix("\r")
        start = end + 1
    yield text[start:]
