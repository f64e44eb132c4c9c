"""What a worker can be asked to do. Each job takes bytes and JSON arguments, and gives JSON and bytes.

`gateway.workers.parser` is the other end of each. Libraries are imported by the job that needs them.
"""

from dataclasses import asdict
from typing import Any

from gateway.content.body import Body, Form, part_text
from gateway.content.clean import clean
from gateway.content.documents import reading
from gateway.content.documents.kinds import is_picture, kind_of
from gateway.content.documents.output import File
from gateway.content.limits import TooLarge, note_progress
from gateway.content.pages import Page, conversation_pages
from gateway.content.parts import MAX_PARTS, Part
from gateway.content.transfer import decode_transfer

Json = dict[str, Any]


def bodies(data: bytes, parts: list[tuple[Json, int]], form: Form, limit: int) -> tuple[list[Json], bytes]:
    """`data` is the parts' bytes one after another, and `parts` has each one's length."""
    results, position = [], 0
    for fields, length in parts:
        note_progress()
        try:
            body = part_text(Part(**fields), data[position : position + length], form)
        except (TooLarge, MemoryError):
            body = Body("", cut=True)
        results.append(asdict(body) | {"text": body.text[:limit]})
        position += length
    return results, b""


def conversation(data: bytes, most: int, room: int) -> tuple[list[Page], bytes]:
    return conversation_pages(data.decode().split("\0"), most, room), b""


def decoded(data: bytes, encoding: str) -> tuple[None, bytes]:
    return None, decode_transfer(data, encoding)


def excerpt(data: bytes, part: Json, offset: int, length: int) -> tuple[Json, bytes]:
    file = _file(data, part)
    if not is_picture(file.data):
        return asdict(reading.excerpt(file, offset, length)), b""
    from gateway.content.documents.picture import prepare

    try:
        picture, content_type, notes = prepare(file.data)
    except (OSError, ValueError, SyntaxError):
        return asdict(reading.Excerpt(len(file.data), notes=["The picture is damaged and cannot be shown."])), b""
    return asdict(reading.Excerpt(len(file.data), notes=notes, picture_type=content_type)), picture


def find(data: bytes, part: Json, term: str) -> tuple[Json, bytes]:
    return asdict(reading.find(_file(data, part), term)), b""


def invite(data: bytes, part: Json) -> tuple[Json, bytes]:
    from gateway.content.documents import ics

    return ics.invite(_file(data, part)), b""


def unwrap(data: bytes, part: Json) -> tuple[Json, bytes]:
    """The body and files inside winmail.dat or smime.p7m. The files' bytes follow one another."""
    from gateway.content.documents import signed, winmail

    file = _file(data, part)
    contents = (winmail if kind_of(file) == "winmail" else signed).contents(file.data)
    body = asdict(contents.body) | {"text": clean(contents.body.text)}
    files = contents.files[:MAX_PARTS]
    listed = [(inner.name, inner.content_type, inner.charset, len(inner.data)) for inner in files]
    return {"body": body, "files": listed}, b"".join(inner.data for inner in files)


def writing(data: bytes, task: str, **arguments: Any) -> tuple[Json, bytes]:
    from gateway.content.compose.jobs import run

    return run(data, task, **arguments)


def _file(data: bytes, fields: Json) -> File:
    part = Part(**fields)
    return File(decode_transfer(data, part.encoding), part.filename, part.content_type, part.charset)
