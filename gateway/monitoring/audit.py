"""The audit trail: one JSON line a call, and one more before a send. No secret, subject, body or search term.

The lines are a stored format. Adding a field keeps `_VERSION`; renaming one, or changing its meaning, raises it.
"""

import asyncio
import errno
import json
import logging
import os
import re
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from gateway.errors import Cause, Code, ConfigError, GatewayError
from gateway.monitoring.logs import LineWriter, timestamp
from gateway.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

SentCopy = Literal["filed", "by_server", "off", "lost"]

_VERSION = 1
_SYNC_SECONDS = 5
_MAX_TEXT = 500  # of a name that the caller chose
_MAX_ADDRESSES, _MAX_ADDRESS_TEXT = 200, 20_000
_WORD = re.compile(r'[^\s<>,;"\[\]]+')


@dataclass(slots=True)
class Record:
    """What the audit log may know of a call. Whatever does the work fills it in, as soon as it knows."""

    tool: str = ""
    user: str = ""  # as claimed: the outcome says whether the login worked
    address: str = ""
    client: str = ""
    """The name of the OAuth client, for a caller who signed in."""
    server: str = ""
    action: str = ""
    folder: str = ""
    """As the caller named it. Once `touched` has been called, the line has the server's name instead."""
    destination: str = ""
    """The folder that mail was moved or saved to, a folder's new name, or the path of a saved file."""
    recipients: list[str] = field(default_factory=list)
    message_id: str = ""
    sent_copy: SentCopy | None = None
    request_id: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.monotonic)
    answered: bool = False
    _uids: dict[str, dict[int, None]] = field(default_factory=dict)
    _attachments: list[dict[str, str | int]] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def touched(self, folder: str, uids: Iterable[int]) -> None:
        """Note messages that the call read or changed, under their folder's name on the server.

        Give the folder that the call named first: it becomes the line's `folder` and `uids`.
        """
        self._uids.setdefault(folder, {}).update(dict.fromkeys(uids))

    def addressed_to(self, *given: object) -> None:
        """Note whatever looks like an address in a call's raw arguments, in case they are refused."""
        words = _WORD.findall(" ".join(str(value)[:_MAX_ADDRESS_TEXT] for value in given))
        self.recipients = [word.strip("'")[:_MAX_TEXT] for word in words if "@" in word][:_MAX_ADDRESSES]

    def attached(self, source: Literal["message", "workspace", "inline", "upload"], **where: str | int | None) -> None:
        """Note where an attached file came from: a message's `folder`, `uid` and `index`, or a workspace's `path`."""
        known = {name: _cut(value) for name, value in where.items() if value is not None}
        self._attachments.append({"source": source, **known})

    def details(self) -> dict[str, Any]:
        """The fields of its line that are not empty."""
        by_folder = self._uids or {self.folder: {}}
        first, *others = [{"folder": _cut(folder), "uids": list(uids)} for folder, uids in by_folder.items()]
        fields = {
            **{name: _cut(getattr(self, name)) for name in ("address", "client", "server", "action")},
            **first,
            "other_folders": others,
            "destination": _cut(self.destination),
            "attachments": self._attachments,
            "recipients": self.recipients,
            "message_id": self.message_id,
            "sent_copy": self.sent_copy,
        }
        return {name: value for name, value in fields.items() if value}


def _cut(value: str | int) -> str | int:
    return value[:_MAX_TEXT] if isinstance(value, str) else value


class Audit:
    def __init__(self, path: Path | None, metrics: Metrics) -> None:
        if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise ConfigError(f"--audit-log: cannot write to {path}. Check that its folder exists and is writable.")
        self._metrics = metrics
        self._writer = LineWriter(partial(_append, path), self._lost) if path else None

    def answered(self, record: Record, outcome: str, error: GatewayError | None = None) -> None:
        """Write a call's line, in the background."""
        record.answered = True
        if self._writer:
            self._writer.write(_line(record, outcome, error))

    async def sending(self, record: Record) -> None:
        """Put a line for a send that is about to begin on the disk, or raise SERVER_BUSY."""
        if self._writer is None:
            return
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                await asyncio.wrap_future(self._writer.write_synced(_line(record, "sending")))
        except OSError as error:
            raise GatewayError(
                Code.SERVER_BUSY,
                f"Nothing was sent, because the audit log cannot be written ({error.strerror or 'no answer'}). "
                "Save a draft, and tell whoever runs the gateway to check the disk of --audit-log.",
                cause=Cause.AUDIT_DOWN,
                step="audit",
            ) from None

    def finished(self, record: Record, error: GatewayError | None = None) -> None:
        """Report the end of work that may outlive its call. If it did, it gets a line of its own."""
        if not record.answered:
            return
        outcome = error.code if error else "ok"
        fields = {"request_id": record.request_id, "tool": record.tool, "outcome": outcome}
        log.info("Finished after the call had answered", extra={"fields": fields | (error.diagnosis if error else {})})
        if self._writer:
            self._writer.write(_line(record, outcome, error, late=True))

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def _lost(self, lines: int, reason: str) -> None:
        self._metrics.audit_lines_lost(lines)
        log.error("Audit lines were lost", extra={"fields": {"lines": lines, "reason": reason}})


def _line(record: Record, outcome: str, error: GatewayError | None = None, *, late: bool = False) -> str:
    fields = {
        "version": _VERSION,
        "time": timestamp(time.time()),
        "request_id": record.request_id,
        "user": record.user,
        "tool": record.tool,
        "outcome": outcome,
        "duration_ms": round(record.seconds * 1000),
        **record.details(),
        **(error.diagnosis if error else {}),
    }
    if error and error.refused:
        fields["refused"] = list(error.refused)
    if late:
        fields["late"] = True
    return json.dumps(fields, separators=(",", ":"))


def _append(path: Path, text: str, synced: bool) -> None:
    """Append whole lines, in one write so that workers never interleave. Opening each time follows a rotated file."""
    data = text.encode()
    with open(path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        if (written := file.write(data)) < len(data):
            # The disk is full. Half a line would spoil the next one too.
            with suppress(OSError):
                if file.tell() == os.fstat(file.fileno()).st_size:
                    file.truncate(file.tell() - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if synced and path.is_file():  # a pipe has no disk to wait for
            os.fsync(file.fileno())
