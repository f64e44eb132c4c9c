"""The header block of an outgoing message.

Rules:
- Each field is written once, from parsed values. No header of a saved draft or of received mail is copied as text.
- Whatever is not plainly ASCII becomes encoded words, as does text that only looks like them. So no name or subject
  can be read as an address or as another field.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.utils import format_datetime, quote

from gateway import __version__
from gateway.address import CONTROLS, Address, addr_spec

MAILER = "mail-gateway/"
ADOPTED = "X-Mail-Gateway-Adopted"  # on each new version of a draft that was begun elsewhere

_LINE = 76
_MAX_NAME = 200
_MAX_UNFOLDED = 500  # characters of a name with its address; a line may have 998 bytes
_NEEDS_ENCODING = re.compile(r"[^ -~]|=\?|[^ ]{201}")


@dataclass(frozen=True, slots=True)
class OutgoingHeaders:
    sender: Address
    to: tuple[Address, ...] = ()
    cc: tuple[Address, ...] = ()
    bcc: tuple[Address, ...] = ()
    reply_to: tuple[Address, ...] = ()
    subject: str = ""
    in_reply_to: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    marks: tuple[tuple[str, str], ...] = ()  # further fields, such as Importance

    @property
    def recipients(self) -> list[Address]:
        """Everyone in To, Cc and Bcc, each once."""
        return list(distinct((*self.to, *self.cc, *self.bcc)))


def distinct(addresses: Sequence[Address], without: Sequence[Address] = ()) -> tuple[Address, ...]:
    left_out = {address.key for address in without}
    kept: dict[str, Address] = {}
    for address in addresses:
        if address.key not in left_out:
            kept.setdefault(address.key, address)
    return tuple(kept.values())


def header_block(outgoing: OutgoingHeaders, message_id: str, date: datetime) -> bytes:
    """All fields but Bcc and those that describe the content."""
    hidden_only = outgoing.bcc and not outgoing.to and not outgoing.cc
    fields = [
        ("Date", format_datetime(date)),
        ("From", _people([outgoing.sender])),
        ("To", "undisclosed-recipients:;" if hidden_only else _people(outgoing.to)),
        ("Cc", _people(outgoing.cc)),
        ("Reply-To", _people(outgoing.reply_to)),
        ("Subject", _text("Subject", outgoing.subject)),
        ("Message-ID", message_id),
        ("In-Reply-To", "\r\n ".join(outgoing.in_reply_to)),
        ("References", "\r\n ".join(outgoing.references)),
        *((name, _text(name, value)) for name, value in outgoing.marks),
        ("X-Mailer", MAILER + __version__),
        ("MIME-Version", "1.0"),
    ]
    return "".join(f"{name}: {value}\r\n" for name, value in fields if value).encode()


def with_bcc(message: bytes, outgoing: OutgoingHeaders) -> bytes:
    """Add the Bcc field, for the copy in Drafts or Sent."""
    return f"Bcc: {_people(outgoing.bcc)}\r\n".encode() + message if outgoing.bcc else message


def one_line(text: str) -> str:
    return CONTROLS.sub(" ", text).strip()


def _text(field: str, text: str) -> str:
    text = one_line(text)
    charset = "utf-8" if _NEEDS_ENCODING.search(text) else "us-ascii"
    # Folding right after the colon would leave some programs with a subject that starts with a space.
    return Header(text, charset, header_name=field).encode(maxlinelen=_LINE, linesep="\r\n").lstrip()


def _people(addresses: Sequence[Address]) -> str:
    people = [_person(address) for address in addresses]
    return (", " if sum(map(len, people)) < _LINE - 12 else ",\r\n ").join(people)


def _person(address: Address) -> str:
    name, spec = one_line(address.name)[:_MAX_NAME], addr_spec(address.bare)
    if not name:
        return spec
    if _NEEDS_ENCODING.search(name):
        # One word, however long: programs disagree on whether the space between two words of a name counts.
        name = Header(name, "utf-8").encode(maxlinelen=900, linesep="\r\n")
    elif not re.fullmatch(r"[\w-]+(?: [\w-]+)*", name):
        name = f'"{quote(name)}"'
    return f"{name}\r\n <{spec}>" if len(name + spec) > _MAX_UNFOLDED else f"{name} <{spec}>"
