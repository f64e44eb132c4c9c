"""Logs on stderr, as text or JSON.

Libraries put passwords and mail in their debug lines and exception messages. So the level applies to our loggers
only, and an exception is logged as its type and its stack, never its text.
"""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str] = ContextVar("request_id", default="")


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


def configure_logs(level: str, log_format: str | None) -> None:
    """Callers' text goes in `extra={"fields": {...}}`, where it is escaped, and never in the message."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json=log_format == "json" if log_format else not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gateway").setLevel(level.upper())
