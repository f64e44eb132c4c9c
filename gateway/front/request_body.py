"""Reads an MCP request's body, within the memory budget, before anything parses it.

Rules:
- Anyone may send a small body. A large or wide one is read on only for a caller whose login has been accepted.
- No body may hold more than MOST_VALUES values, since each costs far more memory than its bytes.
- Memory is reserved as the bytes arrive, so a stalled upload holds only what it has sent, and not for long.
"""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import ExitStack, asynccontextmanager

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from gateway.accounts.login import Proof
from gateway.accounts.principal import Principal
from gateway.arguments import MOST_VALUES, ValueCounter
from gateway.errors import Cause, Code, GatewayError
from gateway.front.services import Services
from gateway.memory import Reservation
from gateway.settings.model import MEGABYTE, Settings

_SMALL_BYTES = 64 * 1024
_NARROW_VALUES = 1000
_SECONDS_A_MEGABYTE = 20
_COPIES_TO_PARSE = 3  # the SDK's two, and the strings that it makes


def largest_body(settings: Settings) -> int:
    return settings.max_attachments_bytes * 7 // 5 + 2 * MEGABYTE  # base64, and the rest


async def read_body(
    services: Services, principal: Principal, scope: Scope, receive: Receive, held: ExitStack
) -> Receive:
    """Read the whole body, and return a `receive` that gives it again. Its memory is reserved until `held` closes.

    Raises TOO_LARGE, SERVER_BUSY, TIMEOUT, whatever the login raises, and ClientDisconnect.
    """
    most = largest_body(services.settings)
    if int(Headers(scope=scope).get("content-length", 0)) > most:
        raise _too_large(most)
    chunks: list[bytes] = []
    values, size, more = ValueCounter(), 0, True
    memory: Reservation | None = None
    seconds_left = float(_SECONDS_A_MEGABYTE)
    while more:
        began = asyncio.get_running_loop().time()
        message = await _next_message(receive, seconds_left if memory else None)
        chunk, more = message.get("body", b""), message.get("more_body", False)
        seconds_left += began - asyncio.get_running_loop().time() + _SECONDS_A_MEGABYTE * len(chunk) / MEGABYTE
        seconds_left = min(seconds_left, _SECONDS_A_MEGABYTE)
        size += len(chunk)
        values.add(chunk)
        if size > most:
            raise _too_large(most)
        if values.count > MOST_VALUES:
            raise GatewayError(Code.TOO_LARGE, f"The request holds over {MOST_VALUES:,} values. Send less at once.")
        if not memory and (size > _SMALL_BYTES or values.count > _NARROW_VALUES):
            memory = held.enter_context(
                services.memory.bodies.reservation(await _accepted_mailbox(services, principal))
            )
        if memory:
            await memory.add(size - memory.size)
        chunks.append(chunk)
    if memory:
        await memory.add(_COPIES_TO_PARSE * size)

    async def receive_again() -> Message:
        if not chunks:
            return await receive()
        return {"type": "http.request", "body": chunks.pop(), "more_body": bool(chunks)}

    chunks.reverse()
    return receive_again


async def _next_message(receive: Receive, seconds: float | None) -> Message:
    try:
        async with asyncio.timeout(seconds):
            message = await receive()
    except TimeoutError:
        raise GatewayError(Code.TIMEOUT, "The request arrived too slowly. Nothing was done: send it again.") from None
    if message["type"] != "http.request":
        raise ClientDisconnect
    return message


async def _accepted_mailbox(services: Services, principal: Principal) -> Hashable:
    """The key of the caller's mailbox, after a login if its server has not accepted their secret before.

    A caller with a bearer token needs no login: the token was checked already.
    """
    if principal.proof is not Proof.HEADERS:
        return principal.identity
    login = await principal.login()
    if services.sessions.has_worked(login):
        return login.imap_key
    try:
        async with _time_to_log_in(services.settings):
            lease = await services.sessions.acquire(login, principal.address, verify=False)
        services.sessions.release(lease, reusable=True)
        return login.imap_key
    except GatewayError as error:
        is_wrong = error.code is Code.AUTH_FAILED and error.cause is not Cause.AUTH_DISABLED
        if is_wrong or not login.smtp:
            raise
    async with _time_to_log_in(services.settings):  # a send needs no IMAP
        (await services.submission.smtp.open(login, principal.address)).close()
    return login.smtp_key


@asynccontextmanager
async def _time_to_log_in(settings: Settings) -> AsyncIterator[None]:
    """Give a login half a call's time. No call has begun, so no call's deadline would end it."""
    try:
        async with asyncio.timeout(settings.call_timeout / 2):
            yield
    except TimeoutError:
        message = "The mail server did not answer the login. Nothing was done: try again later."
        raise GatewayError(Code.CONNECTION_FAILED, message, cause=Cause.DEADLINE) from None


def _too_large(most: int) -> GatewayError:
    return GatewayError(
        Code.TOO_LARGE, f"The request is over {most / MEGABYTE:.1f} MB, which --max-attachments-mb sets. Attach less."
    )
