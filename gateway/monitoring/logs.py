"""Logs on stderr, as text or JSON.

Libraries put passwords and mail in their debug lines and exception messages. So the level applies to our loggers
only, and an exception is logged as its type and its stack, never its text.
"""

import json
import logging
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str] = ContextVar("request_id", default="")

_MAX_WAITING_LINES = 20_000
_FLUSH_SECONDS = 3
_GATHER_SECONDS = 0.05  # under load, waking this thread for every line costs more than the line


class LineWriter:
    """Writes lines in order, from a thread, so that a slow disk or an unread pipe never stops the event loop."""

    def __init__(self, write: Callable[[str, bool], None], lost: Callable[[int, str], None] | None = None) -> None:
        """`write` takes text, and whether it must reach the disk. `lost` is told how many lines were lost, and why."""
        self._write = write
        self._lost = lost or (lambda lines, reason: None)
        self._waiting: queue.SimpleQueue[tuple[str, Future[None] | None]] = queue.SimpleQueue()
        self._urgent = threading.Event()
        threading.Thread(target=self._run, name="lines", daemon=True).start()

    def write(self, line: str) -> None:
        if self._waiting.qsize() >= _MAX_WAITING_LINES:
            self._lost(1, "too many are waiting to be written")
        else:
            self._waiting.put((line + "\n", None))

    def write_synced(self, line: str) -> Future[None]:
        """Write without delay. The future ends when the line is on the disk, or with the OSError."""
        written: Future[None] = Future()
        written.set_running_or_notify_cancel()
        self._waiting.put((line and line + "\n", written))
        self._urgent.set()
        return written

    def flush(self) -> None:
        """Wait for the lines so far, for a few seconds at most. This blocks."""
        wait([self.write_synced("")], _FLUSH_SECONDS)

    def _run(self) -> None:
        while True:
            batch = [self._waiting.get()]
            self._urgent.clear()
            batch += [self._waiting.get() for _ in range(self._waiting.qsize())]
            self._write_batch("".join(line for line, _ in batch), [future for _, future in batch if future])
            self._urgent.wait(_GATHER_SECONDS)

    def _write_batch(self, text: str, awaited: list[Future[None]]) -> None:
        try:
            if text:
                self._write(text, bool(awaited))
        except OSError as error:
            self._lost(text.count("\n"), error.strerror or "")
            for future in awaited:
                future.set_exception(error)
        else:
            for future in awaited:
                future.set_result(None)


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


def _to_stderr(text: str, synced: bool) -> None:
    # Not through sys.stderr: a thread that is stuck holding its lock would abort the interpreter's exit.
    with open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="backslashreplace"))


def flush_logs() -> None:
    for handler in logging.getLogger().handlers:
        handler.flush()


def configure_logs(level: str, log_format: str | None) -> None:
    """Send all logging to stderr.

    Callers' text goes in `extra={"fields": {...}}`, where it is escaped, and never in the message.
    """
    handler = _Handler()
    handler.setFormatter(_Formatter(as_json=log_format == "json" if log_format else not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # A download that fails half-way is broken off on purpose, and its own line says why.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
    logging.getLogger("gateway").setLevel(level.upper())
