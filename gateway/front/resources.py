"""MCP resources."""

from mcp import types

from gateway.errors import Code, GatewayError
from gateway.front.caller import Caller
from gateway.front.dispatch import run_call
from gateway.mailbox.services import Services
from gateway.tools import status
from gateway.tools.framing import to_json


def list_resources() -> types.ListResourcesResult:
    description = "Your accounts and their state, what is allowed, and what is left of each limit."
    resource = types.Resource(name="status", uri=status.URI, description=description, mime_type="application/json")
    return types.ListResourcesResult(resources=[resource])


async def read_resource(services: Services, caller: Caller, uri: str) -> types.ReadResourceResult:
    if uri != status.URI:
        raise GatewayError(Code.INVALID_ARGUMENT, f"The only resource is {status.URI}.")
    text = to_json(await run_call(services, caller, None, status.account_status))
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, text=text, mime_type="application/json")]
    )
