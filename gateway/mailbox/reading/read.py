"""All that a reader is told of a message: body, attachments, invitation and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.content.body import Body, Form, Remark
from gateway.content.clean import clean
from gateway.content.pacing import pace, paced
from gateway.content.parts import MAX_INVITATION_BYTES, Part, body_forms, calendar_part, is_encrypted
from gateway.content.warnings import header_warnings, hidden_text_warning, remark_warnings
from gateway.errors import Code, GatewayError
from gateway.imap.changes import store
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import open_folder
from gateway.mailbox.reading.attachments import unwrap, uuencoded_files, wrapper_of
from gateway.mailbox.reading.bodies import PARSER_FAILED, bodies, html_bodies, plain_bodies
from gateway.mailbox.reading.message import Message, Want, load_parts

Format = Literal["text", "html", "plain", "headers"]

_FAILURES = {
    Code.TOO_LARGE: "The body is too large or too complex to read.",
    Code.INTERNAL: "The body could not be read, through a fault of the gateway that is in its log.",
}
_TRY_AGAIN = "The body was not read, since the gateway is busy. Try again."
_ARMOR = "-----BEGIN PGP MESSAGE-----"


@dataclass
class Reading:
    message: Message
    body: Body
    attachments: list[Part]
    warnings: list[str]
    invite: dict[str, Any] = field(default_factory=dict)


async def read(
    mailbox: Mailbox, messages: Sequence[Message], wanted: Format, characters: int, *, full_links: bool = False
) -> list[Reading]:
    """The messages may be from several folders. Each body holds at least its first `characters`."""
    readings = []
    for message in messages:
        await pace()
        readings.append(Reading(message, Body(""), list(message.attachments), header_warnings(message.headers)))
    if wanted == "headers":
        for reading in readings:
            headers = reading.message.headers
            reading.body = Body(clean(await paced(headers.size, headers.listing)))
        return readings
    form: Form = "full links" if full_links else "text"
    bodies_of = plain_bodies if wanted == "plain" else bodies
    for reading, body in zip(readings, await bodies_of(mailbox, messages, characters, form), strict=True):
        reading.body = body
        await _add_wrapped_files(mailbox, reading)
        if body.cut and Remark.HAS_UUENCODED_FILES in body.remarks:  # the text after the files is now at hand
            [reading.body] = await bodies_of(mailbox, [reading.message], characters, form)
        if wanted == "plain" and body_forms(reading.message.root)[1]:
            reading.warnings.append("This is the plain text. A person sees the HTML, which may say something else.")
    await _add_invites(mailbox, readings)
    if wanted == "html":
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


async def _add_wrapped_files(mailbox: Mailbox, reading: Reading) -> None:
    try:
        if wrapper := wrapper_of(reading.message):
            reading.attachments += (await unwrap(mailbox, reading.message, wrapper))[1]
        if Remark.HAS_UUENCODED_FILES in reading.body.remarks:
            reading.attachments += await uuencoded_files(mailbox, reading.message)
    except GatewayError as error:
        if error.code not in PARSER_FAILED:
            raise
        reading.warnings.append("What winmail.dat, the signature or the text wraps is damaged or too large to list.")


async def _add_invites(mailbox: Mailbox, readings: list[Reading]) -> None:
    found = [(reading, part) for reading in readings if (part := calendar_part(reading.message.root))]
    small = [(reading, part) for reading, part in found if part.size <= MAX_INVITATION_BYTES]
    for reading, part in found:
        if part.size > MAX_INVITATION_BYTES:
            reading.warnings.append(
                "The calendar data is too large to show as an invitation. Read it as an attachment."
            )
    await load_parts(mailbox, [Want(reading.message, part) for reading, part in small])
    for reading, part in small:
        try:
            reading.invite = await mailbox.parser.invite(part, reading.message.data.get(part, b""))
        except GatewayError:
            reading.warnings.append("The calendar data in this message could not be read.")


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
    warnings = remark_warnings(reading.body)
    if failure := reading.body.failure:
        fallback = " This is its plain text, which may not be what a person sees." if reading.body.text else ""
        warnings.append(_FAILURES.get(failure, _TRY_AGAIN) + fallback)
    if reading.body.hidden:
        warnings.append(hidden_text_warning(reading.body.hidden))
    if is_encrypted(reading.message.root) or clean(_ARMOR) in reading.body.text[:2000]:
        warnings.append("This message is encrypted, and the gateway has no key to read it.")
    if reading.message.refused:
        warnings.append("The server would not give all of this message, which may be damaged, so text is missing.")
    if reading.message.erased:
        warnings.append("This message was moved or erased while it was read, so text may be missing. Search again.")
    if reading.message.root.truncated:
        warnings.append("This message has too many parts, or they are nested too deeply: only the first are shown.")
    return warnings
