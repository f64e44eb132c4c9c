"""Files that are uuencoded in the text of a message, as scripts and old mail programs send them."""

import re
from typing import NamedTuple

from gateway.content.transfer import decode_transfer

_FILE = re.compile(r"^begin [0-7]{3,4} (\S.{0,250})\n(?:[!-M`][ -`]{0,63}+\n| ?\n)++(?:end *$|[ -`]*+\Z)", re.MULTILINE)


class Uuencoded(NamedTuple):
    name: str
    data: bytes


def without_files(text: str) -> tuple[str, int]:
    """The text with a line that names each file in its place, and how many there were."""
    return _FILE.subn(lambda found: f"[attached file: {found[1].strip()}]", text) if "begin " in text else (text, 0)


def files_in(text: str) -> list[Uuencoded]:
    return [
        Uuencoded(found[1].strip(), decode_transfer(found[0].encode(), "uuencode")) for found in _FILE.finditer(text)
    ]
