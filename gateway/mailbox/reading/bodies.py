"""The bodies of loaded messages, many at once. `bodies` is what every tool shows, searches and quotes."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.content.alternatives import LONGEST_STUB, is_stub
from gateway.content.body import Body, Form, Parts, with_short_links
from gateway.content.pacing import pace, paced
from gateway.content.parts import Part, body_forms, body_parts
from gateway.content.quotes import own_words
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import unwrap, wrapper_of
from gateway.mailbox.reading.message import Message, Want, load_parts

PARSER_FAILED = (Code.TOO_LARGE, Code.INTERNAL)
_MAX_BODY_PARTS = 100
_MAX_PREVIEW_PARTS = 3
# HTML must be whole, since its end can hide its start. Of plain text, only as much is fetched as will be shown.
_MAX_HTML_BYTES = 8 << 20
_PREVIEW_HTML_BYTES = 48 * 1024
_MOST_BYTES_PER_CHARACTER = 13  # an emoji in quoted-printable
_SPARE_TEXT_BYTES = 200_000

_Forms = tuple[list[Part], list[Part]]


async def bodies(mailbox: Mailbox, messages: Sequence[Message], characters: int, form: Form = "text") -> list[Body]:
    """Each body as a person would read it: at least its first `characters`. One that fails is cut, and says why."""
    characters = max(characters, LONGEST_STUB + 1)
    forms = []
    for message in messages:
        await pace()
        forms.append(body_forms(message.root))
    found = await _convert(mailbox, messages, forms, characters, form)
    if failed := [index for index, body in enumerate(found) if body.failure and forms[index][1]]:
        plain = await plain_bodies(mailbox, [messages[index] for index in failed], characters, form)
        for index, body in zip(failed, plain, strict=True):
            found[index] = replace(body, cut=True, failure=found[index].failure)
    if form in ("text", "full links"):
        for index, message in enumerate(messages):
            found[index] = await _with_wrapped(mailbox, message, found[index], characters, form)
    return found


async def plain_bodies(mailbox: Mailbox, messages: Sequence[Message], characters: int, form: Form) -> list[Body]:
    """Each message's plain form, whatever its HTML says. A message that has only HTML gives that as text."""
    return await _convert(mailbox, messages, [(body_parts(message.root), []) for message in messages], characters, form)


async def html_bodies(
    mailbox: Mailbox, messages: Sequence[Message], characters: int, form: Form = "source"
) -> list[Body]:
    """Each message's HTML, as written unless `form` says otherwise. It is empty for a message that has none."""
    html = [[part for part in body_parts(message.root, html=True) if part.is_html] for message in messages]
    return await _convert(mailbox, messages, [(parts, []) for parts in html], characters, form)


async def previews(mailbox: Mailbox, messages: Sequence[Message], characters: int) -> list[str | None]:
    """The start of each body without its quotes, on one line. None for a body that could not be parsed."""
    lines = []
    for body in await bodies(mailbox, messages, 2 * characters + 1000, "preview"):
        await pace()
        lines.append(None if body.failure else " ".join(own_words(body.text).split())[:characters])
    return lines


async def _with_wrapped(mailbox: Mailbox, message: Message, outer: Body, characters: int, form: Form) -> Body:
    """The body inside winmail.dat or a signature, if the one around it is only a stub."""
    wrapper = wrapper_of(message)
    if not wrapper or len(outer.text) > LONGEST_STUB:
        return outer
    try:
        inner, _ = await unwrap(mailbox, message, wrapper)
    except GatewayError as error:
        if error.code not in PARSER_FAILED:
            raise
        return outer if outer.text else replace(outer, cut=True, failure=error.code)
    if not is_stub(outer.text, inner.text):
        return outer
    if form == "text":
        inner = await paced(len(inner.text), with_short_links, inner)
    return replace(inner, text=inner.text[:characters])


async def _convert(
    mailbox: Mailbox, messages: Sequence[Message], forms: Sequence[_Forms], characters: int, form: Form
) -> list[Body]:
    room = (await mailbox.imap()).bytes_left // max(sum(bool(parts) for own in forms for parts in own), 1)
    wants = [
        [_wants(message, parts, characters, form, room, is_compared=bool(own[1])) for parts in own]
        for message, own in zip(messages, forms, strict=True)
    ]
    await load_parts(mailbox, (want for own in wants for wanted in own for want in wanted))
    found = await mailbox.parser.bodies([(_at_hand(plain), _at_hand(html)) for plain, html in wants], form, characters)
    results = []
    for message, (plain, html), (plain_wants, html_wants), body in zip(messages, forms, wants, found, strict=True):
        parts, wanted = (html, html_wants) if html and body.text else (plain, plain_wants)
        is_whole = len(wanted) == len(parts) and message.incomplete.isdisjoint(parts) and not message.erased
        results.append(body if is_whole else replace(body, cut=True))
    return results


def _at_hand(wants: list[Want]) -> Parts:
    return [(want.part, want.message.data.get(want.part, b"")) for want in wants]


def _wants(
    message: Message, parts: list[Part], characters: int, form: Form, room: int, is_compared: bool
) -> list[Want]:
    """What to download of one form of a message: at most `room` bytes, so that a huge one cannot fail the others."""
    if form == "preview":
        most, html_limit, text_limit = _MAX_PREVIEW_PARTS, _PREVIEW_HTML_BYTES, 3 * characters
    else:
        most, html_limit = _MAX_BODY_PARTS, _MAX_HTML_BYTES
        # Which of two forms is shown must not depend on how much of it was asked for.
        text_limit = html_limit if is_compared else _MOST_BYTES_PER_CHARACTER * characters + _SPARE_TEXT_BYTES
    wants = []
    for part in parts[:most]:
        if room > 0:
            limit = min(html_limit if part.is_html else text_limit, room)
            wants.append(Want(message, part, limit))
            room -= min(limit, part.size)
    return wants
