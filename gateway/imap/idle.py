"""IDLE (RFC 2177)."""

import asyncio

from gateway.imap.protocol import Exchange
from gateway.imap.session import Session


async def idle(session: Session, seconds: float) -> bool:
    """Wait until the server announces mail in the open folder, at most `seconds`. False if it refuses to idle."""
    exchange = Exchange("IDLE", ("EXISTS",), news=asyncio.Event())
    assert exchange.news
    # The empty second piece makes the connection expect the server's `+`.
    session.connection.submit(exchange, [b"IDLE\r\n", b""])
    waits = [asyncio.create_task(event.wait()) for event in (exchange.news, exchange.done)]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    session.connection.add_to(exchange, b"DONE\r\n")
    return (await session.reply_to(exchange)).ok
