"""Document workers run as the server's user, and a file could take one over. It must not find secrets in /proc."""

import sys

from gateway.settings.model import Settings

_PR_SET_DUMPABLE = 4


def hide_environment(settings: Settings) -> None:
    """Only where that holds a secret, since this also keeps the same user's `lsof` and profilers out."""
    if sys.platform == "linux" and (
        settings.has_configured_login or settings.environment.gate_token or settings.state_url
    ):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
