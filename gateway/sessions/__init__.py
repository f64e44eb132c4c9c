"""Where logged-in IMAP sessions come from."""
