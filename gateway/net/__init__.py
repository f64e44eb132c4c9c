"""Resolves and judges every host that a caller names, and dials the mail servers."""
