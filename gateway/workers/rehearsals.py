"""Jobs on made-up content, which make a worker's first real job quick.

A new worker spends most of its time copying the pages of memory that it first writes to. A rehearsal does that ahead.
Neither ever fails: a missing library is left for the job that needs it, which reports it.
"""

from base64 import b64encode
from contextlib import suppress

from gateway.content.documents.reading import excerpt
from gateway.content.parts import Part
from gateway.workers import jobs

_HTML = (
    b"<html><head><style>td p, .a {color: #333; font-size: 14px}</style></head><body><table><tr><td style='width: 9px'>"
    b"<p class=a>Some <b>words</b>&nbsp;and <a href='https://example.org'>a link</a>.<br></td></tr></table>"
)
_PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Count 1/Kids[3 0 R]>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R"
    b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
    b"4 0 obj<</Length 40>>stream\nBT /F 11 Tf 60 790 Td (Some words) Tj ET\nendstream endobj\ntrailer<</Root 1 0 R>>"
)
_CHARACTERS = 1000


def read_body() -> str:
    with suppress(Exception):
        return jobs.body([], [(Part("1", "text/html", {"charset": "utf-8"}), _HTML)], "text", _CHARACTERS).text
    return ""


def read_file() -> str:
    with suppress(Exception):
        part = Part("1", "application/pdf", encoding="base64")
        return getattr(jobs.on_file(excerpt, part, b64encode(_PDF), 0, _CHARACTERS), "text", "")
    return ""
