"""Asks the person to confirm a send, through their client (--confirm-send).

A call never waits for a person. It stops at its question, and is run again from the start with the answer, so
neither its deadline nor a mail connection limits how long they may think. An answer counts only for the very words
that were shown, in the mailbox that they were shown for: if the second run would ask anything else, it asks again.

From 2026-07-28 the client carries the question and a sealed state between the runs. Earlier revisions need a request
from server to client, which stateless HTTP cannot make.
"""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from gateway.errors import Code, GatewayError
from gateway.mailbox.writing.deliver import Ask
from gateway.settings.model import Settings
from gateway.tools.framing import Result

_REQUEST = "confirm"
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}

Context = ServerRequestContext[Any]


class Unconfirmed(GatewayError):
    def __init__(self, question: str) -> None:
        super().__init__(Code.NOT_ALLOWED, "The person has not confirmed this message, so nothing was sent.")
        self.question = question


def state_boundary(settings: Settings, mailbox_of: Callable[[Context], str]) -> RequestStateBoundary:
    """Middleware that seals the state which the client carries between two runs of a call.

    Replicas that share MAIL_STATE_KEY accept each other's.
    """
    shared = settings.environment.state_key or settings.environment.run_key
    key = hmac.digest(shared.value.encode(), b"request state", "sha256")
    security = RequestStateSecurity(keys=[key], bind_principal=mailbox_of)
    return RequestStateBoundary(security, default_audience="mail-gateway")


async def with_confirmation(
    context: Context, params: types.CallToolRequestParams, run: Callable[[Ask | None], Awaitable[Result]]
) -> Result | types.InputRequiredResult:
    modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    if not (_can_show_forms(context) and (modern or context.session.can_send_request)):
        return await run(None)
    try:
        if modern:
            return await run(_answering(params.request_state, (params.input_responses or {}).get(_REQUEST)))
        return await run(_answering(None, None))
    except Unconfirmed as unconfirmed:
        question = unconfirmed.question
    if modern:
        form = types.ElicitRequestFormParams(message=question, requested_schema=_NO_FIELDS)
        return types.InputRequiredResult(
            input_requests={_REQUEST: types.ElicitRequest(params=form)}, request_state=_digest(question)
        )
    try:
        answer = await context.session.elicit_form(question, _NO_FIELDS, context.request_id)
    except (MCPError, ValidationError):
        raise Unconfirmed(question) from None
    return await run(_answering(_digest(question), answer))


def _answering(shown: str | None, answer: object) -> Ask:
    async def ask(question: str) -> bool:
        if shown != _digest(question) or not isinstance(answer, types.ElicitResult):
            raise Unconfirmed(question)
        return answer.action == "accept"

    return ask


def _can_show_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities and capabilities.elicitation
    return bool(elicitation and (elicitation.form is not None or elicitation.url is None))


def _digest(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()
