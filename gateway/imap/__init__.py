"""The IMAP wire: one file a command."""
