"""The only package that resolves names and dials."""
