"""One file a tool: its arguments, annotations and result."""
