"""The original under a reply or a forward, in the shapes that Gmail, Outlook and Thunderbird recognize and fold."""

import html
import re
from collections.abc import Collection

from gateway.content.compose.markup import QUOTE_STYLE, from_text, sanitize
from gateway.content.compose.mime import Body
from gateway.content.headers import Headers, show_person

_FORWARDED = "---------- Forwarded message ---------"
_QUOTE_IN_TEXT = re.compile(rf"^(?:.* wrote:\r?\n>|{_FORWARDED}\r?$)", re.MULTILINE)
_QUOTE_IN_HTML = '<div class="gmail_quote">'


def quote_reply(headers: Headers, original: Body) -> Body:
    """The original as a quote, under a line that says who wrote it. `original.html` must be sanitized."""
    date, author = _date(headers), _people(headers, "From") or "someone"
    attribution = f"On {date}, {author} wrote:" if date else f"{author} wrote:"
    lines = (f">{line}" if line[:1] in ("", ">") else f"> {line}" for line in original.text.strip("\r\n").splitlines())
    return Body(
        "\n".join([attribution, *lines]),
        f'{_QUOTE_IN_HTML}<div class="gmail_attr moz-cite-prefix">{html.escape(attribution)}</div>\n'
        f'<blockquote class="gmail_quote" type="cite" style="{QUOTE_STYLE}">{_as_html(original)}</blockquote></div>',
    )


def quote_forward(headers: Headers, original: Body) -> Body:
    fields = {
        "From": _people(headers, "From"),
        "Date": _date(headers),
        "Subject": headers.text("Subject"),
        "To": _people(headers, "To"),
        "Cc": _people(headers, "Cc"),
    }
    summary = "\n".join([_FORWARDED, *(f"{name}: {value}" for name, value in fields.items() if value)])
    return Body(
        f"{summary}\n\n{original.text}",
        f'{_QUOTE_IN_HTML}<div class="gmail_attr">{from_text(summary)}</div><br>\n{_as_html(original)}</div>',
    )


def has_quote(text: str) -> bool:
    return _QUOTE_IN_TEXT.search(text) is not None


def quote_of_draft(draft: Body, new_text: str, pictures: Collection[str]) -> Body:
    """The quote that a draft ends in, to go under its new text. Empty, if that text brings the quote along."""
    found = _QUOTE_IN_TEXT.search(draft.text)
    if not found or has_quote(new_text):
        return Body()
    text = draft.text[found.start() :]
    _, marker, rest = draft.html.partition(_QUOTE_IN_HTML)
    return Body(text, sanitize(marker + rest, pictures) if marker else from_text(text))


def _as_html(body: Body) -> str:
    return body.html or from_text(body.text)


def _people(headers: Headers, field: str) -> str:
    return ", ".join(map(show_person, headers.people(field)))


def _date(headers: Headers) -> str:
    date = headers.date()
    return f"{date:%a}, {date.day} {date:%b %Y at %H:%M %z}" if date else ""
