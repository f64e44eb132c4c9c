"""The `read_message` tool."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from gateway.arguments import Arguments, Line, Uid, Uids
from gateway.content.pacing import paced
from gateway.content.pages import pages
from gateway.errors import Code, GatewayError
from gateway.mailbox.reading.message import load_messages, open_messages
from gateway.mailbox.reading.read import Format, Reading, mark_read, read
from gateway.mailbox.search.thread import find_thread
from gateway.settings.values import AnyCase
from gateway.tools.framing import FRAME_SIZE, Result, to_json
from gateway.tools.message_summary import summarize
from gateway.tools.sizing import DEFAULT_CHARS, MaxChars, Offset, room_for_text
from gateway.tools.tool import READS, Call, Listing, Offer, Tool
from gateway.workers.parser import Parser

_SUMMARIES_ROOM = 26_000
_MAX_OVERHEAD = 42_000
_CUT = "The rest of the body is too large or too deeply nested to read."
_ADDED_LATER = len(_CUT) + len(',"warnings":[""],"next_offset":1000000000')
_DESCRIPTION = (
    "Read mail: headers, body, attachment list, invitation and warnings. "
    "If next_offset is returned, pass it as offset with that one uid for the rest."
)


class ReadMessage(Arguments):
    uid: Uid | None = None
    uids: Annotated[Uids, Field(min_length=1, max_length=20)] | None = Field(None, description="Up to 20")
    folder: Line = "INBOX"
    uidvalidity: Uid | None = None
    mark_read: bool = False
    max_chars: MaxChars = DEFAULT_CHARS
    offset: Offset = 0
    format: Annotated[Format, AnyCase] = "text"
    thread: bool = Field(False, description="The whole conversation, across folders, oldest first")

    @model_validator(mode="after")
    def _one_way_to_ask(self) -> Self:
        if (self.uid is None) == (self.uids is None):
            raise ValueError("Give either uid or uids")
        if self.thread and (len(self.asked) > 1 or self.offset):
            raise ValueError("thread takes one uid and no offset. To go on in one of its messages, leave out thread")
        return self

    @property
    def asked(self) -> list[int]:
        return [self.uid] if self.uid else self.uids or []

    @property
    def writes(self) -> bool:
        return self.mark_read


async def run(call: Call, arguments: ReadMessage) -> Result:
    if arguments.mark_read and call.settings.read_only:
        raise GatewayError(Code.NOT_ALLOWED, "This gateway is read-only (--read-only). Leave out mark_read.")
    messages = await open_messages(call.mailbox, arguments.folder, arguments.asked, arguments.uidvalidity)
    found = {message.uid for message in messages}
    skipped: list[str] = []
    if arguments.thread:
        thread = await find_thread(call.mailbox, messages[0].folder, messages[0].uid, messages[0].headers)
        messages = (
            await load_messages(call.mailbox, [(member.folder, member.uid) for member in thread.members]) or messages
        )
        skipped = thread.skipped
    call.record.uids = [message.uid for message in messages]
    readings = await read(call.mailbox, messages, arguments.format, arguments.offset + arguments.max_chars + 1)
    entries, texts = await _present(call.mailbox.parser, readings, arguments)
    if len(entries) < len(readings):
        skipped.append(f"The first {len(readings) - len(entries)} messages did not fit. Read them by uid.")
    if arguments.mark_read:
        await mark_read(call.mailbox, messages[-len(entries) :])
    if arguments.uid and not arguments.thread:
        return Result(entries[0], texts)
    missing = [uid for uid in arguments.asked if uid not in found]
    return Result({"messages": entries, "missing": missing, "skipped": " ".join(skipped)}, texts)


async def _present(
    parser: Parser, readings: list[Reading], arguments: ReadMessage
) -> tuple[list[dict[str, Any]], list[str]]:
    """Each message's entry and its page of text, within the size of one result."""
    entries, sizes = [], []
    for reading in readings:
        size = reading.message.headers.size + sum(len(part.name) for part in reading.attachments)
        entries.append(await paced(size, summarize, reading, _SUMMARIES_ROOM // len(readings)))
        sizes.append(len(to_json(entries[-1])) + _ADDED_LATER)
    while sum(sizes) + len(sizes) * FRAME_SIZE > _MAX_OVERHEAD:
        readings, entries, sizes = readings[1:], entries[1:], sizes[1:]
    room = room_for_text(arguments.max_chars, sum(sizes) + 1000, len(readings))
    texts = [reading.body.text for reading in readings]
    if arguments.thread and arguments.format == "text":
        cut = await parser.conversation(texts, arguments.max_chars, room)
    else:
        cut = pages(texts, arguments.offset, arguments.max_chars, room)
    for reading, entry, page in zip(readings, entries, cut, strict=True):
        entry["next_offset"] = page.next_offset
        if reading.body.cut and page.next_offset is None:
            entry["warnings"].append(_CUT)
        elif arguments.offset > len(reading.body.text):
            entry["warnings"].append(f"offset is past the end: the body has {len(reading.body.text)} characters.")
    return entries, [page.text for page in cut]


def _adapt(listing: Listing, offer: Offer) -> None:
    if offer.read_only:
        del listing["inputSchema"]["properties"]["mark_read"]
        listing["description"] = _DESCRIPTION


TOOL = Tool(
    "read_message", f"{_DESCRIPTION} Changes nothing, unless mark_read is set.", ReadMessage, run, READS, adapt=_adapt
)
