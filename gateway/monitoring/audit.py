"""The audit trail: one JSON line a call. It never holds a secret, a subject, a body or a search term.

The lines are a stored format. Adding a field keeps `_VERSION`; renaming one, or changing its meaning, raises it.
"""

import json
import logging
import os
import secrets
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gateway.errors import ConfigError
from gateway.monitoring.logs import LineWriter, timestamp

log = logging.getLogger(__name__)

_VERSION = 1


@dataclass(slots=True)
class Record:
    """What the audit log may know of a call."""

    tool: str = ""
    user: str = ""  # as claimed: the outcome says whether the login worked
    address: str = ""
    server: str = ""
    action: str = ""
    folder: str = ""
    uids: list[int] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)
    message_id: str = ""
    request_id: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.monotonic)
    answered: bool = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Audit:
    def __init__(self, path: Path | None) -> None:
        if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise ConfigError(f"--audit-log: cannot write to {path}. Check that its folder exists and is writable.")
        self._writer = LineWriter(partial(_append, path)) if path else None

    def answered(self, record: Record, outcome: str) -> None:
        record.answered = True
        self._write(record, outcome, late=False)

    def finished(self, record: Record, outcome: str) -> None:
        """Work that may outlive its call reports here: "ok" or an error code. If it did, it gets a line of its own."""
        if record.answered:
            fields = {"request_id": record.request_id, "tool": record.tool, "outcome": outcome}
            log.info("Finished after the call had answered", extra={"fields": fields})
            self._write(record, outcome, late=True)

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def _write(self, record: Record, outcome: str, *, late: bool) -> None:
        if self._writer is None:
            return
        always = {
            "version": _VERSION,
            "time": timestamp(time.time()),
            "request_id": record.request_id,
            "user": record.user,
            "tool": record.tool,
            "outcome": outcome,
            "duration_ms": round(record.seconds * 1000),
        }
        details = ("address", "server", "action", "folder", "uids", "recipients", "message_id")
        known = {name: value for name in details if (value := getattr(record, name))}
        line = json.dumps(always | known | ({"late": True} if late else {}), separators=(",", ":"))
        if not self._writer.write(line):
            log.error("An audit line was lost: the disk is not keeping up")


def _append(path: Path, text: str) -> None:
    """One write in append mode, so that workers never interleave. Opening each time follows a rotated file."""
    try:
        with open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        log.error("Audit lines were lost", extra={"fields": {"lines": text.count("\n"), "reason": error.strerror}})
