"""The SMTP wire."""
