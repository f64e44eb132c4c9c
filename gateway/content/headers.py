"""Message headers, read leniently and quickly.

Rules:
- Nothing here raises, whatever the bytes. Time is linear, and the limits below bound it.
- An address list is split before its encoded words are decoded, and an address is never decoded, so a name
  cannot turn into a second address.
- These addresses are for showing. One that mail will be sent to must still pass `gateway.address`.
"""

import binascii
import re
from datetime import datetime
from email.utils import quote
from itertools import islice

from gateway.content.charset import decode
from gateway.content.dates import parse_date
from gateway.content.transfer import decode_base64

MAX_HEADER_BYTES = 256 * 1024
_MAX_TEXT_BYTES = 4000
_MAX_ENCODED_RUNS = 32
_MAX_SENDER_BYTES = 1000
_MAX_SENDERS = 10
_MAX_RECIPIENTS = 500
_MAX_NAME_RUNS = 6
_MAX_CHARSETS = 8
_MAX_LIST_BYTES = 32 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIELD = re.compile(rb"^([!-9;-~]++)[ \t]*+:(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_WORD = rb"=\?([^?\s]{0,60})\?([bBqQ])\?([^?]*+)\?="
_ENCODED_WORD = re.compile(_WORD)
_ENCODED_RUN = re.compile(_WORD + rb"(?:\s*+" + _WORD + rb")*+")
_MESSAGE_ID = re.compile(rb"<[!-;=?-~]{1,900}+>")
_PLAIN_MAILBOX = re.compile(rb'(?:"([^"\\]*+)" *+|([^"(),:;<>@]*+))<([^\s"(),:;<>]++)>')
_ADDRESS_TOKEN = re.compile(
    rb"""(?P<word>=\?[^?\s]{1,60}\?[bBqQ]\?[^?\s<>@"]*+\?=)
    |"(?P<quoted>(?:[^"\\]|\\.)*+)"
    |\((?P<comment>(?:[^()\\]|\\.|\([^()]*+\))*+)\)
    |<(?P<angle>[^<>]*+)>
    |(?P<mark>[,;:])
    |(?P<space>\s++)
    |(?P<atom>[^\s"(<,;:\\]++|\\.|.)""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile('[,;<>@"]')
_ESCAPE = re.compile(rb"\\(.)")

Person = tuple[str, str]
"""A display name (or "") and an address."""


def header_end(message: bytes, start: int = 0) -> int | None:
    """Where the body begins, or None if `message` stops before the blank line."""
    if message.startswith((b"\r\n", b"\n"), start):
        return message.index(b"\n", start) + 1
    blank = _BLANK_LINE.search(message, start, start + MAX_HEADER_BYTES)
    return blank.end() if blank else None


class Headers:
    """The header block at the start of `raw`. Names match in any case; a repeated field gives its topmost value."""

    __slots__ = ("_fields", "_written", "size")

    def __init__(self, raw: bytes) -> None:
        self.size = header_end(raw) or min(len(raw), MAX_HEADER_BYTES)
        self._written: list[tuple[bytes, bytes]] = _FIELD.findall(raw, 0, self.size)
        self._fields = [(name.lower(), value) for name, value in self._written]

    def raw(self, name: str) -> bytes:
        """The value unfolded but not decoded, or b"" if absent."""
        wanted = name.lower().encode()
        for field, value in self._fields:
            if field == wanted:
                return _unfold(value)
        return b""

    def text(self, name: str) -> str:
        """The value decoded and on one line, or "" if absent."""
        return decode_words(self.raw(name))

    def all(self, name: str) -> list[str]:
        """Each value of a repeated field, topmost first."""
        wanted = name.lower().encode()
        values = [value for field, value in self._fields if field == wanted]
        return [decode_words(_unfold(value)) for value in values[:50]]

    def listing(self) -> str:
        """Every field in its order, decoded, one a line."""
        return "\n".join(f"{name.decode()}: {decode_words(_unfold(value), None)}" for name, value in self._written)

    def people(self, name: str) -> list[Person]:
        wanted = name.lower().encode()
        value = b",".join([_unfold(value) for field, value in self._fields if field == wanted])
        is_list = wanted in (b"to", b"cc", b"bcc")
        limit = _MAX_LIST_BYTES if is_list else _MAX_SENDER_BYTES
        if len(value) > limit:
            # Half an address could be someone else's. After one overlong name, the address is at the end.
            value = value[:limit].rpartition(b",")[0] or value[-limit:]
        return _people(value, _MAX_RECIPIENTS if is_list else _MAX_SENDERS)

    def date(self) -> datetime | None:
        """The Date field, or None if it does not name an instant. One without a known zone does not."""
        return parse_date(self.raw("date")[:100].decode("latin-1"))

    def message_ids(self, name: str) -> list[str]:
        """The identifiers in a field, each in angle brackets, and printable ASCII without spaces.

        Some mail programs leave the brackets out, and some write the field as encoded words.
        """
        value = self.raw(name)[:_MAX_LIST_BYTES]
        if b"=?" in value and _ENCODED_WORD.match(value):
            value = decode_words(value, None).encode()
        if found := _MESSAGE_ID.findall(value):
            return [identifier.decode() for identifier in found]
        words = value.replace(b",", b" ").split()
        bracketed = (b"<%s>" % word.strip(b"<>") for word in words if b"@" in word or len(words) == 1)
        return [identifier.decode() for identifier in bracketed if _MESSAGE_ID.fullmatch(identifier)]


def show_person(person: Person) -> str:
    """`Name <address>`, the name quoted if it could be taken for an address or for two people."""
    name, address = person
    if not name or not address:
        return name or address
    if _NEEDS_QUOTES.search(name):
        name = f'"{quote(name)}"'
    return f"{name} <{address}>"


def decode_words(value: bytes, limit: int | None = _MAX_TEXT_BYTES, runs: int = _MAX_ENCODED_RUNS) -> str:
    """A header value as one line of text: RFC 2047 words and raw 8-bit bytes decoded."""
    value = value[:limit]
    if b"=?" not in value:
        return " ".join(_unlabelled(value).split())
    pieces, position = [], 0
    for run in islice(_ENCODED_RUN.finditer(value), runs):
        pieces += [_unlabelled(value[position : run.start()]), _decode_run(run[0])]
        position = run.end()
    pieces.append(_unlabelled(value[position:]))
    return " ".join("".join(pieces).split())


def decode_name(value: bytes) -> str:
    """`decode_words` for a person's or a file's name. It stops sooner, since one message may have hundreds."""
    return decode_words(value, runs=_MAX_NAME_RUNS)


def _unlabelled(value: bytes) -> str:
    return value.decode() if value.isascii() and b"\x1b" not in value else decode(value)


def _decode_run(run: bytes) -> str:
    """Decode adjacent encoded words. Those in one charset are joined first: senders split characters between them."""
    groups: list[tuple[bytes, bytearray]] = []
    for label, kind, payload in _ENCODED_WORD.findall(run):
        charset = label.partition(b"*")[0].lower()
        if not groups or groups[-1][0] != charset:
            groups.append((charset, bytearray()))
        groups[-1][1].extend(decode_base64(payload) if kind in b"bB" else binascii.a2b_qp(payload, header=True))
    return "".join(decode(bytes(data), charset.decode("latin-1")) for charset, data in groups[:_MAX_CHARSETS])


def _unfold(value: bytes) -> bytes:
    return value.translate(None, b"\r\n").strip()


def _people(value: bytes, most: int) -> list[Person]:
    if plain := _PLAIN_MAILBOX.fullmatch(value):
        return [(decode_name(plain[1] or plain[2] or b""), _unlabelled(plain[3]))]
    people: list[Person] = []
    tokens: list[re.Match[bytes]] = []
    for token in _ADDRESS_TOKEN.finditer(value + b","):
        if token.lastgroup != "mark":
            tokens.append(token)
        elif token[0] == b":":
            tokens = [kept for kept in tokens if kept.lastgroup == "angle"][-1:]  # the rest named a group
        elif len(people) == most:
            break
        elif tokens:
            people.append(_person(tokens))
            tokens = []
    return _rejoin_names([person for person in people if any(person)])


def _person(tokens: list[re.Match[bytes]]) -> Person:
    angles = [token["angle"] for token in tokens if token.lastgroup == "angle"]
    comment = b" ".join(token["comment"] for token in tokens if token.lastgroup == "comment")
    words = [token for token in tokens if token.lastgroup not in ("angle", "comment")]
    phrase = b"".join(_ESCAPE.sub(rb"\1", word["quoted"]) if word["quoted"] is not None else word[0] for word in words)
    if angles:
        address = angles[-1].strip()
        if address.startswith(b"@"):  # an obsolete source route
            address = address.rpartition(b":")[2]
        return decode_name(phrase.strip() or comment), _unlabelled(address)
    if any(word.lastgroup == "atom" and b"@" in word[0] for word in words):
        return decode_name(comment), _unlabelled(b"".join(word[0] for word in words).strip())
    return decode_name(phrase), ""


def _rejoin_names(people: list[Person]) -> list[Person]:
    """Join a name to the person after it: `Doe, Jane <jane@example.org>` without its quotes is one person."""
    joined: list[Person] = []
    for name, address in people:
        if name and address and joined and not joined[-1][1]:
            name = f"{joined.pop()[0]}, {name}"
        joined.append((name, address))
    return joined
