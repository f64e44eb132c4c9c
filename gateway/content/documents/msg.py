"""An Outlook item saved as a file (MSG): its headers, its body and its attachments ([MS-OXMSG])."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import olefile
from compressed_rtf import decompress

from gateway.content.charset import decode
from gateway.content.documents.eml import Contents, read_contents
from gateway.content.documents.output import File, Member, Note, Output
from gateway.content.documents.winmail import content_type_of, shown_body
from gateway.content.headers import show_person
from gateway.content.parts import MAX_PARTS

# Property ids, from [MS-OXPROPS].
_SUBJECT, _BODY, _RTF, _HTML = 0x0037, 0x1000, 0x1009, 0x1013
_TIMES = {"Date": (0x0039, 0x0E06), "Start": (0x0060,), "End": (0x0061,)}
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_DISPLAY_NAME, _ADDRESSES, _RECIPIENT_TYPE = 0x3001, (0x39FE, 0x3003), 0x0C15
_CONTENT, _FILE_NAMES, _MIME_TYPE = 0x3701, (0x3707, 0x3704, _DISPLAY_NAME), 0x370E
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
# The bytes before the properties of a message, of a message within it, and of a recipient or an attachment.
_TOP_HEADER, _EMBEDDED_HEADER, _PLAIN_HEADER = 32, 24, 8
_FIXED_PROPERTY = struct.Struct("<2xH4xQ")
_CHARSETS = {65001: "utf-8", 20127: "ascii", 20866: "koi8-r", 21866: "koi8-u", 51932: "euc-jp", 51949: "euc-kr"}
_CHARSETS |= {50220: "iso-2022-jp", 50221: "iso-2022-jp", 54936: "gb18030"}
_CHARSETS |= {28590 + part: f"iso-8859-{part}" for part in range(1, 16)}


class _Item:
    """The properties of a message, a recipient or an attachment."""

    def __init__(self, compound: Any, path: list[str], entry: Any, header: int, charset: str = "") -> None:
        self._compound, self._path = compound, path
        self._entries = {kid.name.lower(): kid for kid in entry.kids}
        table = self._stream("__properties_version1.0")[header:]
        self.numbers: dict[int, int] = dict(_FIXED_PROPERTY.iter_unpack(table[: len(table) // 16 * 16]))
        self.charset = self.charset_in(_MESSAGE_CODE_PAGE) or charset

    def charset_in(self, tag: int) -> str:
        code_page = self.numbers.get(tag, 0) & 0xFFFFFFFF
        return _CHARSETS.get(code_page, f"cp{code_page}") if code_page else ""

    def text(self, *tags: int) -> str:
        """The text of the first of these properties that has any."""
        for tag in tags:
            wide, narrow = (self._stream(_name(tag, kind)) for kind in ("001f", "001e"))
            if text := (decode(narrow, self.charset) if narrow else wide.decode("utf-16-le", "replace")).strip("\0"):
                return text
        return ""

    def binary(self, tag: int) -> bytes:
        return self._stream(_name(tag, "0102"))

    def size(self, tag: int) -> int | None:
        """The size of a binary property, or None if it is absent."""
        entry = self._entries.get(_name(tag, "0102"))
        return entry.size if entry else None

    def items(self, prefix: str, header: int = _PLAIN_HEADER) -> Iterator["_Item"]:
        for name, entry in sorted(self._entries.items()):
            if name.startswith(prefix):
                yield _Item(self._compound, [*self._path, name], entry, header, self.charset)

    def total_size(self) -> int:
        entries = list(self._entries.values())
        for entry in entries:
            entries += entry.kids
        return sum(entry.size for entry in entries)

    def _stream(self, name: str) -> bytes:
        if name not in self._entries:
            return b""
        # A stream whose sectors run in a circle would be read for as long as it claims to be.
        if self._entries[name].size > len(self._compound.fp.getvalue()):
            raise ValueError("a stream is longer than the file")
        return bytes(self._compound.openstream([*self._path, name]).read())


@dataclass(frozen=True)
class _Embedded(File):
    """A message within a message. It has no bytes of its own, so `data` is the outer file's."""

    message: _Item | None = None


def read(file: File) -> Output:
    message = file.message if isinstance(file, _Embedded) else None
    if message is None:
        compound = olefile.OleFileIO(io.BytesIO(file.data))
        message = _Item(compound, [], compound.root, _TOP_HEADER)
    yield from (f"{name}: {' '.join(value.split())}" for name, value in _headers(message) if value)
    yield ""
    html = message.binary(_HTML)
    html_text = decode(html, message.charset_in(_INTERNET_CODE_PAGE)) if html else message.text(_HTML)
    packed = message.binary(_RTF)
    body = shown_body(html_text, lambda: packed and decompress(packed), message.text(_BODY))
    yield from read_contents(Contents(body, []))
    for count, attachment in enumerate(message.items("__attach_version1.0_")):
        if count == MAX_PARTS:
            yield Note("The message has too many attachments: some were not read.")
            break
        yield _member(attachment, file.data)


def _headers(message: _Item) -> Iterator[tuple[str, str]]:
    yield "From", _person(message, _SENDER_NAMES, _SENDER_ADDRESSES)
    recipients = list(message.items("__recip_version1.0_"))
    for kind, name in enumerate(("To", "Cc", "Bcc"), 1):
        listed = (item for item in recipients if item.numbers.get(_RECIPIENT_TYPE, 1) & 3 == kind)
        yield name, ", ".join(_person(item, (_DISPLAY_NAME,), _ADDRESSES) for item in listed)
    for name, tags in _TIMES.items():
        if ticks := next(filter(None, map(message.numbers.get, tags)), 0):
            with suppress(OverflowError):
                yield name, (datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10_000_000)).isoformat()
    yield "Subject", message.text(_SUBJECT)


def _person(item: _Item, names: tuple[int, ...], addresses: tuple[int, ...]) -> str:
    """A person's name and address. Within Exchange they may have only a directory path: then the name alone."""
    name = item.text(*names)
    address = next((text for text in map(item.text, addresses) if "@" in text and not text.startswith("/")), "")
    return show_person(("" if name == address else name, address)) if address else name


def _member(attachment: _Item, outer: bytes) -> Member | Note:
    name = attachment.text(*_FILE_NAMES)
    if (size := attachment.size(_CONTENT)) is not None:
        declared = attachment.text(_MIME_TYPE).lower()
        content_type = "message/rfc822" if declared.startswith("multipart/") else content_type_of(name)  # signed mail
        return Member(name, size, lambda: File(attachment.binary(_CONTENT), name, content_type))
    inner = next(attachment.items(_name(_CONTENT, "000d"), _EMBEDDED_HEADER), None)
    if inner is None or not inner.numbers:
        return Note("An attachment is only a link or an embedded object, and was not read.")
    name = name or inner.text(_SUBJECT)
    return Member(
        name, inner.total_size(), partial(_Embedded, outer, name, "application/vnd.ms-outlook", message=inner)
    )


def _name(tag: int, kind: str) -> str:
    return f"__substg1.0_{tag:04x}{kind}"
