"""PDF, page by page: what a person sees on each, then its form values and comments.

PDFium reads and draws the pages. A search lays out only the pages whose raw text holds every word.
"""

from contextlib import closing
from functools import partial

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from gateway.content.clean import clean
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
    fold,
)
from gateway.content.documents.pdf_annotations import Annotations
from gateway.content.documents.pdf_layout import RIGHT_TO_LEFT, lay_out
from gateway.content.documents.pdf_visibility import LAST_LATIN, STAMP_CHARACTERS, Canvas
from gateway.content.documents.pdf_words import LINE_END_HYPHEN, is_garbled, words_of

_FIRST_CJK = "\u2e80"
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
        numbers = wanted.pages or range(1, len(document) + 1)
        for number in range(numbers.start, min(numbers.stop, len(document) + 1)):
            yield Section(f"Page {number}", page=number)
            try:
                with closing(document[number - 1]) as page:
                    yield from _page(page, wanted.words)
                    if _has_fields_or_comments(page):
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


def _page(page: pdfium.PdfPage, searched: tuple[str, ...]) -> Output:
    if searched:
        canvas = Canvas(page) if max("".join(searched)) > LAST_LATIN else None
        text_page = page.get_textpage()
        letters = "".join(text_page.get_text_range().replace(LINE_END_HYPHEN, "").replace("-", "").split())
        if not _may_hold(letters, searched):
            if len(letters) < STAMP_CHARACTERS and (canvas or Canvas(page)).is_scan(len(letters)):
                yield Scan(partial(_picture, page))
            elif is_garbled(text_page):
                yield _GARBLED
            return
    canvas = Canvas(page)
    text_page = page.get_textpage()
    sight = canvas.sort(words_of(text_page))
    if sight.hidden:
        yield Hidden(sight.hidden)
    if garbled := is_garbled(text_page):
        yield _GARBLED
    if not sight.scan_layer and canvas.is_scan(sum([len(word.text) for word in sight.visible])):
        yield Scan(partial(_picture, page))
    elif sight.scan_layer or garbled or canvas.has_large_picture:
        yield Scan(partial(_picture, page), has_text=True)
    for words in filter(None, (sight.visible, sight.scan_layer)):
        if words is sight.scan_layer and not searched:
            yield _SCAN_LAYER
        yield lay_out(words)
    if searched:
        yield Reordered(lay_out(sight.visible + sight.scan_layer, as_drawn=True))


def _may_hold(letters: str, words: tuple[str, ...]) -> bool:
    """Whether a page with this raw text may show all the words. Right-to-left and CJK text may be out of order."""
    folded = fold(clean(letters))
    if RIGHT_TO_LEFT.search(folded) or max("".join(words)) >= _FIRST_CJK:
        return {letter for letter in "".join(words) if letter.isalnum()} <= set(folded)
    return all(word.replace("-", "") in folded for word in words)


def _has_fields_or_comments(page: pdfium.PdfPage) -> bool:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype != raw.FPDF_ANNOT_LINK:
            return True
    return False


def _picture(page: pdfium.PdfPage) -> Picture:
    return picture.as_jpeg(page.render(scale=(picture.LONGEST_SIDE - 1) / max(*page.get_size(), 1)).to_pil())


def _embedded(attachment: pdfium.PdfAttachment) -> bytes:
    """An embedded file's bytes, or none if the PDF only names it."""
    try:
        return bytes(attachment.get_data())
    except pdfium.PdfiumError:
        return b""
