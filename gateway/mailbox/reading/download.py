"""An attachment's bytes in chunks, so that a file of any size passes through in a little memory."""

from collections.abc import AsyncGenerator, AsyncIterator

from gateway.content.parts import Part
from gateway.content.transfer import decode_transfer, split_base64
from gateway.errors import Code, GatewayError
from gateway.imap.fetch import Row, peek
from gateway.imap.session import Pending
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import fetch_in
from gateway.mailbox.reading.attachments import file_of
from gateway.mailbox.reading.message import Message, require_downloadable

_CHUNK = 512 * 1024  # as sent; decoding one holds the event loop for 2 ms
_CHUNKS_AHEAD = 2
_STREAMED = ("base64", "quoted-printable", "7bit", "8bit", "binary")


async def chunks_of(mailbox: Mailbox, message: Message, part: Part, member: str = "") -> AsyncGenerator[bytes, None]:
    """The decoded file, or the file `member` inside it.

    What cannot be decoded piece by piece, such as a member of a ZIP, is loaded whole within the memory budget.
    """
    if member or part.size <= _CHUNK or part in message.data or part.encoding not in _STREAMED:
        data = (await file_of(mailbox, message, part, member)).data
        message.data.clear()  # a slow reader keeps the file in memory for minutes, so keep and reserve only that
        await mailbox.memory.add(len(data) - mailbox.memory.size)
        mailbox.memory.give_back(mailbox.memory.size - len(data))
        for start in range(0, len(data), _CHUNK):
            yield data[start : start + _CHUNK]
        return
    undecoded = b""
    async for chunk in _as_sent(mailbox, message, part):
        decoded, undecoded = _decode_start(undecoded + chunk, part.encoding)
        yield decoded
    yield decode_transfer(undecoded, part.encoding)


def _decode_start(data: bytes, encoding: str) -> tuple[bytes, bytes]:
    """Decode what does not depend on the bytes that follow. Returns that, and the rest."""
    if encoding == "base64":
        return split_base64(data)
    if encoding != "quoted-printable":
        return data, b""
    escape = data.rfind(b"=", -100)  # it may be cut, or begin a soft line break
    end = len(data) if escape < 0 else escape
    return decode_transfer(data[:end], encoding), data[end:]


async def _as_sent(mailbox: Mailbox, message: Message, part: Part) -> AsyncIterator[bytes]:
    """The part's bytes, still encoded.

    Some servers only estimate a part's size, and some answer NIL for a message that has just been erased. So a short
    chunk ends the part only at its stated size, or once the server has shown that it has the last byte and no more.
    """
    session = await mailbox.imap()
    require_downloadable(session, part.size)
    await mailbox.memory.add((_CHUNKS_AHEAD + 2) * _CHUNK)
    asked: dict[int, Pending[dict[int, Row]]] = {}

    def ask(offset: int) -> None:
        if offset not in asked:
            asked[offset] = fetch_in(session, message.folder, [message.uid], peek(part.section, offset, _CHUNK))

    async def chunk_at(offset: int) -> bytes:
        ask(offset)
        row = (await asked.pop(offset)).get(message.uid)
        return (row and row.section(part.section, offset)) or b""

    start = 0
    while True:
        for offset in range(start, min(start + (_CHUNKS_AHEAD + 1) * _CHUNK, part.size), _CHUNK):
            ask(offset)
        chunk = await chunk_at(start)
        if chunk:
            yield chunk
        start += len(chunk)
        if len(chunk) < _CHUNK:
            break
    while start != part.size:
        chunk = await chunk_at(max(start - 1, 0))
        if not (chunk and start):
            raise GatewayError(Code.MESSAGE_NOT_FOUND, "The message was moved or erased during the download.")
        if len(chunk) == 1:
            return
        yield chunk[1:]
        start += len(chunk) - 1
