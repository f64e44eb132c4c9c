"""Real MCP clients against a real gateway. They are fetched from npm, so this is no part of the suite."""
