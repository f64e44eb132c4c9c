"""Writing mail. No I/O: the same input gives the same message, but for MIME boundaries."""
