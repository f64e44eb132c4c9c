"""ZIP files: the list of what is in them, and the size check for the formats that are built on ZIP."""

import io
import zipfile

from gateway.content.charset import decode
from gateway.content.documents.output import File, Note, Output, table_row
from gateway.content.limits import TooLarge

_BOMB_RATIO = 400
_BOMB_BYTES = 50 << 20
_UTF8_NAME = 0x800


def read(file: File) -> Output:
    yield Note("A ZIP archive: its files are listed, not opened.")
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        yield "Name\tBytes\tModified"
        for entry in archive.infolist():
            if not entry.is_dir():
                modified = "{:04}-{:02}-{:02}".format(*entry.date_time)
                locked = "password-protected" if entry.flag_bits & 1 else ""
                yield table_row([_name(entry), str(entry.file_size), modified, locked])


def _name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, which zipfile reads as code page 437."""
    return (
        entry.filename if entry.flag_bits & _UTF8_NAME else decode(entry.filename.encode("cp437", "replace"), "cp437")
    )


def open_package(data: bytes, *, max_xml_mb: int | None = None) -> zipfile.ZipFile:
    """Refuse a bomb unopened. The stated sizes can be trusted, since zipfile never unpacks past them.

    `max_xml_mb` is for readers that hold all of a document's XML in memory.
    """
    archive = zipfile.ZipFile(io.BytesIO(data))
    entries = archive.infolist()
    if sum(entry.file_size for entry in entries) > max(_BOMB_BYTES, _BOMB_RATIO * len(data)):
        raise TooLarge(f"it unpacks to more than {_BOMB_RATIO} times its size")
    if max_xml_mb and sum(entry.file_size for entry in entries if entry.filename.endswith(".xml")) > max_xml_mb << 20:
        raise TooLarge(f"it holds more than {max_xml_mb} MB of XML")
    return archive


def is_locked(package: zipfile.ZipFile) -> bool:
    """Whether an OpenDocument file is encrypted."""
    manifest = "META-INF/manifest.xml"
    return manifest in package.namelist() and b"encryption-data" in package.read(manifest)
