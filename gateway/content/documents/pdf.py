"""PDF, page by page: what a person sees on each, then its form values and comments.

PDFium reads and draws the pages.
"""

from contextlib import closing
from functools import partial

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from gateway.content.documents import picture
from gateway.content.documents.output import (
    LOCKED,
    Extent,
    File,
    Hidden,
    Member,
    Note,
    Output,
    Picture,
    Reordered,
    Scan,
    Section,
)
from gateway.content.documents.pdf_annotations import Annotations, has_fields_or_comments
from gateway.content.documents.pdf_layout import lay_out, struck_out, without_margins
from gateway.content.documents.pdf_skimming import PageSkimmer
from gateway.content.documents.pdf_visibility import Canvas
from gateway.content.documents.pdf_words import is_garbled, words_of

_GARBLED = Note("Some fonts do not say which letters they draw, so their text may be garbled.")
_SCAN_LAYER = "(Scanned page. This is its invisible text layer, which may differ from the picture.)"


def read(file: File) -> Output:
    try:
        document = pdfium.PdfDocument(file.data)
    except pdfium.PdfiumError as error:
        if error.err_code not in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise
        yield LOCKED
        return
    with closing(document):
        wanted, annotations = file.wanted, Annotations(file.data)
        yield Extent(page_count=len(document))
        asked = wanted.pages or range(1, len(document) + 1)
        numbers = range(asked.start, min(asked.stop, len(document) + 1))
        skimmer = PageSkimmer(document, numbers, wanted.words) if wanted.words else None
        for number in numbers:
            yield Section(f"Page {number}", page=number)
            try:
                if skimmer and skimmer.passes_over(number):
                    continue
                with closing(document[number - 1]) as page:
                    yield from _page(page, is_searched=bool(skimmer))
                    if has_fields_or_comments(page):
                        yield from annotations.on_page(number)
            except (MemoryError, ImportError):
                raise
            except Exception:
                yield Note("Some pages are damaged and could not be read.")
        attached = 0 if wanted.is_part else document.count_attachments()
        for attachment in map(document.get_attachment, range(attached)):
            if data := _embedded(attachment):
                name = attachment.get_name()
                yield Member(name, len(data), partial(File, data, name), inline=False, about="attached to this PDF")


def warm_up() -> None:
    """Has PDFium list the machine's fonts, which it does when a document first names one."""
    with closing(pdfium.PdfDocument.new()) as document:
        raw.FPDFFont_Close(raw.FPDFText_LoadStandardFont(document, b"Helvetica"))


def _page(page: pdfium.PdfPage, *, is_searched: bool) -> Output:
    canvas = Canvas(page)
    text_page = page.get_textpage()
    sight = canvas.sort(words_of(text_page, canvas.misplaced))
    sight.visible = struck_out(sight.visible, canvas.rules)
    if sight.hidden:
        yield Hidden(sight.hidden)
    if garbled := is_garbled(text_page):
        yield _GARBLED
    if not sight.scan_layer and canvas.is_scan(sum(len(word.text) for word in sight.visible)):
        yield Scan(partial(_picture, page))
    elif sight.scan_layer or garbled or canvas.has_picture:
        yield Scan(partial(_picture, page), has_text=True)
    for words in filter(None, (sight.visible, sight.scan_layer)):
        if words is sight.scan_layer and not is_searched:
            yield _SCAN_LAYER
        yield lay_out(words)
    if is_searched:
        words = sight.visible + sight.scan_layer
        yield Reordered(lay_out(words, as_drawn=True), lay_out(without_margins(words)))


def _picture(page: pdfium.PdfPage) -> Picture:
    return picture.as_jpeg(page.render(scale=(picture.LONGEST_SIDE - 1) / max(*page.get_size(), 1)).to_pil())


def _embedded(attachment: pdfium.PdfAttachment) -> bytes:
    """An embedded file's bytes, or none if the PDF only names it."""
    try:
        return bytes(attachment.get_data())
    except pdfium.PdfiumError:
        return b""
