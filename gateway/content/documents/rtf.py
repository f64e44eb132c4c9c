"""Rich Text Format."""

from striprtf.striprtf import rtf_to_text

from gateway.content.charset import decode
from gateway.content.documents.output import File, Output


def read(file: File) -> Output:
    yield text_of(file.data)


def text_of(data: bytes) -> str:
    # RTF names the code page of its escapes itself, and writes an emoji as its two UTF-16 halves.
    text: str = rtf_to_text(decode(data, "cp1252"), errors="replace")  # type: ignore[no-untyped-call]
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip("\0\n ")
