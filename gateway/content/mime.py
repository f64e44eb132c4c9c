"""The parts of a message that no server has parsed for us, such as an attached one.

The standard parser is not used: it has no limit on depth or parts, and does not give back an attached message's bytes.
"""

import re
from itertools import takewhile

from gateway.content.headers import Headers, header_end
from gateway.content.parameters import parse_field
from gateway.content.parts import MAX_DEPTH, MAX_PARTS, Part, leaves


class MimeTree:
    def __init__(self, message: bytes) -> None:
        self.data: dict[Part, bytes] = {}
        """Each leaf's bytes, as they were sent."""
        self.truncated = False
        self.root = self._part(message, "text/plain", 0)

    def _part(self, entity: bytes, default_type: str, depth: int) -> Part:
        headers = Headers(entity)
        content = entity[header_end(entity) or len(entity) :]
        content_type, params = parse_field(headers.raw("content-type"))
        part = Part(
            section="",
            content_type=content_type if "/" in content_type else default_type,
            params=params,
            disposition=parse_field(headers.raw("content-disposition"))[0],
            filename=file_name(headers),
            encoding=parse_field(headers.raw("content-transfer-encoding"))[0],
            size=len(content),
            content_id=headers.raw("content-id")[:100].decode("latin-1").strip().lower(),
        )
        self.data[part] = b"" if part.is_multipart else content
        if part.is_multipart:
            inner_type = "message/rfc822" if part.content_type == "multipart/digest" else "text/plain"
            for child in _split(content, params.get("boundary", "")):
                if depth >= MAX_DEPTH or len(self.data) >= MAX_PARTS:
                    self.truncated = True
                    break
                part.children.append(self._part(child, inner_type, depth + 1))
            if not part.children and not self.truncated:  # it only claims to have parts
                part.content_type, self.data[part] = "text/plain", content
        return part


def parse_parts(message: bytes) -> tuple[Part, list[bytes]]:
    """A message's tree, and the bytes of each of its leaves in order: a `MimeTree` as a worker can return it."""
    tree = MimeTree(message)
    tree.root.truncated = tree.truncated
    return tree.root, [tree.data[part] for part in leaves(tree.root)]


def file_name(headers: Headers) -> str:
    disposition, content_type = (parse_field(headers.raw(name))[1] for name in ("content-disposition", "content-type"))
    return disposition.get("filename") or content_type.get("name", "")


def _split(content: bytes, boundary: str) -> list[bytes]:
    delimiter = rb"\r?\n--" + re.escape(boundary.encode("latin-1")) + rb"(--)?[ \t]*(?:\r?\n|\Z)"
    pieces = re.split(delimiter, b"\n" + content, maxsplit=MAX_PARTS + 1)
    entities = takewhile(lambda pair: not pair[0], zip(pieces[1::2], pieces[2::2], strict=True))
    return [entity for _, entity in entities]
