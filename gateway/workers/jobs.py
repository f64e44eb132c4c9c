"""Jobs that join several functions of `content`, or whose libraries the server should not import.

Any other function of `content` is a job as it stands: see `Parser.run`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from gateway.address import Address
from gateway.content import uuencode
from gateway.content.body import Body, Form, Parts, message_body, part_source
from gateway.content.charset import decode
from gateway.content.clean import clean
from gateway.content.compose.order import Content, Order, Rsvp
from gateway.content.documents.kinds import kind_of
from gateway.content.documents.output import File
from gateway.content.documents.revision import Revision
from gateway.content.pages import Page, conversation_pages
from gateway.content.parts import MAX_PARTS, Part
from gateway.content.transfer import decode_transfer

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., object])

_STATELESS: set[Callable[..., object]] = set()


def stateless(function: Function) -> Function:
    """Mark a job on text that leaves nothing behind in its process, so that its worker may take its mailbox's next."""
    _STATELESS.add(function)
    return function


def is_stateless(function: Callable[..., object]) -> bool:
    return function in _STATELESS


def on_file(function: Callable[..., T], part: Part, data: bytes, /, *args: object, **kwargs: object) -> T:
    """Call `function` with the file that a part holds. `data` is the part as it was sent."""
    file = File(decode_transfer(data, part.encoding), part.filename, part.content_type, part.charset)
    return function(file, *args, **kwargs)


@stateless
def body(plain: Parts, html: Parts, form: Form, limit: int) -> Body:
    """The first `limit` characters of a message's body."""
    whole = message_body(plain, html, form)
    return replace(whole, text=whole.text[:limit])


@stateless
def uuencoded(parts: Parts) -> list[File]:
    found = (file for part, data in parts for file in uuencode.files_in(part_source(part, data)))
    return [File(file.data, file.name, "application/octet-stream") for file in islice(found, MAX_PARTS)]


@stateless
def conversation(texts: list[str], most: int, room: int) -> list[Page]:
    return conversation_pages(texts, most, room)


@stateless
def decoded(data: bytes, encoding: str) -> bytes:
    return decode_transfer(data, encoding)


def invite(file: File) -> dict[str, Any]:
    from gateway.content.documents import ics

    return ics.invite(file)


def unwrap(file: File) -> tuple[Body, list[File]]:
    """The body and the files inside winmail.dat or smime.p7m."""
    from gateway.content.documents import signed, winmail

    contents = (winmail if kind_of(file) == "winmail" else signed).contents(file.data)
    return replace(contents.body, text=clean(contents.body.text)), contents.files[:MAX_PARTS]


def revision(part: Part, data: bytes) -> Revision | None:
    from gateway.content.documents import ics

    return on_file(ics.revision, part, data)


@stateless
def compose(order: Order) -> Content:
    from gateway.content.compose import composer

    return composer.compose(order)


def words_only_in_html(html: str, text: str) -> list[str]:
    from gateway.content.compose import markup

    return markup.words_only_in_html(html, text)


def rsvp(invitation: bytes, charset: str, answer: str, own: Sequence[Address]) -> Rsvp | str:
    """The answer to an invitation, or why there can be none."""
    from gateway.content.compose.rsvp import Unanswerable, answer_invitation

    try:
        return answer_invitation(decode(invitation, charset), answer, own)
    except Unanswerable as reason:
        return str(reason)
