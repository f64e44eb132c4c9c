"""What the gateway remembers between calls. It is never mail, and never a readable secret."""
