"""The attachments of an outgoing message. Each is measured before it is decoded, read or downloaded."""

import asyncio
import binascii
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath

from gateway.accounts.workspace import require_workspace
from gateway.content.compose.mime import BINARY, Attachment, content_ids_in
from gateway.content.parts import Part
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import attachment_at
from gateway.mailbox.reading.message import Message, open_message
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.request import FileRequest, Request
from gateway.mailbox.writing.sources import as_attachment, attachments_of, content_id_of, least_size
from gateway.monitoring.audit import Record
from gateway.settings.model import MEGABYTE

Files = list[Attachment | FileRequest]
"""A call's attachments. One that must come from other mail is still a `FileRequest`."""

_DATA_URL = re.compile(r"\s*data:[^,]{0,200};base64,")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_CHUNK = 1024 * 1024
_MAX_QUOTED_PICTURES = 5 * MEGABYTE  # as sent; they come back with every answer
_TYPES = mimetypes.types_map | {  # the built-in table lacks these, and a system's own may be absent
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".ics": "text/calendar",
    ".md": "text/markdown",
}
# Mail programs show these or act on them without a click: a page loads its pictures, an invitation is answered.
_SELF_OPENING = re.compile(r"^message/|html|[/+]xml$|calendar|/ics$|tnef|pkcs7-mime")


class Allowance:
    """What is left of --max-attachments-mb."""

    def __init__(self, megabytes: float, files: Sequence[Attachment | FileRequest] = ()) -> None:
        self._megabytes = megabytes
        self.left = int(megabytes * MEGABYTE)
        self.take(sum(len(file.data) for file in files if isinstance(file, Attachment)))

    def take(self, size: int) -> None:
        self.expect(size)
        self.left -= size

    def expect(self, size: int) -> None:
        if size > self.left:
            raise GatewayError(
                Code.TOO_LARGE,
                f"The attachments come to over {self._megabytes:g} MB (--max-attachments-mb). "
                "Nothing was saved or sent. Attach less, or split the message.",
            )


async def local_files(author: Author, request: Request) -> Files:
    """Load the attachments that need no mail server, and leave the others as requests."""
    allowance = Allowance(author.max_attachments_mb)
    files: Files = []
    for position, wanted in enumerate(request.attachments or ()):
        if wanted.uid:
            _check_whole_message(wanted, position)
            files.append(wanted)
            continue
        if wanted.path is not None:
            data = await require_workspace(author.workspace).read(wanted.path, allowance.left)
        else:
            allowance.expect(len(wanted.text or "") + len(wanted.base64 or "") * 2 // 3)
            data = await asyncio.to_thread(_inline_bytes, wanted, position)
        allowance.take(len(data))
        name = wanted.name or PurePath(wanted.path or "").name
        files.append(own_file(name, data, wanted.content_type, is_text=wanted.text is not None))
    return files


def own_file(name: str, data: bytes, content_type: str | None = None, *, is_text: bool = False) -> Attachment:
    """A file that the caller supplied. Without a `content_type`, its name decides."""
    usual = _TYPES.get(PurePath(name).suffix.lower(), "text/plain" if is_text else BINARY)
    return _relabelled(Attachment(name, BINARY, data, {"charset": "utf-8"} if is_text else {}), content_type or usual)


async def quoted_pictures(mailbox: Mailbox, original: Message, html: str, allowance: Allowance) -> list[Attachment]:
    """The pictures that the original's HTML shows, for the quote of a reply: as many as there is room for."""
    shown, room, parts = content_ids_in(html), min(allowance.left, _MAX_QUOTED_PICTURES), []
    for part in original.attachments:
        is_picture = part.content_type.startswith("image/") and not _SELF_OPENING.search(part.content_type)
        if is_picture and content_id_of(part) in shown and part.size <= room:
            parts.append(part)
            room -= part.size
    return await _download(mailbox, original, parts, allowance)


async def gather(
    mailbox: Mailbox,
    request: Request,
    files: Files,
    draft: Message | None,
    draft_html: str,
    forwarded: Message | None,
    allowance: Allowance,
    record: Record,
) -> list[Attachment]:
    """All the attachments: the draft's unless others were given, the forwarded message's, and those given."""
    attachments = []
    if draft:
        # Pictures in the body stay with the body. Composing drops those that it no longer shows.
        shown = content_ids_in(draft_html)
        kept = [part for part in draft.attachments if request.attachments is None or content_id_of(part) in shown]
        attachments += await _download(mailbox, draft, kept, allowance)
    if forwarded:
        record.attached("message", folder=forwarded.folder.name, uid=forwarded.uid)
        # A signature does not hold for the copy.
        parts = [part for part in forwarded.attachments if not part.content_type.endswith("-signature")]
        attachments += [new for new in await _download(mailbox, forwarded, parts, allowance) if new not in attachments]
    messages: dict[tuple[str, int], Message] = {}
    for file, wanted in zip_longest(files, request.attachments or ()):
        if isinstance(file, FileRequest):
            assert file.uid is not None
            place = file.folder or request.folder, file.uid
            if draft and file.uid == draft.uid and not file.folder:
                messages[place] = draft  # not whichever message has that UID in INBOX
            elif place not in messages:
                messages[place] = await open_message(mailbox, *place, _uidvalidity(request, file))
            record.attached("message", folder=messages[place].folder.name, uid=file.uid, index=file.index)
            if file.index is None:
                allowance.take(messages[place].size)
                found = await as_attachment(mailbox, messages[place], file.name)
            else:
                part = await attachment_at(mailbox, messages[place], file.index)
                [found] = await _download(mailbox, messages[place], [part], allowance)
                found = replace(found, name=file.name or found.name)
            if file.content_type and file.content_type != found.content_type:
                found = _relabelled(found, file.content_type)
            file = found
        elif wanted:  # else it is an upload
            record.attached("inline" if wanted.path is None else "workspace", path=wanted.path)
        attachments.append(file)
    return attachments


def _check_whole_message(wanted: FileRequest, position: int) -> None:
    """Refuse `{uid, name: "report.pdf"}`. It means one file, and without its `index` the whole mail would go out."""
    types = (wanted.content_type, _TYPES.get(PurePath(wanted.name or "").suffix.lower()))
    if wanted.index is None and any(kind not in (None, "message/rfc822", BINARY) for kind in types):
        raise GatewayError(
            Code.INVALID_ARGUMENT,
            f"attachments.{position}: without `index` this is the whole message, an .eml file. For one of its files, "
            "give `index`. For the message, leave out `name` and `content_type`.",
        )


def _relabelled(file: Attachment, content_type: str) -> Attachment:
    """Give a file the type that the caller chose, unless that type opens by itself. Its name still opens it."""
    if _SELF_OPENING.search(content_type):
        return replace(file, content_type=BINARY, unsafe_type=content_type)
    return replace(file, content_type=content_type)


def _uidvalidity(request: Request, file: FileRequest) -> int | None:
    """The UIDVALIDITY that a file's message must have: its own, or the call's if that is of the same folder."""
    return file.uidvalidity or (None if request.draft_uid or file.folder else request.uidvalidity)


async def _download(
    mailbox: Mailbox, message: Message, parts: Sequence[Part], allowance: Allowance
) -> list[Attachment]:
    allowance.expect(sum(map(least_size, parts)))
    attachments = await attachments_of(mailbox, message, parts)
    allowance.take(sum(len(attachment.data) for attachment in attachments))
    return attachments


def _inline_bytes(wanted: FileRequest, position: int) -> bytes:
    if wanted.base64 is None:
        return (wanted.text or "").encode(errors="replace")
    prefix = _DATA_URL.match(wanted.base64)
    try:
        encoded = wanted.base64[prefix.end() if prefix else 0 :].encode("ascii").translate(_URL_SAFE, b" \t\r\n")
        encoded += b"=" * (-len(encoded) % 4)
        # In chunks, as one long call would keep the event loop's thread from running.
        chunks = (encoded[start : start + _CHUNK] for start in range(0, len(encoded), _CHUNK))
        return b"".join(binascii.a2b_base64(chunk, strict_mode=True) for chunk in chunks)
    except ValueError:
        message = f"attachments.{position}.base64: not valid base64. For a text file, give `text`."
        raise GatewayError(Code.INVALID_ARGUMENT, message) from None
