"""Logged-in sessions that wait for the next call with the same credentials (--reuse-sessions)."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.imap.session import Session

_MAX_KEPT = 200


@dataclass(frozen=True, slots=True, eq=False)
class Kept:
    session: Session
    fingerprint: str  # a keyed hash of server, user and secret
    mailbox: str
    server: str
    expires: float  # counted from the login, so a changed password stops working however busy the session is


class KeptSessions:
    def __init__(self) -> None:
        self._timers: dict[Kept, asyncio.TimerHandle] = {}  # longest unused first

    def keep(self, entry: Kept) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() >= entry.expires:
            entry.session.close()
            return
        self.trim(lambda _: True, _MAX_KEPT - 1)
        self._timers[entry] = loop.call_at(entry.expires, self._close, entry)

    def take(self, fingerprint: str) -> Kept | None:
        entry = next((entry for entry in reversed(self._timers) if entry.fingerprint == fingerprint), None)
        if entry:
            self._timers.pop(entry).cancel()
        return entry

    def trim(self, among: Callable[[Kept], bool], room: int) -> None:
        """Close the longest unused of these, until at most `room` are left."""
        entries = list(filter(among, self._timers))
        for entry in entries[: max(0, len(entries) - room)]:
            self._close(entry)

    def _close(self, entry: Kept) -> None:
        self._timers.pop(entry).cancel()
        entry.session.close()
