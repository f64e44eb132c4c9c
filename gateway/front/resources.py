"""Lists and reads the one MCP resource: the status of the caller's accounts."""

import asyncio
from typing import Any

from mcp import types

from gateway import __version__
from gateway.accounts.principal import Principal
from gateway.errors import Code, GatewayError
from gateway.front.dispatch import run_as_call
from gateway.front.services import Services
from gateway.tools import status
from gateway.tools.framing import to_json


def list_resources() -> types.ListResourcesResult:
    description = "Your accounts and their state, what is allowed, and what is left of each limit."
    resource = types.Resource(name="status", uri=status.URI, description=description, mime_type="application/json")
    return types.ListResourcesResult(resources=[resource])


async def read_resource(services: Services, principal: Principal, uri: str) -> types.ReadResourceResult:
    if uri != status.URI:
        raise GatewayError(Code.INVALID_ARGUMENT, f"The only resource is {status.URI}.")
    if principal.accounts:
        accounts = await asyncio.gather(*(_configured(services, principal, name) for name in principal.accounts))
    else:  # its one account: a rejected login is a 401, as for a tool
        accounts = [await run_as_call(services, principal, "status", status.account_status)]
    text = to_json({"version": __version__, "accounts": accounts})
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, text=text, mime_type="application/json")]
    )


async def _configured(services: Services, principal: Principal, account: str) -> dict[str, Any]:
    """One account's status, or its failure: one broken account does not hide the others."""
    try:
        return await run_as_call(services, principal.for_account(account), "status", status.account_status)
    except GatewayError as error:
        return {"account": account, **status.failure_status(error)}
