"""An MCP server that gives AI agents a mailbox over IMAP and SMTP."""

__version__ = "2.0.0"
