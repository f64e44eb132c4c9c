"""Whose mailbox a call opens."""
