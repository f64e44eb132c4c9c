"""The `read_attachment` tool."""

import base64
import math
import re
from bisect import bisect
from itertools import accumulate
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gateway.accounts.workspace import require_workspace
from gateway.arguments import Arguments, Line, Uid
from gateway.content.documents.output import Extent, Wanted
from gateway.content.parts import Part
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import attachment_at, excerpt_of, file_of, findings_in
from gateway.mailbox.reading.message import Message, open_message, require_downloadable
from gateway.settings.values import AnyCase
from gateway.state.links import Issued, Link, Links, require_links
from gateway.tools.framing import Picture, Result, to_json
from gateway.tools.message_summary import describe_attachment
from gateway.tools.sizing import DEFAULT_CHARS, MaxChars, Offset, room_for_text
from gateway.tools.tool import READS, WRITES, Call, Listing, Offer, Tool

_LONGEST_COMPUTED = 7000
_MAX_SHEETS, _LONGEST_NAME = 50, 60
_MAX_MATCHES = 25
_NOT_A_PHRASE = "The phrase is not in it. These are the places that hold all of its words."
_SPAN = re.compile(r"\s*(\d{1,9})\s*(?:([-:\u2013]|\.\.)\s*(\d{1,9})?\s*)?")


def _numbers(text: str) -> range | None:
    """The numbers that "80", "3-5" or "3-" stands for. None for a blank."""
    if not text.strip():
        return None
    span = _SPAN.fullmatch(text)
    numbers = range(int(span[1]), int(span[3] or (10**9 if span[2] else span[1])) + 1) if span else range(0)
    if not numbers or numbers.start == 0:
        raise ValueError('must be one number from 1, or a rising range such as "3-5"')
    return numbers


def _require_span(text: str) -> str:
    _numbers(text)
    return text


Span = Annotated[str, AfterValidator(_require_span)]


class ReadAttachment(Arguments):
    uid: Uid
    index: int = Field(ge=0, description="From 0, as read_message lists it")
    folder: Line = "INBOX"
    uidvalidity: Uid | None = None
    find: str = Field("", max_length=1000, description="Words or a phrase: get the matches, not the text")
    pages: Span = Field("", description="80 or 3-5")
    sheet: Line = ""
    rows: Span = Field("", description="300-310")
    member: Line = Field("", description="Path of a file inside a ZIP or mail")
    max_chars: MaxChars = DEFAULT_CHARS
    offset: Offset = 0
    format: Annotated[Literal["text", "base64", "save", "link"], AnyCase] = "text"

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.wanted.pages and (self.wanted.sheet or self.wanted.rows):
            raise ValueError("pages is for a PDF or slides, and sheet and rows for a spreadsheet: give one kind")
        if self.format != "text" and (self.find.strip() or self.wanted.is_part):
            raise ValueError("find, pages, sheet and rows need format text")
        return self

    @property
    def wanted(self) -> Wanted:
        return Wanted(_numbers(self.pages), self.sheet.strip() or None, _numbers(self.rows))

    @property
    def writes(self) -> bool:
        return self.format == "save"

    @property
    def length(self) -> int:
        return min(self.max_chars, room_for_text(self.max_chars, _LONGEST_COMPUTED, 1))


async def run(call: Call, arguments: ReadAttachment) -> Result:
    if arguments.writes and call.settings.read_only:
        raise GatewayError(Code.NOT_ALLOWED, "This gateway is read-only (--read-only). Use format text or base64.")
    workspace = require_workspace(call.principal.workspace) if arguments.format == "save" else None
    links = require_links(call.links) if arguments.format == "link" else None
    message = await open_message(call.mailbox, arguments.folder, arguments.uid, arguments.uidvalidity)
    call.record.touched(message.folder.name, [arguments.uid])
    part = await attachment_at(call.mailbox, message, arguments.index)
    attachment = describe_attachment(arguments.index, part)
    if arguments.format == "text":
        if part.content_type.startswith(("audio/", "video/")):
            return Result({"attachment": attachment, "note": "Sound and video are not read."})
        answer = _matches if arguments.find.strip() else _text
        return await answer(call.mailbox, message, part, attachment, arguments)
    if links:
        return Result({"attachment": attachment, **(await _link(call, links, message, part, arguments))._asdict()})
    file = await file_of(call.mailbox, message, part, arguments.member)
    described = _with_size(attachment, arguments.member, len(file.data))
    if workspace:
        call.record.destination = path = await workspace.save(file.name, file.data)
        return Result(described | {"path": path})
    text, next_offset = _base64_page(file.data, arguments.offset, arguments.length)
    note = _cost_of_base64(call, len(file.data), arguments.length) if next_offset and not arguments.offset else ""
    return Result(described | {"next_offset": next_offset, "note": note}, [text])


async def _link(call: Call, links: Links, message: Message, part: Part, arguments: ReadAttachment) -> Issued:
    """A download link, for a file that is known to be there and not too large."""
    if arguments.member:
        await file_of(call.mailbox, message, part, arguments.member)
    elif part not in message.data:
        require_downloadable(await call.mailbox.imap(), part.size)
    place = message.folder.name, message.folder.uidvalidity, message.uid
    link = Link("download", call.principal.ticket(), *place, arguments.index, arguments.member)
    call.record.action = "link"
    return await links.issue(call.principal.user, link)


def _cost_of_base64(call: Call, size: int, page: int) -> str:
    characters = math.ceil(size / 3) * 4
    if call.links:
        better = "Use format link."
    elif call.principal.workspace and not call.settings.read_only:
        better = "Use format save."
    else:
        better = f"The admin can turn on {'--workspace' if call.settings.stdio else '--file-links'} to move such files."
    return (
        f"The whole file is {characters:,} characters of base64, or {math.ceil(characters / page)} calls. {better} "
        "To mail it on, give draft or send the attachment {uid, index, folder}."
    )


async def _text(
    mailbox: Mailbox, message: Message, part: Part, attachment: dict[str, Any], arguments: ReadAttachment
) -> Result:
    offset, length, member = arguments.offset, arguments.length, arguments.member
    excerpt = await excerpt_of(mailbox, message, part, offset, length, member, arguments.wanted)
    extent, notes = excerpt.extent or Extent(), excerpt.notes
    if len(extent.sheets) > _MAX_SHEETS:
        notes.append(f"Only the first {_MAX_SHEETS} of {len(extent.sheets)} sheets are listed.")
    if not (notes or excerpt.has_text or excerpt.pictures):
        notes.append(f"{'That part of the' if arguments.wanted.is_part else 'The'} file holds no text.")
    computed = _with_size(attachment, member, excerpt.size) | {
        "page_count": extent.page_count,
        "sheets": [{"name": name[:_LONGEST_NAME], "rows": rows} for name, rows in extent.sheets[:_MAX_SHEETS]],
        "has_text": excerpt.has_text,
        "next_offset": excerpt.next_offset,
        "note": " ".join(notes),
    }
    pictures = [Picture(*picture) for picture in excerpt.pictures]
    return Result(computed, [excerpt.text] if excerpt.has_text else [], pictures)


async def _matches(
    mailbox: Mailbox, message: Message, part: Part, attachment: dict[str, Any], arguments: ReadAttachment
) -> Result:
    """The matches from `offset` on, which here counts matches and not characters."""
    listed = range(arguments.offset, arguments.offset + _MAX_MATCHES)
    found = await findings_in(mailbox, message, part, arguments.find, listed, arguments.member, arguments.wanted)
    matches = [match._asdict() for match in found.matches]
    sizes = list(accumulate(len(to_json(match)) + 1 for match in matches))
    del matches[max(bisect(sizes, arguments.length), 1) :]
    end = arguments.offset + len(matches)
    return Result(
        {
            "attachment": attachment,
            "match_count": found.count,
            "matches": matches,
            "not_searched": found.unsearched,
            "next_offset": end if end < found.count else None,
            "note": " ".join([_NOT_A_PHRASE] * (not found.is_phrase) + found.gaps),
        }
    )


def _with_size(attachment: dict[str, Any], member: str, size: int | None) -> dict[str, Any]:
    """Describes what was read, whose exact size is now known."""
    if member:
        return {"attachment": attachment, "member": {"name": member, "size": size}}
    return {"attachment": attachment | {"size": size}}


def _base64_page(data: bytes, offset: int, length: int) -> tuple[str, int | None]:
    """Pages end on whole groups of four, so that each can also be decoded by itself."""
    end = max((offset + length) // 4, offset // 4 + 1) * 4
    text = base64.b64encode(data[offset // 4 * 3 : end // 4 * 3]).decode()[offset % 4 :]
    return text, end if end // 4 * 3 < len(data) else None


def _adapt(listing: Listing, offer: Offer) -> None:
    formats = listing["inputSchema"]["properties"]["format"]["enum"]
    if offer.file_links:
        listing["description"] += " format link gives a download URL."
    else:
        formats.remove("link")
    if offer.workspace and not offer.read_only:
        listing["annotations"] = dict(WRITES)
        listing["description"] += " format save writes it to the workspace."
    else:
        formats.remove("save")


TOOL = Tool(
    "read_attachment",
    "Read or search an attachment (PDF, Office, CSV, ICS, mail, ZIP), or see a picture or a scanned page. "
    "If next_offset is returned, pass it as offset for the rest.",
    ReadAttachment,
    run,
    READS,
    adapt=_adapt,
)
