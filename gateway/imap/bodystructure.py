"""BODYSTRUCTURE (RFC 9051, 7.5.2) as a tree of parts. Missing or misshapen fields get defaults, never an error."""

from gateway.content.parameters import decode_parameters, parse_field
from gateway.content.parts import MAX_DEPTH, MAX_PARTS, Part, leaves

_MAX_PARAMETERS = 100
_MULTIPARTS = frozenset({"alternative", "digest", "encrypted", "mixed", "related", "report", "signed"})


def to_part(value: object) -> Part:
    """The tree of a BODYSTRUCTURE. `value` is the parsed response: nested lists of bytes, with None for NIL."""
    builder = _Builder()
    root = builder.part(value, "", 0)
    root.truncated = builder.truncated
    return root


def lacks_parts(root: Part) -> bool:
    """Whether the server left out parts that the message has, so that only parsing it can find them."""
    return (
        not root.truncated and root.is_multipart and (_has_hollow(root) or not any(part.size for part in leaves(root)))
    )


def _has_hollow(part: Part) -> bool:
    return part.is_multipart and (not part.children or any(map(_has_hollow, part.children)))


class _Builder:
    def __init__(self) -> None:
        self.count = 0
        self.truncated = False

    def part(self, value: object, section: str, depth: int) -> Part:
        self.count += 1
        fields = value if isinstance(value, list) else []
        if fields and isinstance(fields[0], list):
            return self._multipart(fields, section, depth)
        # Gmail, Yandex and QQ may give a multipart no children. Exchange gives signed mail as one leaf.
        kind, subtype = [*fields, None, None][:2]
        first_word = _word(kind) or _word(subtype)
        if first_word == "multipart" or first_word in _MULTIPARTS or isinstance(subtype, list) or not fields:
            return Part(section, "multipart/mixed")
        return _leaf(fields, section or "1")

    def _multipart(self, fields: list[object], section: str, depth: int) -> Part:
        count = next((index for index, field in enumerate(fields) if not isinstance(field, list)), len(fields))
        subtype, parameters = [*fields[count : count + 2], None, None][:2]
        part = Part(section, f"multipart/{_word(subtype) or 'mixed'}", _parameters(parameters))
        self.truncated = self.truncated or count == len(fields)  # it was too long to receive to its end
        prefix = f"{section}." if section else ""
        for index in range(count):
            if depth >= MAX_DEPTH or self.count >= MAX_PARTS:
                self.truncated = True
                break
            part.children.append(self.part(fields[index], f"{prefix}{index + 1}", depth + 1))
        return part


def _leaf(fields: list[object], section: str) -> Part:
    kind, subtype, raw_parameters, content_id, _description, encoding, size = (fields + [None] * 7)[:7]
    content_type = f"{_word(kind)}/{_word(subtype)}"
    if content_type.startswith("/") or content_type == "text/":
        content_type = "text/plain"
    elif content_type.endswith("/"):
        content_type = "application/octet-stream"
    parameters = _parameters(raw_parameters)
    disposition, disposition_parameters = _disposition(fields[7:])
    return Part(
        section,
        content_type,
        parameters,
        disposition,
        filename=disposition_parameters.get("filename") or parameters.get("name", ""),
        encoding=_word(encoding) or "7bit",
        size=int(size) if isinstance(size, bytes) and size.isdigit() and len(size) < 15 else 0,
        content_id=_word(content_id),
    )


def _disposition(extension: list[object]) -> tuple[str, dict[str, str]]:
    """The disposition and its parameters. They are found by their shape, as servers disagree about their position."""
    for field in extension:
        if isinstance(field, list) and len(field) == 2 and not isinstance(field[1], bytes):
            return _word(field[0]), _parameters(field[1])
        if _word(field).startswith(("attachment", "inline")) and isinstance(field, bytes):
            return parse_field(field)  # pymap sends the header as it stands
    return "", {}


def _parameters(value: object) -> dict[str, str]:
    if not isinstance(value, list):
        return {}
    pairs = zip(value[: 2 * _MAX_PARAMETERS : 2], value[1::2], strict=False)
    return decode_parameters([(key, text) for key, text in pairs if isinstance(key, bytes) and isinstance(text, bytes)])


def _word(value: object) -> str:
    return value[:100].decode("latin-1").strip().lower() if isinstance(value, bytes) else ""
