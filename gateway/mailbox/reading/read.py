"""All that a reader is told of a message: body, attachments, invitation and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.content.body import Body, is_stub
from gateway.content.clean import clean
from gateway.content.pacing import pace, paced
from gateway.content.parts import Part, calendar_part, is_encrypted
from gateway.content.warnings import header_warnings, hidden_text_warning
from gateway.errors import Code, GatewayError
from gateway.imap.changes import store
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import open_folder
from gateway.mailbox.reading.attachments import unwrap, wrapper_of
from gateway.mailbox.reading.bodies import bodies, html_bodies
from gateway.mailbox.reading.invitations import superseding
from gateway.mailbox.reading.message import Message, Want, load_parts

Format = Literal["text", "html", "headers"]

_MAX_INVITE_BYTES = 512 * 1024
_MAX_INVITES_CHECKED = 20  # for being superseded: as many as `uids` can name
_PARSER_FAILED = (Code.TOO_LARGE, Code.INTERNAL)
_ARMOR = "-----BEGIN PGP MESSAGE-----"


@dataclass
class Reading:
    message: Message
    body: Body
    attachments: list[Part]
    warnings: list[str]
    invite: dict[str, Any] = field(default_factory=dict)


async def read(mailbox: Mailbox, messages: Sequence[Message], form: Format, characters: int) -> list[Reading]:
    """The messages may be from several folders. Each body holds at least its first `characters`."""
    readings = []
    for message in messages:
        await pace()
        readings.append(Reading(message, Body(""), list(message.attachments), header_warnings(message.headers)))
    if form == "headers":
        for reading in readings:
            headers = reading.message.headers
            reading.body = Body(clean(await paced(headers.size, headers.listing)))
        return readings
    for reading, body in zip(readings, await bodies(mailbox, messages, characters), strict=True):
        reading.body = body
        await _add_wrapped(mailbox, reading)
    await _add_invites(mailbox, readings)
    if form == "html":
        await _use_html(mailbox, readings, characters)
    for reading in readings:
        reading.warnings += _content_warnings(reading)
    return readings


async def mark_read(mailbox: Mailbox, messages: Sequence[Message]) -> None:
    unread = [message for message in messages if "\\SEEN" not in message.flags]
    for folder in dict.fromkeys(message.folder for message in unread):
        await open_folder(mailbox, folder.name, folder.uidvalidity, write=True)
        await store(
            await mailbox.imap(), [message.uid for message in unread if message.folder == folder], "+", ["\\Seen"]
        )


async def _add_wrapped(mailbox: Mailbox, reading: Reading) -> None:
    if wrapper := wrapper_of(reading.message):
        try:
            body, files = await unwrap(mailbox, reading.message, wrapper)
        except GatewayError as error:
            if error.code not in _PARSER_FAILED:
                raise
            reading.warnings.append("What winmail.dat or the signature wraps is damaged or too large to list.")
            return
        reading.attachments += files
        if is_stub(reading.body.text, body.text):
            reading.body = body


async def _add_invites(mailbox: Mailbox, readings: list[Reading]) -> None:
    found = [(reading, part) for reading in readings if (part := calendar_part(reading.message.root))]
    small = [(reading, part) for reading, part in found if part.size <= _MAX_INVITE_BYTES]
    await load_parts(mailbox, [Want(reading.message, part) for reading, part in small])
    for number, (reading, part) in enumerate(reversed(small)):
        try:
            reading.invite = await mailbox.parser.invite(part, reading.message.data.get(part, b""))
        except GatewayError:
            reading.warnings.append("The calendar data in this message could not be read.")
            continue
        if number < _MAX_INVITES_CHECKED and (newer := await superseding(mailbox, reading.message)):
            reading.warnings.append(f"{newer.sentence} in {newer.folder[:200]}.")


async def _use_html(mailbox: Mailbox, readings: list[Reading], characters: int) -> None:
    messages = [reading.message for reading in readings]
    sources, shown = await html_bodies(mailbox, messages, characters), await html_bodies(mailbox, messages, 0, "text")
    for reading, source, page in zip(readings, sources, shown, strict=True):
        if not source.text:
            reading.warnings.append("This message has no HTML form: its text follows.")
            continue
        reading.body = source
        if page.hidden:
            reading.warnings.append(f"This HTML holds {page.hidden} characters of hidden text, which no person sees.")


def _content_warnings(reading: Reading) -> list[str]:
    warnings = []
    if reading.body.hidden:
        warnings.append(hidden_text_warning(reading.body.hidden))
    if is_encrypted(reading.message.root) or clean(_ARMOR) in reading.body.text[:2000]:
        warnings.append("This message is encrypted, and the gateway has no key to read it.")
    if reading.message.erased:
        warnings.append("This message was moved or erased while it was read, so text may be missing. Search again.")
    if reading.message.root.truncated:
        warnings.append("This message has too many parts, or they are nested too deeply: only the first are shown.")
    return warnings
