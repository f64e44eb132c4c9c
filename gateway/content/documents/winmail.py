"""winmail.dat (TNEF), in which Outlook wraps a message's body and attachments."""

import mimetypes
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from tnefparse import TNEF

from gateway.content.body import Body, html_body
from gateway.content.charset import decode
from gateway.content.documents import rtf
from gateway.content.documents.eml import Contents, read_contents
from gateway.content.documents.output import File, Output


def read(file: File) -> Output:
    yield from read_contents(contents(file.data))


def contents(data: bytes) -> Contents:
    message = TNEF(data, do_checksum=False)

    def text(value: str | bytes | None) -> str:
        return decode(value.rstrip(b"\0"), message.codepage) if isinstance(value, bytes) else (value or "").strip("\0")

    names = [text(name) or "unnamed" for name in _names(message)]
    files = [
        File(item.data, name, content_type_of(name)) for item, name in zip(message.attachments, names, strict=True)
    ]
    return Contents(shown_body(text(message.htmlbody), lambda: message.rtfbody, text(message.body)), files)


def shown_body(html: str, rich_text: Callable[[], bytes | None], plain: str) -> Body:
    """The form of a body that Outlook shows: HTML, or else RTF, or else plain text."""
    if html:
        return html_body(html)
    try:
        source = rich_text()
    except Exception:  # compressed-rtf raises nothing narrower
        if not plain:
            raise
        source = None
    return rtf.body_of(source) if source else Body(plain.replace("\r\n", "\n").strip())


def content_type_of(name: str) -> str:
    """The type of a file name, by Python's own table. `guess_type` would read the machine's too."""
    return mimetypes.types_map.get(PurePosixPath(name.lower()).suffix, "application/octet-stream")


def _names(message: Any) -> Iterator[str | bytes]:
    """Each attachment's name. tnefparse takes a short name for UTF-8, so that one is read from its attribute."""
    titles: list[bytes] = []
    for attribute in message.objects:
        if attribute.name == TNEF.ATTATTACHRENDDATA:
            titles.append(b"")
        elif attribute.name == TNEF.ATTATTACHTITLE and titles:
            titles[-1] = attribute.data
    for attachment, title in zip(message.attachments, titles, strict=True):
        try:
            yield attachment.long_filename()
        except UnicodeDecodeError:
            yield title
