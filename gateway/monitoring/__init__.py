"""What an admin can watch: the log, the audit trail and metrics."""
