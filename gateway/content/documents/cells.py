"""Shows a cell's value as Excel does. Dates are always ISO 8601, since 01/02/03 can be read three ways."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial
from typing import NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import WINDOWS_EPOCH, from_excel

from gateway.content.documents.output import bare, fold

_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([#0?][#0?,.]*|\.[#0?]+)|(.)')
_ROUNDING = Context(prec=600, rounding=ROUND_HALF_UP)
_EAST_ASIAN_DATES = frozenset({*range(27, 37), *range(50, 59)})
_MARK = re.compile(r"[~^_()#]")
_NAMED_VALUES = "TRUE FALSE DIV/0! N/A NAME? NULL! NUM! REF! VALUE! SPILL! CALC! ERROR"
_LAST_DAY = 2_900_000  # near the year 9999


class _Pattern(NamedTuple):
    before: str
    digits: str
    after: str
    percent: bool


def show(value: object, number_format: str = "General") -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return formatter(number_format)(value)
    if isinstance(value, datetime):
        value = (value + timedelta(milliseconds=500)).replace(microsecond=0)
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, time):
        return value.isoformat("seconds")
    return value.isoformat() if isinstance(value, date) else str(value)


@lru_cache(maxsize=256)
def formatter(number_format: str, epoch: datetime = WINDOWS_EPOCH) -> Callable[[float], str]:
    """A function that shows a stored number in this format. Excel stores dates as days since `epoch`."""
    number_format = number_format[:255]
    if is_date_format(number_format):
        return partial(_date, epoch, is_timedelta_format(number_format))
    first, *others = number_format.split(";")
    positive = _writer(_pattern(first), "")
    own_sign = others and any(mark in others[0] for mark in "-(")
    negative = _writer(_pattern(others[0]), "") if own_sign else _writer(_pattern(first), "-")
    return lambda value: negative(value) if value < 0 else positive(value)


def letters_of(number_format: str) -> frozenset[str]:
    """Every character, after `fold`, that a number in this format may be shown with."""
    return frozenset("0123456789.,:+-e~" + "infnan" + fold(number_format).replace("general", ""))


def rules_out(words: Iterable[str], values: Iterable[object], number_formats: Iterable[str]) -> bool:
    """Whether a sheet with these values surely does not show one of the words. Cheaper than showing them."""
    alphabets = {letters_of(code) for code in (*number_formats, "")}
    textual = [word for word in words if not _MARK.search(word) and not any(set(word) <= each for each in alphabets)]
    if not textual:
        return False
    text = bare("\n".join([_NAMED_VALUES, *{value for value in values if isinstance(value, str)}]))
    return any(word not in text for word in textual)


def built_in_format(number: int) -> str:
    return "yyyy-mm-dd" if number in _EAST_ASIAN_DATES else str(BUILTIN_FORMATS.get(number, "General"))


def _date(epoch: datetime, is_duration: bool, days: float) -> str:
    if not 0 <= (abs(days) if is_duration else days) < _LAST_DAY:
        return _plain(days)
    return show(from_excel(days, epoch, is_duration))


def _plain(value: float) -> str:
    return f"{value:.15g}"


def _writer(pattern: _Pattern | None, sign: str) -> Callable[[float], str]:
    if pattern is None:
        return _plain
    whole, _, fraction = pattern.digits.partition(".")
    step, scale = Decimal(1).scaleb(-len(fraction)), 100 if pattern.percent else 1
    places, least_whole, least_fraction = len(fraction), whole.count("0"), fraction.count("0")
    figures = f"{',' if ',' in whole else ''}.{places}f"
    before, after = sign + pattern.before.lstrip(), pattern.after.rstrip()

    def write(value: float) -> str:
        if not math.isfinite(value):
            return _plain(value)
        size: float | Decimal = abs(value)
        if pattern.percent or size > 1e9 or places > 6 or round(size, places) != size:  # Excel rounds 2.675 up
            size = _ROUNDING.quantize(Decimal(f"{size:.15g}") * scale, step)
        head, _, tail = format(size, figures).partition(".")
        tail = tail.rstrip("0").ljust(least_fraction, "0")
        return f"{before}{head.zfill(least_whole)}{'.' if tail else ''}{tail}{after}"

    return write


def _pattern(section: str) -> _Pattern | None:
    """Parse one section of a number format.

    It gives None for General, and for fractions, exponents, scaling and masks: the plain number says those as well.
    """
    around, digits, percent = ["", ""], "", False
    for quoted, escaped, currency, number, other in _TOKEN.findall(section):
        if number and (digits or number.endswith(",")):
            return None
        digits = digits or number
        percent = percent or other == "%"
        around[bool(digits)] += quoted + escaped + currency + other
    return _Pattern(around[0], digits, around[1], percent) if digits else None
