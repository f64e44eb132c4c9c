"""Logs on stderr, as text or JSON.

Libraries put passwords and mail in their debug lines and exception messages. So the level applies to our loggers
only, and an exception is logged as its type and its stack, never its text.
"""

import json
import logging
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str] = ContextVar("request_id", default="")

_MAX_WAITING_LINES = 20_000
_FLUSH_SECONDS = 3
_GATHER_SECONDS = 0.05  # under load, waking this thread for every line costs more than the line


class LineWriter:
    """Writes from a thread, so that a slow disk or an unread pipe never stops the event loop."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._waiting: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="lines", daemon=True).start()

    def write(self, line: str) -> bool:
        """False if the line was dropped, because too many are waiting."""
        if self._waiting.qsize() >= _MAX_WAITING_LINES:
            return False
        self._waiting.put(line + "\n")
        return True

    def flush(self) -> None:
        """Blocks, for a few seconds at most."""
        self._waiting.put(written := threading.Event())
        written.wait(_FLUSH_SECONDS)

    def _run(self) -> None:
        while True:
            batch = [self._waiting.get(), *(self._waiting.get() for _ in range(self._waiting.qsize()))]
            if text := "".join(item for item in batch if isinstance(item, str)):
                self._write(text)
            for item in batch:
                if isinstance(item, threading.Event):
                    item.set()
            time.sleep(_GATHER_SECONDS)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        # asyncio appends the repr of the failed task, exception text included, on further lines.
        message = record.getMessage().partition("\n")[0]
        head = {"time": timestamp(record.created), "level": record.levelname.lower(), "message": message}
        fields = {"request_id": request_id.get(), **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[0]:
            stack = traceback.extract_tb(record.exc_info[2])
            fields["exception"] = record.exc_info[0].__name__
            fields["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in stack]
        fields = {name: value for name, value in fields.items() if value != ""}
        if self._as_json:
            return json.dumps(head | fields)
        return " ".join([*head.values(), *(f"{name}={json.dumps(value)}" for name, value in fields.items())])


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(_to_stderr)

    def emit(self, record: logging.LogRecord) -> None:
        self._writer.write(self.format(record))

    def flush(self) -> None:
        self._writer.flush()


def _to_stderr(text: str) -> None:
    # Not through sys.stderr: a thread that is stuck holding its lock would abort the interpreter's exit.
    with suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="backslashreplace"))


def flush_logs() -> None:
    for handler in logging.getLogger().handlers:
        handler.flush()


def configure_logs(level: str, log_format: str | None) -> None:
    """Callers' text goes in `extra={"fields": {...}}`, where it is escaped, and never in the message."""
    handler = _Handler()
    handler.setFormatter(_Formatter(as_json=log_format == "json" if log_format else not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gateway").setLevel(level.upper())
