"""The slow or risky steps of writing, in the form that a worker runs: bytes and JSON in, JSON and bytes out."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

from gateway.address import Address
from gateway.content.charset import decode
from gateway.content.compose import markup
from gateway.content.compose.mime import Attachment, Body, content_ids_in, entity, is_embedded
from gateway.content.compose.quoting import has_quote, quote_forward, quote_of_draft, quote_reply
from gateway.content.headers import Headers
from gateway.content.html.convert import html_to_text, too_deep_at
from gateway.content.limits import TooLarge

Json = dict[str, Any]


def run(data: bytes, task: str, **arguments: Any) -> tuple[Json, bytes]:
    return _TASKS[task](data, **arguments)


def _compose(
    data: bytes,
    *,
    written: str | None,
    form: str,
    signature: str,
    quote: bool,
    forward: bool,
    original: Json | None,
    draft: Json | None,
    files: list[Json],
    calendar_reply: str,
) -> tuple[Json, bytes]:
    """The entity, and what a person would see of it.

    With nothing `written`, the draft's body stays. Otherwise only the quote under it does.
    """
    saved = Body(**draft or {})
    attachments = _attachments(data, files, saved.html + (original["html"] if original else ""))
    pictures = [file.content_id for file in attachments if file.content_id]
    keeps_body = draft is not None and written is None
    own = saved if keeps_body else _signed(_rendered(written or "", form, pictures), signature)
    below = Body()
    if original:
        usable = original["html"] and too_deep_at(original["html"]) is None  # else its text is quoted
        quoted = Body(original["text"], markup.sanitize(original["html"], pictures) if usable else "")
        below = (quote_forward if forward else quote_reply)(Headers(original["headers"].encode("latin-1")), quoted)
        # A kept body is answered once, and a message is forwarded in it once.
        introduction = below.text.partition("\n\n")[0]
        if keeps_body and (introduction in saved.text.replace("\r\n", "\n") if forward else has_quote(saved.text)):
            below = Body()
    elif quote and not keeps_body:
        below = quote_of_draft(saved, own.text, pictures)
    body = own
    if below.text:
        body = Body(f"{own.text.rstrip()}\n\n{below.text}", own.html and f"{own.html}<br>\n{below.html}")
    # A picture of a body that is gone would turn up as a stray file.
    attachments = [file for file in attachments if is_embedded(file, body.html) or not is_embedded(file, saved.html)]
    shown = {
        "text": body.text,
        "html": own.html if keeps_body or form == "html" else "",  # any other says just what the text says
        "files": [(file.name, len(file.data)) for file in attachments],
    }
    return shown, entity(body, attachments, calendar_reply)


def _attachments(data: bytes, files: list[Json], html: str) -> list[Attachment]:
    """`data` is the files' bytes, one after another. Each Content-ID is spelled as `html` spells it."""
    spellings = content_ids_in(html)
    attachments, position = [], 0
    for file in files:
        content = data[position : (position := position + file["size"])]
        content_id = spellings.get(file["content_id"]) or file["content_id"]
        attachments.append(Attachment(file["name"], file["content_type"], content, file["parameters"], content_id))
    return attachments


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


def _hidden_words(data: bytes, *, text: str) -> tuple[Json, bytes]:
    return {"words": markup.words_only_in_html(data.decode(), text)}, b""


def _rsvp(data: bytes, *, charset: str, answer: str, own: list[Json]) -> tuple[Json, bytes]:
    from gateway.content.compose.rsvp import Unanswerable, answer_invitation

    try:
        return asdict(answer_invitation(decode(data, charset), answer, [Address(**address) for address in own])), b""
    except Unanswerable as reason:
        return {"unanswerable": str(reason)}, b""


_TASKS: dict[str, Callable[..., tuple[Json, bytes]]] = {
    "compose": _compose,
    "hidden_words": _hidden_words,
    "rsvp": _rsvp,
}
