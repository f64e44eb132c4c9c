"""Loading messages, their bodies and their attachments."""
