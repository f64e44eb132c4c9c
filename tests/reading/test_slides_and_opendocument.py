"""PPTX, ODT and ODP as a person sees them."""

import pptx
import pytest
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.util import Inches, Pt

from tests.reading import files
from tests.reading.files import read

WHITE, NAVY = RGBColor(255, 255, 255), RGBColor(0, 0, 90)


def add_run(slide, text, left=1, top=1):
    box = slide.shapes.add_textbox(Inches(left), Inches(top), Inches(1), Inches(0.5))
    run = box.text_frame.paragraphs[0].add_run()
    run.text = text
    return run


def paint(fill):
    fill.solid()
    fill.fore_color.rgb = NAVY


def test_a_deck_drops_what_is_unseen_and_keeps_white_on_dark():
    deck = pptx.Presentation()
    light, dark = (deck.slides.add_slide(deck.slide_layouts[6]) for _ in range(2))
    paint(light.shapes.add_shape(1, 0, Inches(5), Inches(9), Inches(2)).fill)
    paint(dark.background.fill)
    add_run(light, "A").font.color.rgb = WHITE
    add_run(light, "B").font.color.theme_color = MSO_THEME_COLOR.BACKGROUND_1
    add_run(light, "C").font.size = Pt(1)
    add_run(light, "D", left=-5)
    add_run(light, "On a band", top=6).font.color.rgb = WHITE
    add_run(dark, "On the page").font.color.rgb = WHITE
    add_run(dark, "900").font._rPr.set("strike", "sngStrike")
    add_run(dark, "2").font._rPr.set("baseline", "30000")
    result = read(files.saved(deck))
    assert result.text == "[Slide 1]\nOn a band\n[Slide 2]\nOn the page\n~~900~~\n²"
    assert result.notes == ["4 characters of hidden text were dropped."]


def test_one_slide_is_read_without_the_others():
    deck = pptx.Presentation()
    for title in ("One", "Two", "Three"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    broken = files.zipped(files.unzipped(files.saved(deck)) | {"ppt/slides/slide1.xml": "<"})
    result = read(broken, pages=range(2, 3))
    assert (result.text, result.notes, result.extent.page_count) == ("[Slide 2]\nTwo", [], 3)


def styled(text_properties, paragraph_properties=""):
    styles = (
        f'<style:style style:family="text" style:name="Base"><style:text-properties {text_properties}/></style:style>'
        '<style:style style:family="text" style:name="T" style:parent-style-name="Base"/>'
        f'<style:style style:family="paragraph" style:name="P"><style:paragraph-properties {paragraph_properties}/>'
        "</style:style>"
    )
    body = '<text:p text:style-name="P">x<text:span text:style-name="T">2</text:span></text:p>'
    return read(files.open_document("text", body, styles))


@pytest.mark.parametrize(
    ("look", "shown"),
    [
        ('style:text-line-through-style="solid"', "x~~2~~"),
        ('style:text-position="super 58%"', "x²"),
        ('style:text-position="-33% 58%"', "x₂"),
        ('style:text-position="0% 100%"', "x2"),
        ('text:display="none"', "x"),
        ('fo:font-size="1pt"', "x"),
        ('fo:color="#ffffff"', "x"),
    ],
)
def test_odt_styles(look, shown):
    assert (styled(look).text, bool(styled(look).notes)) == (shown, shown == "x")


def test_white_on_dark_stays_in_an_odt():
    assert styled('fo:color="#ffffff"', 'fo:background-color="#000080"').text == "x2"


def test_odt_ticks_and_equations():
    form = '<form:form><form:checkbox form:id="c" form:label="Paid" form:current-state="checked"/></form:form>'
    formula = '<draw:frame text:anchor-type="as-char"><draw:object href="./Object 1"/></draw:frame>'
    body = f'<office:forms>{form}</office:forms><text:p><draw:control draw:control="c"/> {formula} of it</text:p>'
    parts = files.unzipped(files.open_document("text", body))
    parts["Object 1/content.xml"] = "<math><mfrac><mn>1</mn><mn>3</mn></mfrac><annotation>1 over 3</annotation></math>"
    assert read(files.zipped(parts)).text == "☒ Paid 1 over 3 of it"


@pytest.mark.parametrize("missing", [["mimetype"], ["META-INF/manifest.xml"], ["mimetype", "META-INF/manifest.xml"]])
def test_an_incomplete_opendocument(missing):
    for data, shown in [
        (files.open_document("text", "<text:p>Fine</text:p>"), "Fine"),
        (files.ods([["Fine"]]), "[Sheet Data]\nFine"),
    ]:
        assert read(files.zipped({k: v for k, v in files.unzipped(data).items() if k not in missing})).text == shown


def test_an_old_and_a_flat_odt():
    spaces = 'xmlns:office="http://openoffice.org/2000/office" xmlns:text="http://openoffice.org/2000/text"'
    old = f'<office:document-content {spaces} office:class="text"><office:body><text:p>a<text:tab-stop/>b</text:p>'
    parts = {
        "mimetype": "application/vnd.sun.xml.writer",
        "content.xml": old + "</office:body></office:document-content>",
    }
    assert read(files.zipped(parts)).text == "a\tb"
    flat = f"<office:document {files.OPEN_DOCUMENT}><office:body><text:p>Flat</text:p></office:body></office:document>"
    assert read(flat.encode(), "a.fodt").text == "Flat"


def test_pages_of_an_odp():
    pages = "".join(f"<draw:page><text:p>{text}</text:p></draw:page>" for text in ("One", "Two"))
    result = read(files.open_document("presentation", pages), pages=range(2, 3))
    assert (result.text, result.extent.page_count) == ("[Slide 2]\nTwo", 2)
