"""Flags and variables. Nothing outside this package reads the environment."""
