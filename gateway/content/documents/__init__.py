"""Attachments as text, one file a format. Only worker processes import the readers and their libraries."""
