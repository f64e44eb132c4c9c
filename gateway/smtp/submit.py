"""Handing an approved message to the server.

Rules:
- All recipients or none: one refusal, and DATA is never sent.
- A server delivers nothing until it has the final dot. So any failure before that is SEND_FAILED, as is a refusal
  after it. Anything else after it is SEND_OUTCOME_UNKNOWN.
- On the wire every line ends in CRLF, and none but the last is a lone dot, whatever the message holds.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence

from aiosmtplib import SMTP, SMTPException, SMTPResponse, SMTPServerDisconnected

from gateway.address import addr_spec
from gateway.approved import Approved
from gateway.errors import Cause, Code, GatewayError, during
from gateway.smtp.connect import Connection, status_of

_PIECE = 64 * 1024
_START_INPUT, _CLOSING = 354, 421
_MICROSOFT_RECEIPT = re.compile(r"(<[A-Za-z0-9._+=-]{1,150}@[A-Za-z0-9.-]{1,150}>) \[Hostname=")


async def announce(connection: Connection, message: Approved) -> None:
    """Send MAIL and RCPT. Closing the connection after this delivers nothing."""
    client = connection.client
    refusals: dict[str, SMTPResponse] = {}
    with during("smtp mail"):
        options = _mail_options(client, message)
        # Not `client.mail` and `client.rcpt`: they would parse the approved addresses again.
        reply = await _command(client, f"MAIL FROM:<{addr_spec(message.sender)}>".encode(), *options)
        if not _accepted(reply):
            raise _refused("the sender", {message.sender: reply})
    with during("smtp rcpt"):
        for recipient in message.recipients:
            try:
                reply = await _command(client, f"RCPT TO:<{addr_spec(recipient)}>".encode())
            except GatewayError:
                if refusals:
                    break
                raise
            if not _accepted(reply):
                refusals[recipient] = reply
            if reply.code == _CLOSING:
                break
        if refusals:
            raise _refused("the recipients below", refusals, list(refusals))


async def transmit(connection: Connection, message: Approved) -> None:
    """Send DATA and the message, without the final dot. Closing the connection after this still delivers nothing."""
    with during("smtp data"):
        reply = await _command(connection.client, b"DATA")
        if reply.code != _START_INPUT:
            raise _refused("the message", {"DATA": reply})
        try:
            await _write(connection.client, message.data)
        except (SMTPException, OSError) as error:
            raise connection_broke(error) from None


async def commit(connection: Connection, seconds: float) -> str:
    """Send the final dot, after `transmit`. It returns only if the server took the message.

    It gives the Message-ID that the mail went out with if the server names one, else "". Outlook.com replaces ours.
    """
    with during("smtp end of data"):
        if not connection.client.is_connected:
            raise connection_broke(ConnectionError())
        try:
            async with asyncio.timeout(seconds):
                reply = await connection.client.execute_command(b".")
        except Exception as error:  # whatever went wrong, the dot may be out
            raise outcome_unknown(_cause(error)) from None
        if reply.code // 100 in (4, 5):
            raise _refused("the message", {"DATA": reply})
        if not _accepted(reply):
            raise outcome_unknown(Cause.PROTOCOL).with_status(status_of(reply))
    named = _MICROSOFT_RECEIPT.search(reply.message)
    return named[1] if named else ""


def outcome_unknown(cause: Cause) -> GatewayError:
    """The error for a final dot that got no verdict."""
    return GatewayError(
        Code.SEND_OUTCOME_UNKNOWN,
        "The message was handed to the SMTP server, which has not said whether it took it. It may have been "
        "delivered. Do not retry or send it again: tell the person, who can check with a recipient.",
        cause=cause,
        step="smtp end of data",
    )


def wire_pieces(data: bytes) -> Iterator[bytes]:
    """Whole lines, a few at a time, with their endings made CRLF and their leading dots doubled."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _PIECE) + 1 or len(data)
        yield b"\r\n".join([b"", *data[start:end].splitlines(), b""]).replace(b"\n.", b"\n..")[2:]
        start = end


async def _command(client: SMTP, *words: bytes) -> SMTPResponse:
    """Send one command that comes before the final dot, so a broken connection means that nothing was sent."""
    try:
        return await client.execute_command(*words)
    except (SMTPException, OSError) as error:
        raise connection_broke(error) from None


async def _write(client: SMTP, data: bytes) -> None:
    """Write the message in pieces. `client.data` would rewrite it in one go, and send the final dot too."""
    protocol = client.protocol
    if protocol is None:
        raise SMTPServerDisconnected("Connection lost")
    for piece in wire_pieces(data):
        protocol.write(piece)
        await protocol._drain_helper()
        await asyncio.sleep(0)
    if not protocol.is_connected:
        raise SMTPServerDisconnected("Connection lost")


def _mail_options(client: SMTP, message: Approved) -> list[bytes]:
    options = []
    if client.supports_extension("size"):
        limit = client.esmtp_extensions["size"].strip()[:15]
        if limit.isdecimal() and 0 < int(limit) < len(message.data):
            raise GatewayError(
                Code.TOO_LARGE,
                f"Encoded, the message is {len(message.data):,} bytes, and the SMTP server takes {int(limit):,}. "
                "Nothing was sent. Attach less.",
            )
        options.append(b"SIZE=%d" % len(message.data))
    if client.supports_extension("8bitmime") and not message.data.isascii():
        options.append(b"BODY=8BITMIME")
    # A Reply-To address stands only in the headers, and a Bcc address only in the envelope.
    headers = message.data[: message.data.find(b"\r\n\r\n")]
    if not (headers.isascii() and "".join(message.recipients).isascii()):
        if not client.supports_extension("smtputf8"):
            raise GatewayError(
                Code.SEND_FAILED,
                "The SMTP server takes no address with non-ASCII letters before the @. Nothing was sent. "
                "Use another address.",
            )
        options.append(b"SMTPUTF8")
    return options


def _accepted(reply: SMTPResponse) -> bool:
    return reply.code // 100 == 2


def _refused(what: str, replies: dict[str, SMTPResponse], recipients: Sequence[str] = ()) -> GatewayError:
    temporary = all(reply.code // 100 == 4 for reply in replies.values())
    advice = "The refusal is temporary: try again later." if temporary else "Correct that before sending again."
    return GatewayError(
        Code.SEND_FAILED,
        f"The SMTP server refused {what}, so nobody got the mail. {advice}",
        quoted="\n".join(f"{about}: {reply.code} {reply.message}" for about, reply in replies.items()),
        cause=Cause.REFUSED_FOR_NOW if temporary else Cause.REFUSED,
        status=[status_of(reply) for reply in replies.values()],
        refused=recipients,
    )


def connection_broke(error: Exception) -> GatewayError:
    """The error for a connection that failed before the final dot."""
    message = "The SMTP connection failed before the server had the message. Nothing was sent: it is safe to try again."
    return GatewayError(Code.SEND_FAILED, message, cause=_cause(error))


def _cause(error: Exception) -> Cause:
    if isinstance(error, TimeoutError):
        return Cause.NO_REPLY
    return Cause.DROPPED if isinstance(error, OSError) else Cause.PROTOCOL
