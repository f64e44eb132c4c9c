"""Attachments by index, including the files that winmail.dat or an S/MIME signature wraps.

Wrapped files are numbered after the message's own, so a tool that never unwraps still gives the same indexes.
"""

from gateway.content.body import Body
from gateway.content.parts import Part, is_opaque_signed
from gateway.errors import Code, GatewayError
from gateway.mailbox.call import Call
from gateway.mailbox.reading.message import Message, parser_of, part_data


def wrapper_of(message: Message) -> Part | None:
    return next((part for part in message.attachments if part.is_tnef or is_opaque_signed(part)), None)


async def unwrap(call: Call, message: Message, wrapper: Part) -> tuple[Body, list[Part]]:
    """The wrapped body and files. The files' bytes are then at hand, like any other part's."""
    body, files = await parser_of(call).unwrap(wrapper, await part_data(call, message, wrapper))
    message.data.update(files)
    return body, [part for part, _ in files]


async def attachment_at(call: Call, message: Message, index: int) -> Part:
    """Give the result to `part_data` or `part_bytes`."""
    found = message.attachments
    if index >= len(found) and (wrapper := wrapper_of(message)):
        found = found + (await unwrap(call, message, wrapper))[1]
    if not 0 <= index < len(found):
        advice = f"index goes from 0 to {len(found) - 1}" if found else "it has none"
        raise GatewayError(Code.INVALID_ARGUMENT, f"The message has no attachment {index}: {advice}.")
    return found[index]
