"""Composes a message's content: the new text, the signature, the quote and the files, as one MIME entity."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gateway.content.compose import markup
from gateway.content.compose.mime import Attachment, Body, content_ids_in, entity, is_embedded, numbered
from gateway.content.compose.order import Content, Order, Original, Shown
from gateway.content.compose.quoting import has_quote, quote_forward, quote_of_draft, quote_reply
from gateway.content.headers import Headers
from gateway.content.html.convert import html_to_text, too_deep_at
from gateway.content.limits import TooLarge


def compose(order: Order) -> Content:
    saved = order.draft or Body()
    html = saved.html + (order.original.body.html if order.original else "")
    attachments = _spelled_as_in(html, order.files)
    optional = [file for file in _spelled_as_in(html, order.quoted_pictures) if file not in attachments]
    pictures = [file.content_id for file in (*attachments, *optional) if file.content_id]
    keeps_body = order.draft is not None and order.written is None
    own = saved if keeps_body else _signed(_rendered(order.written or "", order.form, pictures), order.signature)
    below = Body()
    if order.original:
        below = _quoted(order.original, pictures, forward=order.forward)
        # A kept body is answered once, and a message is forwarded in it once.
        introduction = below.text.partition("\n\n")[0]
        repeats = introduction in saved.text.replace("\r\n", "\n") if order.forward else has_quote(saved.text)
        if keeps_body and repeats:
            below = Body()
    elif order.quote and not keeps_body:
        below = quote_of_draft(saved, own.text, pictures)
    body = own
    if below.text:
        body = Body(f"{own.text.rstrip()}\n\n{below.text}", own.html and f"{own.html}<br>\n{below.html}")
    # A picture of a body that is gone would turn up as a stray file.
    attachments = [file for file in attachments if is_embedded(file, body.html) or not is_embedded(file, saved.html)]
    attachments = numbered([*attachments, *(file for file in optional if is_embedded(file, body.html))], body.html)
    shown = Shown(
        body.text,
        own.html if keeps_body or order.form == "html" else "",
        [(file.name, len(file.data)) for file in attachments],
    )
    return Content(entity(body, attachments, order.calendar_reply), shown)


def _spelled_as_in(html: str, files: Sequence[Attachment]) -> list[Attachment]:
    """The files, with each Content-ID in the letter case that `html` uses for it."""
    spellings = content_ids_in(html)
    return [replace(file, content_id=spellings.get(file.content_id) or file.content_id) for file in files]


def _quoted(original: Original, pictures: Collection[str], *, forward: bool) -> Body:
    html = original.body.html
    usable = html and too_deep_at(html) is None  # else its text is quoted
    body = Body(original.body.text, markup.sanitize(html, pictures) if usable else "")
    return (quote_forward if forward else quote_reply)(Headers(original.headers), body)


def _rendered(written: str, form: str, pictures: Collection[str]) -> Body:
    if form == "text":
        return Body(written)
    if form == "markdown":
        return Body(written, f'<div dir="auto">{markup.from_markdown(written)}</div>')
    if too_deep_at(written) is not None:
        raise TooLarge("its HTML is nested too deeply")
    html = markup.sanitize(written, pictures)
    return Body(html_to_text(html).text, f'<div dir="auto">{html}</div>')


def _signed(body: Body, signature: str) -> Body:
    signature = signature.strip().removeprefix("-- \n").removeprefix("--\n")
    if not signature or signature in body.text:
        return body
    block = f"-- \n{signature}"
    html = body.html and f'{body.html}<div class="gmail_signature">{markup.from_text(block)}</div>'
    return Body(f"{body.text.rstrip()}\n\n{block}", html)
