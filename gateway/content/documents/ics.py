"""iCalendar: who, where, when and how often, for each event."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from icalendar import Calendar

from gateway.content.charset import decode
from gateway.content.documents import text
from gateway.content.documents.output import File, Output
from gateway.content.headers import show_person

Event = dict[str, Any]
_FOLD = re.compile(r"(?:\r\n?|\n)[ \t]")
_LINE_END = re.compile(r"(?<![ \t])[ \t]*+(?:\r\n?|\n)")
_MAX_INVITE_TEXT = 300
_MAX_INVITE_ITEMS = 20


def read(file: File) -> Output:
    try:
        events = [event for event in _events(file) if event]
    except ValueError:
        events = []
    if not events:  # free and busy times, or a calendar that breaks the rules, still read well as written
        yield from text.read(file)
    for number, event in enumerate(events):
        if number:
            yield ""
        for name, value in event.items():
            shown = "yes" if value is True else "; ".join(value) if isinstance(value, list) else value
            yield f"{name.replace('_', ' ').capitalize()}: {shown}"


def invite(file: File) -> Event:
    """The first event, cut to a size that suits a message's summary."""
    events = list(_events(file))
    brief: Event = {}
    for name, value in events[0].items() if events else ():
        if isinstance(value, list):
            brief[name] = [item[:100] for item in value[:_MAX_INVITE_ITEMS]]
            if len(value) > _MAX_INVITE_ITEMS:
                brief[name].append(f"and {len(value) - _MAX_INVITE_ITEMS} more")
        elif name != "description":
            brief[name] = value[:_MAX_INVITE_TEXT] if isinstance(value, str) else value
    return brief | {"more_events": len(events) - 1} if len(events) > 1 else brief


def _events(file: File) -> Iterator[Event]:
    # Given bytes, since the library may take a short string for a file's path.
    lines = _LINE_END.sub("\n", _FOLD.sub("", decode(file.data, file.charset).strip() + "\n"))
    for calendar in Calendar.from_ical(lines.encode(), multiple=True):
        method = _text(calendar, "method").upper()
        for component in calendar.walk():
            if component.name in ("VEVENT", "VTODO", "VJOURNAL"):
                yield {name: value for name, value in _describe(component, method).items() if value}


def _describe(event: Any, method: str) -> Event:
    start, end = _moment(event, "dtstart"), _moment(event, "dtend")
    if start and not end and isinstance(duration := _moment(event, "duration"), timedelta):
        end = start + duration
    all_day = isinstance(start, date) and not isinstance(start, datetime)
    if all_day and isinstance(end, date) and not isinstance(end, datetime):
        end = max(start, end - timedelta(days=1))  # the file names the day after the last
    return {
        "summary": _text(event, "summary"),
        "method": method,
        "cancelled": method == "CANCEL" or _text(event, "status").upper() == "CANCELLED",
        "start": _iso(start),
        "end": _iso(end),
        "due": _iso(_moment(event, "due")),
        "all_day": all_day,
        "time_zone": _zone(event, start),
        "recurrence": "; ".join(rule.to_ical().decode() for rule in _all(event, "rrule")),
        "also_on": _dates(event, "rdate"),
        "except_on": _dates(event, "exdate"),
        "occurrence": _iso(_moment(event, "recurrence-id")),
        "location": _text(event, "location"),
        "organizer": ", ".join(map(_person, _all(event, "organizer"))),
        "attendees": [_person(attendee) for attendee in _all(event, "attendee")],
        "url": _text(event, "url"),
        "description": _text(event, "description"),
    }


def _all(component: Any, name: str) -> list[Any]:
    value = component.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(component: Any, name: str) -> str:
    return " ".join(map(str, _all(component, name))).strip()


def _moment(event: Any, name: str) -> Any:
    try:
        return next((value.dt for value in _all(event, name)), None)
    except (AttributeError, ValueError):  # one broken date must not lose the event
        return None


def _iso(moment: object) -> str:
    return moment.isoformat() if isinstance(moment, date) else ""


def _dates(event: Any, name: str) -> list[str]:
    moments = (item.dt for value in _all(event, name) for item in value.dts)
    return [_iso(moment[0] if isinstance(moment, tuple) else moment) for moment in moments]


def _zone(event: Any, start: object) -> str:
    if not isinstance(start, datetime):
        return ""
    return str(_all(event, "dtstart")[0].params.get("tzid") or start.tzname() or "the reader's local time")


def _person(value: Any) -> str:
    address = str(value)
    address = address[7:] if address.lower().startswith("mailto:") else address
    name, answer = ",".join(_all(value.params, "cn")), str(value.params.get("partstat", "")).lower()
    shown = show_person(("" if name == address else name, address))
    return f"{shown} ({answer})" if answer not in ("", "needs-action") else shown
