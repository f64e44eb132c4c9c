"""The bodies of loaded messages, many at once."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.content.body import LONGEST_STUB, Body, Form, is_stub, join_bodies
from gateway.content.pacing import pace
from gateway.content.parts import Part, body_parts
from gateway.content.quotes import own_words
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.message import Message, Want, load_parts

_MAX_BODY_PARTS = 100
_MAX_PREVIEW_PARTS = 3
# HTML must be whole, since its end can hide its start. Of plain text, only as much is fetched as will be shown.
_MAX_HTML_BYTES = 8 << 20
_PREVIEW_HTML_BYTES = 48 * 1024
_MOST_BYTES_PER_CHARACTER = 13  # an emoji in quoted-printable
_SPARE_TEXT_BYTES = 200_000


async def bodies(mailbox: Mailbox, messages: Sequence[Message], characters: int, form: Form = "text") -> list[Body]:
    """Each body as a person would read it: at least its first `characters`, if it has that many."""
    chosen: list[tuple[Message, list[Part]]] = []
    for message in messages:
        await pace()
        plain = body_parts(message.root)
        chosen += [(message, plain), (message, _html_rival(message, plain))]
    texts = await _convert(mailbox, chosen, characters, form)
    found = []
    for body, rival in zip(texts[::2], texts[1::2], strict=True):
        await pace()
        found.append(rival if is_stub(body.text, rival.text) else body)
    return found


async def html_bodies(
    mailbox: Mailbox, messages: Sequence[Message], characters: int, form: Form = "source"
) -> list[Body]:
    """Each message's HTML, as written unless `form` says otherwise. It is empty for a message that has none."""
    chosen = [(message, [part for part in body_parts(message.root, html=True) if part.is_html]) for message in messages]
    return await _convert(mailbox, chosen, characters, form)


async def previews(mailbox: Mailbox, messages: Sequence[Message], characters: int) -> list[str]:
    """The start of each body without its quotes, on one line."""
    lines = []
    for body in await bodies(mailbox, messages, 2 * characters, "preview"):
        await pace()
        lines.append(" ".join(own_words(body.text[: 4 * characters + 1000]).split())[:characters])
    return lines


def _html_rival(message: Message, plain: list[Part]) -> list[Part]:
    """The HTML form, where the plain one is short enough to be a stub."""
    if sum(part.decoded_size for part in plain) > LONGEST_STUB:
        return []
    html = body_parts(message.root, html=True)
    return [] if html == plain else html


async def _convert(
    mailbox: Mailbox, chosen: list[tuple[Message, list[Part]]], characters: int, form: Form
) -> list[Body]:
    # Enough to tell a stub from the real thing, however little is to be shown.
    characters = max(characters, 20 * LONGEST_STUB) if form != "preview" else characters + LONGEST_STUB
    most = _MAX_PREVIEW_PARTS if form == "preview" else _MAX_BODY_PARTS
    room = (await mailbox.imap()).bytes_left // max(sum(bool(parts) for _, parts in chosen), 1)
    wants = [_wants(message, parts[:most], characters, form, room) for message, parts in chosen]
    await load_parts(mailbox, (want for own in wants for want in own))
    at_hand = [(want.part, want.message.data.get(want.part, b"")) for own in wants for want in own]
    texts = iter(await mailbox.parser.bodies(at_hand, form, characters))
    results = []
    for (message, parts), own in zip(chosen, wants, strict=True):
        body = join_bodies([next(texts) for _ in own])
        cut = body.cut or len(own) < len(parts) or not message.incomplete.isdisjoint(parts)
        results.append(replace(body, cut=cut))
    return results


def _wants(message: Message, parts: list[Part], characters: int, form: Form, room: int) -> list[Want]:
    """One message takes at most `room` bytes, so that a huge one cannot fail those read with it."""
    if form == "preview":
        html_limit, text_limit = _PREVIEW_HTML_BYTES, 3 * characters
    else:
        html_limit, text_limit = _MAX_HTML_BYTES, _MOST_BYTES_PER_CHARACTER * characters + _SPARE_TEXT_BYTES
    wants = []
    for part in parts:
        if room > 0:
            limit = min(html_limit if part.is_html else text_limit, room)
            wants.append(Want(message, part, limit))
            room -= min(limit, part.size)
    return wants
