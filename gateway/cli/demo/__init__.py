"""The `demo` command: the real gateway in front of an embedded mail server."""
