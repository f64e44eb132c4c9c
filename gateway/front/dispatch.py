"""Runs one tool call: its login, its deadline, its one retry, and the closing of its session."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from gateway.errors import Cause, Code, GatewayError
from gateway.front.caller import Caller
from gateway.front.recording import recorded
from gateway.front.services import Services
from gateway.mailbox.call import Ask, Call
from gateway.monitoring.audit import Record
from gateway.tools.arguments import parse_arguments
from gateway.tools.catalog import TOOLS, why_withheld
from gateway.tools.framing import Result

T = TypeVar("T")

_WORTH_A_RETRY = (Cause.DROPPED, Cause.PORT_REFUSED, Cause.UNREACHABLE)
_BACKOFF_SECONDS = 0.2, 0.4
_MAX_RECORDED_FOLDER = 200
_MAX_QUOTED = 20_000


async def call_tool(services: Services, caller: Caller, name: str, given: dict[str, Any], ask: Ask | None) -> Result:
    """Raises GatewayError, with the caller's secret removed from whatever it quotes."""
    with recorded(services, caller, name if name in TOOLS else "unknown") as record:
        given = dict(given)
        account = given.pop("account", None)
        account = None if account is None else str(account)
        offer = caller.offer(services, account)
        if caller.configured:
            record.user = services.accounts.user(account)
        if name not in TOOLS:
            raise GatewayError(Code.INVALID_ARGUMENT, "There is no such tool. List the tools for their names.")
        tool = TOOLS[name]
        if reason := why_withheld(tool, offer):
            raise GatewayError(Code.NOT_ALLOWED, reason)
        arguments = parse_arguments(tool.arguments, given)
        record.action = getattr(arguments, "action", "")
        record.folder = (getattr(arguments, "folder", None) or "")[:_MAX_RECORDED_FOLDER]

        async def job(call: Call) -> Result:
            try:
                return await tool.run(call, arguments)
            except GatewayError as error:
                error.quoted = error.quoted[:_MAX_QUOTED]
                if error.quoted and error.redact:
                    error.quoted = call.login.redact(error.quoted, repr(given))
                raise

        return await _run(services, caller, account, job, record, arguments.writes, ask)


async def run_call(services: Services, caller: Caller, account: str | None, job: Callable[[Call], Awaitable[T]]) -> T:
    """Runs a reading job for the status resource, as a call like any other."""
    with recorded(services, caller, "status") as record:
        return await _run(services, caller, account, job, record, writes=False, ask=None)


async def _run(
    services: Services,
    caller: Caller,
    account: str | None,
    job: Callable[[Call], Awaitable[T]],
    record: Record,
    writes: bool,
    ask: Ask | None,
) -> T:
    seconds = services.settings.call_timeout
    deadline = asyncio.get_running_loop().time() + seconds
    try:
        async with asyncio.timeout_at(deadline):
            login = await caller.login(services, account)
            record.user, record.server = login.credentials.user, str(login.imap)
            rights = services.rules.rights(login.credentials.user)
            call = Call(
                services,
                login,
                rights,
                deadline=deadline,
                writes=writes,
                caller_address=caller.address,
                ask=ask,
                record=record,
            )
            return await _with_retry(call, job)
    except TimeoutError:
        advice = "The change may or may not have been made: look before repeating it." if writes else "Ask for less."
        raise GatewayError(Code.TIMEOUT, f"The call took over {seconds:g} seconds. {advice}") from None


async def _with_retry(call: Call, job: Callable[[Call], Awaitable[T]]) -> T:
    retries = 0 if call.writes else 1
    while True:
        reusable = False
        try:
            result = await job(call)
            reusable = True
            return result
        except GatewayError as error:
            reusable = error.code not in (Code.TIMEOUT, Code.CONNECTION_FAILED, Code.SERVER_BUSY)
            if not retries or error.cause not in _WORTH_A_RETRY:
                raise
            was_kept = call.on_reused_session
        finally:
            call.close(reusable=reusable)
        if not was_kept:  # a kept session that had died costs neither the retry nor a wait
            retries -= 1
            await asyncio.sleep(random.uniform(*_BACKOFF_SECONDS))
