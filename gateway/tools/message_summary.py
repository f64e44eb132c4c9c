"""A message's entry in the result of `read_message`, in as much detail as fits."""

from typing import Any, NamedTuple

from gateway.content.headers import Person, show_person
from gateway.content.parts import Part
from gateway.mailbox.read import Reading
from gateway.tools.framing import to_json


class _Detail(NamedTuple):
    people: int
    attachments: int
    characters: int


_DETAILS = (_Detail(200, 500, 1000), _Detail(30, 200, 300), _Detail(10, 30, 200), _Detail(3, 5, 120), _Detail(1, 0, 60))


def summarize(reading: Reading, room: int) -> dict[str, Any]:
    people = {name: reading.message.headers.people(name) for name in ("from", "to", "cc", "bcc", "reply-to")}
    for detail in _DETAILS:
        entry = _entry(reading, people, detail)
        if len(to_json(entry)) <= room:
            break
    return entry


def describe_attachment(index: int, part: Part, longest: int = 300) -> dict[str, Any]:
    name = _shorten(part.name, longest)
    return {"index": index, "name": name, "content_type": part.content_type[:100], "size": part.decoded_size}


def _entry(reading: Reading, people: dict[str, list[Person]], detail: _Detail) -> dict[str, Any]:
    message, headers = reading.message, reading.message.headers
    date = headers.date()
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
            "date": date.isoformat() if date else _shorten(headers.text("date"), 60),
            **{name.replace("-", "_"): _list(found, detail) for name, found in people.items()},
            "subject": _shorten(headers.text("subject"), detail.characters),
            "message_id": _shorten(headers.text("message-id"), max(detail.characters, 150)),
        },
        "attachments": [describe_attachment(index, part, detail.characters) for index, part in enumerate(listed)],
        "invite": invite,
        "warnings": warnings,
    }


def _list(people: list[Person], detail: _Detail) -> str:
    """A long name is shortened by itself, so that it cannot push its address out of sight."""
    shown = [
        show_person((_shorten(name, detail.characters), _shorten(address, 254)))
        for name, address in people[: detail.people]
    ]
    if len(people) > len(shown):
        shown.append(f"and {len(people) - len(shown)} more (see format: headers)")
    return ", ".join(shown)


def _shorten(text: str, longest: int) -> str:
    """The middle goes, since the end of a file name or an address says what it is."""
    return text if len(text) <= longest else f"{text[: longest - 30]}[…]{text[-27:]}"
