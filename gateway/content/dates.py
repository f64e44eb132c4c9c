"""The Date field. A zone is never made up: a date whose zone is missing, unknown or ambiguous names no instant."""

import re
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime

# Hours east of UTC. RFC 5322 settles the American names. IST, AST and the like each name several zones.
_ZONES = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "CST MDT",
        -5: "EST CDT",
        -4: "EDT",
        -3: "BRT",
        0: "UT UTC GMT Z WET",
        1: "CET MET MEZ BST WEST WAT",
        2: "CEST MEST MESZ EET SAST",
        3: "EEST MSK EAT",
        7: "WIB",
        8: "HKT SGT AWST",
        9: "JST KST",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
_TIME_AND_ZONE = re.compile(
    r"""(?<![\d:+-])(?P<time>\d\d?[:.]\d\d?(?:[:.]\d\d?)?)(?:\.\d+)?\s*(?P<half>[AP]M\b)?
    (?P<year>\s+\d{4}\b)?\s*
    (?:(?:GMT|UTC?)?\s*(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?(?![\d:])
      |[("]?(?P<name>[A-Z]{1,5})\b(?P<summer>\ DST)?(?!\s*[-+]|\ (?:STANDARD|DAYLIGHT)))""",
    re.VERBOSE,
)
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: f"{number:02}" for number, name in enumerate(_MONTH_NAMES, 1)}
# Nearly every date is written so, and is then read far more quickly.
_USUAL = re.compile(r"(?:\w{3}, +)?(\d\d?) (\w{3}) (20\d\d) (\d\d:\d\d:\d\d) ([+-][01]\d[0-5]\d)(?: \(\w+\))?")
_TIME = re.compile(r"(?<![\d:+-])\d\d?:\d\d(?::\d\d)?(?:\s*[AP]M\b)?(?:\s+\d{4}\b)?", re.IGNORECASE)


def clock_time(value: str) -> datetime | None:
    """The day and time as the sender's clock showed them, without a zone."""
    found = _TIME.search(value)
    moment = parse_date(f"{value[: found.end()]} GMT") if found else None
    return moment.replace(tzinfo=None) if moment else None


def from_fields(day: str, month: str, year: str, time: str, zone: str) -> datetime | None:
    """The instant of a well-formed date, given as `2`, `Mar`, `2026`, `09:30:00` and `+0100`."""
    try:
        return datetime.fromisoformat(f"{year}-{_MONTHS[month.lower()]}-{day:0>2}T{time}{zone}")
    except (KeyError, ValueError):
        return None


def parse_date(value: str) -> datetime | None:
    if (usual := _USUAL.fullmatch(value)) and (moment := from_fields(*usual.groups())):
        return moment
    found = _TIME_AND_ZONE.search(value.upper())
    if not found or (found["name"] and found["name"] not in _ZONES):
        return None
    if found["name"]:
        offset = timedelta(hours=_ZONES[found["name"]] + bool(found["summer"]))
    else:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0)) * int(f"{found['sign']}1")
    year = found["year"] or "".join(re.findall(r"^ +\d{4}\b", value[found.end() :]))  # as asctime and `date` put it
    try:
        moment = parsedate_to_datetime(f"{value[: found.start()]} {found['time']}{year}")
        if found["half"] and moment.hour <= 12:
            moment = moment.replace(hour=moment.hour % 12 + 12 * (found["half"] == "PM"))
        return moment.replace(tzinfo=timezone(offset)) if 1900 < moment.year < 9999 else None
    except (ValueError, OverflowError, IndexError):
        return None
