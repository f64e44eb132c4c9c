"""OAuth for configured accounts. Only `client` imports the OAuth library, and only when a server must be asked."""
