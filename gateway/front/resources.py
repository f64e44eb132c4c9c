"""MCP resources."""

import asyncio
from typing import Any

from mcp import types

from gateway import __version__
from gateway.errors import Code, GatewayError
from gateway.front.caller import Caller
from gateway.front.dispatch import run_call
from gateway.front.services import Services
from gateway.tools import status
from gateway.tools.framing import to_json


def list_resources() -> types.ListResourcesResult:
    description = "Your accounts and their state, what is allowed, and what is left of each limit."
    resource = types.Resource(name="status", uri=status.URI, description=description, mime_type="application/json")
    return types.ListResourcesResult(resources=[resource])


async def read_resource(services: Services, caller: Caller, uri: str) -> types.ReadResourceResult:
    if uri != status.URI:
        raise GatewayError(Code.INVALID_ARGUMENT, f"The only resource is {status.URI}.")
    if caller.configured:
        accounts = await asyncio.gather(*(_configured(services, caller, name) for name in services.accounts.ids))
    else:  # its one account: a rejected login is a 401, as for a tool
        accounts = [await run_call(services, caller, None, status.account_status)]
    text = to_json({"version": __version__, "accounts": accounts})
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, text=text, mime_type="application/json")]
    )


async def _configured(services: Services, caller: Caller, account: str) -> dict[str, Any]:
    """One broken account does not hide the others."""
    try:
        return await run_call(services, caller, account, status.account_status)
    except GatewayError as error:
        return {"account": account, **status.failure_status(error)}
