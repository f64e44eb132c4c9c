"""Invitations: their zones, their series, and what tells one version from the next."""

import pytest

from gateway.address import parse_address
from gateway.content.compose.rsvp import answer_invitation
from gateway.content.documents.ics import Revision, invite, revision
from gateway.content.documents.output import File
from tests.reading import files

CUSTOM = "Customized Time Zone"
WINTER = "DTSTART:16010101T030000 TZOFFSETFROM:+0200 TZOFFSETTO:+0100 RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10"
SUMMER = "DTSTART:16010101T020000 TZOFFSETFROM:+0100 TZOFFSETTO:+0200 RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3"


def zoned(name, *seasons, at="20260706T100000"):
    """Each season is its lines, with spaces between them."""
    lines = [line for season in seasons for line in ("BEGIN:STANDARD", *season.split(), "END:STANDARD")]
    zone = "\r\n".join(["BEGIN:VTIMEZONE", f"TZID:{name}", *lines, "END:VTIMEZONE", ""]) if seasons else ""
    calendar = files.calendar(f'DTSTART;TZID="{name}":{at}', "ORGANIZER:mailto:bo@example.org")
    return calendar.replace("BEGIN:VEVENT", f"{zone}BEGIN:VEVENT")


def start(calendar):
    return invite(File(calendar.encode()))["start"]


def test_one_calendars_zone_never_changes_anothers():
    for offset in ("+09:00", "-05:00"):
        calendar = zoned(CUSTOM, f"DTSTART:16010101T000000 TZOFFSETFROM:+0000 TZOFFSETTO:{offset.replace(':', '')}")
        answer_invitation(calendar, "accept", [parse_address("ann@example.org")])
        assert start(calendar) == f"2026-07-06T10:00:00{offset}"
        assert start(zoned(CUSTOM)) == "2026-07-06T10:00:00"


def test_two_calendars_in_one_file_keep_their_own_zones():
    assert start(zoned(CUSTOM) + zoned(CUSTOM, "TZOFFSETTO:+0900")) == "2026-07-06T10:00:00"


@pytest.mark.parametrize(
    ("at", "offset"),
    [("20260105T100000", "+01:00"), ("20260329T015900", "+01:00"), ("20260329T030000", "+02:00"),
     ("20261025T023000", "+02:00"), ("20261025T030000", "+01:00"), ("20450701T100000", "+02:00")],
)  # fmt: skip
def test_a_calendars_own_summer_time(at, offset):
    assert start(zoned(CUSTOM, WINTER, SUMMER, at=at)).endswith(offset)


@pytest.mark.parametrize(
    ("name", "seasons", "offset"),
    [
        ("(UTC+08:00) Perth", ["DTSTART:16010101T000000 TZOFFSETTO:+0800"], "+08:00"),
        (CUSTOM, ["TZOFFSETTO:+0530"], "+05:30"),
        (CUSTOM, [WINTER.replace("TZOFFSETFROM", "X-A"), SUMMER.replace("TZOFFSETFROM", "X-A")], "+02:00"),
        (CUSTOM, [WINTER + ";UNTIL=20101031T010000Z", SUMMER + ";UNTIL=20100328T010000Z"], "+01:00"),
        ("EST", [WINTER, SUMMER], "+02:00"),
        ("Europe/Berlin", ["TZOFFSETTO:nonsense"], "+02:00"),
        ("W. Europe Standard Time", [WINTER], "+02:00"),
        ("/mozilla.org/20050126_1/America/New_York", [], "-04:00"),
    ],
)
def test_an_incomplete_zone_that_says_enough(name, seasons, offset):
    assert start(zoned(name, *seasons)) == f"2026-07-06T10:00:00{offset}"


@pytest.mark.parametrize(
    ("name", "seasons"),
    [
        ("(UTC+01:00) Amsterdam, Berlin", []),
        ("Europe", []),
        ("../../etc/passwd", []),
        (CUSTOM, [""]),
        (CUSTOM, [WINTER]),
        (CUSTOM, ["TZOFFSETTO:+0100", "TZOFFSETTO:+0200"]),
        (CUSTOM, [WINTER, SUMMER.replace("YEARLY", "SECONDLY")]),
    ],
)
def test_no_zone_is_made_up(name, seasons):
    event = invite(File(zoned(name, *seasons).encode()))
    assert (event["start"], event["time_zone"]) == ("2026-07-06T10:00:00", f"{name} (its offset is unknown)")


def test_an_invitation_shows_its_series_whichever_comes_first():
    following = ("END:VEVENT", "BEGIN:VEVENT", "UID:1@example.org")
    calendar = files.calendar(
        *("RECURRENCE-ID:20251021T080000Z", "DTSTART:20251022T080000Z", *following),
        *("DTSTART:20251014T080000Z", "RRULE:FREQ=WEEKLY", *following),
        *("RECURRENCE-ID:20251028T080000Z", "STATUS:CANCELLED"),
    )
    event = invite(File(calendar.encode()))
    assert (event["start"], event["recurrence"]) == ("2025-10-14T08:00:00+00:00", "FREQ=WEEKLY")
    assert event["changes"] == [
        "2025-10-21T08:00:00+00:00 is moved to 2025-10-22T08:00:00+00:00",
        "2025-10-28T08:00:00+00:00 is cancelled",
    ]


def test_an_invitation_with_an_incomplete_zone_can_be_answered():
    reply = answer_invitation(zoned(CUSTOM, "TZOFFSETTO:+0800"), "accept", [parse_address("ann@example.org")]).calendar
    assert "ATTENDEE;PARTSTAT=ACCEPTED:mailto:ann@example.org\r\n" in reply
    assert start(reply) == "2026-07-06T10:00:00+08:00"


def test_the_revision_of_an_event():
    calendar = files.calendar(
        "SEQUENCE:3",
        "DTSTAMP:20260701T080000Z",
        "RECURRENCE-ID;TZID=Europe/Berlin:20260706T100000",
        "ORGANIZER;CN=Bo:MAILTO:Bo@Example.org",
        method="cancel",
    )
    assert revision(File(calendar.encode())) == Revision(
        "1@example.org", 3, "2026-07-06T08:00:00+00:00", "2026-07-01T08:00:00+00:00", "CANCEL", "bo@example.org", True
    )
    assert revision(File(b"BEGIN:VCALENDAR\nEND:VCALENDAR")) is None
