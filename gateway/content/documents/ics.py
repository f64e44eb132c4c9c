"""iCalendar: who, where, when and how often, for each event."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from icalendar import vDuration

from gateway.content.charset import decode
from gateway.content.documents import text
from gateway.content.documents.ics_parser import Calendar, Component, Property, address_of, parse
from gateway.content.documents.output import File, Output
from gateway.content.documents.revision import Revision
from gateway.content.headers import show_person

Event = dict[str, Any]
_MAX_INVITE_TEXT = 300
_MAX_INVITE_ITEMS = 20


def read(file: File) -> Output:
    events = (_describe(calendar, item) for calendar, series in _series(file) for item in series)
    count = 0
    for count, event in enumerate(filter(None, events), 1):
        if count > 1:
            yield ""
        for name, value in event.items():
            shown = "yes" if value is True else "; ".join(value) if isinstance(value, list) else value
            yield f"{name.replace('_', ' ').capitalize()}: {shown}"
    if not count:  # free and busy times, for one, read well as written
        yield from text.read(file)


def invite(file: File) -> Event:
    """The first event, with the changes to its series, cut to a size that suits a message's summary."""
    found = _series(file)
    if not found:
        return {}
    calendar, (first, *changed) = found[0]
    event = _describe(calendar, first)
    if changed:
        event["changes"] = [_change(_describe(calendar, item)) for item in changed]
    brief: Event = {}
    for name, value in event.items():
        if isinstance(value, list):
            brief[name] = [item[:100] for item in value[:_MAX_INVITE_ITEMS]]
            if len(value) > _MAX_INVITE_ITEMS:
                brief[name].append(f"and {len(value) - _MAX_INVITE_ITEMS} more")
        elif name != "description":
            brief[name] = value[:_MAX_INVITE_TEXT] if isinstance(value, str) else value
    more = sum(len(series) for _, series in found) - 1
    return brief | {"more_events": more} if more else brief


def revision(file: File) -> Revision | None:
    """The version of the event that `invite` describes. None if there is no event, or it has no UID."""
    found = _series(file)
    if not found:
        return None
    calendar, (event, *_) = found[0]

    def instant(name: str) -> str:
        moment = calendar.time(event.first(name))
        with suppress(OverflowError):
            moment = moment.astimezone(UTC) if isinstance(moment, datetime) and moment.tzinfo else moment
        return _iso(moment)

    uid, sequence = event.text("UID"), event.text("SEQUENCE")[:10]
    if not uid:
        return None
    return Revision(
        uid=uid,
        sequence=int(sequence) if sequence.isdecimal() else 0,
        recurrence_id=instant("RECURRENCE-ID"),
        stamp=instant("DTSTAMP"),
        method=calendar.method,
        organizer=address_of(event.first("ORGANIZER")).lower(),
        cancelled=_is_cancelled(calendar, event),
    )


def _series(file: File) -> list[tuple[Calendar, list[Component]]]:
    return [(calendar, series) for calendar in parse(decode(file.data, file.charset)) for series in calendar.series]


def _describe(calendar: Calendar, event: Component) -> Event:
    def times(name: str) -> list[str]:
        return [_iso(moment) for listed in event.all(name) for moment in calendar.times(listed)]

    start, end = calendar.time(event.first("DTSTART")), calendar.time(event.first("DTEND"))
    if not end and event.all("DURATION"):
        with suppress(ValueError, OverflowError):
            duration = vDuration.from_ical(event.text("DURATION"))
            end = calendar.time(event.first("DTSTART"), plus=duration)
    all_day = isinstance(start, date) and not isinstance(start, datetime)
    if start and all_day and end and not isinstance(end, datetime):
        end = end - timedelta(days=1) if end > start else start  # the file names the day after the last
    described = {
        "summary": event.text("SUMMARY"),
        "method": calendar.method,
        "cancelled": _is_cancelled(calendar, event),
        "start": _iso(start) or event.text("DTSTART"),
        "end": _iso(end) or event.text("DTEND"),
        "due": _iso(calendar.time(event.first("DUE"))),
        "all_day": all_day,
        "time_zone": _zone(event.first("DTSTART"), start),
        "recurrence": "; ".join(rule.value for rule in event.all("RRULE")),
        "also_on": times("RDATE"),
        "except_on": times("EXDATE"),
        "occurrence": _iso(calendar.time(event.first("RECURRENCE-ID"))),
        "location": event.text("LOCATION"),
        "organizer": ", ".join(map(_person, event.all("ORGANIZER"))),
        "attendees": [_person(attendee) for attendee in event.all("ATTENDEE")],
        "url": event.text("URL"),
        "description": event.text("DESCRIPTION"),
    }
    return {name: value for name, value in described.items() if value}


def _is_cancelled(calendar: Calendar, event: Component) -> bool:
    return calendar.method == "CANCEL" or event.text("STATUS").upper() == "CANCELLED"


def _change(event: Event) -> str:
    """What became of one occurrence of a series."""
    start = event.get("start")
    planned = event.get("occurrence", start)
    if event.get("cancelled"):
        return f"{planned} is cancelled"
    return f"{planned} is changed" if start in (None, planned) else f"{planned} is moved to {start}"


def _iso(moment: date | None) -> str:
    return moment.isoformat() if moment else ""


def _zone(written: Property, start: date | None) -> str:
    if not isinstance(start, datetime):
        return ""
    if written.value.strip().upper().endswith("Z"):
        return "UTC"
    if name := written.parameters.get("TZID"):
        return name if start.tzinfo else f"{name} (its offset is unknown)"
    return "the reader's local time"


def _person(person: Property) -> str:
    address, name = address_of(person), person.parameters.get("CN", "")
    answer = person.parameters.get("PARTSTAT", "").lower()
    shown = show_person(("" if name == address else name, address))
    return f"{shown} ({answer})" if answer not in ("", "needs-action") else shown
