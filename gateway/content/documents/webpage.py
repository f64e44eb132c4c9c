"""HTML files."""

from gateway.content.body import html_body
from gateway.content.charset import decode
from gateway.content.documents.output import File, Hidden, Note, Output
from gateway.content.warnings import remark_warnings


def read(file: File) -> Output:
    page = html_body(decode(file.data, file.charset))
    if page.hidden:
        yield Hidden(page.hidden)
    yield from (Note(warning, is_gap=False) for warning in remark_warnings(page))
    if page.cut:
        yield Note("The page is nested too deeply: only its start was read.")
    yield page.text
