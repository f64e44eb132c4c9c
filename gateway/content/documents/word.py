"""DOCX. The XML is walked directly: python-docx's paragraphs leave out text boxes, insertions and content controls.

Tags are matched by local name, so that the strict and the transitional namespaces both read.
"""

import io
from collections.abc import Iterator
from typing import Any

from docx.opc.packuri import PACKAGE_URI, PackURI
from docx.opc.phys_pkg import PhysPkgReader
from docx.oxml.parser import parse_xml

from gateway.content.documents.archive import open_package
from gateway.content.documents.output import File, Note, Output, Section, table_row
from gateway.content.documents.word_numbering import Numbering, attribute, value_of

# Deleted text, the source of a move, the second copy of a drawing, and formatting.
_SKIPPED = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "tblPr", "tcPr", "sectPr"})
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MARKS = {"footnoteReference": "[^{}]", "endnoteReference": "[^e{}]", "commentReference": "[^c{}]"}
_NOTES = {"footnotes": "[^{}]", "endnotes": "[^e{}]", "comments": "[^c{}]"}


def read(file: File) -> Output:
    open_package(file.data, max_xml_mb=40)
    package: Any = PhysPkgReader(io.BytesIO(file.data))  # type: ignore[no-untyped-call]
    main = _parts(package, PACKAGE_URI, "officeDocument")[0]

    def load(kind: str) -> list[tuple[PackURI, Any]]:
        return [(uri, parse_xml(package.blob_for(uri))) for uri in _parts(package, main, kind)]

    numbering = Numbering([xml for kind in ("numbering", "styles") for _, xml in load(kind)])

    def walker(uri: PackURI) -> _Walker:
        links = {link.get("Id"): link.get("Target") for link in _relationships(package, uri, "hyperlink")}
        return _Walker(links, numbering)

    def margins(kind: str) -> Output:
        lines = dict.fromkeys(line for uri, xml in load(kind) for line in walker(uri).blocks(xml))
        yield from (f"{kind.capitalize()}: {line}" for line in lines)

    yield from margins("header")
    body, document = walker(main), parse_xml(package.blob_for(main))
    if any(_is_hidden(flag.getparent().getparent()) for flag in document.iterfind(".//{*}r/{*}rPr/{*}vanish")):
        yield Note("Hidden text was dropped.", is_gap=False)
    yield from body.blocks(document)
    for uri in _parts(package, main, "aFChunk"):  # report generators embed a web page, and leave converting it to Word
        yield File(package.blob_for(uri), uri.filename)
    yield from margins("footer")
    for kind, mark in _NOTES.items():
        for uri, xml in load(kind):
            notes = [(note, " ".join(walker(uri).blocks(note))) for note in xml]
            if any(text for _, text in notes):
                yield Section(kind.capitalize())
                yield from (f"{mark.format(attribute(note, 'id'))} {text}" for note, text in notes if text)


def _relationships(package: Any, source: PackURI, kind: str) -> list[Any]:
    xml = package.rels_xml_for(source)
    return [link for link in parse_xml(xml) if link.get("Type", "").endswith(f"/{kind}")] if xml else []


def _parts(package: Any, source: PackURI, kind: str) -> list[PackURI]:
    return [PackURI.from_rel_ref(source.baseURI, link.get("Target")) for link in _relationships(package, source, kind)]


class _Walker:
    def __init__(self, links: dict[str, str], numbering: Numbering) -> None:
        self._links = links
        self._numbering = numbering

    def blocks(self, parent: Any) -> Iterator[str]:
        """One string for each paragraph and table row."""
        for element in parent:
            name = _name(element)
            if name == "p":
                if text := self._inline(element).strip():
                    yield self._numbering.label(element) + text
            elif name == "tr":
                if element.find("{*}trPr/{*}del") is None and (row := table_row(self._cells(element))):
                    yield row
            elif name not in _SKIPPED:
                yield from self.blocks(element)

    def _cells(self, row: Any) -> Iterator[str]:
        for element in row:
            if _name(element) == "tc":
                yield " ".join(self.blocks(element))
                yield from [""] * (min(int(value_of(element, "tcPr/gridSpan") or 1), 64) - 1)
            else:
                yield from self._cells(element)

    def _inline(self, parent: Any) -> str:
        pieces = []
        for element in parent:
            name = _name(element)
            if name == "t":
                pieces.append(element.text or "")
            elif name in _CHARACTERS:
                pieces.append(_CHARACTERS[name])
            elif name in _MARKS:
                pieces.append(_MARKS[name].format(attribute(element, "id")))
            elif name == "txbxContent":
                pieces.append("\n" + "\n".join(self.blocks(element)) + "\n")
            elif name not in _SKIPPED and not (name == "r" and _is_hidden(element)):
                text = self._inline(element)
                target = self._links.get(attribute(element, "id")) if name == "hyperlink" else None
                pieces.append(f"{text} <{target}>" if target and text and text not in target else text)
        return "".join(pieces)


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _is_hidden(run: Any) -> bool:
    return value_of(run, "rPr/vanish") not in (None, "0", "false", "off")
