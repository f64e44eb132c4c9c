"""Makes PDFs from drawing commands."""

import zlib

from PIL import Image, ImageDraw

from tests.reading.files import pdf_stream, raw_pdf

_RESOURCES = (
    b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>/U 3 0 R"
    b"/K<</Type/Font/Subtype/Type0/BaseFont/Gothic/Encoding/KSCms-UHC-H/DescendantFonts[%s]>>"
    b"/V<</Type/Font/Subtype/Type0/BaseFont/Mincho/Encoding/UniJIS-UCS2-V/DescendantFonts[%s]>>>>"
    b"/XObject<</Scan 5 0 R/Blank 6 0 R/Form 7 0 R>>/Properties<</Off 8 0 R>>"
    b"/ExtGState<</Clear<</ca 0>>/Half<</ca 0.5>>>>"
) % tuple(
    b"<</Type/Font/Subtype/CIDFontType0/BaseFont/Gothic/CIDSystemInfo<</Registry(Adobe)/Ordering(%s)/Supplement 2>>"
    b"/FontDescriptor<</Type/FontDescriptor/FontName/Gothic/Flags 4/Ascent 880/Descent -120"
    b"/FontBBox[0 -200 1000 900]>>>>" % ordering
    for ordering in (b"Korea1", b"Japan1")
)
LAM_ALEF = "\ue000"
"""In `glyphs`, the one glyph that stands for these two Arabic letters."""
_TO_UNICODE = (
    b"/CIDInit/ProcSet findresource begin 12 dict begin begincmap 1 begincodespacerange<0000><ffff>endcodespacerange "
    b"3 beginbfrange<0020><007e><0020><05d0><05ea><05d0><0620><066f><0620>endbfrange "
    b"1 beginbfchar<e000><06440627>endbfchar endcmap end end"
)
SCAN = "q 612 0 0 792 0 0 cm /Scan Do Q "
STATIONERY = "q 612 0 0 792 0 0 cm /Blank Do Q "


def text(words, x=72, y=700, size=12, before=""):
    """A line in Helvetica. `before` holds commands that apply to it alone."""
    return f"q {before} BT /F {size} Tf {x} {y} Td <{words.encode('cp1252').hex()}> Tj ET Q "


def glyphs(words, x=72, y=700):
    """ASCII, Hebrew or Arabic, drawn from left to right as given, 6 points a glyph, in a font that is not embedded."""
    return f"BT /U 12 Tf {x} {y} Td <{words.encode('utf-16-be').hex()}> Tj ET "


def box(color, x=60, y=690, width=300, height=30):
    return f"q {color} rg {x} {y} {width} {height} re f Q "


def document(*pages, form="", page_entries=""):
    """Letter-size pages. `form` is what `/Form Do` draws. `SCAN` has ink where `text` writes by default."""
    scan = Image.new("L", (306, 396), 255)
    ImageDraw.Draw(scan).text((36, 38), "Invoice total 480 euros, to be paid at once", fill=0)
    picture = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode"
    kids = b" ".join(b"%d 0 R" % (9 + 2 * index) for index in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[8 0 R]/D<</OFF[8 0 R]>>>>>>",
        b"<</Type/Pages/Count %d/Kids[%s]/MediaBox[0 0 612 792]/Resources<<%s>>>>" % (len(pages), kids, _RESOURCES),
        b"<</Type/Font/Subtype/Type0/BaseFont/Sans/Encoding/Identity-H/ToUnicode 4 0 R/DescendantFonts[<</Type/Font"
        b"/Subtype/CIDFontType2/BaseFont/Sans/DW 500/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>"
        b"/FontDescriptor<</FontName/Sans/Flags 4/Ascent 800/Descent -200/FontBBox[0 -200 500 800]>>>>]>>",
        pdf_stream(_TO_UNICODE),
        pdf_stream(zlib.compress(scan.tobytes()), picture % scan.size),
        pdf_stream(zlib.compress(b"\xff"), picture % (1, 1)),
        pdf_stream(form.encode(), b"/Subtype/Form/BBox[0 0 612 792]"),
        b"<</Type/OCG/Name(Off)>>",
    ]
    for content in pages:
        objects.append(b"<</Type/Page/Parent 2 0 R/Contents %d 0 R%s>>" % (len(objects) + 2, page_entries.encode()))
        objects.append(pdf_stream(zlib.compress(content.encode()), b"/Filter/FlateDecode"))
    return raw_pdf(*objects)
