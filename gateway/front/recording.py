"""Every call, however it ends, leaves one log line, one audit line and one count."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.accounts.header_login import USER
from gateway.errors import Code, GatewayError
from gateway.front.caller import Caller
from gateway.front.confirm import Unanswered
from gateway.front.services import Services
from gateway.monitoring.audit import Record
from gateway.monitoring.logs import request_id

log = logging.getLogger(__name__)

_MAX_RECORDED_USER = 320


@contextmanager
def recorded(services: Services, caller: Caller, tool: str) -> Iterator[Record]:
    """`tool` becomes a metric's label, so it must not be the caller's own text."""
    record = Record(tool, caller.headers.get(USER, "").strip()[:_MAX_RECORDED_USER], caller.address)
    request_id.set(record.request_id)  # each request has a task, and so a context, of its own
    answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    services.running.add(answered)
    services.metrics.call_started()
    try:
        yield record
    except BaseException as error:
        outcome = _outcome(error)
        raise
    else:
        outcome = "ok"
    finally:
        services.running.discard(answered)
        answered.set_result(None)
        services.metrics.call_ended(tool, outcome, record.seconds)
        services.audit.answered(record, outcome)
        fields = {"tool": tool, "outcome": outcome, "duration_ms": round(record.seconds * 1000)}
        log.info("Call", extra={"fields": fields})


def _outcome(error: BaseException) -> str:
    if isinstance(error, Unanswered):
        return "asked"
    if isinstance(error, GatewayError):
        return error.code
    return "cancelled" if isinstance(error, asyncio.CancelledError) else Code.INTERNAL
