"""The `read_attachment` tool."""

import base64
from typing import Annotated, Any, Literal

from pydantic import Field

from gateway.accounts.workspace import require_workspace
from gateway.arguments import Arguments, Line, Uid
from gateway.content.parts import Part
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import attachment_at, excerpt_of
from gateway.mailbox.reading.message import Message, open_message, part_bytes
from gateway.settings.values import AnyCase
from gateway.tools.framing import Picture, Result
from gateway.tools.message_summary import describe_attachment
from gateway.tools.sizing import DEFAULT_CHARS, MaxChars, Offset, room_for_text
from gateway.tools.tool import READS, WRITES, Call, Listing, Offer, Tool

_LONGEST_COMPUTED = 2500
_NO_TEXT = "The file holds no text."


class ReadAttachment(Arguments):
    uid: Uid
    index: int = Field(ge=0, description="From 0, as read_message lists it")
    folder: Line = "INBOX"
    uidvalidity: Uid | None = None
    max_chars: MaxChars = DEFAULT_CHARS
    offset: Offset = 0
    format: Annotated[Literal["text", "base64", "save"], AnyCase] = "text"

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
    call.record.uids = [arguments.uid]
    message = await open_message(call.mailbox, arguments.folder, arguments.uid, arguments.uidvalidity)
    part = await attachment_at(call.mailbox, message, arguments.index)
    attachment = describe_attachment(arguments.index, part)
    if arguments.format == "text":
        return await _as_text(call.mailbox, message, part, attachment, arguments)
    data = await part_bytes(call.mailbox, message, part)
    attachment["size"] = len(data)
    if workspace:
        return Result({"attachment": attachment, "path": await workspace.save(part.name, data)})
    text, next_offset = _base64_page(data, arguments.offset, arguments.length)
    return Result({"attachment": attachment, "next_offset": next_offset}, [text])


async def _as_text(
    mailbox: Mailbox, message: Message, part: Part, attachment: dict[str, Any], arguments: ReadAttachment
) -> Result:
    if part.content_type.startswith(("audio/", "video/")):
        return Result({"attachment": attachment, "note": "Sound and video are not read."})
    excerpt, picture = await excerpt_of(mailbox, message, part, arguments.offset, arguments.length)
    computed = {
        "attachment": attachment | {"size": excerpt.size},
        "has_text": excerpt.has_text,
        "next_offset": arguments.offset + len(excerpt.text) if excerpt.more else None,
        "note": " ".join(excerpt.notes) or ("" if excerpt.has_text or picture else _NO_TEXT),
    }
    pictures = [Picture(picture, excerpt.picture_type)] if picture else []
    return Result(computed, [excerpt.text] if excerpt.has_text else [], pictures)


def _base64_page(data: bytes, offset: int, length: int) -> tuple[str, int | None]:
    """Pages end on whole groups of four, so that each can also be decoded by itself."""
    end = max((offset + length) // 4, offset // 4 + 1) * 4
    text = base64.b64encode(data[offset // 4 * 3 : end // 4 * 3]).decode()[offset % 4 :]
    return text, end if end // 4 * 3 < len(data) else None


def _adapt(listing: Listing, offer: Offer) -> None:
    if offer.workspace and not offer.read_only:
        listing["annotations"] = dict(WRITES)
        listing["description"] += " format save writes it to the workspace."
    else:
        listing["inputSchema"]["properties"]["format"]["enum"] = ["text", "base64"]


TOOL = Tool(
    "read_attachment",
    "Read an attachment as text (PDF, Word, sheets, slides, CSV, ICS, mail, a ZIP's file list) or see a picture. "
    "If next_offset is returned, pass it as offset for the rest.",
    ReadAttachment,
    run,
    READS,
    adapt=_adapt,
)
