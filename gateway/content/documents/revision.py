"""The version of a calendar event. It stands apart from `ics`, whose library only workers import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Revision:
    """Which event a calendar item is about, and which version of it: what tells that one mail supersedes another."""

    uid: str
    sequence: int
    recurrence_id: str
    """ISO 8601, in UTC where the zone is known. Empty for a whole series or a single event."""
    stamp: str
    """DTSTAMP, in the same form."""
    method: str
    """In capitals, such as REQUEST, CANCEL or REPLY. Empty if the calendar names none."""
    organizer: str
    """The address, in lower case."""
    cancelled: bool
