"""Parses iCalendar into components, and places each time in the zone that its own calendar gives it.

Rules:
- icalendar parses lines and values, but never a whole calendar or a zone's name. It would remember each zone for the
  life of the process, so that one sender's "Customized Time Zone" moved another's meeting.
- A broken line or zone costs only itself.
- A time whose zone is unknown stays without an offset. None is guessed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr
from icalendar import vDDDTypes, vUTCOffset
from icalendar.parser import Contentline
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

_FOLD = re.compile(r"(?:\r\n?|\n)[ \t]")
_LINE_END = re.compile(r"[\r\n]+")
_DAY_RULES = ("BYMONTH", "BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYSETPOS")


@dataclass(frozen=True)
class Property:
    line: str = ""
    """As it was written, unfolded."""
    value: str = ""
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass
class Component:
    """A calendar, an event, a zone and the like. All names are in capitals."""

    name: str
    properties: dict[str, list[Property]] = field(default_factory=dict)
    children: list["Component"] = field(default_factory=list)
    _onsets: dict[int, list[datetime]] = field(default_factory=dict)

    def all(self, name: str) -> list[Property]:
        return self.properties.get(name, [])

    def first(self, name: str) -> Property:
        """The first property with this name, or an empty one."""
        return self.properties[name][0] if name in self.properties else Property()

    def text(self, name: str) -> str:
        return " ".join(found.value for found in self.all(name)).strip()

    def onsets(self, year: int) -> list[datetime]:
        """The times at which this STANDARD or DAYLIGHT component began, as far as a date in `year` needs them."""
        if year not in self._onsets:
            self._onsets[year] = list(_onsets(self, datetime(year, 12, 31, 23, 59)))
        return self._onsets[year]

    def lines(self) -> Iterator[str]:
        yield f"BEGIN:{self.name}"
        yield from (found.line for same_name in self.properties.values() for found in same_name)
        yield from (line for child in self.children for line in child.lines())
        yield f"END:{self.name}"


class Calendar:
    def __init__(self, root: Component) -> None:
        self.method = root.text("METHOD").upper()
        self.zones = {_zone_key(zone.text("TZID")): zone for zone in root.children if zone.name == "VTIMEZONE"}
        items = [item for item in root.children if item.name in ("VEVENT", "VTODO", "VJOURNAL")]
        by_uid: dict[str | int, list[Component]] = {}
        for place, item in enumerate(items):
            by_uid.setdefault(item.text("UID") or place, []).append(item)
        self.series = [sorted(same, key=lambda item: bool(item.all("RECURRENCE-ID"))) for same in by_uid.values()]
        """Each event, followed by those of its occurrences that were changed."""

    def time(self, found: Property, *, plus: timedelta = timedelta()) -> date | None:
        return next(self.times(found, plus=plus), None)

    def times(self, found: Property, *, plus: timedelta = timedelta()) -> Iterator[date]:
        """The dates or times that a property lists. Of a period, its start."""
        for moment in _moments(found.value):
            with suppress(ValueError, OverflowError):
                moment += plus
                if isinstance(moment, datetime) and not moment.tzinfo and "TZID" in found.parameters:
                    moment = moment.replace(tzinfo=self._zone(found.parameters["TZID"], moment))
                yield moment

    def _zone(self, name: str, local: datetime) -> tzinfo | None:
        """The zone that a TZID stands for at a local time.

        A place such as Europe/Berlin has its known rules. Any other name means what the calendar says it means.
        """
        known, defined = _known_zone(name), self.zones.get(_zone_key(name))
        if defined and not (known and "/" in name):
            with suppress(ValueError, OverflowError):
                return timezone(_offset(defined, local))
        return known


def parse(text: str) -> list[Calendar]:
    top = Component("")
    stack = [top]
    for written in _LINE_END.split(_FOLD.sub("", text.strip())):
        line = written.strip()
        try:
            name, parameters, value = Contentline(line).parts()
        except ValueError:
            continue
        name = name.upper()
        if name == "BEGIN":
            component = Component(value.strip().upper())
            stack[-1].children.append(component)
            stack.append(component)
        elif name == "END":
            if len(stack) > 1:
                stack.pop()
        else:
            joined = {key.upper(): ",".join(v) if isinstance(v, list) else str(v) for key, v in parameters.items()}
            stack[-1].properties.setdefault(name, []).append(Property(line, value, joined))
    return [Calendar(root) for root in top.children if root.name == "VCALENDAR"]


def address_of(person: Property) -> str:
    return re.sub(r"(?i)^mailto:", "", person.value.strip())


def _moments(value: str) -> Iterator[date]:
    for item in value.split(","):
        with suppress(ValueError, OverflowError):
            if isinstance(moment := vDDDTypes.from_ical(item.partition("/")[0].strip()), date):
                yield moment


def _zone_key(name: str) -> str:
    return name.strip(' "').casefold()


def _known_zone(name: str) -> tzinfo | None:
    """The zone with this Windows or IANA name, which a vendor may have prefixed: /mozilla.org/2005/Europe/Berlin."""
    name = name.strip(' "')
    steps = WINDOWS_TO_OLSON.get(name, name).split("/")
    for length in (3, 2) if name.startswith("/") else (len(steps),):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo("/".join(steps[-length:]))
    return None


def _offset(zone: Component, local: datetime) -> timedelta:
    """A VTIMEZONE's offset at a local time. Raises ValueError if it does not say enough to tell."""
    seasons = [(season, vUTCOffset.from_ical(season.text("TZOFFSETTO"))) for season in zone.children]
    offsets: set[timedelta] = {offset for _, offset in seasons}
    if len(offsets) == 1:
        # A yearly change to this offset from another one means that the change back is missing.
        changes = [season.text("TZOFFSETFROM") for season, _ in seasons if season.all("RRULE")]
        offsets |= {vUTCOffset.from_ical(before) for before in changes if before}
    else:
        onsets = [(at, offset) for season, offset in seasons for at in season.onsets(local.year) if at <= local]
        latest = max(onset for onset, _ in onsets)
        offsets = {offset for onset, offset in onsets if onset == latest}
    [offset] = offsets
    return offset


def _onsets(season: Component, end: datetime) -> Iterator[datetime]:
    """When standard or daylight time begins: its listed dates, and the last that its yearly rule gives by `end`."""
    [start] = map(_naive, _moments(season.text("DTSTART")))
    yield start
    yield from (_naive(moment) for listed in season.all("RDATE") for moment in _moments(listed.value))
    if season.all("RRULE"):
        rule = dict(part.partition("=")[::2] for part in season.text("RRULE").upper().split(";"))
        if rule.get("FREQ") != "YEARLY":
            raise ValueError("not a yearly rule")
        # UNTIL is in UTC. A day's grace covers every offset.
        last = min([end, *(_naive(until) + timedelta(days=1) for until in _moments(rule.get("UNTIL", "")))])
        if "COUNT" in rule:
            last = min(last, datetime(min(start.year + int(rule["COUNT"]) - 1, end.year), 12, 31))
        days = "".join(f";{name}={rule[name]}" for name in _DAY_RULES if name in rule)
        # Outlook's rules start in 1601, so only the last few years are worked out.
        recent = rrulestr(f"FREQ=YEARLY{days}", dtstart=start.replace(year=max(start.year, last.year - 2)))
        yield from takewhile(lambda onset: onset <= last, recent)


def _naive(moment: date) -> datetime:
    return moment.replace(tzinfo=None) if isinstance(moment, datetime) else datetime.combine(moment, time())
