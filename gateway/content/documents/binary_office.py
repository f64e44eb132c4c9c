"""DOC and PPT, the binary formats of Word and PowerPoint up to 2003. office-oxide parses them into a tree."""

import io
from collections.abc import Iterator
from typing import Any

import olefile
from office_oxide import Document, OfficeOxideError

from gateway.content.documents.output import LOCKED, Extent, File, Note, Output, Wanted, slide, table_row
from gateway.content.documents.runs import PLAIN, SHIFTS, UNKNOWN, Look, Run, Writer, labelled, with_target

Node = dict[str, Any]
_NOTES = {"footnote": "Note", "endnote": "Note", "comment": "Comment"}


def read(file: File) -> Output:
    compound = olefile.OleFileIO(io.BytesIO(file.data))
    is_document = compound.exists("WordDocument")
    try:
        sections = Document.from_bytes(file.data, "doc" if is_document else "ppt").to_ir()["sections"]
    except OfficeOxideError as error:
        if "encrypted" not in str(error):
            raise
        yield LOCKED
        return
    if not any(section["elements"] for section in sections):  # office-oxide gives the same for a broken file
        yield Note("No text was found in the file: it is empty, holds only pictures, or is damaged.")
    if is_document and _has_unread_fields(compound.openstream("WordDocument").read()):
        yield Note("The document's tick boxes, drop-down choices or equations could not be read.")
    writer = Writer()
    yield from writer.reporting(_document(sections, writer) if is_document else _slides(sections, writer, file.wanted))


def _has_unread_fields(stream: bytes) -> bool:
    """Whether there are fields whose values office-oxide leaves out."""
    fields = ("FORMCHECKBOX", "FORMDROPDOWN", "EMBED Equation")
    return any(name.encode(encoding) in stream for name in fields for encoding in ("ascii", "utf-16-le"))


def _document(sections: list[Node], writer: Writer) -> Iterator[str]:
    def margins(kind: str) -> Iterator[str]:
        areas = [area for section in sections for name, area in section.items() if name.endswith(kind)]
        return labelled(kind.capitalize(), _lines(areas, writer))

    yield from margins("header")
    yield from _lines([section["elements"] for section in sections], writer)
    yield from margins("footer")


def _slides(sections: list[Node], writer: Writer, wanted: Wanted) -> Output:
    yield Extent(page_count=len(sections))
    for place, section in enumerate(sections, 1):
        if wanted.has_page(place):
            yield slide(place, hidden=bool(section.get("hidden")))
            yield from _lines(section["elements"], writer)
            if notes := "\n".join(_lines(section.get("speaker_notes"), writer)):
                yield f"Notes: {notes}"


def _lines(node: object, writer: Writer) -> Iterator[str]:
    """Any kind of node that is not known here is searched for paragraphs."""
    if isinstance(node, list):
        for inner in node:
            yield from _lines(inner, writer)
    elif isinstance(node, dict):
        kind = node.get("type")
        if kind in ("paragraph", "heading", "text"):
            if text := writer.text(_runs(node.get("content", [node]))).strip():
                yield text
        elif "cells" in node:
            yield table_row(" ".join(_lines(cell, writer)) for cell in node["cells"])
        elif kind == "list":
            yield from (f"- {line}" for line in _lines(node.get("items"), writer))
        elif kind in _NOTES:
            if text := " ".join(_lines(node.get("content"), writer)):
                yield f"[{_NOTES[kind]}: {text}]"
        else:
            yield from _lines(list(node.values()), writer)


def _runs(content: list[Node]) -> Iterator[Run]:
    for node in content:
        if node.get("type") == "line_break":
            yield "\n", PLAIN
        elif "text" in node:
            look = Look(
                struck=bool(node.get("strikethrough")),
                shift=SHIFTS.get(str(node.get("vertical_align")).lower(), 0),
                points=(node.get("font_size_half_pt") or 22) / 2,
                grounds=UNKNOWN,
                font=node.get("font_name") or "",
            )
            yield from with_target([(node["text"], look)], node.get("hyperlink") or "")
