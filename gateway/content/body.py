"""A message's body as text: each part read, and the choice between its plain and HTML forms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

from gateway.content import uuencode
from gateway.content.alternatives import disagrees, is_placeholder, is_stub, says_the_same
from gateway.content.charset import decode
from gateway.content.clean import clean
from gateway.content.links import shorten_links
from gateway.content.parts import Part
from gateway.content.transfer import decode_transfer
from gateway.errors import Code

_ENRICHED_COMMAND = re.compile(r"<(<)|<param>[^<]*+</param>|</?[a-zA-Z0-9-]{1,60}>")
_LONGEST_COMPARED = 300_000

Form = Literal["text", "full links", "preview", "source", "exact text", "exact source"]
"""As a person reads it, with long links shortened; with them whole; without link targets and pictures; or as written.

The exact forms are not cleaned, and so are for quoting in outgoing mail, never for a model.
"""

Parts = Sequence[tuple[Part, bytes]]
"""Body parts, each with its bytes as they were sent."""


class Remark(Enum):
    """What a reader should know about a body."""

    FORMS_DISAGREE = "forms disagree"
    ONLY_PLAIN_HAS_TEXT = "only plain has text"
    STYLES_UNCHECKED = "styles unchecked"
    HAS_MARKS = "has marks"
    LINKS_SHORTENED = "links shortened"
    HAS_UUENCODED_FILES = "has uuencoded files"


@dataclass(frozen=True)
class Body:
    text: str
    hidden: int = 0
    """How many characters of hidden text were dropped."""
    cut: bool = False
    """Whether some of it could not be read."""
    remarks: tuple[Remark, ...] = ()
    failure: Code | None = None
    """Why it, or its HTML form, could not be parsed."""

    def noting(self, remark: Remark) -> "Body":
        return replace(self, remarks=(*self.remarks, remark))


def message_body(plain: Parts, html: Parts, form: Form) -> Body:
    """The body that a person sees. `html` is the other rendering of `plain`, and empty if the message has only one."""
    body = _joined(plain, form)
    if html:
        body = _chosen(body, _joined(html, form), form)
    return with_short_links(body) if form == "text" else body


def with_short_links(body: Body) -> Body:
    short = shorten_links(body.text)
    return body if short == body.text else replace(body, text=short).noting(Remark.LINKS_SHORTENED)


def part_source(part: Part, data: bytes) -> str:
    return decode(decode_transfer(data, part.encoding), part.charset).replace("\r\n", "\n")


def _chosen(plain: Body, html: Body, form: Form) -> Body:
    """Choose which form to show, and note if they disagree.

    The plain form keeps its sender's line ends and quotes, but may stand only for HTML that says just the same.
    """
    if form == "exact text":  # outgoing mail quotes each form in its own
        return html if is_stub(plain.text, html.text) else plain
    if not html.text or is_placeholder(html.text, plain.text):
        kept = replace(plain, hidden=html.hidden)
        return kept.noting(Remark.ONLY_PLAIN_HAS_TEXT) if plain.text else html
    if form == "preview" or max(len(plain.text), len(html.text)) > _LONGEST_COMPARED:
        return html
    if says_the_same(plain.text, html.text):
        return html if html.remarks or html.cut else replace(plain, hidden=html.hidden)
    return html.noting(Remark.FORMS_DISAGREE) if disagrees(plain.text, html.text) else html


def _joined(parts: Parts, form: Form) -> Body:
    bodies = [_part_body(part, part_source(part, data), form) for part, data in parts]
    text = "\n\n".join(body.text for body in bodies if body.text)
    return Body(
        text if form.startswith("exact") else clean(text),
        sum(body.hidden for body in bodies),
        any(body.cut for body in bodies),
        tuple(dict.fromkeys(remark for body in bodies for remark in body.remarks)),
    )


def _part_body(part: Part, text: str, form: Form) -> Body:
    if form.endswith("source"):
        return Body(text)
    if part.is_html:
        return html_body(text, links=form != "preview")
    files = 0
    if part.content_type == "text/plain" and form != "exact text":  # a forward carries the files on in its text
        text, files = uuencode.without_files(text)
    if part.content_type in ("text/enriched", "text/richtext"):
        text = _ENRICHED_COMMAND.sub(r"\1", text)
    elif part.params.get("format", "").lower() == "flowed":
        text = unflow(text, delete_space=part.params.get("delsp", "").lower() == "yes")
    return Body(text.strip("\n").rstrip(), remarks=(Remark.HAS_UUENCODED_FILES,) if files else ())


def html_body(html: str, *, links: bool = True) -> Body:
    from gateway.content.html.convert import html_to_text  # only workers load the HTML libraries

    page = html_to_text(html, links=links)
    remarks = {Remark.STYLES_UNCHECKED: page.unchecked, Remark.HAS_MARKS: page.has_marks}
    return Body(page.text, page.hidden, page.cut, tuple(remark for remark, holds in remarks.items() if holds))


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
