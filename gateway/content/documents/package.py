"""The ZIP of linked XML parts that holds a DOCX, XLSX or PPTX."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from docx.opc.packuri import PackURI
from docx.oxml import parse_xml

from gateway.content.documents.archive import open_package
from gateway.content.documents.markup import Element, attribute

MAX_XML_MB = 40
"""For the readers that hold a whole document in memory."""
_PIECE = 32 * 1024


class Relationship(NamedTuple):
    kind: str
    """The last word of the relationship's type, such as `styles` or `hyperlink`."""
    target: str


class Package:
    """Finds parts as Office does: in any letter case, and with either slash."""

    def __init__(self, data: bytes, *, max_xml_mb: int | None = None) -> None:
        self._archive = open_package(data, max_xml_mb=max_xml_mb)
        self._entries = {_key(entry.filename): entry for entry in self._archive.infolist()}
        self._parts: dict[str, PackagePart] = {}

    def main(self) -> "PackagePart":
        """The document, workbook or presentation. Raises LookupError if there is none."""
        found = PackagePart(self, "/").first("officeDocument") or self.part("xl/workbook.xml")
        if found is None:
            raise LookupError("no main part")
        return found

    def part(self, path: str) -> "PackagePart | None":
        key = _key(path)
        return self._parts.setdefault(key, PackagePart(self, f"/{key}")) if key in self._entries else None

    def size(self, path: str) -> int:
        return self._entries[_key(path)].file_size

    def pieces(self, path: str) -> Iterator[bytes]:
        with self._archive.open(self._entries[_key(path)]) as source:
            while piece := source.read(_PIECE):
                yield piece


class PackagePart:
    def __init__(self, package: Package, path: str) -> None:
        self.path = path
        self.package = package
        self._xml: Element | None = None
        self._links: dict[str, Relationship] | None = None

    def pieces(self) -> Iterator[bytes]:
        return self.package.pieces(self.path)

    @property
    def size(self) -> int:
        return self.package.size(self.path)

    def data(self) -> bytes:
        return b"".join(self.pieces())

    @property
    def xml(self) -> Element:
        if self._xml is None:
            self._xml = parse_xml(self.data())
        return self._xml

    @property
    def links(self) -> dict[str, Relationship]:
        """Its relationships, by id."""
        if self._links is None:
            listed = self.package.part(PackURI(self.path).rels_uri)
            self._links = {
                attribute(link, "Id"): Relationship(
                    attribute(link, "Type").rpartition("/")[2], attribute(link, "Target")
                )
                for link in (listed.xml.iter("{*}Relationship") if listed else ())
            }
        return self._links

    def linked(self, link_id: str) -> "PackagePart | None":
        """None if the link or the part is missing."""
        if link_id not in self.links:
            return None
        target = self.links[link_id].target.replace("\\", "/")
        return self.package.part(PackURI.from_rel_ref(PackURI(self.path).baseURI, target))

    def all(self, kind: str) -> list["PackagePart"]:
        found = (self.linked(link_id) for link_id, link in self.links.items() if link.kind == kind)
        return list(dict.fromkeys(part for part in found if part))

    def first(self, kind: str) -> "PackagePart | None":
        return next(iter(self.all(kind)), None)


def _key(path: str) -> str:
    return unquote(path).replace("\\", "/").lstrip("/").lower()
