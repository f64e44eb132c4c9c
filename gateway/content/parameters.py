"""MIME parameters, with RFC 2231 continuations and charsets, and the RFC 2047 words that senders use instead."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from gateway.content.charset import decode
from gateway.content.headers import decode_name

_EXTENDED_NAME = re.compile(r"([^*]+)\*(\d{1,3})?(\*)?")
_PARAMETER = re.compile(rb"""[;\s]([^\s;="]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^;]*+))""")
_ESCAPE = re.compile(rb'\\([\\"])')
_TEXT_PARAMETERS = ("name", "filename")


def parse_field(value: bytes) -> tuple[str, dict[str, str]]:
    """A field such as Content-Type as its lower-case value and its parameters, quoted or not."""
    value = value[:16_000]
    pairs = [(name, _ESCAPE.sub(rb"\1", quoted) or bare.strip()) for name, quoted, bare in _PARAMETER.findall(value)]
    return re.split(rb"[;\s(]", value, maxsplit=1)[0].decode("latin-1").lower(), decode_parameters(pairs)


def decode_parameters(pairs: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """Lower-case names with decoded values. The RFC 2231 form wins over the plain one."""
    parameters: dict[str, str] = {}
    extended: dict[str, dict[int, tuple[bytes, bool]]] = {}
    for raw_name, value in pairs:
        name = raw_name.decode("latin-1").lower()
        if "*" in name and (match := _EXTENDED_NAME.fullmatch(name)):
            extended.setdefault(match[1], {})[int(match[2] or 0)] = (value, name.endswith("*"))
        elif name not in parameters:
            parameters[name] = decode_name(value) if name in _TEXT_PARAMETERS else value.decode("latin-1")
    for name in extended.keys() & _TEXT_PARAMETERS:
        parameters[name] = _join([piece for _, piece in sorted(extended[name].items())])
    return parameters


def _join(pieces: list[tuple[bytes, bool]]) -> str:
    first, is_escaped = pieces[0]
    charset = b""
    if is_escaped and first.count(b"'") >= 2:
        charset, _language, first = first.split(b"'", 2)
    pieces = [(first, is_escaped), *pieces[1:]]
    data = b"".join(unquote_to_bytes(value[:4000]) if escaped else value for value, escaped in pieces)[:4000]
    if not charset or b"=?" in data:
        return decode_name(data)
    return " ".join(decode(data, charset.decode("latin-1")).split())
