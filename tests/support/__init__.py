"""Drives the gateway and its users from a test."""
