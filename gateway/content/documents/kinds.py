"""Tells what kind a file is, by its content first and its label second."""

import io
import re
import zipfile
from pathlib import PurePosixPath

from gateway.content.documents.output import File
from gateway.content.parts import Part

_PICTURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|"
    rb"....ftyp(?:avif|hei[cxms]|hevc|mif1|msf1)",
    re.DOTALL,
)
_SIGNATURES = {b"\x78\x9f\x3e\x22": "winmail", b"{\\rtf": "rtf"}
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_BARE_WORKBOOK = (b"\x09\x00\x04\x00", b"\x09\x02\x06\x00", b"\x09\x04\x06\x00", b"\x09\x08")  # as old exporters write
_SIGNED_DATA = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02"
_COMPOUND_STREAMS = {
    "__properties_version1.0": "msg",
    "EncryptedPackage": "locked",
    "WordDocument": "binary_office",
    "PowerPoint Document": "binary_office",
    "Workbook": "xls",
    "Book": "xls",
}
_OPEN_DOCUMENT = re.compile(rb"application/vnd\.(?:oasis\.opendocument|sun\.xml)\.|urn:oasis:names:tc:opendocument")
_PROLOGUE = rb"(?:\s|<\?[^>]*+>|<!--.*?-->)*+"
_MAIN_PART = re.compile(rb"<(?:\w+:)?(document|presentation|workbook)\b")
_MAIN_PARTS = {b"document": "word", b"presentation": "slides", b"workbook": "xlsx"}
_SINGLE_XML = {
    "xml_sheet": re.compile(_PROLOGUE + rb"<(?:\w+:)?Workbook\b[^>]*office:spreadsheet", re.DOTALL),
    "word": re.compile(_PROLOGUE + rb"<\w+:wordDocument\b", re.DOTALL),
    "opendocument": re.compile(_PROLOGUE + rb"<office:document\s", re.DOTALL),
}
_HTML = re.compile(_PROLOGUE + rb"<(?:!doctype html|html|head|body|table|meta|div)\b", re.IGNORECASE | re.DOTALL)
_HTML_TAG = re.compile(rb"<(?:html|table|tr|style|p|div)[\s>]", re.IGNORECASE)
_MHTML = re.compile(rb"\s*MIME-Version:(?:(?!\n(?:From|Subject|Date):|\n\r?\n).)*+\n\r?\n", re.IGNORECASE | re.DOTALL)
_MAIL = re.compile(rb"(?:Return-Path|Received|Delivered-To|MIME-Version|Message-ID|From|Date|Subject):", re.IGNORECASE)
_MAIL_FIELD = re.compile(rb"^(?:From|Date|Message-ID|MIME-Version|Received):", re.IGNORECASE | re.MULTILINE)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1f]")
_TEXTLESS_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".gif", ".webp", ".heic", ".bmp", ".tif", ".tiff", ".mp3", ".wav", ".mp4", ".mov"}
    | {".p7s", ".asc", ".sig", ".exe", ".dmg", ".iso", ".gz", ".7z", ".rar"}
)


def may_hold_text(part: Part) -> bool:
    """Whether an attachment is worth downloading to look for words in it."""
    suffix = PurePosixPath(part.filename.lower()).suffix
    return not (
        part.content_type.startswith(("image/", "audio/", "video/", "font/"))
        or part.content_type.endswith(("-signature", "pgp-encrypted"))
        or suffix in _TEXTLESS_SUFFIXES
    )


def starts_readably(file: File) -> bool:
    """Whether a file, of which this is only the start, may be of a kind that has a reader."""
    return file.data.startswith((b"PK", _COMPOUND_FILE)) or bool(kind_of(file))


def is_plain_text(file: File) -> bool:
    """Whether the file is plain text, the only kind whose start can be read without the rest."""
    return not file.data.startswith((b"PK", _COMPOUND_FILE)) and kind_of(file) == "text"


def is_separated_values(file: File) -> bool:
    """Whether a text file is CSV, which only its label tells."""
    return file.name.lower().endswith((".csv", ".tsv")) or file.content_type.endswith(("csv", "separated-values"))


def is_picture(data: bytes) -> bool:
    return bool(_PICTURE.match(data))


def kind_of(file: File) -> str:
    """The name of the module that reads the file; "locked" if it is encrypted; "" for a picture or an unknown kind."""
    data = file.data
    if is_picture(data):
        return ""
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_kind(data)
    if data.startswith(_COMPOUND_FILE):
        return _compound_kind(data)
    if data.startswith(_BARE_WORKBOOK):
        return "xls"
    if data.startswith(b"\x30") and _SIGNED_DATA in data[:20]:
        return "signed"
    if data.lstrip()[:5] == b"%PDF-" or (b"%PDF-" in data[:1024] and "pdf" in file.content_type + file.name.lower()):
        return "pdf"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), "") or _text_kind(file)


def _compound_kind(data: bytes) -> str:
    """The kind of an OLE compound file, by its top streams only: a workbook may embed a document, and the reverse."""
    import olefile

    compound = olefile.OleFileIO(io.BytesIO(data))
    return next((kind for name, kind in _COMPOUND_STREAMS.items() if compound.exists(name)), "")


def _zip_kind(data: bytes) -> str:
    """The kind of a ZIP file, by the start of its main part, whatever that is called."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = {entry.filename.replace("\\", "/").lstrip("/").lower(): entry for entry in archive.infolist()}

        def start(name: str) -> bytes:
            if name not in entries or entries[name].flag_bits & 1:  # missing, or encrypted
                return b""
            with archive.open(entries[name]) as part:
                return part.read(8192)

        if "content.xml" in entries and _OPEN_DOCUMENT.search(start("mimetype") + start("content.xml")):
            return "opendocument"
        link = re.search(rb"<[^<>]*/officeDocument[\"'][^<>]*>", start("_rels/.rels"))
        target = link and re.search(rb"Target=[\"'][./\\]*([^\"']*)", link[0])
        main = target[1].decode(errors="replace").replace("\\", "/").lower() if target else "xl/workbook.xml"
        if main.endswith(".bin") and main in entries:
            return "xlsb"
        root = _MAIN_PART.search(start(main).replace(b"\0", b""))
    return _MAIN_PARTS[root[1]] if root else "archive"


def _text_kind(file: File) -> str:
    suffix = PurePosixPath(file.name.lower()).suffix
    wide = file.data.startswith((b"\xff\xfe", b"\xfe\xff"))
    start = file.data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe")
    if wide:
        start = start.replace(b"\0", b"")
    if start.lstrip()[:15].upper() == b"BEGIN:VCALENDAR":
        return "ics"
    if kind := next((kind for kind, pattern in _SINGLE_XML.items() if pattern.match(start)), ""):
        return kind
    if _MHTML.match(start) and suffix != ".eml" and not file.content_type.startswith("message/"):
        return "mhtml"
    if file.content_type in ("message/rfc822", "message/global") or suffix in (".eml", ".mht", ".mhtml"):
        return "eml"
    if file.content_type in ("text/html", "application/xhtml+xml") or suffix in (".html", ".htm"):
        return "webpage"
    if suffix in (".xls", ".doc") and start.lstrip().startswith(b"<") and _HTML_TAG.search(start):
        return "webpage"  # many systems export a web page under such a name
    if file.content_type.startswith("text/") or suffix in (".txt", ".csv", ".tsv"):
        return "text"
    if _HTML.match(start):
        return "webpage"
    if _MAIL.match(start) and len(_MAIL_FIELD.findall(start)) > 1:
        return "eml"
    return "text" if wide or len(_CONTROL.findall(start)) <= len(start) // 500 else ""
