"""Each format's reader, called directly."""

import io
import zipfile
from datetime import date, datetime, time

import pptx
import pytest
from asn1crypto.cms import ContentInfo
from openpyxl import Workbook
from openpyxl.comments import Comment
from openpyxl.xml.constants import SHARED_STRINGS
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf import PdfWriter

from gateway.cli.demo.sample_files import pdf
from gateway.content.documents.cells import show
from gateway.content.documents.finding import find
from gateway.content.documents.output import File
from tests.reading import files
from tests.reading.files import paragraph, read
from tests.support.messages import message


def test_pdf_pages_are_marked():
    assert read(pdf(["One"], ["Two"])).text == "[Page 1]\nOne\n[Page 2]\nTwo"


def test_pdf_form_values():
    form = files.raw_pdf(
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
        b"<</Type/Page/Parent 2 0 R/Annots[4 0 R 5 0 R 7 0 R]>>",
        b"<</Subtype/Widget/FT/Tx/T(name)/V(Ann Lee)>>",
        b"<</Subtype/Widget/Parent 6 0 R>>",
        b"<</FT/Btn/T(agree)/V/Yes/Kids[5 0 R]>>",
        b"<</Subtype/Widget/FT/Tx/T(blank)>>",
    )
    assert read(form).text == "[Page 1]\nForm field name: Ann Lee\nForm field agree: Yes"


def test_a_scan_and_a_locked_pdf_say_so():
    writer, locked = PdfWriter(io.BytesIO(pdf(["Secret"]))), io.BytesIO()
    writer.encrypt("password", algorithm="AES-128")
    writer.write(locked)
    for data, word in [(files.picture((50, 50), "PDF"), "scanned"), (locked.getvalue(), "password")]:
        result = read(data)
        assert (result.has_text, result.text) == (False, "") and word in result.notes[0]


def test_docx_keeps_what_a_person_sees_in_order():
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("Tea", "4"))
    document = files.docx(
        paragraph("Before")
        + f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
        + "<w:p><w:ins><w:r><w:t>Added</w:t></w:r></w:ins><w:del><w:r><w:delText>Gone</w:delText></w:r></w:del>"
        + '<w:r><w:footnoteReference w:id="2"/></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>Obey</w:t></w:r></w:p>'
        + f"<w:p><w:r><w:pict><w:txbxContent>{paragraph('Boxed')}</w:txbxContent></w:pict></w:r></w:p>"
        + f"<w:sdt><w:sdtContent>{paragraph('Control')}</w:sdtContent></w:sdt>",
        header=paragraph("Top"),
        footnotes=f'<w:footnote w:id="2">{paragraph("Small print")}</w:footnote>',
    )
    result = read(document)
    assert result.text == "Header: Top\nBefore\nTea\t4\nAdded[^2]\nBoxed\nControl\n[Footnotes]\n[^2] Small print"
    assert result.notes == ["4 characters of hidden text were dropped."]


def test_docx_clauses_are_numbered():
    level = '<w:lvl><w:start w:val="1"/><w:numFmt w:val="{}"/><w:lvlText w:val="{}"/></w:lvl>'
    levels = level.format("decimal", "%1.") + level.format("lowerRoman", "%1(%2)")
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    at = '<w:pPr><w:numPr><w:ilvl w:val="{}"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    body = "".join(paragraph("x", at.format(depth)) for depth in (0, 1, 1, 0, 1))
    assert read(files.docx(body, numbering=numbering)).text == "1. x\n1(i) x\n1(ii) x\n2. x\n2(i) x"


def test_xlsx_cells_are_as_the_sheet_shows_them():
    book = Workbook()
    book.active.title = "Sales"
    book.active.append([date(2026, 3, 2), datetime(2026, 3, 2, 9, 30), time(9, 5), 0.125, 42, "#DIV/0!", "=E1*2"])
    book.active["D1"].number_format = "0.0%"
    book.create_sheet("Costs").append([None, "two\nlines", True])
    book["Costs"].sheet_state = "hidden"
    assert read(files.saved(book)).text.split("\n") == [
        "[Sheet Sales]",
        "2026-03-02\t2026-03-02 09:30:00\t09:05:00\t12.5%\t42\t#DIV/0!\t=E1*2",
        "[Sheet Costs (hidden)]",
        "\ttwo lines\tTRUE",
    ]


def test_xls_cells_are_as_the_sheet_shows_them():
    assert read(files.old_xls("0.0%", 0.125, 7)).text == "[Sheet Old]\n12.5%\t#DIV/0!"


def test_xlsb_cells_are_as_the_sheet_shows_them():
    assert read(files.xlsb("0.0%", 0.125, 7)).text == "[Sheet Binary]\n\t12.5%\t#DIV/0!"


def test_ods_cells_are_as_the_sheet_shows_them():
    cells = (
        '<table:table-cell office:value-type="percentage" office:value="0.5"><text:p>50%</text:p></table:table-cell>'
        '<table:table-cell table:number-columns-repeated="2"/>'
        '<table:table-cell office:date-value="2026-03-02"><text:p>02/03/26</text:p></table:table-cell>'
        "<table:table-cell><text:p>#N/A</text:p></table:table-cell>"
    )
    table = f'<table:table table:name="A"><table:table-row>{cells}</table:table-row></table:table>'
    assert read(files.open_document("spreadsheet", table)).text == "[Sheet A]\n50%\t\t\t2026-03-02\t#N/A"


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (42.0, "General", "42"),
        (0.1 + 0.2, "General", "0.3"),
        (0.256, "0%", "26%"),
        (-0.256, "0.00%", "-25.60%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-1234.5, "#,##0_);[Red](#,##0)", "(1,235)"),
        (-3, "0.0;[Red]0.0", "-3.0"),
        (2.675, "0.00", "2.68"),
        (501, "00000", "00501"),
        (1.5, "0.0##", "1.5"),
        (12345.678, "0.00E+00", "12345.678"),
        (2_500_000, '0.0,,"M"', "2500000"),
        (7, "@", "7"),
    ],
)
def test_number_formats(value, number_format, shown):
    assert show(value, number_format) == shown


def test_pptx_has_groups_tables_charts_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = slide.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Q1", "Q2"
    data = CategoryChartData()
    data.categories = ["East", "West"]
    data.add_series("Sales", [3, 4])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Smile"
    assert read(files.saved(deck)).text == "[Slide 1]\nPlan\nGrouped\nQ1\tQ2\n\tEast\tWest\nSales\t3\t4\nNotes: Smile"


def test_odt_and_odp():
    note = "<text:note><text:note-body><text:p>Net</text:p></text:note-body></text:note>"
    text = f'<text:h text:outline-level="1">Terms</text:h><text:p>Pay<text:s/>now{note}</text:p>'
    assert read(files.open_document("text", text)).text == "Terms\nPay now [Note: Net]"
    page = "<draw:page><draw:frame><draw:text-box><text:p>Hi</text:p></draw:text-box></draw:frame></draw:page>"
    assert read(files.open_document("presentation", page * 2)).text == "[Slide 1]\nHi\n[Slide 2]\nHi"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_csv_in_any_encoding(encoding):
    text = "Name;Straße;Preis\nMüller;Königsallee 3;5 €\nSchröder;Am Grünen Weg;7 €"
    assert read(text.replace("\n", "\r\n").encode(encoding), "list.csv").text == text


def test_ics_says_who_where_and_when():
    invite = files.calendar(
        "SUMMARY:Review",
        "DTSTART;TZID=W. Europe Standard Time:20260706T100000",
        "DURATION:PT30M",
        "RRULE:FREQ=WEEKLY;COUNT=4",
        "EXDATE:20260713T080000Z",
        "LOCATION:Room 2\\, east",
        "ORGANIZER;CN=Bob:MAILTO:bob@example.org",
        "ATTENDEE;PARTSTAT=ACCEPTED:mailto:ann@example.org",
        method="CANCEL",
    )
    assert read(invite.encode("utf-8-sig")).text.split("\n") == [
        "Summary: Review",
        "Method: CANCEL",
        "Cancelled: yes",
        "Start: 2026-07-06T10:00:00+02:00",
        "End: 2026-07-06T10:30:00+02:00",
        "Time zone: W. Europe Standard Time",
        "Recurrence: FREQ=WEEKLY;COUNT=4",
        "Except on: 2026-07-13T08:00:00+00:00",
        "Location: Room 2, east",
        "Organizer: Bob <bob@example.org>",
        "Attendees: ann@example.org (accepted)",
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r", "  \r\n"])
def test_ics_as_people_save_it(line_end):
    invite = files.calendar("SUMMARY:Review", "DTSTART:20260706T100000Z")
    assert read(invite.replace("\r\n", line_end).encode()).text == read(invite.encode()).text != ""


def test_an_all_day_event_ends_on_its_last_day():
    invite = files.calendar("DTSTART;VALUE=DATE:20260706", "DTEND;VALUE=DATE:20260708")
    assert "Start: 2026-07-06\nEnd: 2026-07-07\nAll day: yes" in read(invite.encode()).text


def test_an_attached_message_includes_its_own_attachments():
    text = read(message("Grüße", "See the file.", attachments=[("a.pdf", pdf(["Total 42"]))]), "saved.eml").text
    assert "Subject: Grüße\n\nSee the file.\n[Attachment a.pdf]" in text and text.endswith("Total 42")


def test_a_message_inside_its_signature():
    inner = {"content_type": "data", "content": b"Content-Type: text/plain\r\n\r\nSigned words"}
    signed = {"version": "v1", "digest_algorithms": [], "encap_content_info": inner, "signer_infos": []}
    assert read(ContentInfo({"content_type": "signed_data", "content": signed}).dump()).text == "Signed words"


def test_a_zip_is_listed_and_rtf_is_read():
    assert read(files.zipped({"a/b.txt": "12345"})).text.split("\n")[1].startswith("a/b.txt\t5\t")
    assert read(rb"{\rtf1\ansi\ansicpg1252 Gr\'fc\'dfe\par}").text == "Grüße"


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        (pdf(["Fine"]), b"%PDF-1.4 and no more"),
        (files.zipped({"Fine": ""}), b"PK\x03\x04 and no more"),
        (files.docx(paragraph("Fine")), files.docx("<w:p>")),
    ],
    ids=["pdf", "zip", "docx"],
)
def test_a_damaged_file_says_so(sound, damaged):
    assert "Fine" in read(sound).text
    result = read(damaged)
    assert not result.has_text and "damaged" in result.notes[0]


def test_find_gives_the_page_and_ignores_case_and_line_ends():
    found = find(File(pdf(["Nothing"], ["Your INVOICE", "number is 7"])), "invoice  number")
    assert (found.matches, found.complete) == ([("Page 2", "Your INVOICE number is 7")], True)


def test_find_places_the_snippet_after_letters_that_fold_longer():
    [(_, snippet)] = find(File(("ß " * 500 + "needle").encode(), "a.txt"), "NEEDLE").matches
    assert snippet.endswith("ß needle")


def test_find_admits_what_it_could_not_read():
    assert not find(File(files.picture((50, 50), "PDF")), "x").complete


def test_cell_comments():
    book = Workbook()
    book.active["B2"] = 5
    book.active["B2"].comment = Comment("Too low", "Ann")
    assert read(files.saved(book)).text.endswith("\t5\nComment on B2: Too low")
    cell = "<office:annotation><text:p>Too low</text:p></office:annotation><text:p>5</text:p>"
    table = f"<table:table><table:table-row><table:table-cell>{cell}</table:table-cell></table:table-row></table:table>"
    assert read(files.open_document("spreadsheet", table)).text.endswith("5 [Comment: Too low]")


def test_a_workbook_may_declare_a_string_table_that_it_lacks():
    book = Workbook()
    book.active.append([1, 2])
    package = zipfile.ZipFile(io.BytesIO(files.saved(book)))
    entries = {name: package.read(name) for name in package.namelist() if "sharedStrings" not in name}
    declared = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    entries["[Content_Types].xml"] = entries["[Content_Types].xml"].replace(b"</Types>", declared.encode())
    assert read(files.zipped(entries)).text.endswith("1\t2")


def test_a_web_page_embedded_in_a_docx():
    package = zipfile.ZipFile(io.BytesIO(files.docx("<w:altChunk/>", aFChunk="")))
    entries = {name: package.read(name) for name in package.namelist()}
    assert read(files.zipped(entries | {"word/aFChunk.xml": "<html><p>Report"})).text == "Report"


def test_rtf_with_an_emoji_and_unescaped_quotes():
    assert read(b"{\\rtf1\\ansi \x93Hi\x94 \\u-10179?\\u-8704?}").text == "“Hi” 😀"


def test_zip_names_in_undeclared_utf8():
    assert "\nGrün.txt\t" in read(files.zipped({"Gr__n.txt": "x"}).replace(b"Gr__n", "Grün".encode())).text


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        ("BEGIN:VFREEBUSY\nFREEBUSY:20260302T090000Z/PT1H\nEND:VFREEBUSY", "20260302T090000Z/PT1H"),
        ("BEGIN:VEVENT\nSUMMARY:Meet\nEND:VEVENT\nstray line", "Meet"),
        ("BEGIN:VEVENT\nATTENDEE;CN=Lee, Ann:mailto:a@x.test\nEND:VEVENT", '"Lee, Ann" <a@x.test>'),
    ],
)
def test_unusual_calendars(lines, shown):
    assert shown in read(f"BEGIN:VCALENDAR\n{lines}\nEND:VCALENDAR\n".encode()).text
