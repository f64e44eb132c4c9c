"""A message's entry in the result of `read_message`, in as much detail as fits."""

from datetime import tzinfo
from typing import Any, NamedTuple

from gateway.content.dates import clock_time
from gateway.content.headers import Headers, Person
from gateway.content.parts import Part
from gateway.content.quotes import topic
from gateway.mailbox.reading.read import Reading
from gateway.tools.framing import to_json
from gateway.tools.sizing import list_people, shorten

_People = dict[str, list[Person]]


class _Detail(NamedTuple):
    people: int
    attachments: int
    characters: int


_DETAILS = (_Detail(200, 500, 1000), _Detail(30, 200, 300), _Detail(10, 30, 200), _Detail(3, 5, 120), _Detail(1, 0, 60))


def summarize(reading: Reading, room: int, zone: tzinfo | None, before: Headers | None = None) -> dict[str, Any]:
    """`zone` is the caller's. In a thread, headers are left out that say nothing new after those `before`."""
    headers = reading.message.headers
    people = _people(headers)
    known = _known(headers, people, before) if before else ()
    for detail in _DETAILS:
        entry = _entry(reading, people, detail, zone)
        entry["headers"] = {name: value for name, value in entry["headers"].items() if name not in known}
        if len(to_json(entry)) <= room:
            break
    return entry


def describe_attachment(index: int, part: Part, longest: int = 300) -> dict[str, Any]:
    name = shorten(part.name, longest)
    return {"index": index, "name": name, "content_type": part.content_type[:100], "size": part.decoded_size}


def _people(headers: Headers) -> _People:
    return {name: headers.people(name) for name in ("from", "to", "cc", "bcc", "reply-to")}


def _known(headers: Headers, people: _People, before: Headers) -> list[str]:
    """Recipients are listed in full or not at all: not while the same people only take turns."""
    known = ["message_id"]
    if _circle(people) == _circle(_people(before)):
        known += ["to", "cc", "bcc", "reply_to"]
    if topic(headers.text("subject")) == topic(before.text("subject")):
        known.append("subject")
    return known


def _circle(people: _People) -> list[set[str]]:
    groups = (people["from"] + people["to"], people["cc"], people["bcc"], people["reply-to"])
    return [{address.lower() or name for name, address in group} for group in groups]


def _date(headers: Headers, zone: tzinfo | None) -> str:
    """ISO 8601, without an offset if the sender's zone is not known. What is no date at all comes as written."""
    if instant := headers.date():
        return instant.astimezone(zone).isoformat()
    written = shorten(headers.text("date"), 60)
    return time.isoformat() if (time := clock_time(written)) else written


def _entry(reading: Reading, people: _People, detail: _Detail, zone: tzinfo | None) -> dict[str, Any]:
    message, headers = reading.message, reading.message.headers
    listed = reading.attachments[: detail.attachments]
    warnings = list(reading.warnings)
    if len(listed) < len(reading.attachments):
        warnings.append(f"Attachments {len(listed)} to {len(reading.attachments) - 1} are not listed: read by index.")
    invite = reading.invite
    if detail is _DETAILS[-1] and invite:
        invite = {"start": invite.get("start"), "note": "Read this uid alone for the rest."}
    return {
        "folder": message.folder.name,
        "uid": message.uid,
        "uidvalidity": message.folder.uidvalidity,
        "headers": {
            "date": _date(headers, zone),
            **{
                name.replace("-", "_"): list_people(found, detail.people, detail.characters)
                for name, found in people.items()
            },
            "subject": shorten(headers.text("subject"), detail.characters),
            "message_id": shorten(headers.text("message-id"), max(detail.characters, 150)),
        },
        "attachments": [describe_attachment(index, part, detail.characters) for index, part in enumerate(listed)],
        "invite": invite,
        "warnings": warnings,
    }
