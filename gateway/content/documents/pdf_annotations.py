"""The values typed into a PDF's forms and the comments on it, which pypdf reads."""

import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pypdf import PageObject, PdfReader
from pypdf.generic import NameObject, RectangleObject, StreamObject, create_string_object

from gateway.content.documents.output import Hidden, Note, Output

_MAX_FIELD_DEPTH = 10
_NOT_SHOWN = 2 | 32  # the annotation flags Hidden and NoView


def has_fields_or_comments(page: pdfium.PdfPage) -> bool:
    """Whether the page has annotations other than links. PDFium tells, so pypdf parses only the files that need it."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype != raw.FPDF_ANNOT_LINK:
            return True
    return False


class Annotations:
    """A PDF's form values and comments, by page from 1. The file is parsed only when they are first asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def _reader(self) -> PdfReader:
        return PdfReader(io.BytesIO(self._data))

    def on_page(self, number: int) -> Output:
        try:
            page = self._reader.pages[number - 1]
            lines = dict(sorted(_lines(page), key=lambda pair: pair[1]))  # one that is shown anywhere is shown
        except (MemoryError, ImportError):
            raise
        except Exception:
            yield Note("Some form values or comments are damaged and could not be read.")
            return
        for line, is_shown in lines.items():
            yield line if is_shown else Hidden(len(line))


def _lines(page: PageObject) -> Iterator[tuple[str, bool]]:
    """Each value or comment, and whether a viewer shows it."""
    for reference in page.annotations or []:
        annotation = reference.get_object()
        if not isinstance(annotation, dict):
            continue
        is_shown = not ("/F" in annotation and int(annotation["/F"]) & _NOT_SHOWN)
        if annotation.get("/Subtype") == "/Widget":
            if line := _field(annotation):
                yield line, is_shown and _is_on(page, annotation)
        elif annotation.get("/Subtype") != "/Link" and "/Contents" in annotation and annotation["/Contents"]:
            yield f"Comment: {annotation['/Contents']}", is_shown


def _is_on(page: PageObject, widget: dict[str, Any]) -> bool:
    """Whether some of the field lies on the page. A signature is shown by the viewer, wherever it lies."""
    if "/Rect" not in widget or widget.get("/FT") == "/Sig":
        return True
    field, paper = RectangleObject(widget["/Rect"]), page.cropbox
    for axis in (0, 1):
        (low, high), (start, end) = (sorted(map(float, box[axis::2])) for box in (list(field), list(paper)))
        if min(high, end) - max(low, start) < 2:
            return False
    return True


def _field(widget: dict[str, Any]) -> str:
    """A field's name and value, each of which may be on the widget or on a field above it. "" if it is blank."""
    chain = [widget]
    while "/Parent" in chain[-1] and len(chain) < _MAX_FIELD_DEPTH:
        chain.append(chain[-1]["/Parent"])
    name = ".".join(str(field["/T"]) for field in reversed(chain) if "/T" in field)
    label = next((f" ({field['/TU']})" for field in chain if "/TU" in field and field["/TU"] != name), "")
    value = next((field["/V"] for field in chain if "/V" in field), "")
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    elif isinstance(value, StreamObject):
        value = create_string_object(value.get_data())
    elif isinstance(value, dict):
        value = "signed" if "/ByteRange" in value else ""
    return f"Form field {name}{label}: {value[1:] if isinstance(value, NameObject) else value}" if value else ""
