"""A document that Word or Excel saved as one web page (MHTML), often under the name .doc or .xls."""

from gateway.content.documents.output import File, Note, Output
from gateway.content.mime import MimeTree
from gateway.content.transfer import decode_transfer


def read(file: File) -> Output:
    """Yield each HTML or text part as a file. Each sheet, and a document's headers, are parts of their own."""
    tree = MimeTree(file.data.removeprefix(b"\xef\xbb\xbf").lstrip())
    if tree.truncated:
        yield Note("The file has too many parts: some were not read.")
    for part, data in tree.data.items():
        if part.content_type in ("text/html", "text/plain"):
            yield File(decode_transfer(data, part.encoding), "", part.content_type, part.charset)
