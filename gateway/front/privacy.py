"""Keeps the server's memory and environment, which hold logins, from other processes of the same user."""

import ctypes
import sys

_PR_SET_DUMPABLE = 4


def make_undumpable() -> None:
    """Close this process to core dumps, debuggers and /proc, on Linux. `lsof` and profilers then need root."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
