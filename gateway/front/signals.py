"""What signals do to a running gateway."""

import asyncio
import logging
import signal
from collections.abc import Callable

from gateway.errors import ConfigError
from gateway.policy.rules import Rules

log = logging.getLogger(__name__)


def on_signal(number: signal.Signals, action: Callable[[], object]) -> None:
    """Run `action` on the event loop when the signal comes. uvicorn sets its handlers this way, so ours must too."""
    loop = asyncio.get_running_loop()
    signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(action))


def reload_rules(rules: Rules) -> None:
    try:
        rules.reload()
    except ConfigError as error:
        log.error("The policy file was refused, so the old rules stay", extra={"fields": {"reason": str(error)}})
    else:
        log.info("Reloaded the policy", extra={"fields": {"rules": len(rules.all)}})
