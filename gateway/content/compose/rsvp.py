"""The answer to an invitation: an iTIP REPLY (RFC 5546, 3.2.3)."""

from collections.abc import Sequence
from datetime import UTC, datetime

from icalendar import Parameters, vCalAddress
from icalendar.parser import Contentline, Contentlines

from gateway import __version__
from gateway.address import Address, parse_address
from gateway.content.compose.order import Rsvp
from gateway.content.documents.ics_parser import Calendar, Component, Property, address_of, parse

_ANSWERS = {
    "accept": ("ACCEPTED", "Accepted", "has accepted"),
    "decline": ("DECLINED", "Declined", "has declined"),
    "tentative": ("TENTATIVE", "Tentative", "has tentatively accepted"),
}
_COPIED = ("UID", "SEQUENCE", "RECURRENCE-ID", "ORGANIZER", "DTSTART", "DTEND", "DURATION", "SUMMARY")


class Unanswerable(Exception):
    """The invitation cannot be answered. The text says why, in our own words."""


def answer_invitation(invitation: str, answer: str, own: Sequence[Address]) -> Rsvp:
    """Write the reply, as whichever of the person's addresses was invited. `own` has them, the sender first."""
    status, label, verb = _ANSWERS[answer]
    request, event = _read(invitation)
    organizer = _address(event.first("ORGANIZER"))
    if organizer is None:
        raise Unanswerable("The invitation has no organizer to answer.")
    invited = {found.key for person in event.all("ATTENDEE") if (found := _address(person))}
    me = next((address for address in own if address.key in invited), own[0])
    parameters = Parameters({"PARTSTAT": status, **({"CN": me.name} if me.name else {})})
    lines = [
        "BEGIN:VCALENDAR",
        "VERSION:2.0",
        f"PRODID:-//mail-gateway//{__version__}//EN",
        "METHOD:REPLY",
        *(line for zone in request.zones.values() for line in zone.lines()),
        "BEGIN:VEVENT",
        *(event.first(name).line for name in _COPIED if event.all(name)),
        f"DTSTAMP:{datetime.now(UTC):%Y%m%dT%H%M%SZ}",
        Contentline.from_parts("ATTENDEE", parameters, vCalAddress(f"mailto:{me.bare}")),
        "END:VEVENT",
        "END:VCALENDAR",
    ]
    return Rsvp(
        organizer,
        f"{label}: {event.text('SUMMARY')[:500] or 'invitation'}",
        f"{own[0].name or me.bare} {verb} this invitation.",
        Contentlines(map(Contentline, lines)).to_ical().decode(),
    )


def _read(invitation: str) -> tuple[Calendar, Component]:
    """The first event. Where a series comes with its changed occurrences, the answer is to the series."""
    events = ((calendar, series[0]) for calendar in parse(invitation) for series in calendar.series)
    for request, event in events:
        if event.name != "VEVENT":
            continue
        if request.method not in ("", "REQUEST") or not event.text("UID"):
            raise Unanswerable("This calendar item asks for no answer: it may be a cancellation or someone's reply.")
        return request, event
    raise Unanswerable("The invitation is unreadable.")


def _address(person: Property) -> Address | None:
    try:
        address = parse_address(address_of(person))
    except ValueError:
        return None
    return Address(address.local, address.domain, person.parameters.get("CN", ""))
