"""MCP over stdin and stdout, for the configured logins."""

from mcp.server.stdio import stdio_server

from gateway.front.server import build_server
from gateway.mailbox.services import Services


async def serve_stdio(services: Services) -> None:
    server = build_server(services)
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await services.close()
