"""Finds parts in the prefix of a message that was fetched, to save asking the server for them.

The server's structure is the authority. A part is taken from the prefix only if it lies there whole and has exactly the
size that the server gave; in any doubt it is left out, and fetched.
"""

from gateway.content.headers import header_end
from gateway.content.parts import Part


def cut_sections(root: Part, prefix: bytes, *, whole: bool) -> dict[Part, bytes]:
    """The bytes of each leaf inside `prefix`. `whole` says that the prefix is all of the message."""
    found: dict[Part, bytes] = {}
    _cut(root, prefix, whole, found)
    return found


def _cut(part: Part, entity: bytes, whole: bool, found: dict[Part, bytes]) -> None:
    start = header_end(entity)
    if start is None:
        return
    if not part.is_multipart:
        if whole and len(entity) - start == part.size:
            found[part] = entity[start:]
        return
    boundary = part.params.get("boundary", "")[:200].encode("latin-1", "replace")
    if not boundary:
        return
    chunks = entity[start - 1 :].split(b"\n--" + boundary, len(part.children) + 1)[1:]
    for number, (child, chunk) in enumerate(zip(part.children, chunks, strict=False), 1):
        rest_of_line, _, content = chunk.partition(b"\n")
        if rest_of_line.strip():
            return  # the closing delimiter, or a line that only starts like one: servers differ on those
        _cut(child, content.removesuffix(b"\r"), number < len(chunks), found)
