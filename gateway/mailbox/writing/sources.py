"""The messages that an outgoing one draws on: the original that it answers or forwards, and its saved draft."""

import re
from collections.abc import Sequence

from gateway.content.compose.mime import Attachment, Body
from gateway.content.headers import MAX_HEADER_BYTES, header_end
from gateway.content.parts import Part
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.bodies import bodies, html_bodies
from gateway.mailbox.reading.message import Message, Want, load_parts, open_message, part_bytes, raw_message

_MAX_CHARACTERS = 2_000_000
_BCC_FIELD = re.compile(rb"^(?:Resent-)?Bcc[ \t]*:.*(?:\n[ \t].*)*\n?", re.IGNORECASE | re.MULTILINE)
_CONTENT_FIELDS = ("Content-Type", "Content-Transfer-Encoding", "Content-Disposition", "Content-Language")


async def open_draft(mailbox: Mailbox, uid: int, uidvalidity: int | None) -> Message:
    """Load a draft from the mailbox's Drafts folder. That is found by its role: a name alone does not count."""
    folder = (await mailbox.folders()).roles.get("drafts")
    draft = folder and await open_message(mailbox, folder.name, uid, uidvalidity)
    if not draft or "\\DELETED" in draft.flags:
        raise GatewayError(Code.MESSAGE_NOT_FOUND, "No such draft is in Drafts. Search there for its UID.")
    return draft


async def text_and_html(mailbox: Mailbox, message: Message, *, whole: bool) -> Body:
    """Both forms of a message's body. One that is too long is cut, or is an error where it is needed `whole`."""
    [text] = await bodies(mailbox, [message], _MAX_CHARACTERS, "exact text")
    [html] = await html_bodies(mailbox, [message], _MAX_CHARACTERS, "exact source")
    if not (message.root.truncated or any(body.cut or len(body.text) >= _MAX_CHARACTERS for body in (text, html))):
        return Body(text.text, html.text)
    if whole:
        raise _too_large()
    return Body(text.text[: _MAX_CHARACTERS // 20] + "\n[...]")


async def attachments_of(mailbox: Mailbox, message: Message, parts: Sequence[Part]) -> list[Attachment]:
    await load_parts(mailbox, [Want(message, part) for part in parts])
    return [
        Attachment(
            part.name, part.content_type, await part_bytes(mailbox, message, part), part.params, content_id_of(part)
        )
        for part in parts
    ]


async def as_attachment(mailbox: Mailbox, message: Message, name: str | None) -> Attachment:
    """A whole message as an .eml file. A copy from Sent or Drafts loses its Bcc, which no recipient may see."""
    raw = await raw_message(mailbox, message)
    end = header_end(raw) or len(raw)
    data = b"".join([_BCC_FIELD.sub(b"", raw[:end]), memoryview(raw)[end:]])
    name = name or message.headers.text("Subject")[:100] or "message"
    return Attachment(name if name.lower().endswith(".eml") else f"{name}.eml", "message/rfc822", data)


def content_id_of(part: Part) -> str:
    return part.content_id.strip("<> ").lower()


def least_size(part: Part) -> int:
    """The smallest size that a part's decoded file can have, which is known before it is downloaded."""
    return part.size // 3 if part.encoding == "quoted-printable" else part.decoded_size * 99 // 100


async def saved_entity(mailbox: Mailbox, draft: Message) -> bytes:
    """A draft's content byte for byte, so that its layout, its pictures and any signature stay as they were."""
    raw = await raw_message(mailbox, draft)
    start = header_end(raw)
    if start is None and len(raw) >= MAX_HEADER_BYTES:
        raise _too_large()
    fields = [b"%s: %s\r\n" % (name.encode(), value) for name in _CONTENT_FIELDS if (value := draft.headers.raw(name))]
    body = memoryview(raw)[start or len(raw) :]
    return b"".join([*fields, b"\r\n", body, b"" if raw.endswith(b"\n") else b"\r\n"])


def _too_large() -> GatewayError:
    message = "That message is too long or has too many parts to be carried over whole. Ask the person to do this one."
    return GatewayError(Code.TOO_LARGE, message)
