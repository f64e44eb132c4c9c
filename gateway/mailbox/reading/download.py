"""An attachment's bytes in chunks, so that a file of any size passes through in a little memory."""

from collections.abc import AsyncGenerator, AsyncIterator
from itertools import count

from gateway.content.parts import Part
from gateway.content.transfer import split_base64
from gateway.errors import Code, GatewayError
from gateway.imap.fetch import Row, peek
from gateway.imap.session import Pending
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.reading.attachments import file_of
from gateway.mailbox.reading.message import Message, require_downloadable

_CHUNK = 512 * 1024  # as sent; decoding one holds the event loop for 2 ms
_CHUNKS_AHEAD = 2
_STREAMED = ("base64", "7bit", "8bit", "binary")


async def chunks_of(mailbox: Mailbox, message: Message, part: Part, member: str = "") -> AsyncGenerator[bytes, None]:
    """The decoded file, or the file `member` inside it.

    What cannot be decoded piece by piece, such as a member of a ZIP, is loaded whole within the memory budget.
    """
    if member or part.size <= _CHUNK or part in message.data or part.encoding not in _STREAMED:
        data = (await file_of(mailbox, message, part, member)).data
        for start in range(0, len(data), _CHUNK):
            yield data[start : start + _CHUNK]
        return
    undecoded = b""
    async for chunk in _as_sent(mailbox, message, part):
        if part.encoding == "base64":
            chunk, undecoded = split_base64(undecoded + chunk, last=len(chunk) < _CHUNK)
        yield chunk


async def _as_sent(mailbox: Mailbox, message: Message, part: Part) -> AsyncIterator[bytes]:
    """The part's bytes up to a short chunk. Some servers only estimate a part's size, so that does not end it."""
    session = await mailbox.imap()
    require_downloadable(session, part.size)
    await mailbox.memory.add((_CHUNKS_AHEAD + 2) * _CHUNK)
    asked: dict[int, Pending[dict[int, Row]]] = {}
    for start in count(0, _CHUNK):
        ahead = range(start, max(min(start + _CHUNKS_AHEAD * _CHUNK, part.size), start) + 1, _CHUNK)
        for offset in (offset for offset in ahead if offset not in asked):
            asked[offset] = fetch_in(session, message.folder, [message.uid], peek(part.section, offset, _CHUNK))
        row = (await asked.pop(start)).get(message.uid)
        chunk = row.section(part.section, start) if row else None
        if chunk is None:
            raise GatewayError(Code.MESSAGE_NOT_FOUND, "The message was moved or erased during the download.")
        yield chunk
        if len(chunk) < _CHUNK:
            return
