"""Keeps the event loop turning while a call works through many things, or through one that its sender made large."""

import asyncio
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_TURN = 0.002  # seconds
_QUICK_BYTES = 4096  # of the worst headers or structure, this much takes some 15 ms to decode

_turn_began = 0.0


async def pace() -> None:
    """Await this in every loop whose length the mail decides. It lets other calls run once a turn is used up."""
    global _turn_began
    if time.perf_counter() - _turn_began > _TURN:
        await asyncio.sleep(0)
        _turn_began = time.perf_counter()


async def paced(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do `work`, whose input is `size` bytes: here if that is small, else in a thread."""
    if size > _QUICK_BYTES:
        return await asyncio.to_thread(work, *args, **kwargs)
    await pace()
    return work(*args, **kwargs)
