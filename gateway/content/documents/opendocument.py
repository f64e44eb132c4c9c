"""ODT and ODP."""

import io
from collections.abc import Iterator
from typing import Any

from odf.namespaces import TEXTNS, XLINKNS
from odf.opendocument import load

from gateway.content.documents.archive import is_locked, open_package
from gateway.content.documents.output import LOCKED, File, Output, Section, table_row

_SKIPPED = frozenset({"tracked-changes", "note-citation", "creator", "date", "title", "desc", "page-number"})
_CHARACTERS = {"tab": "\t", "line-break": "\n"}


def read(file: File) -> Output:
    if is_locked(open_package(file.data, max_xml_mb=12)):
        yield LOCKED
        return
    document = load(io.BytesIO(file.data))
    content = document.body.firstChild
    if _name(content) == "presentation":
        for number, page in enumerate((child for child in content.childNodes if _name(child) == "page"), 1):
            yield Section(f"Slide {number}")
            yield from _blocks(page)
        return
    yield from _margins(document, "header")
    yield from _blocks(content)
    yield from _margins(document, "footer")


def _margins(document: Any, kind: str) -> Iterator[str]:
    areas = [area for page in document.masterstyles.childNodes for area in page.childNodes]
    lines = dict.fromkeys(line for area in areas if _name(area).startswith(kind) for line in _blocks(area))
    return (f"{kind.capitalize()}: {line}" for line in lines)


def _blocks(parent: Any, list_depth: int = 0) -> Iterator[str]:
    for node in parent.childNodes:
        name = _name(node)
        if name in ("p", "h"):
            if text := _inline(node).strip():
                yield "  " * (list_depth - 1) + "- " + text if list_depth and name == "p" else text
        elif name == "table-row":
            yield table_row(" ".join(_blocks(cell)) for cell in node.childNodes if _name(cell))
        elif name == "notes":
            yield from (f"Notes: {line}" for line in _blocks(node))
        elif name and name not in _SKIPPED:
            yield from _blocks(node, list_depth + (name == "list"))


def _inline(parent: Any) -> str:
    pieces = []
    for node in parent.childNodes:
        name = _name(node)
        if not name:
            pieces.append(node.data)
        elif name == "s":
            pieces.append(" " * min(int(node.attributes.get((TEXTNS, "c"), 1)), 100))
        elif name in _CHARACTERS:
            pieces.append(_CHARACTERS[name])
        elif name in ("note", "annotation"):
            pieces.append(f" [{'Note' if name == 'note' else 'Comment'}: {' '.join(_blocks(node))}]")
        elif name in ("frame", "custom-shape"):
            pieces.append("".join(f"\n{line}\n" for line in _blocks(node)))
        else:
            text, target = _inline(node), node.attributes.get((XLINKNS, "href"), "#")
            pieces.append(text if target.startswith("#") or text in target else f"{text} <{target}>")
    return "".join(pieces)


def _name(node: Any) -> str:
    return str(node.qname[1]) if hasattr(node, "qname") else ""
