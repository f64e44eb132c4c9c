"""Text and files as a MIME entity: its Content-* fields, a blank line and its body, with CRLF line ends.

`email`'s generator is not used. It cannot attach a message that holds 8-bit bytes, and it decodes encoded words in
a file name, line breaks included.
"""

import base64
import binascii
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from email.utils import encode_rfc2231
from itertools import chain, count
from pathlib import PurePosixPath
from urllib.parse import unquote

from gateway.content.compose.outgoing_headers import one_line

MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,100}/[a-z0-9][a-z0-9.+_-]{0,150}")
BINARY = "application/octet-stream"
_MAX_NAME_BYTES = 240
_MAX_LINE = 998
_PLAIN_NAME = re.compile(r"(?!.*=\?)[ !#-\[\]-~]+")
_TOKEN = re.compile(r"[\w.:-]{1,40}", re.ASCII)
_CONTENT_ID = re.compile(r"[!-;=?-~]{1,250}")
_CONTENT_ID_URL = re.compile(r"""cid:([^\s"'<>)]{1,250})""", re.IGNORECASE)
_KEPT_PARAMETERS = ("charset", "method")


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    content_type: str
    data: bytes = field(repr=False)
    parameters: dict[str, str] = field(default_factory=dict)
    content_id: str = ""  # without its angle brackets
    unsafe_type: str = ""  # the type that it was denied, because that opens by itself


@dataclass(frozen=True, slots=True)
class Body:
    text: str = ""
    html: str = ""


def entity(body: Body, attachments: Sequence[Attachment] = (), calendar_reply: str = "") -> bytes:
    pictures = [file for file in attachments if is_embedded(file, body.html)]
    files = [file for file in attachments if not is_embedded(file, body.html)]
    versions = [_text("text/plain", body.text)]
    if body.html:
        related = [_text("text/html", body.html), *(_file(picture, inline=True) for picture in pictures)]
        versions.append(_multipart('related; type="text/html"', related))
    if calendar_reply:
        versions.append(_text("text/calendar; method=REPLY", calendar_reply))
    return _multipart("mixed", [_multipart("alternative", versions), *map(_file, files)])


def content_ids_in(html: str) -> dict[str, str]:
    """The Content-IDs that a page refers to, by their lower case. A cid: URL may be percent-encoded (RFC 2392)."""
    return {found.lower(): found for url in _CONTENT_ID_URL.findall(html) for found in (unquote(url), url)}


def is_embedded(file: Attachment, html: str) -> bool:
    """Whether `html` refers to the file, which then goes as part of the page and not as an attachment."""
    if not _CONTENT_ID.fullmatch(file.content_id):
        return False
    return re.search(rf"""cid:{re.escape(file.content_id)}(?![^\s"'<>)])""", html) is not None


def crlf(data: bytes) -> bytes:
    """End every line, the last too, with CRLF."""
    return b"\r\n".join([*data.splitlines(), b""])


def file_name(name: str) -> str:
    """A name with no folder in it, short enough for any file system. A cut keeps the extension."""
    name = re.sub(r"[/\\\u202a-\u202e\u2066-\u2069]", "_", one_line(name)) or "unnamed"
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    return name.encode()[: _MAX_NAME_BYTES - 32].decode(errors="ignore") + name[-8:]


def numbered(files: Sequence[Attachment], html: str) -> list[Attachment]:
    """The files, with `report (2).pdf` for a second `report.pdf`: saving them all would otherwise keep only one."""
    taken, result = set(), []
    for file in files:
        if not is_embedded(file, html):
            path = PurePosixPath(file_name(file.name))
            names = chain([path.name], (f"{path.stem} ({number}){path.suffix}" for number in count(2)))
            file = replace(file, name=next(name for name in names if name.casefold() not in taken))
            taken.add(file.name.casefold())
        result.append(file)
    return result


def _multipart(subtype: str, parts: list[bytes]) -> bytes:
    if len(parts) == 1:
        return parts[0]
    boundary = f"=_{secrets.token_hex(16)}"
    pieces = [f'Content-Type: multipart/{subtype};\r\n boundary="{boundary}"\r\n'.encode()]
    for part in parts:
        pieces += [f"\r\n--{boundary}\r\n".encode(), part]
    return b"".join([*pieces, f"\r\n--{boundary}--\r\n".encode()])


def _text(content_type: str, text: str) -> bytes:
    data = crlf(text.encode(errors="replace"))
    encoding = "7bit"
    if not (data.isascii() and is_lines(data)):
        encoding, data = "quoted-printable", crlf(binascii.b2a_qp(data.replace(b"\r\n", b"\n")))
    return (
        f"Content-Type: {content_type}; charset=utf-8\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n".encode() + data
    )


def _file(file: Attachment, *, inline: bool = False) -> bytes:
    content_type = file.content_type if MEDIA_TYPE.fullmatch(file.content_type) else BINARY
    if content_type == "message/rfc822" and is_lines(file.data):
        encoding, data = "7bit" if file.data.isascii() else "8bit", crlf(file.data)
    else:
        if content_type.startswith(("multipart/", "message/")):  # these may not be encoded
            content_type = BINARY
        encoding, data = "base64", base64.encodebytes(file.data).replace(b"\n", b"\r\n")
    for parameter in _KEPT_PARAMETERS:
        if _TOKEN.fullmatch(value := file.parameters.get(parameter, "")):
            content_type += f'; {parameter}="{value}"'
    name = file_name(file.name)
    if _PLAIN_NAME.fullmatch(name):
        old_form, new_form = f'name="{name}"', f'filename="{name}"'
    else:  # older Outlook reads only an encoded word
        old_form = f'name="=?utf-8?b?{base64.b64encode(name.encode()).decode()}?="'
        new_form = f"filename*={encode_rfc2231(name, 'utf-8')}"
    fields = [
        f"Content-Type: {content_type};\r\n {old_form}",
        f"Content-Disposition: {'inline' if inline else 'attachment'};\r\n {new_form}",
        f"Content-Transfer-Encoding: {encoding}",
        *([f"Content-ID: <{file.content_id}>"] if inline else []),
    ]
    return "\r\n".join([*fields, "", ""]).encode() + data


def is_lines(data: bytes) -> bool:
    """Whether SMTP can carry these bytes without encoding: they hold no NUL, and no line is too long."""
    return b"\0" not in data and max(map(len, data.splitlines()), default=0) <= _MAX_LINE
