"""Loads messages, and the parts of them that are needed.

Rules:
- The structure and a prefix of the message come in one round trip. Parts that lie in that prefix are never asked for.
- Whatever else is needed, for any number of messages and folders, takes one more round trip.
- A message whose parts the server leaves out is downloaded whole and parsed here.
- A download that would pass the call's budget is refused before it starts.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gateway.content import parts
from gateway.content.headers import MAX_HEADER_BYTES, Headers, header_end
from gateway.content.mime import file_name, parse_parts
from gateway.content.pacing import pace, paced
from gateway.content.parts import Part
from gateway.content.sections import cut_sections
from gateway.errors import Code, GatewayError
from gateway.imap.bodystructure import lacks_parts, to_part
from gateway.imap.fetch import Row, fetch, peek
from gateway.imap.habits import Habit
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in, open_with

_PREFIX_BYTES = 64 * 1024
_PREFIX_BYTES_OF_MANY = 24 * 1024
COPIES_OF_A_DOWNLOAD = 2  # as it was sent, and decoded
_SECTIONS_PER_COMMAND = 20
_WHOLE_NAME = re.compile(r" |\.[0-9]?[A-Za-z][A-Za-z0-9]{0,9}$")


@dataclass(eq=False)
class Message:
    """A message, and what has been loaded of it.

    With only its first three fields, as from a search row, it can still be given to `load_parts`.
    """

    folder: Opened
    uid: int
    root: Part
    size: int = 0
    flags: frozenset[str] = frozenset()
    """In upper case."""
    prefix: bytes = b""
    """The start of the message, with all its headers."""
    data: dict[Part, bytes] = field(default_factory=dict)
    """The parts at hand, still transfer-encoded."""
    incomplete: set[Part] = field(default_factory=set)
    """Those of which only the start is at hand."""
    parsed_here: bool = False
    """`root` is not the server's description, so its parts cannot be fetched: they are all in `data`."""
    refused: bool = False
    """The server would not give a part that was wanted."""
    erased: bool = False
    """It left the folder before all that was wanted of it had been fetched."""

    @cached_property
    def headers(self) -> Headers:
        return Headers(self.prefix)

    @cached_property
    def attachments(self) -> list[Part]:
        return parts.attachments(self.root)


class Want(NamedTuple):
    message: Message
    part: Part
    limit: int | None = None
    """Only this many bytes from its start."""

    @property
    def length(self) -> int | None:
        return self.limit if self.limit and self.part.size > self.limit else None

    @property
    def is_met(self) -> bool:
        have = self.message.data.get(self.part)
        if have is None:
            return False
        return self.part not in self.message.incomplete or len(have) >= (self.length or self.part.size)


async def open_messages(
    mailbox: Mailbox, folder: str, uids: Sequence[int], uidvalidity: int | None = None
) -> list[Message]:
    """Open a folder by name or role, and load those of `uids` that are there. None at all is an error."""
    length = _prefix_length(len(uids))
    opened, rows = await open_with(mailbox, folder, uidvalidity, lambda session: fetch(session, uids, *_items(length)))
    messages = [await _message(opened, rows[uid], length) for uid in uids if uid in rows]
    if not messages:
        raise _absent(await mailbox.imap(), opened, uids)
    await _complete(mailbox, messages, length)
    return messages


async def open_message(mailbox: Mailbox, folder: str, uid: int, uidvalidity: int | None = None) -> Message:
    return (await open_messages(mailbox, folder, [uid], uidvalidity))[0]


async def load_messages(mailbox: Mailbox, places: Sequence[tuple[Opened, int]]) -> list[Message]:
    """Load by folder and UID, from folders that this call has opened. A message that is gone is left out."""
    session, length = await mailbox.imap(), _prefix_length(len(places))
    answers = {
        folder: fetch_in(session, folder, [uid for place, uid in places if place == folder], *_items(length))
        for folder in dict.fromkeys(folder for folder, _ in places)
    }
    rows = {folder: await answer for folder, answer in answers.items()}
    messages = [await _message(folder, rows[folder][uid], length) for folder, uid in places if uid in rows[folder]]
    await _complete(mailbox, messages, length)
    return messages


async def load_parts(mailbox: Mailbox, wants: Iterable[Want]) -> None:
    """Put each wanted part in its message's `data`. That of a message erased meanwhile stays absent."""
    lacking: dict[Message, dict[Part, int | None]] = {}
    for want in wants:
        if not want.is_met:
            lacking.setdefault(want.message, {})[want.part] = want.length
    if not lacking:
        return
    session = await mailbox.imap()
    await _make_room(mailbox, sum(length or part.size for own in lacking.values() for part, length in own.items()))
    # Messages that need the same sections share a command.
    commands: dict[Opened, dict[tuple[str, ...], list[Message]]] = {}
    for message, own in lacking.items():
        items = [peek(part.section, 0, length) for part, length in own.items()]
        for start in range(0, len(items), _SECTIONS_PER_COMMAND):
            batch = tuple(items[start : start + _SECTIONS_PER_COMMAND])
            commands.setdefault(message.folder, {}).setdefault(batch, []).append(message)
    answers = [
        (messages, fetch_in(session, folder, [message.uid for message in messages], *batch))
        for folder, batches in commands.items()
        for batch, messages in batches.items()
    ]
    for messages, answer in answers:
        rows = await answer
        for message in messages:
            if message.uid in rows:
                _keep(message, rows[message.uid], lacking[message])
            elif message.uid in session.refused[message.folder.wire]:
                message.refused = True
                message.incomplete.update(lacking[message])
            else:
                message.erased = True


async def part_data(mailbox: Mailbox, message: Message, part: Part) -> bytes:
    """One whole part, still transfer-encoded."""
    await load_parts(mailbox, [Want(message, part)])
    if part not in message.data:
        raise _absent(await mailbox.imap(), message.folder, [message.uid])
    if message.parsed_here and part in message.incomplete:
        raise _too_large(message.size)
    return message.data[part]


async def part_bytes(mailbox: Mailbox, message: Message, part: Part) -> bytes:
    """One whole part, decoded: an attachment as its sender's file."""
    return await mailbox.parser.decoded(part, await part_data(mailbox, message, part))


async def raw_message(mailbox: Mailbox, message: Message) -> bytes:
    if len(message.prefix) == message.size:
        return message.prefix
    session = await mailbox.imap()
    await _make_room(mailbox, message.size)
    row = (await fetch_in(session, message.folder, [message.uid], peek(""))).get(message.uid)
    if row is None:
        raise _absent(session, message.folder, [message.uid])
    return row.section("") or b""


async def parse_undescribed(mailbox: Mailbox, messages: Sequence[Message]) -> None:
    """Find the parts of those messages whose parts the server left out. It costs nothing if there are none.

    Each needs its `size`. They share what the call may still download, and one that is cut is marked `truncated`.
    """
    lacking = [message for message in messages if not message.parsed_here and lacks_parts(message.root)]
    if not lacking:
        return
    session = await mailbox.imap()
    session.habits.add(Habit.OMITS_PARTS)
    sources = {message: message.prefix for message in lacking}
    wanted = [message for message in lacking if not 0 < message.size <= len(message.prefix)]
    share = max(1, session.bytes_left // max(len(wanted), 1) // (1 if len(messages) == 1 else 2))
    await _make_room(mailbox, sum(min(message.size, share) for message in wanted))
    answers = [(each, fetch_in(session, each.folder, [each.uid], peek("", 0, share))) for each in wanted]
    for message, answer in answers:
        row = (await answer).get(message.uid)
        sources[message] = (row and row.section("")) or message.prefix
    trees = await mailbox.parser.run_each(parse_parts, [(source,) for source in sources.values()])
    for (message, source), tree in zip(sources.items(), trees, strict=True):
        if isinstance(tree, GatewayError):
            message.root.truncated = True
            continue
        message.root, contents = tree
        message.data, message.parsed_here = dict(zip(parts.leaves(message.root), contents, strict=True)), True
        if message in wanted and (len(source) >= share or source is message.prefix):
            message.root.truncated = True
            message.incomplete = set(list(message.data)[-1:])


def _prefix_length(count: int) -> int:
    return _PREFIX_BYTES if count == 1 else _PREFIX_BYTES_OF_MANY


def _items(length: int) -> tuple[str, ...]:
    return "FLAGS", "RFC822.SIZE", "BODYSTRUCTURE", peek("", 0, length)


async def _message(folder: Opened, row: Row, length: int) -> Message:
    prefix = row.section("") or b""
    root = await paced(row.length - len(prefix), to_part, row.structure)
    return Message(
        folder, row.uid, root, row.size, row.flags, prefix, cut_sections(root, prefix, whole=len(prefix) < length)
    )


async def _complete(mailbox: Mailbox, messages: list[Message], length: int) -> None:
    """Fetch what the first reply lacked: undescribed parts, long headers, cut file names. Most mail needs none."""
    session = await mailbox.imap()
    await parse_undescribed(mailbox, messages)
    await _complete_headers(session, messages, length)
    await _complete_names(session, [message for message in messages if not message.parsed_here])


async def _complete_headers(session: Session, messages: list[Message], length: int) -> None:
    answers = [
        (message, fetch_in(session, message.folder, [message.uid], peek("HEADER", 0, MAX_HEADER_BYTES)))
        for message in messages
        if len(message.prefix) >= length and header_end(message.prefix) is None
    ]
    for message, answer in answers:
        if row := (await answer).get(message.uid):
            message.prefix = row.section("HEADER") or message.prefix


async def _complete_names(session: Session, messages: list[Message]) -> None:
    """Restore file names that the server has cut short.

    Servers cut an unquoted file name at its first space. The part's own header has the rest.
    """
    answers = []
    for message in messages:
        await pace()
        named = (part for part in message.attachments if part.filename and not part.content_id)
        doubtful = [part for part in named if not _WHOLE_NAME.search(part.filename)]
        sections = {
            part: "HEADER" if part is message.root else f"{part.section}.MIME"
            for part in doubtful[:_SECTIONS_PER_COMMAND]
        }
        if items := [peek(section, 0, _PREFIX_BYTES_OF_MANY) for section in sections.values()]:
            answers.append((message.uid, sections, fetch_in(session, message.folder, [message.uid], *items)))
    for uid, sections, answer in answers:
        if row := (await answer).get(uid):
            for part, section in sections.items():
                await pace()
                name = file_name(Headers(row.section(section) or b""))
                part.filename = name if name.startswith(part.filename) else part.filename


def _keep(message: Message, row: Row, asked: dict[Part, int | None]) -> None:
    for part, length in asked.items():
        if (data := row.section(part.section)) is not None:
            message.data[part] = data
            message.incomplete.discard(part)
            if length and len(data) >= length:
                message.incomplete.add(part)


def require_downloadable(session: Session, size: int) -> None:
    if size > session.bytes_left:
        raise _too_large(size)


async def _make_room(mailbox: Mailbox, size: int) -> None:
    """Wait until a download of `size` bytes fits the memory budget. One that the call may not make is refused."""
    require_downloadable(await mailbox.imap(), size)
    await mailbox.memory.add(COPIES_OF_A_DOWNLOAD * size)


def _too_large(size: int) -> GatewayError:
    return GatewayError(
        Code.TOO_LARGE,
        f"This needs {size / 2**20:.1f} MB, more than one call may download (--max-message-mb). "
        "Ask for less at once, or ask the person to open it in a mail program.",
    )


def _absent(session: Session, folder: Opened, uids: Sequence[int]) -> GatewayError:
    if not session.refused[folder.wire].isdisjoint(uids):
        return GatewayError(
            Code.MESSAGE_NOT_FOUND,
            "The server would not give this message, which may be damaged. The person can look in their mail program.",
        )
    return GatewayError(Code.MESSAGE_NOT_FOUND, "No such message is in this folder. Search again for its UID.")
