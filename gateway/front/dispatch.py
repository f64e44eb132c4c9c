"""Runs one call: checks its arguments, gives it a deadline and a session, retries a read once, and records it."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from gateway.accounts.principal import Principal
from gateway.arguments import parse_arguments
from gateway.errors import Cause, Code, GatewayError, during, step_of
from gateway.front.confirm import Unconfirmed
from gateway.front.services import Services
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.writing.deliver import Ask
from gateway.monitoring.audit import Record
from gateway.monitoring.logs import request_id
from gateway.policy.rates import Quota
from gateway.sessions.call_session import CallSession, Deadline
from gateway.tools.catalog import TOOLS, beyond_scopes, why_withheld
from gateway.tools.framing import Result
from gateway.tools.tool import Call, Offer
from gateway.workers.parser import Parser

T = TypeVar("T")
Work = Callable[[Call], Awaitable[T]]
log = logging.getLogger(__name__)

_WORTH_A_RETRY = (Cause.DROPPED, Cause.PORT_REFUSED, Cause.UNREACHABLE)
_FOR_THE_ADMIN = (Code.CONNECTION_FAILED, Code.SEND_FAILED, Code.SEND_OUTCOME_UNKNOWN, Code.TIMEOUT, Code.INTERNAL)
_BACKOFF_SECONDS = 0.2, 0.4
_MAX_RECORDED_USER = 320
_MAX_QUOTED = 20_000


async def call_tool(
    services: Services, principal: Principal, name: str, given: dict[str, Any], ask: Ask | None
) -> Result:
    """Run a tool. Raises GatewayError, with the caller's secret removed from whatever it quotes."""
    with _recorded(services, principal, name if name in TOOLS else "unknown") as record:
        given = dict(given)
        if name in ("draft", "send"):
            record.addressed_to(given.get("to"), given.get("cc"), given.get("bcc"))
        account = given.pop("account", None)
        principal = principal.for_account(None if account is None else str(account))
        record.user = principal.user[:_MAX_RECORDED_USER]
        services.rules.require_unblocked(principal.user)
        if name not in TOOLS:
            raise GatewayError(
                Code.INVALID_ARGUMENT, "There is no such tool. List the tools for their names.", step="arguments"
            )
        tool = TOOLS[name]
        if reason := why_withheld(tool, Offer.to(principal)):
            raise GatewayError(Code.NOT_ALLOWED, reason, step="policy")
        with during("arguments"):
            arguments = parse_arguments(tool.arguments, given)
        if reason := beyond_scopes(arguments, principal):
            raise GatewayError(Code.NOT_ALLOWED, reason, step="policy")
        record.action = getattr(arguments, "action", "")
        record.folder = getattr(arguments, "folder", None) or ""
        record.destination = getattr(arguments, "destination", "")

        async def work(call: Call) -> Result:
            try:
                return await tool.run(call, arguments)
            except GatewayError as error:
                error.quoted = error.quoted[:_MAX_QUOTED]
                if error.quoted and error.redact:
                    error.quoted = call.login.redact(error.quoted, repr(given))
                raise

        return await _run(
            services, principal, work, record, writes=arguments.writes, early=not arguments.writes, ask=ask
        )


async def run_as_call(
    services: Services, principal: Principal, name: str, work: Work[T], *, writes: bool = False, seconds: float = 0
) -> T:
    """Run work that is no tool, such as the status resource, as a call like any other. The logs call it `name`.

    `seconds` takes the place of --call-timeout.
    """
    with _recorded(services, principal, name) as record:
        services.rules.require_unblocked(principal.user)
        return await _run(services, principal, work, record, writes=writes, ask=None, seconds=seconds)


def public_error(failure: Exception) -> GatewayError:
    """What the caller may be told of a failure. A fault of our own is logged."""
    if isinstance(failure, GatewayError):
        return failure
    log.error("A call failed on a fault in the gateway", exc_info=failure)
    return GatewayError(Code.INTERNAL, "The gateway hit a fault of its own. The admin's log has the details.")


async def _run(
    services: Services,
    principal: Principal,
    work: Work[T],
    record: Record,
    *,
    writes: bool,
    ask: Ask | None,
    early: bool = False,
    seconds: float = 0,
) -> T:
    settings = services.settings
    deadline = Deadline.after(seconds or settings.call_timeout)
    retries = 0 if writes else 1
    try:
        async with asyncio.timeout_at(deadline.at):
            with during("credentials"):
                login, rights = await principal.login(), principal.rights
            record.server = str(login.imap)
            quota = Quota(services.rates, login.imap_key, rights)
            while True:
                session = CallSession(
                    services.sessions,
                    login,
                    quota,
                    deadline,
                    services.memory.calls.reservation(login.imap_key),
                    services.detached,
                    caller_address=principal.address,
                    writes=writes,
                    early=early,
                )
                parser = Parser(services.workers, login.imap_key, session.step_aside)
                mailbox = Mailbox(session, parser, settings.max_message_bytes)
                call = Call(
                    principal,
                    login,
                    rights,
                    settings,
                    session,
                    mailbox,
                    services.submission,
                    services.links,
                    record,
                    ask,
                )
                try:
                    async with session:
                        return await session.once_accepted(work(call))
                except GatewayError as error:
                    if error.code is Code.AUTH_FAILED and error.cause is not Cause.AUTH_DISABLED:
                        await principal.login_rejected(login)
                    if not retries or error.cause not in _WORTH_A_RETRY:
                        raise
                if not session.reused:  # a kept session that had died costs neither the retry nor a wait
                    retries -= 1
                    await asyncio.sleep(random.uniform(*_BACKOFF_SECONDS))
    except TimeoutError as late:
        advice = "The change may or may not have been made: look before repeating it." if writes else "Ask for less."
        if not writes and step_of(late) in ("imap connect", "imap login"):
            advice = "It was still waiting to log in to the IMAP server. Try again in a minute."
        message = f"The call took over {deadline.seconds:g} seconds. {advice}"
        raise GatewayError(Code.TIMEOUT, message, cause=Cause.DEADLINE, step=step_of(late)) from None


@contextmanager
def _recorded(services: Services, principal: Principal, tool: str) -> Iterator[Record]:
    """Leave one log line, one audit line and one count for a call, however it ends.

    `tool` becomes a metric's label, so it must not be the caller's own text.
    """
    record = Record(tool, principal.user[:_MAX_RECORDED_USER], principal.address, principal.client)
    request_id.set(record.request_id)  # each request has a task, and so a context, of its own
    answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    services.running.add(answered)
    services.metrics.call_started()
    failure = None
    try:
        with during("tool"):
            yield record
    except BaseException as error:
        outcome = _outcome(error)
        if isinstance(error, GatewayError) and outcome == error.code:
            failure = error
        raise
    else:
        outcome = "ok"
    finally:
        services.running.discard(answered)
        answered.set_result(None)
        services.metrics.call_ended(tool, outcome, record.seconds)
        services.audit.answered(record, outcome, failure)
        fields = {"tool": tool, "outcome": outcome, "duration_ms": round(record.seconds * 1000)}
        level = logging.WARNING if outcome in _FOR_THE_ADMIN else logging.INFO
        log.log(level, "Call", extra={"fields": fields | (failure.diagnosis if failure else {})})


def _outcome(error: BaseException) -> str:
    if isinstance(error, Unconfirmed):
        return "asked"
    if isinstance(error, GatewayError):
        return error.code
    return "cancelled" if isinstance(error, asyncio.CancelledError) else Code.INTERNAL
