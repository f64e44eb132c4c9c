"""The answer to an invitation: an iTIP REPLY (RFC 5546, 3.2.3)."""

from collections.abc import Sequence
from datetime import UTC, datetime

from icalendar import Calendar, Event, vCalAddress

from gateway import __version__
from gateway.address import Address, parse_address
from gateway.content.compose.order import Rsvp

_ANSWERS = {
    "accept": ("ACCEPTED", "Accepted", "has accepted"),
    "decline": ("DECLINED", "Declined", "has declined"),
    "tentative": ("TENTATIVE", "Tentative", "has tentatively accepted"),
}
_COPIED = ("UID", "SEQUENCE", "RECURRENCE-ID", "ORGANIZER", "DTSTART", "DTEND", "DURATION", "SUMMARY")


class Unanswerable(Exception):
    """Says why, in our own words."""


def answer_invitation(invitation: str, answer: str, own: Sequence[Address]) -> Rsvp:
    """`own` holds the person's addresses, the sender first. The answer is given as the one that was invited."""
    status, label, verb = _ANSWERS[answer]
    request, event = _read(invitation)
    organizer = _address(event.get("ORGANIZER"))
    if organizer is None:
        raise Unanswerable("The invitation has no organizer to answer.")
    listed = event.get("ATTENDEE", [])
    invited = {
        found.key for person in (listed if isinstance(listed, list) else [listed]) if (found := _address(person))
    }
    me = next((address for address in own if address.key in invited), own[0])

    answered = Event({name: event[name] for name in _COPIED if name in event})
    answered.add("DTSTAMP", datetime.now(UTC))
    attendee = vCalAddress(f"mailto:{me.bare}")
    attendee.params.update({"PARTSTAT": status, **({"CN": me.name} if me.name else {})})
    answered.add("ATTENDEE", attendee)
    reply = Calendar()
    for name, value in (("PRODID", f"-//mail-gateway//{__version__}//EN"), ("VERSION", "2.0"), ("METHOD", "REPLY")):
        reply.add(name, value)
    for component in (*request.walk("VTIMEZONE"), answered):
        reply.add_component(component)
    return Rsvp(
        organizer,
        f"{label}: {str(event.get('SUMMARY', 'invitation'))[:500]}",
        f"{own[0].name or me.bare} {verb} this invitation.",
        reply.to_ical().decode(),
    )


def _read(invitation: str) -> tuple[Calendar, Event]:
    try:
        request = Calendar.from_ical(invitation.encode())
        # A series comes with its exceptions, in any order. The answer is to the series.
        event = min(request.events, key=lambda event: "RECURRENCE-ID" in event)
    except Exception:  # the parser raises many kinds of error for a damaged file
        raise Unanswerable("The invitation is unreadable.") from None
    if str(request.get("METHOD", "REQUEST")).upper() != "REQUEST" or "UID" not in event:
        raise Unanswerable("This calendar item asks for no answer: it may be a cancellation or someone's reply.")
    return request, event


def _address(person: object) -> Address | None:
    if not isinstance(person, vCalAddress):
        return None
    try:
        address = parse_address(person.email)
    except ValueError:
        return None
    return Address(address.local, address.domain, str(person.params.get("CN", "")))
