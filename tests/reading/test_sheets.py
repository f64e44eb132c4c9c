"""Spreadsheets: what their cells show, and going to a row or a word in a long one."""

import io
import random
import re
import struct
from datetime import date, timedelta

import pytest
import xlsxwriter

from gateway.content.documents import markup
from gateway.content.documents.finding import find
from gateway.content.documents.output import File, fold
from tests.reading import binary_files, files
from tests.reading.files import read

ROWS = 2000


def workbook(fill, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        fill(book, book.add_worksheet("Data"))
    return file.getvalue()


def ledger(book, sheet):
    formats = [book.add_format({"num_format": code}) for code in ("#,##0.00", "dd.mm.yy", "0.0%", '0 "kg"')]
    sheet.write_row(0, 0, ["Invoice", "Customer", "Account", "Amount", "Due", "Share", "Weight"])
    for row in range(1, ROWS):
        sheet.write_row(row, 0, [f"INV-{row + 1:05}", f"Groß & Söhne\xad{row} GmbH", row * 7919])
        for column, value in enumerate([row * 1234.565, date(2020, 1, 1) + timedelta(row), row / 7, row * 3], 3):
            sheet.write(row, column, value, formats[column - 3])
    sheet.write_blank(ROWS + 3000, 0, None, formats[0])
    book.add_worksheet("Notes").write("B4", "Checked")


def rewritten(data, change):
    parts = files.unzipped(data)
    return files.zipped(parts | {"xl/worksheets/sheet1.xml": change(parts["xl/worksheets/sheet1.xml"])})


def prefixed(xml):
    return re.sub(rb"<(/?)(\w)", rb"<\1x:\2", xml).replace(b"xmlns=", b"xmlns:x=")


@pytest.fixture(scope="module")
def ledgers():
    shared = workbook(ledger)
    rows = [line.replace("&", "&amp;").split("\t") for line in read(shared).text.split("\n")[1 : ROWS + 1]]
    return {
        "shared strings": shared,
        "inline strings": workbook(ledger, constant_memory=True),
        "prefixed": rewritten(shared, prefixed),
        "unnumbered": rewritten(shared, lambda xml: re.sub(rb' r="\w+"', b"", xml)),
        "ods": files.ods(rows),
        "comments": rewritten(shared, lambda xml: xml.replace(b"</row>", b"</row><!-- </row> -->")),
        "utf-16": rewritten(shared, lambda xml: xml.decode().replace("UTF-8", "UTF-16").encode("utf-16")),
    }


SKIMMED = ["shared strings", "inline strings", "prefixed", "unnumbered", "ods"]
ALL = [*SKIMMED, "comments", "utf-16"]


@pytest.mark.parametrize("form", ALL)
def test_a_far_row_comes_with_the_header_and_the_extent(ledgers, form):
    result = read(ledgers[form], rows=range(1500, 1502))
    assert [line.split("\t")[:2] for line in result.text.split("\n")[1:]] == [
        ["1", "Invoice"],
        ["1500", "INV-01500"],
        ["1501", "INV-01501"],
    ]
    assert result.extent.sheets == ((("Data", ROWS),) if form == "ods" else (("Data", ROWS), ("Notes", 4)))


@pytest.mark.parametrize("form", ALL)
def test_a_search_finds_whatever_is_shown(ledgers, form):
    lines = read(ledgers[form]).text.split("\n")[1 : ROWS + 1]
    everything, choose = " ".join(fold(" ".join(lines)).split()), random.Random(form)
    for column in range(7 if form in SKIMMED else 1):
        row = choose.randrange(300, ROWS - 300)
        cell = lines[row].split("\t")[column]
        found = find(File(ledgers[form]), cell.upper(), most=1000)
        assert found.count == everything.count(fold(cell)), cell
        assert f"Sheet Data, row {row + 1}" in [match.where for match in found.matches]


def test_a_phrase_across_two_rows_is_found_wherever_the_sheet_is_cut(monkeypatch):
    monkeypatch.setattr("gateway.content.documents.package._PIECE", 100)
    data = files.xlsx([[f"w{row}."] for row in range(40)])
    assert [find(File(data), f"w{row}. w{row + 1}. w{row + 2}.").count for row in range(38)] == [1] * 38


@pytest.mark.parametrize("form", SKIMMED)
def test_most_rows_are_not_parsed_on_the_way_to_a_row_or_a_word(ledgers, form, monkeypatch):
    parsed = []
    monkeypatch.setattr("gateway.content.documents.package._PIECE", 4096)
    for reader in ("xlsx", "opendocument"):
        monkeypatch.setattr(
            f"gateway.content.documents.{reader}.release",
            lambda element: (parsed.append(markup.name_of(element)), markup.release(element)),
        )
    for job in (
        lambda data: read(data, rows=range(1500, 1502)),
        lambda data: find(File(data), "zebra"),
        lambda data: find(File(data), "2031-02-03"),
        lambda data: find(File(data), "gmbh 11870581"),
    ):
        parsed.clear()
        job(ledgers[form])
        assert 0 < sum(name.endswith("row") for name in parsed) < ROWS / 5


def test_marks_text_boxes_and_tick_boxes():
    def fill(book, sheet):
        sheet.write("A1", 900, book.add_format({"font_strikeout": True}))
        sheet.write_rich_string("B1", "5 m", book.add_format({"font_script": 1}), "2")
        sheet.insert_textbox("D2", "Net of tax")
        sheet.write_comment("A1", "Old price")

    parts = files.unzipped(workbook(fill))
    box = '<shape><textbox><div>Paid<br></div></textbox><ClientData ObjectType="Checkbox">{}</ClientData></shape>'
    ticked = box.format("<Anchor>1, 0, 4, 0</Anchor><Checked>1</Checked>")
    parts["xl/drawings/vmlDrawing1.vml"] = f"<xml>{ticked}{box.format('')}</xml>"
    assert read(files.zipped(parts)).text.split("\n")[1:] == [
        "~~900~~\t5 m²",
        "Text box: Net of tax",
        "Tick box in row 5: ☒ Paid",
        "Tick box: ☐ Paid",
        "Comment on A1: Old price",
    ]
    assert find(File(files.zipped(parts)), "net of tax").count == 1


@pytest.mark.parametrize(
    "styles",
    [b"", b"<styleSheet/>", b'<styleSheet><fills><fill/></fills><cellXfs><xf numFmtId="x" odd="1"/></cellXfs>'],
)
def test_odd_styles_do_not_stop_a_workbook(styles):
    parts = files.unzipped(workbook(lambda book, sheet: sheet.write_row(0, 0, ["Tea", 4])))
    result = read(files.zipped({name.upper(): data for name, data in (parts | {"xl/styles.xml": styles}).items()}))
    assert (result.text, result.notes) == ("[Sheet Data]\nTea\t4", [])


def test_an_xls_with_an_embedded_document_and_a_text_box():
    def shape(kind, text):
        owner = struct.pack("<4H", 0x15, 18, kind, 7) + b"odd"
        return [(0x5D, owner), (0x1B6, struct.pack("<10xHH4x", len(text), 8)), (0x3C, b"\0" + text), (0x3C, bytes(8))]

    box = [
        *shape(6, b"Net"),
        *shape(0x19, b"Low"),
        (0x1C, struct.pack("<4H", 0, 1, 0, 7)),
        (0x7D, b"odd"),
        (0x1B8, b"odd"),
    ]
    data = binary_files.compound({"WORKBOOK": files.old_xls("0%", 0.5, 7, box), "MBD01": {"WordDocument": b"x"}})
    result = read(data)
    assert (result.text, result.extent.sheets) == (
        "[Sheet Old]\n50%\t#DIV/0!\nText box: Net\nComment on B1: Low",
        (("Old", 1),),
    )


@pytest.mark.parametrize("make", [files.old_xls, files.xlsb])
def test_a_search_of_a_binary_sheet_finds_formats_and_errors(make):
    data = make('#,##0 "kg"', 1234.5, 7)
    assert [find(File(data), word).count for word in ("1,235 KG", "div/0", "zebra", "1234")] == [1, 1, 0, 0]


def test_rows_of_an_xlsb_are_numbered_as_in_the_sheet():
    result = read(files.xlsb("0%", 0.5, 7), rows=range(3, 4))
    assert (result.text, result.extent.sheets) == ("[Sheet Binary]\n3\t\t50%\t#DIV/0!", (("Binary", 3),))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_xls_that_is_xml(encoding):
    xml = """<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="ss">
      <Styles><Style ss:ID="p"><NumberFormat ss:Format="Percent"/></Style></Styles>
      <Worksheet ss:Name="A"><Table><Row ss:Index="7">
        <Cell ss:MergeAcross="1"><Data ss:Type="String">Tür <S>alt</S></Data></Cell>
        <Cell ss:StyleID="p"><Data ss:Type="Number">0.5</Data></Cell>
        <Cell ss:Index="5"><Data ss:Type="DateTime">2026-03-02T00:00:00.000</Data></Cell>
      </Row></Table></Worksheet></Workbook>"""
    result = read(xml.encode(encoding), "a.xls", rows=range(7, 8))
    assert result.text == "[Sheet A]\n7\tTür ~~alt~~\t\t50.00%\t\t2026-03-02"


def test_an_xls_that_is_a_web_page():
    assert read(b"\r\n<style>td {}</style><p>Orders</p>", "a.xls").text == "Orders"
    pages = [f"Content-Type: text/html\r\n\r\n<p>{name}" for name in ("First", "Second")]
    assert read(f"MIME-Version: 1.0\r\n{files.multipart('related', *pages)}".encode(), "a.xls").text == "First\nSecond"


def test_repeated_rows_of_an_ods_count():
    row = '<table:table-row table:number-rows-repeated="{}"><table:table-cell>{}</table:table-cell></table:table-row>'
    rows = [(1, "<text:p>Head</text:p>"), (98, ""), (5000, "<text:p>Same</text:p>"), (1_000_000, "")]
    table = f'<table:table table:name="A">{"".join(row.format(*each) for each in rows)}</table:table>'
    result = read(files.open_document("spreadsheet", table), rows=range(5099, 6000))
    assert (result.text, result.extent.sheets) == ("[Sheet A]\n1\tHead\n5099\tSame", (("A", 5099),))


def test_marks_text_boxes_and_tick_boxes_of_an_ods():
    style = '<style:style style:family="table-cell" style:name="S"><style:text-properties {}/></style:style>'
    table = """<table:table table:name="A">
      <office:forms><form:form><form:checkbox form:id="c" form:label="Paid"/></form:form></office:forms>
      <table:shapes><draw:frame><draw:text-box><text:p>Net</text:p></draw:text-box></draw:frame></table:shapes>
      <table:table-row><table:table-cell table:style-name="S"><text:p>900</text:p></table:table-cell>
      <table:table-cell><draw:control draw:control="c"/></table:table-cell></table:table-row></table:table>"""
    data = files.open_document("spreadsheet", table, style.format('style:text-line-through-style="solid"'))
    assert read(data).text == "[Sheet A]\nText box: Net\n~~900~~\t☐ Paid"
