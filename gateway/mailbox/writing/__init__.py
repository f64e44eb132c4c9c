"""Drafting and sending: from a request, to a message, to Drafts or to SMTP."""
