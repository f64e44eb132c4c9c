"""Attachments by index, including the files that winmail.dat, an S/MIME signature or uuencoded text wraps.

Wrapped files are numbered after the message's own, so a tool that never unwraps still gives the same indexes.
"""

from dataclasses import replace
from typing import TypeVar

from gateway.content.body import Body
from gateway.content.documents.driver import Refusal, member_to_keep
from gateway.content.documents.finding import Findings, find_words
from gateway.content.documents.kinds import is_plain_text, is_separated_values
from gateway.content.documents.output import File, Wanted
from gateway.content.documents.reading import Excerpt, excerpt
from gateway.content.parts import Part, body_parts, is_opaque_signed
from gateway.content.transfer import decode_transfer
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.message import Message, Want, load_parts, part_bytes, part_data

T = TypeVar("T")

SNIFF_BYTES = 16 * 1024
_BYTES_PER_CHARACTER = 3  # as sent; where that is too few, the whole is downloaded after all
_CHARSET_EVIDENCE = 650_000  # as sent: all that the charset is judged by, so that every page is decoded alike


def wrapper_of(message: Message) -> Part | None:
    return next((part for part in message.attachments if part.is_tnef or is_opaque_signed(part)), None)


async def unwrap(mailbox: Mailbox, message: Message, wrapper: Part) -> tuple[Body, list[Part]]:
    """The wrapped body and files. The files' bytes are then at hand, like any other part's."""
    body, files = await mailbox.parser.unwrap(wrapper, await part_data(mailbox, message, wrapper))
    message.data.update(files)
    return body, [part for part, _ in files]


async def uuencoded_files(mailbox: Mailbox, message: Message) -> list[Part]:
    """The files in the message's plain text. Their bytes are then at hand, and so is all of that text."""
    texts = [part for part in body_parts(message.root) if part.content_type == "text/plain"]
    await load_parts(mailbox, [Want(message, part) for part in texts])
    files = await mailbox.parser.uuencoded([(part, message.data.get(part, b"")) for part in texts]) if texts else []
    message.data.update(files)
    return [part for part, _ in files]


def start_of(message: Message, part: Part) -> File:
    """The decoded start of a part that has been loaded: enough to tell what kind of file it is."""
    data = decode_transfer(message.data.get(part, b"")[:SNIFF_BYTES], part.encoding)
    return File(data, part.filename, part.content_type)


async def excerpt_of(
    mailbox: Mailbox, message: Message, part: Part, offset: int, length: int, member: str, wanted: Wanted
) -> Excerpt:
    """A stretch of an attachment's text, or its pictures. Of a long plain text, only the start is downloaded."""
    run = mailbox.parser.run_on_file
    is_sheet = is_separated_values(start_of(message, part))
    counts_rows = is_sheet and not offset and part.size <= (await mailbox.imap()).bytes_left  # for the extent
    if part.content_type.startswith("text/") and not (member or wanted.is_part or counts_rows):
        await load_parts(mailbox, [Want(message, part, _BYTES_PER_CHARACTER * (offset + length) + _CHARSET_EVIDENCE)])
        if part in message.incomplete and is_plain_text(start_of(message, part)):
            start = _granted(await run(excerpt, part, message.data[part], offset, length))
            if start.next_offset is not None:
                return replace(start, size=part.decoded_size, extent=None)
    return _granted(await run(excerpt, part, await part_data(mailbox, message, part), offset, length, member, wanted))


async def findings_in(
    mailbox: Mailbox, message: Message, part: Part, text: str, listed: range, member: str, wanted: Wanted
) -> Findings:
    data = await part_data(mailbox, message, part)
    return _granted(await mailbox.parser.run_on_file(find_words, part, data, text, listed, member, wanted))


async def file_of(mailbox: Mailbox, message: Message, part: Part, member: str) -> File:
    """The attachment's bytes and name, or those of a file inside it."""
    if not member:
        return File(await part_bytes(mailbox, message, part), part.name, part.content_type, part.charset)
    data = await part_data(mailbox, message, part)
    return _granted(await mailbox.parser.run_on_file(member_to_keep, part, data, member))


def _granted(answer: T | Refusal) -> T:
    if isinstance(answer, Refusal):
        raise GatewayError(Code.INVALID_ARGUMENT, answer.reason, quoted="\n".join(answer.choices), redact=False)
    return answer


async def attachment_at(mailbox: Mailbox, message: Message, index: int) -> Part:
    """The attachment with this index, wrapped files included. Give it to `part_data` or `part_bytes`."""
    found = message.attachments
    if index >= len(found) and (wrapper := wrapper_of(message)):
        found = found + (await unwrap(mailbox, message, wrapper))[1]
    if index >= len(found):
        found = found + await uuencoded_files(mailbox, message)
    if not 0 <= index < len(found):
        advice = f"index goes from 0 to {len(found) - 1}" if found else "it has none"
        raise GatewayError(Code.INVALID_ARGUMENT, f"The message has no attachment {index}: {advice}.")
    return found[index]
