"""From a request to a tool call: HTTP, stdio and the MCP wiring."""
