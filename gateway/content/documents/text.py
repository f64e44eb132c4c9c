"""Plain text, CSV and the like, as written."""

from gateway.content.body import unix_lines
from gateway.content.charset import decode
from gateway.content.documents.pieces import File, Pieces


def read(file: File) -> Pieces:
    yield unix_lines(decode(file.data, file.charset)).rstrip("\n")
