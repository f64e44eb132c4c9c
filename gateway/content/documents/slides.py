"""PPTX: each slide's text, tables, chart data and speaker notes."""

import io
from collections.abc import Iterator
from typing import Any

from pptx.oxml import parse_xml
from pptx.package import Package

from gateway.content.documents.archive import open_package
from gateway.content.documents.output import File, Output, Section, table_row


def read(file: File) -> Output:
    open_package(file.data, max_xml_mb=40)
    # `pptx.Presentation` would refuse shows (.ppsx) and templates.
    presentation = Package.open(io.BytesIO(file.data)).presentation_part.presentation
    for number, slide in enumerate(presentation.slides, 1):
        yield Section(f"Slide {number}{' (hidden)' if slide.element.get('show') == '0' else ''}")
        yield from _lines(slide.element, slide.part)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            yield f"Notes: {notes.text.strip()}"


def _lines(parent: Any, part: Any) -> Iterator[str]:
    """Walks the XML, since the shape API does not reach into diagrams or alternate content."""
    for element in parent.iterchildren("{*}*"):
        name = element.tag.rpartition("}")[2]
        if name == "p":
            runs = element.iter("{*}t", "{*}br")
            if text := "".join("\n" if run.tag.endswith("}br") else run.text or "" for run in runs).strip():
                yield text
        elif name == "tr":
            yield table_row(" ".join(_lines(cell, part)) for cell in element.iterchildren("{*}tc"))
        elif name == "chart":
            yield from _chart(_related(element, "id", part), part)
        elif name == "relIds":
            yield from _lines(_related(element, "dm", part), part)
        elif name != "Fallback":
            yield from _lines(element, part)


def _related(element: Any, attribute: str, part: Any) -> Any:
    relationship = next(value for key, value in element.items() if key.endswith(f"}}{attribute}"))
    return parse_xml(part.related_part(relationship).blob)


def _chart(chart: Any, part: Any) -> Iterator[str]:
    for title in chart.iter("{*}title"):
        yield from _lines(title, part)
    for number, series in enumerate(chart.iter("{*}ser")):
        name, categories, values = (
            [value.text or "" for value in series.iterfind(f"{{*}}{tag}//{{*}}v")] for tag in ("tx", "cat", "val")
        )
        if number == 0 and categories:
            yield table_row(["", *categories])
        yield table_row([" ".join(name), *values])
