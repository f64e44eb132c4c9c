"""MCP over stdin and stdout, for the configured logins.

The SDK cancels every running call when its input ends. So the end of input, SIGTERM and Ctrl+C all reach it only once
those calls have their answers.
"""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.server.stdio import stdio_server

from gateway.front.server import build_server
from gateway.front.services import Services
from gateway.front.signals import on_signal, reload_rules

_HANDOVER_SECONDS = 0.05  # for the SDK to start the last request, or to write the last answer


async def serve_stdio(services: Services) -> None:
    services.workers.start()
    server = build_server(services)
    on_signal(signal.SIGHUP, partial(reload_rules, services.rules))
    stdin: Any = _input_lines(services)  # the SDK only iterates over it
    try:
        async with stdio_server(stdin) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await services.close()


async def _input_lines(services: Services) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        """Queue each line of stdin, then None.

        It runs in a daemon thread and avoids sys.stdin: a read can't be interrupted, and must not delay the exit.
        """
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(0, encoding="utf-8", errors="replace", closefd=False) as stream:
                for line in stream:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, name="stdin", daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        on_signal(number, partial(lines.put_nowait, None))
    while (line := await lines.get()) is not None:
        yield line
    await asyncio.sleep(_HANDOVER_SECONDS)
    await services.drain()
    await asyncio.sleep(_HANDOVER_SECONDS)
