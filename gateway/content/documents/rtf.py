"""Rich Text Format."""

from striprtf.striprtf import rtf_to_text

from gateway.content.documents.pieces import File, Pieces


def read(file: File) -> Pieces:
    yield text_of(file.data)


def text_of(data: bytes) -> str:
    # RTF is ASCII, and names the code page of its escapes itself.
    text: str = rtf_to_text(data.decode("latin-1"), errors="replace")  # type: ignore[no-untyped-call]
    return text.strip("\0\n ")
