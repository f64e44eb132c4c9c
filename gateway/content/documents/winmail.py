"""winmail.dat (TNEF), in which Outlook wraps a message's body and attachments."""

import mimetypes
from typing import Any

from tnefparse import TNEF

from gateway.content.body import Body
from gateway.content.charset import decode
from gateway.content.documents import rtf
from gateway.content.documents.eml import Contents, read_contents
from gateway.content.documents.output import File, Output
from gateway.content.html.convert import html_to_text


def read(file: File) -> Output:
    yield from read_contents(contents(file.data))


def contents(data: bytes) -> Contents:
    message = TNEF(data, do_checksum=False)
    files = []
    for attachment in message.attachments:
        name = _name(attachment, message.codepage)
        files.append(File(attachment.data, name, mimetypes.guess_type(name)[0] or "application/octet-stream"))
    if message.htmlbody:
        page = html_to_text(_text(message.htmlbody, message.codepage))
        return Contents(Body(page.text, page.hidden, page.cut), files)
    text = _text(message.body, message.codepage) if message.body else rtf.text_of(message.rtfbody or b"")
    return Contents(Body(text.strip()), files)


def _name(attachment: Any, codepage: str | None) -> str:
    try:
        name = attachment.long_filename()
    except UnicodeDecodeError:  # the library takes a short name for UTF-8
        name = attachment._name
    return _text(name, codepage) or "unnamed"


def _text(value: str | bytes, codepage: str | None) -> str:
    return value.strip("\0") if isinstance(value, str) else decode(value.rstrip(b"\0"), codepage)
