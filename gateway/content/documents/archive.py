"""ZIP files: their members, and the size check for the formats that are built on ZIP."""

import io
import re
import zipfile
from functools import partial

from gateway.content.charset import decode
from gateway.content.documents.output import File, Locked, Member, Output
from gateway.content.limits import TooLarge

_BOMB_RATIO = 400
_BOMB_BYTES = 50 << 20
_UTF8_NAME = 0x800
_HOUSEKEEPING = re.compile(r"^__MACOSX/(.*/)?\._|(^|/)(\.DS_Store|Thumbs\.db)$")  # which no file manager shows


def read(file: File) -> Output:
    archive = zipfile.ZipFile(io.BytesIO(file.data))
    if not file.wanted.words:
        yield "Name\tBytes\tModified"
    for entry in archive.infolist():
        if not entry.is_dir() and not _HOUSEKEEPING.search(entry.filename):
            about = "{:04}-{:02}-{:02}".format(*entry.date_time) + "\tpassword-protected" * _is_encrypted(entry)
            yield Member(_name(entry), entry.file_size, partial(_unpack, archive, entry), inline=False, about=about)


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> File:
    if _is_encrypted(entry):
        raise Locked
    with archive.open(entry) as packed:
        # With no size, zipfile would inflate all that there is before cutting it to the size that the entry states.
        return File(packed.read(entry.file_size), _name(entry))


def _is_encrypted(entry: zipfile.ZipInfo) -> bool:
    return bool(entry.flag_bits & 1)


def _name(entry: zipfile.ZipInfo) -> str:
    """The entry's path. macOS writes it in UTF-8 without saying so, which zipfile reads as code page 437."""
    return (
        entry.filename if entry.flag_bits & _UTF8_NAME else decode(entry.filename.encode("cp437", "replace"), "cp437")
    )


def unpacking_limit(packed_bytes: int) -> int:
    """To how many bytes a file of that size may unpack."""
    return max(_BOMB_BYTES, _BOMB_RATIO * packed_bytes)


def open_package(data: bytes, *, max_xml_mb: int | None = None) -> zipfile.ZipFile:
    """Open a document's ZIP, or refuse a bomb by its stated sizes, past which zipfile returns nothing.

    `max_xml_mb` is for readers that hold all of a document's XML in memory.
    """
    archive = zipfile.ZipFile(io.BytesIO(data))
    entries = archive.infolist()
    if sum(entry.file_size for entry in entries) > unpacking_limit(len(data)):
        raise TooLarge(f"it unpacks to more than {_BOMB_RATIO} times its size")
    if max_xml_mb and sum(entry.file_size for entry in entries if entry.filename.endswith(".xml")) > max_xml_mb << 20:
        raise TooLarge(f"it holds more than {max_xml_mb} MB of XML")
    return archive


def is_locked(package: zipfile.ZipFile) -> bool:
    """Whether an OpenDocument file is encrypted."""
    manifest = "META-INF/manifest.xml"
    return manifest in package.namelist() and b"encryption-data" in package.read(manifest)
