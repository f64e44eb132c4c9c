"""HTML files."""

from gateway.content.charset import decode
from gateway.content.documents.output import File, Hidden, Note, Output
from gateway.content.html.convert import html_to_text


def read(file: File) -> Output:
    page = html_to_text(decode(file.data, file.charset))
    if page.hidden:
        yield Hidden(page.hidden)
    if page.cut:
        yield Note("The page is nested too deeply: only its start was read.")
    yield page.text
