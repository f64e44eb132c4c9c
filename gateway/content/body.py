"""One body part as text, and the choice between a message's plain and HTML forms."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from gateway.content.charset import decode
from gateway.content.clean import clean
from gateway.content.parts import Part
from gateway.content.transfer import decode_transfer

_ENRICHED_COMMAND = re.compile(r"<(<)|<param>[^<]*+</param>|</?[a-zA-Z0-9-]{1,60}>")
_URL = re.compile(r"<?https?://\S+")
_POINTS_TO_HTML = re.compile(r"html|browser|navigateur|navegador|plain.text|text.version", re.IGNORECASE)
LONGEST_STUB = 1000

Form = Literal["text", "preview", "source", "exact text", "exact source"]
"""As a person reads it; the same without link targets and pictures; or as it was written.

The exact forms are not cleaned, and so are for quoting in outgoing mail, never for a model.
"""


@dataclass(frozen=True)
class Body:
    text: str
    hidden: int = 0
    """How many characters of hidden text were dropped."""
    cut: bool = False
    """Whether the part goes on past `text`."""


def part_text(part: Part, data: bytes, form: Form = "text") -> Body:
    """`data` is the part as it was sent."""
    text = decode(decode_transfer(data, part.encoding), part.charset).replace("\r\n", "\n")
    body = Body(text) if form.endswith("source") else _readable(part, text, links=form != "preview")
    return body if form.startswith("exact") else replace(body, text=clean(body.text))


def _readable(part: Part, text: str, *, links: bool) -> Body:
    if part.is_html:
        from gateway.content.html.convert import html_to_text  # only workers load the HTML libraries

        page = html_to_text(text, links=links)
        return Body(page.text, page.hidden, page.cut)
    if part.content_type in ("text/enriched", "text/richtext"):
        text = _ENRICHED_COMMAND.sub(r"\1", text)
    elif part.params.get("format", "").lower() == "flowed":
        text = unflow(text, delete_space=part.params.get("delsp", "").lower() == "yes")
    return Body(text.strip("\n").rstrip())


def join_bodies(bodies: list[Body]) -> Body:
    return Body(
        "\n\n".join(body.text for body in bodies if body.text),
        sum(body.hidden for body in bodies),
        any(body.cut for body in bodies),
    )


def unflow(text: str, *, delete_space: bool) -> str:
    """Join the lines that format=flowed (RFC 3676) broke."""
    paragraphs: list[tuple[int, list[str]]] = []
    flowing = False
    for raw in text.split("\n"):
        line = raw.lstrip(">")
        depth = len(raw) - len(line)
        line = line.removeprefix(" ")
        if not flowing or paragraphs[-1][0] != depth or line == "-- ":
            paragraphs.append((depth, []))
        flowing = line.endswith(" ") and line != "-- "
        paragraphs[-1][1].append(line[:-1] if flowing and delete_space else line)
    return "\n".join((">" * depth + " " if depth else "") + "".join(pieces) for depth, pieces in paragraphs)


def is_stub(plain: str, from_html: str) -> bool:
    """Whether the plain form only stands in for the HTML one: it is empty, points there, or says far less."""
    if len(plain) > LONGEST_STUB:
        return False
    said, shown = _words(plain), _words(from_html)
    if not said or not shown:
        return bool(from_html) and not said
    if _POINTS_TO_HTML.search(" ".join(said)) and len(set(said) & set(shown)) < 0.7 * len(set(said)):
        return True
    return len(shown) > 3 * len(said) + 20


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", _URL.sub("", text[: 20 * LONGEST_STUB]).casefold())
