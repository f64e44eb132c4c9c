"""IDLE (RFC 2177)."""

import asyncio
from typing import Any

from gateway.imap.protocol import Exchange
from gateway.imap.session import Session


async def idle(session: Session, seconds: float, interruption: asyncio.Future[None]) -> bool:
    """Wait until the server announces mail in the open folder, at most `seconds` and only until `interruption`.

    False if the server refuses to idle.
    """
    exchange = Exchange("IDLE", ("EXISTS",), news=asyncio.Event())
    assert exchange.news
    # The empty second piece makes the connection expect the server's `+`.
    session.connection.submit(exchange, [b"IDLE\r\n", b""])
    waits: list[asyncio.Future[Any]] = [asyncio.create_task(event.wait()) for event in (exchange.news, exchange.done)]
    try:
        await asyncio.wait([*waits, interruption], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    session.connection.add_to(exchange, b"DONE\r\n")
    return (await session.reply_to(exchange)).ok
