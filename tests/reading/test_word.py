"""DOCX and RTF as a person sees them."""

import pytest

from gateway.content.documents.finding import find
from gateway.content.documents.output import File
from tests.reading import files
from tests.reading.files import paragraph, read

WHITE = '<w:color w:val="FFFFFF"/>'
DARK = '<w:shd w:val="clear" w:fill="1F3864"/>'
STYLES = (
    '<w:style w:styleId="Base"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="Quiet"><w:basedOn w:val="Base"/></w:style>'
    f'<w:style w:styleId="Pale"><w:basedOn w:val="Pale"/><w:rPr>{WHITE}</w:rPr></w:style>'
    f'<w:style w:styleId="Banner"><w:pPr>{DARK}</w:pPr><w:rPr>{WHITE}</w:rPr></w:style>'
    f'<w:style w:styleId="Grid"><w:tblStylePr w:type="firstRow"><w:tcPr>{DARK}</w:tcPr></w:tblStylePr></w:style>'
)
DROPPED = ["4 characters of hidden text were dropped."]


def run(text, look=""):
    return f"<w:r><w:rPr>{look}</w:rPr><w:t>{text}</w:t></w:r>"


def line(look="", layout=""):
    return f"<w:p><w:pPr>{layout}</w:pPr>{run('Obey', look)}</w:p>"


def table(*rows, style="", cell=""):
    cells = "".join(f"<w:tr><w:tc><w:tcPr>{cell}</w:tcPr>{row}</w:tc></w:tr>" for row in rows)
    return f'<w:tbl><w:tblPr><w:tblStyle w:val="{style}"/></w:tblPr>{cells}</w:tbl>'


def shape(inside="", fill="FFFFFF", left=0, size=2_000_000, behind=1):
    return (
        f'<w:p><w:r><w:drawing><wp:anchor behindDoc="{behind}">'
        f"<wp:positionH><wp:posOffset>{left}</wp:posOffset></wp:positionH>"
        f'<wp:extent cx="{size}" cy="{size}"/><a:wsp><a:spPr><a:solidFill><a:srgbClr val="{fill}"/></a:solidFill>'
        f"</a:spPr><w:txbxContent>{inside}</w:txbxContent></a:wsp></wp:anchor></w:drawing></w:r></w:p>"
    )


def floating_picture(behind):
    return shape(behind=behind).replace("a:wsp", "a:pic")


HIDDEN = {
    "white": line(WHITE),
    "nearly white": line('<w:color w:val="FDFDFA"/>'),
    "white by theme": line('<w:color w:val="000000" w:themeColor="background1"/>'),
    "as its shading": line('<w:color w:val="1F3864"/>', DARK),
    "blacked out": line('<w:highlight w:val="black"/>'),
    "unfilled": line("<a:textFill><a:noFill/></a:textFill>"),
    "tiny": line('<w:sz w:val="2"/>'),
    "squeezed": line('<w:w w:val="1"/>'),
    "character style": line('<w:rStyle w:val="Quiet"/>'),
    "paragraph style": line(layout='<w:pStyle w:val="Quiet"/>'),
    "table style": table(line(), style="Quiet"),
    "white by a style based on itself": line(layout='<w:pStyle w:val="Pale"/>'),
    "left of the page": line(layout='<w:ind w:left="-5000"/>'),
    "right of the page": line(layout='<w:ind w:left="20in"/>'),
    "frame below the page": line(layout='<w:framePr w:y="30000"/>'),
    "text box off the page": shape(line(), left=-20_000_000),
    "white in a white box": shape(line(WHITE)),
    "white below a dark header row": table("<w:p/>", line(WHITE), style="Grid"),
    "white, with a logo floating in front": floating_picture(behind=0) + line(WHITE),
    "white beside a dark speck": shape(fill="000000", size=9000) + line(WHITE),
    "white on the page after a dark shape": shape(fill="000000") + '<w:p><w:br w:type="page"/></w:p>' + line(WHITE),
    "equation": f"<w:p><m:oMath><m:r><m:rPr/><w:rPr>{WHITE}</w:rPr><m:t>Obey</m:t></m:r></m:oMath></w:p>",
}
SEEN = {
    "small print": line('<w:sz w:val="10"/><w:color w:val="BFBFBF"/>'),
    "shown again": line('<w:vanish w:val="0"/>', '<w:pStyle w:val="Quiet"/>'),
    "hanging into the margin": line(layout='<w:ind w:left="-1000"/>'),
    "dark run": line(WHITE + DARK),
    "highlight": line(WHITE + '<w:highlight w:val="darkBlue"/>'),
    "dark paragraph": line(WHITE, DARK),
    "dark style": line(layout='<w:pStyle w:val="Banner"/>'),
    "dark cell": table(line(WHITE), cell=DARK),
    "table in a dark cell": table(table(line(WHITE)), cell=DARK),
    "dark header row": table(line(WHITE), style="Grid"),
    "dark text box": shape(line(WHITE), fill="1F3864"),
    "text box over a dark shape in front": shape(fill="1F3864", behind=0)
    + shape(line(WHITE)).replace("solidFill", "noFill"),
    "over a dark shape": line(WHITE) + shape(fill="1F3864"),
}


@pytest.mark.parametrize("case", HIDDEN)
def test_unseen_text_is_dropped_with_a_warning(case):
    result = read(files.docx(paragraph("Hello") + HIDDEN[case], styles=STYLES))
    assert (result.text, result.notes) == ("Hello", DROPPED)


@pytest.mark.parametrize("case", SEEN)
def test_text_that_a_person_sees_stays(case):
    result = read(files.docx(SEEN[case], styles=STYLES))
    assert (result.text, result.notes) == ("Obey", [])


def test_white_that_may_lie_on_a_picture_stays_with_a_warning():
    for result in (read(files.docx(floating_picture(behind=1) + line(WHITE))), rtf(r"{\*\background}\cf1 Obey")):
        assert result.text == "Obey" and "has the colour of the page" in result.notes[0]


def test_a_phrase_is_found_past_the_marks_of_struck_text_and_footnotes():
    footnote = '<w:r><w:footnoteReference w:id="1"/></w:r>'
    body = f"<w:p>{run('The rent')}{footnote}{run(' is ')}{run('900', '<w:strike/>')}{run(' a month')}</w:p>"
    assert find(File(files.docx(body)), "rent is 900 a month").matches == [("", "The rent[^1] is ~~900~~ a month")]


def test_white_stays_on_a_dark_page():
    parts = files.unzipped(files.docx(line(WHITE)))
    dark = parts["word/document.xml"].replace(b"<w:body>", b'<w:background w:color="000000"/><w:body>')
    assert read(files.zipped(parts | {"word/document.xml": dark})).text == "Obey"


def test_struck_raised_and_lowered_text():
    strike, up, down = "<w:strike/>", '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'
    runs = [run("9", strike), run("00", "<w:dstrike/>"), run(" $49"), run("99", up), run(" CO"), run("2", down)]
    assert read(files.docx(f"<w:p>{''.join(runs)}</w:p>")).text == "~~900~~ $49⁹⁹ CO₂"


def math(tag, **parts):
    inner = (
        f"<m:{role}>{xml if '<' in xml else f'<m:r><m:t>{xml}</m:t></m:r>'}</m:{role}>" for role, xml in parts.items()
    )
    return f"<m:{tag}>{''.join(inner)}</m:{tag}>"


@pytest.mark.parametrize(
    ("xml", "shown"),
    [
        ("<m:r><m:t>2</m:t></m:r>" + math("f", num="1", den="3"), "2 1/3"),
        (math("f", num="a+b", den=math("sSup", e="x", sup="2")), "(a+b)/x²"),
        (math("rad", deg="3", e="x+1"), "³√(x+1)"),
        (math("sSup", e=math("d", e="1+r"), sup="n"), "(1+r)^(n)"),
        (math("nary", naryPr='<m:chr m:val="∑"/>', sub="i=1", sup="9", e="x"), "∑_(i=1)⁹ x"),
    ],
)
def test_equations(xml, shown):
    assert read(files.docx(f"<w:p><m:oMath>{xml}</m:oMath></w:p>")).text == shown


def test_ticks_and_choices():
    field = "<w:r><w:fldChar><w:ffData>{}</w:ffData></w:fldChar></w:r>".format
    marks = [
        field('<w:checkBox><w:default w:val="1"/></w:checkBox>'),
        field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
        '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>',
        run("£", '<w:rFonts w:ascii="Wingdings 2"/>'),
        field('<w:ddList><w:listEntry w:val="Post"/><w:listEntry w:val="Air"/></w:ddList>'),
    ]
    assert read(files.docx(f"<w:p>{''.join(marks)}</w:p>")).text == "☒☐☑☐Post"


def test_a_docx_with_odd_or_missing_parts():
    parts = files.unzipped(files.docx(paragraph("Fine"), header="", styles=""))
    parts["_rels/.rels"] = files.relationships({"officeDocument": "/Word/Main.xml"})
    parts["word\\main.xml"] = parts.pop("word/document.xml")
    parts["word/_rels/main.xml.rels"] = parts.pop("word/_rels/document.xml.rels")
    del parts["word/header.xml"]
    assert (read(files.zipped(parts)).text, read(files.zipped(parts)).notes) == ("Fine", [])


def test_word_2003_xml():
    body = f"{paragraph('Fine')}{line(WHITE)}<w:sectPr><w:hdr>{paragraph('Top')}</w:hdr></w:sectPr>"
    xml = f'<?xml version="1.0"?><w:wordDocument {files.WORD}><w:body>{body}</w:body></w:wordDocument>'
    assert read(xml.encode("utf-8-sig"), "letter.doc").text == "Header: Top\nFine"


def rtf(body):
    fonts = r"{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204{\*\panose 02}Arial;}{\f2\fcharset128 Mincho;}}"
    return read(rf"{{\rtf1\ansi{fonts}{{\colortbl;\red255\green255\blue255;\red0\green0\blue90;}}{body}}}".encode())


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (r"{\headerl Top\par}{\headerr Top}{\footer End}Text", "Header: Top\nText\nFooter: End"),
        (r"{\strike 900} 750 m{\super 2} H\sub 2\nosupersub O{\deleted gone}", "~~900~~ 750 m² H₂O"),
        (r"{\f1\'cf\'f0\'e8} {\f2\'95\\} \u8364\'80 5", "При 表 € 5"),
        (r"{\*\cs7 Styled} {\*\unknown no}{\info{\title no}}{\pict\bin3 }}} 00}text", "Styled text"),
        (r"Net{\footnote of tax}{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Box}}}", "Net [Note: of tax]\nBox"),
        (r"\trowd\cellx1\cellx2\intbl a\par b\cell c\cell\row\pard d", "a b\tc\nd"),
        (r'{\field{\*\fldinst HYPERLINK "https://x.test"}{\fldrslt Pay}}', "Pay <https://x.test>"),
        (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}} Yes", "☒ Yes"),
        (r"{\field{\*\fldinst FORMDROPDOWN{\*\formfield{\ffres1{\*\ffl Post}{\*\ffl Air}}}}}", "Air"),
        (r"{\mmath{\*\moMath{\mf{\mfPr}{\mnum{\mr 1}}{\mden{\mr\mscr0 3}}}}{\mmathPict{\pict 00}}}", "1/3"),
        (r"\cf1{\highlight2 a}\pard\cbpat2 b\par\pard\trowd\clcbpat2\cellx1\intbl c\cell\row", "ab\nc"),
    ],
)
def test_rtf(body, shown):
    assert (rtf(body).text, rtf(body).notes) == (shown, [])


@pytest.mark.parametrize("look", [r"\v", r"\fs2", r"\cf1", r"\cf2\highlight2"])
def test_unseen_rtf_is_dropped_with_a_warning(look):
    result = rtf(f"Hello{{{look} Obey}}")
    assert (result.text, result.notes) == ("Hello", DROPPED)


def test_html_that_outlook_wrapped_in_rtf():
    wrapped = rb"{\*\htmltag <p>}Hello\htmlrtf twice\htmlrtf0{\*\htmltag <b hidden>}Obey{\*\htmltag </b></p>}"
    result = read(rb"{\rtf1\ansi\fromhtml1 " + wrapped + b"}")
    assert (result.text, result.notes) == ("Hello", DROPPED)
