"""How a parser stops at a limit, and shows that it is still making progress."""

from collections.abc import Callable

on_progress: Callable[[], object] = lambda: None  # noqa: E731
"""Whoever limits a parser's time sets this."""


class TooLarge(BaseException):
    """A limit was passed. Not an Exception, because libraries catch those and carry on."""


def note_progress() -> None:
    """Report one more page, row or part. A parser that reports none for long is stopped early.

    It may raise TooLarge, so call it where what was read so far can still be kept.
    """
    on_progress()
