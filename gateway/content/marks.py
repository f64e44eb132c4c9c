"""Writes struck-out, raised and lowered text so that plain text keeps its meaning: `~~900~~ 750`, `$49⁹⁹`, `CO₂`.

Each function takes one whole run of such text, and leaves the white space around it outside the mark.
"""

import re
from collections.abc import Callable

_FIGURES = "0123456789+-−=()"
_RAISED = str.maketrans(_FIGURES, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_FIGURES, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
# Endings of ordinals and trade marks mean the same on the line: 21st, 1er, Acme®.
_SAME_ON_THE_LINE = re.compile(r"st|nd|rd|th|er|re|ère|ème|º|ª|\[\w{1,4}\]|\W+", re.IGNORECASE)


def struck(text: str) -> str:
    """`~~text~~`, line by line."""
    return "\n".join(_mark(line, "~~{}~~".format) for line in text.split("\n"))


def raised(text: str) -> str:
    """Figures as superscript characters, and anything else as `^(text)`."""
    return _mark(text, lambda run: _shifted(run, _RAISED, "^"))


def lowered(text: str) -> str:
    """Figures as subscript characters, and anything else as `_(text)`."""
    return _mark(text, lambda run: _shifted(run, _LOWERED, "_"))


def _mark(text: str, write: Callable[[str], str]) -> str:
    run = text.strip()
    return text.replace(run, write(run), 1) if run else text


def _shifted(run: str, figures: dict[int, int], sign: str) -> str:
    if not run.strip(_FIGURES):
        return run.translate(figures)
    return run if _SAME_ON_THE_LINE.fullmatch(run) else f"{sign}({run})"
