"""DOC and PPT, the binary formats of Word and PowerPoint up to 2003. office-oxide parses them into a tree."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import olefile
from office_oxide import Document, OfficeOxideError

from gateway.content.documents.output import LOCKED, Extent, File, Note, Output, Wanted, slide, table_row
from gateway.content.documents.runs import PERHAPS_PAPER, PLAIN, SHIFTS, Look, Run, Writer, labelled, with_target

Node = dict[str, Any]
_NOTES = {"footnote": "Note", "endnote": "Note", "comment": "Comment"}
_HIDDEN = (b"\x3c\x08\x01", b"\x3c\x08\x81")  # sprmCFVanish: on, or the opposite of the style's
_PAGE = 512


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
    if is_document:
        stream = compound.openstream("WordDocument").read()
        if _has_unread_fields(stream):
            yield Note("The document's tick boxes, drop-down choices or equations could not be read.")
        if _has_hidden_text(compound, stream):
            yield Note("Text that is marked as hidden was dropped.", is_gap=False)
    writer = Writer()
    yield from writer.reporting(_document(sections, writer) if is_document else _slides(sections, writer, file.wanted))


def _has_unread_fields(stream: bytes) -> bool:
    """Whether there are fields whose values office-oxide leaves out."""
    fields = ("FORMCHECKBOX", "FORMDROPDOWN", "EMBED Equation")
    return any(name.encode(encoding) in stream for name in fields for encoding in ("ascii", "utf-16-le"))


def _has_hidden_text(compound: olefile.OleFileIO, stream: bytes) -> bool:
    """Whether a page of character properties ([MS-DOC] ChpxFkp) hides text, which office-oxide drops unannounced."""
    table = "1Table" if stream[11] & 2 else "0Table"
    if not compound.exists(table):  # Word 95 and older
        return False
    start, length = struct.unpack_from("<II", stream, 250)  # where the table has the list of those pages
    listed = compound.openstream(table).read()[start : start + length]
    count = max(len(listed) - 4, 0) // 8
    for number in set(struct.unpack_from(f"<{count}I", listed, len(listed) - 4 * count)):
        page = stream[number * _PAGE : (number + 1) * _PAGE]
        runs = page[-1] if page else 0
        properties = page[5 * runs + 4 :]  # after each run's place in the text, and the offset of its properties
        if any(mark in properties for mark in _HIDDEN):
            return True
    return False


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
    """The lines of text in a node of the tree. A kind of node that is not known here is searched for paragraphs."""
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
                colour=tuple(node["color"]) if node.get("color") else None,
                grounds=PERHAPS_PAPER,
                font=node.get("font_name") or "",
            )
            yield from with_target([(node["text"], look)], node.get("hyperlink") or "")
