"""A cell's value as an Excel sheet shows it. Dates are always ISO 8601, since 01/02/03 can be read three ways."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([#0?][#0?,.]*|\.[#0?]+)|(.)')
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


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
        return _number(value, number_format)
    if isinstance(value, datetime):
        value = (value + timedelta(milliseconds=500)).replace(microsecond=0)
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, time):
        return value.isoformat("seconds")
    return value.isoformat() if isinstance(value, date) else str(value)


def _number(value: float, number_format: str) -> str:
    sections = number_format[:255].split(";")
    own_sign = value < 0 and len(sections) > 1 and any(mark in sections[1] for mark in "-(")
    pattern = _pattern(sections[1 if own_sign else 0])
    plain = f"{value:.15g}"
    if pattern is None or not Decimal(plain).is_finite():
        return plain
    whole, _, fraction = pattern.digits.partition(".")
    places = len(fraction)
    number = Decimal(plain).copy_abs() * (100 if pattern.percent else 1)
    number = number.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    head, _, tail = f"{number:{',' if ',' in whole else ''}f}".partition(".")
    tail = tail.rstrip("0").ljust(fraction.count("0"), "0")
    text = head.zfill(whole.count("0")) + (f".{tail}" if tail else "")
    return ("-" if value < 0 and not own_sign else "") + (pattern.before + text + pattern.after).strip()


@lru_cache(maxsize=256)
def _pattern(section: str) -> _Pattern | None:
    """None for General, and for fractions, exponents, scaling and masks: the plain number says those as well."""
    around, digits, percent = ["", ""], "", False
    for quoted, escaped, currency, number, other in _TOKEN.findall(section):
        if number and (digits or number.endswith(",")):
            return None
        digits = digits or number
        percent = percent or other == "%"
        around[bool(digits)] += quoted + escaped + currency + other
    return _Pattern(around[0], digits, around[1], percent) if digits else None
