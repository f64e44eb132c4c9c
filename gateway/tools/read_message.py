"""The `read_message` tool."""

import re
from contextlib import suppress
from datetime import tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gateway.arguments import Arguments, Line, Uid, Uids
from gateway.content.body import Remark
from gateway.content.pacing import paced
from gateway.content.pages import LONGEST_HISTORY, Page, pages
from gateway.content.quotes import early_end, is_reply
from gateway.errors import Code, GatewayError
from gateway.mailbox.invitations import NOT_ALL_CHECKED, superseding
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import refusal_notes
from gateway.mailbox.reading.message import Message, load_messages, open_messages
from gateway.mailbox.reading.read import Format, Reading, mark_read, read
from gateway.mailbox.search.thread import Thread, find_thread
from gateway.settings.values import AnyCase
from gateway.tools.framing import FRAME_SIZE, Result, to_json
from gateway.tools.message_summary import summarize
from gateway.tools.sizing import DEFAULT_CHARS, MaxChars, Offset, room_for_text
from gateway.tools.tool import READS, Call, Listing, Offer, Tool
from gateway.workers.parser import Parser

Entry = dict[str, Any]

_SUMMARIES_ROOM = 26_000
_MAX_OVERHEAD = 42_000
_CUT = "The rest of the body is too large or too deeply nested to read."
_HISTORY = "The rest is quoted history: read on from next_offset."
_ADDED_LATER = len(_CUT) + len(',"warnings":[""],"next_offset":1000000000')
_THREAD = "Repeated headers, quotes and footers ([…]) are left out: read a uid alone for them."
_REST_OF_THREAD = "For the others, search by the subject, then read them by uid."
_REST_OF_UIDS = "Ask for the others again."
_NOTES = {
    Remark.LINKS_SHORTENED: "Long links show only their host: links=full gives them.",
    Remark.FORMS_DISAGREE: "format=plain gives the plain text.",
}
_AS_TEXT = ("text", "plain")
_LONG_THREAD = 10
_NAMED = re.compile(r'(?:^|(?<=, ))(?:"[^"<>@]*+" |[^"<>@,]++)<(?P<address>[^<>]++)>')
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
    links: Annotated[Literal["short", "full"], AnyCase] = Field("short", description="full: long links whole")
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
    asked, found = messages[0], {message.uid for message in messages}
    thread = await find_thread(call.mailbox, asked.folder, asked.uid, asked.headers) if arguments.thread else None
    if thread:
        messages = await _load_thread(call.mailbox, thread, asked)
    for folder in dict.fromkeys(message.folder.name for message in [asked, *messages]):
        call.record.touched(folder, [message.uid for message in messages if message.folder.name == folder])
    characters = arguments.offset + arguments.max_chars + 1
    if thread or any(_may_end_early(message, arguments) for message in messages):
        characters = max(characters, LONGEST_HISTORY)
    readings = await read(call.mailbox, messages, arguments.format, characters, full_links=arguments.links == "full")
    await _warn_of_void_invitations(call.mailbox, readings)
    shown, entries = await _fitting_entries(readings, asked, arguments.thread, call.principal.timezone)
    texts = await _add_pages(call.mailbox.parser, shown, entries, arguments)
    if arguments.mark_read:
        await mark_read(call.mailbox, [reading.message for reading in shown])

    notes = _notes(shown, arguments)
    if arguments.uid and not thread:
        note = " ".join([entries[0].get("note", ""), *notes]).strip()
        return Result(entries[0] | {"note": note}, texts, labels=_labels(shown))
    data: Entry = {"messages": entries, "missing": [uid for uid in arguments.asked if uid not in found]}
    skipped = [*(thread.skipped if thread else ()), *refusal_notes(await call.mailbox.imap())]
    if len(shown) < (total := thread.total if thread else len(readings)):
        data["total"] = total
        skipped.append(f"{len(shown)} of {total} messages are shown. {_REST_OF_THREAD if thread else _REST_OF_UIDS}")
    return Result(data | {"skipped": " ".join(skipped), "note": " ".join(notes)}, texts, labels=_labels(shown))


async def _warn_of_void_invitations(mailbox: Mailbox, readings: list[Reading]) -> None:
    if not (invited := {reading.message: reading for reading in readings if reading.invite}):
        return
    try:
        void, complete = await superseding(mailbox, list(invited))
    except GatewayError:
        void, complete = {}, False
    for message, reading in invited.items():
        if newer := void.get(message):
            reading.warnings.append(f"{newer.sentence} in {newer.folder[:200]}.")
        elif not complete:
            reading.warnings.append(NOT_ALL_CHECKED)


async def _load_thread(mailbox: Mailbox, thread: Thread, asked: Message) -> list[Message]:
    """The thread's messages, oldest first. The one that was asked for is at hand, and always among them."""
    own = (asked.folder, asked.uid)
    places = [(member.folder, member.uid) for member in thread.members]
    others = await load_messages(mailbox, [place for place in places if place != own])
    loaded = {(message.folder, message.uid): message for message in others} | {own: asked}
    return [loaded[place] for place in dict.fromkeys([*places, own]) if place in loaded]


async def _fitting_entries(
    readings: list[Reading], asked: Message, is_thread: bool, zone: tzinfo | None
) -> tuple[list[Reading], list[Entry]]:
    """The readings that fit in one result, and their entries. The oldest go first, but never the one asked for."""
    readings, room = list(readings), _SUMMARIES_ROOM // len(readings)

    async def entry_at(index: int) -> Entry:
        reading = readings[index]
        before = readings[index - 1].message.headers if is_thread and index else None
        size = reading.message.headers.size + sum(len(part.name) for part in reading.attachments)
        return await paced(size + (before.size if before else 0), summarize, reading, room, zone, before)

    entries = [await entry_at(index) for index in range(len(readings))]
    sizes = list(map(_size, entries))
    while sum(sizes) + len(sizes) * FRAME_SIZE > _MAX_OVERHEAD and len(readings) > 2:
        gone = int(readings[0].message is asked)
        del readings[gone], entries[gone], sizes[gone]
        entries[gone] = await entry_at(gone)  # it now follows another message
        sizes[gone] = _size(entries[gone])
    if is_thread and len(entries) > _LONG_THREAD:
        _compact(entries)
    return readings, entries


def _size(entry: Entry) -> int:
    return len(to_json(entry)) + _ADDED_LATER


def _compact(entries: list[Entry]) -> None:
    """Leave out empty lists of attachments, and the names of people whom an earlier entry names alike."""
    named: set[str] = set()
    for entry in entries:
        entry["attachments"] = entry["attachments"] or None
        for field in ("from", "to", "cc"):
            people = entry["headers"].get(field, "")
            entry["headers"][field] = _NAMED.sub(lambda one: one["address"] if one[0] in named else one[0], people)
            named.update(one[0] for one in _NAMED.finditer(people))


def _labels(readings: list[Reading]) -> list[str]:
    """What each body's frame says. Two folders may have the same UID: then the place in `messages` tells them apart."""
    labels = [f"uid {reading.message.uid}" for reading in readings]
    return labels if len(set(labels)) == len(labels) else [f"#{at} {label}" for at, label in enumerate(labels, 1)]


async def _add_pages(
    parser: Parser, readings: list[Reading], entries: list[Entry], arguments: ReadMessage
) -> list[str]:
    """Each message's page of text, within the size of one result. Its entry gains how to go on."""
    room = room_for_text(arguments.max_chars, sum(map(_size, entries)) + 1000, len(readings))
    texts = [reading.body.text for reading in readings]
    cut = None
    if arguments.thread and arguments.format in _AS_TEXT:
        with suppress(GatewayError):  # then the quotes stay
            cut = await parser.conversation(texts, arguments.max_chars, room)
    if cut is None:
        ends = [await _early_end(reading, arguments) for reading in readings]
        starts = [text[:end] for text, end in zip(texts, ends, strict=True)]
        cut = pages(starts, arguments.offset, arguments.max_chars, room)
        for index, end in enumerate(ends):
            if end is not None and cut[index].next_offset is None:
                cut[index] = Page(cut[index].text, end)
                entries[index]["note"] = _HISTORY
    for reading, entry, page in zip(readings, entries, cut, strict=True):
        entry["next_offset"] = page.next_offset
        if reading.body.cut and not reading.body.failure and page.next_offset is None:
            entry["warnings"].append(_CUT)
        elif arguments.offset > len(reading.body.text):
            entry["warnings"].append(f"offset is past the end: the body has {len(reading.body.text)} characters.")
    return [page.text for page in cut]


def _may_end_early(message: Message, arguments: ReadMessage) -> bool:
    if arguments.offset or "max_chars" in arguments.model_fields_set or arguments.format not in _AS_TEXT:
        return False
    return is_reply(message.headers.text("subject"), names_a_parent=bool(message.headers.raw("in-reply-to")))


async def _early_end(reading: Reading, arguments: ReadMessage) -> int | None:
    """Where a reply's first page ends in its quoted history. Only a body that is at hand whole can tell."""
    body = reading.body
    if body.cut or len(body.text) >= LONGEST_HISTORY or not _may_end_early(reading.message, arguments):
        return None
    return await paced(len(body.text), early_end, body.text, reading.message.headers.text("subject"))


def _notes(readings: list[Reading], arguments: ReadMessage) -> list[str]:
    """What the result leaves out, and how to get it."""
    remarks = {remark for reading in readings for remark in reading.body.remarks}
    notes = [note for remark, note in _NOTES.items() if remark in remarks]
    return [_THREAD, *notes] if arguments.thread and len(readings) > 1 else notes


def _adapt(listing: Listing, offer: Offer) -> None:
    if offer.read_only:
        del listing["inputSchema"]["properties"]["mark_read"]
        listing["description"] = _DESCRIPTION


TOOL = Tool(
    "read_message", f"{_DESCRIPTION} Changes nothing, unless mark_read is set.", ReadMessage, run, READS, adapt=_adapt
)
