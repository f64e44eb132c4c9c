"""How a parser stops at a limit, and shows that it is still making progress."""

from collections.abc import Callable

on_progress: Callable[[], object] = lambda: None  # noqa: E731
"""Whoever limits a parser's time sets this."""


class TooLarge(BaseException):
    """A limit was passed. Not an Exception, because parsers catch those and carry on."""


def note_progress() -> None:
    """Report one more page, row or part. A parser that reports none for long is stopped early."""
    on_progress()
