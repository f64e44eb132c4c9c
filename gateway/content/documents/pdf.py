"""PDF, page by page, with the values typed into its forms and the comments on it."""

import io
import unicodedata
from collections.abc import Iterator
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.errors import LimitReachedError
from pypdf.generic import NameObject

from gateway.content.documents.output import LOCKED, File, Note, Output, Section
from gateway.content.limits import TooLarge

_MAX_FIELD_DEPTH = 10
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def read(file: File) -> Output:
    try:
        yield from _pages(PdfReader(io.BytesIO(file.data)))
    except LimitReachedError:
        raise TooLarge("it loops, or unpacks to too much") from None


def _pages(reader: PdfReader) -> Output:
    # Many files are encrypted only to restrict printing, and open with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        yield LOCKED
        return
    for number, page in enumerate(reader.pages, 1):
        yield Section(f"Page {number}")
        try:
            text = "\n".join([page.extract_text().strip(), *dict.fromkeys(_annotations(page))]).strip()
        except (LimitReachedError, MemoryError):
            raise
        except Exception:
            yield Note("Some pages are damaged and could not be read.")
            continue
        if text:
            yield text.translate(_LIGATURES)
        else:
            yield Note("Pages without text may be scanned pictures, which are not read (there is no OCR).")


def _annotations(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or []:
        annotation = reference.get_object()
        if not isinstance(annotation, dict):
            continue
        if annotation.get("/Subtype") == "/Widget":
            yield from _field(annotation)
        elif annotation.get("/Subtype") != "/Link" and "/Contents" in annotation and annotation["/Contents"]:
            yield f"Comment: {annotation['/Contents']}"


def _field(widget: dict[str, Any]) -> Iterator[str]:
    """A field's name and value may each be on the widget or on a field above it."""
    chain = [widget]
    while "/Parent" in chain[-1] and len(chain) < _MAX_FIELD_DEPTH:
        chain.append(chain[-1]["/Parent"])
    name = ".".join(str(field["/T"]) for field in reversed(chain) if "/T" in field)
    label = next((f" ({field['/TU']})" for field in chain if "/TU" in field and field["/TU"] != name), "")
    value = next((field["/V"] for field in chain if "/V" in field), "")
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    elif isinstance(value, dict):
        value = "signed" if "/ByteRange" in value else ""
    if value:
        yield f"Form field {name}{label}: {value[1:] if isinstance(value, NameObject) else value}"
