"""What a call does with its one IMAP session."""
