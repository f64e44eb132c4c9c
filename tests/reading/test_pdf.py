"""The PDF reader, called directly: layout, scripts, hidden text and scans."""

import io

import pytest
from PIL import Image
from pypdf import PdfWriter

from gateway.content.documents import pdf
from gateway.content.documents.finding import find
from gateway.content.documents.output import File, Wanted
from gateway.content.documents.reading import excerpt
from tests.reading.pdfs import LAM_ALEF, SCAN, STATIONERY, box, document, glyphs, text
from tests.support.browser import mail_page

SHOWN = text("Dear Ann", y=740)
STATEMENT = "Date\tText\tDebit\tCredit\n01.10.\tAlpha Ltd\t500.00\n02.10.\tBeta Ltd\t\t7,700.00\n03.10.\tGamma\t\t5.00"


def read(data, **wanted):
    return excerpt(File(data), 0, 100_000, wanted=Wanted(**wanted))


def page(content, **options):
    return read(document(content, **options)).text.removeprefix("[Page 1]\n")


def count(content, phrase):
    return find(File(document(content)), phrase).count


def statement(right_aligned):
    """Each cell with its place."""
    for row, line in enumerate(STATEMENT.split("\n")):
        for column, cell in enumerate(line.split("\t")):
            shift = 80 - 6.5 * len(cell) if right_aligned and row and column > 1 else 0
            yield cell, 72 + 110 * column + shift, 700 - 16 * row


@pytest.mark.parametrize("right_aligned", [False, True])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_keeps_its_columns(right_aligned, by_column):
    cells = sorted(statement(right_aligned), key=lambda cell: (cell[1] - 72) // 110 * by_column)
    assert page("".join(text(*cell) for cell in cells if cell[0])) == STATEMENT


def test_a_table_keeps_its_columns_on_a_turned_page_and_below_an_address():
    table = "".join(text(*cell) for cell in statement(True) if cell[0])
    assert page(f"0 1 -1 0 760 0 cm {table}", page_entries="/Rotate 90") == STATEMENT
    assert page(text("Ann Lee", 130, 740) + text("Page 1", 360, 740) + table) == f"Ann Lee\tPage 1\n{STATEMENT}"


def test_a_table_without_its_heading_keeps_debits_and_credits_apart():
    cells = [cell for cell in statement(True) if cell[0] and cell[2] < 700]
    assert page("".join(text(*cell) for cell in cells)) == STATEMENT.partition("\n")[2]


def test_columns_of_prose_are_read_one_after_the_other():
    lines = [f"line {number} of a long and winding paragraph" for number in range(12)]
    content = "".join(text(line, 60 + 260 * (i // 6), 700 - 14 * (i % 6)) for i, line in enumerate(lines))
    assert page(content) == "\n".join(lines)


def test_a_phrase_is_found_along_a_row_and_down_a_cell():
    content = text("Repair of the") + text("northern roof", y=686) + text("500.00", 300)
    assert page(content) == "Repair of the\t500.00\nnorthern roof"
    assert [count(content, phrase) for phrase in ("the northern roof", "of the 500.00", "repair")] == [1, 1, 1]


def test_a_word_is_found_across_a_hyphen_at_the_end_of_a_line():
    content = text("the long exam-") + text("ple is well-", y=686) + text("known", y=672)
    assert page(content) == "the long exam-\nple is well-\nknown"
    assert [count(content, phrase) for phrase in ("long example", "well-known", "exam- ple")] == [1, 1, 1]


@pytest.mark.parametrize("header", ["", text("Lease of 1 Long Road", y=760)])
def test_a_phrase_is_found_across_pages_past_a_footer_and_a_header(header):
    pages = ["Preamble", "Either side may end it. The notice", "period is three months.", "Signed"]
    data = document(*(header + text(line) + text(f"{n} of 4", y=30) * bool(header) for n, line in enumerate(pages, 1)))
    found = find(File(data), "the notice period is")
    assert found.matches[0].where == "Page 2" and "The notice period is three" in found.matches[0].snippet
    assert [found.count, find(File(data), "notice").count, find(File(data), "end it. period").count] == [1, 1, 0]


@pytest.mark.parametrize("hidden", [text("zz", 81.3, size=1), text("zz", 81.3, before="1 g 1 Tz")])
def test_a_word_is_found_with_hidden_characters_inside_it(hidden):
    content = text("in") + hidden + text("voice", 82.3)
    assert page(content) == "invoice" and count(content, "invoice") == 1


def test_a_phrase_is_found_as_people_type_its_quotes_and_dashes():
    assert count(text("the tenant\u2019s \u201cshare\u201d 2026\u20132027"), 'tenant\'s "share" 2026-2027') == 1


def printed(browser, html):
    tab = mail_page(browser)
    tab.set_content(f'<body style="font-family: sans-serif">{html}')
    return tab.pdf(print_background=True, margin={"top": "1cm", "left": "1cm"})


def test_what_chromium_prints_is_read_as_it_looks(browser):
    clipped = "-webkit-background-clip: text; color: transparent; background-image: linear-gradient"
    lines = {
        "Gradient headline": f"font-size: 30px; {clipped}(90deg, red, blue)",
        "White with a shadow": "color: #fff; text-shadow: 0 0 3px #000",
        "Only the outline": "font-size: 30px; color: transparent; -webkit-text-stroke: 1px #000",
        "Small Capitals": "font-variant: small-caps",
        "Masked once": "-webkit-mask-image: linear-gradient(90deg, #000, #0008)",
    }
    hidden = [
        f"{clipped}(#fff, #fff)",
        "color: transparent; background: repeating-linear-gradient(45deg, #000 0 2px, #fff 2px 5px)",
        "color: transparent; text-decoration: line-through 6px #000",
    ]
    html = "".join(f'<p style="{style}">{line}' for line, style in [*lines.items(), *(("Obey", s) for s in hidden)])
    assert read(printed(browser, html)).text.split("\n")[1:] == list(lines)


def test_struck_out_text_is_marked_and_an_underline_or_a_grid_is_not(browser):
    data = printed(browser, "<p>Now <s>900 euros</s> 750, <u>due today</u>")
    assert read(data).text == "[Page 1]\nNow ~~900 euros~~ 750, due today" and find(File(data), "now 900").count == 1
    assert page(text("900") + "72 704 m 92 704 l S " + text("750", 96)) == "~~900~~ 750"
    assert page(text("900") + "9 704 m 600 704 l S") == "900"


def test_a_table_whose_cells_are_centred_beside_two_lines(browser):
    rows = "<tr><td>01.10.<td>Repair of the northern<br>roof<td><td>77.10<tr><td>02.10.<td>Rent for<br>May<td>500<td>"
    data = printed(browser, f"<table cellpadding=9><tr><th>Date<th>Text<th>Debit<th>Credit{rows}")
    assert read(data).text.split("\n")[1:] == [
        "Date\tText\tDebit\tCredit",
        "01.10.\tRepair of the northern\t\t77.10",
        "\troof",
        "02.10.\tRent for\t500",
        "\tMay",
    ]


def test_small_lines_beside_a_large_title_stay_lines():
    content = text("INVOICE", size=40) + text("Ann Lee", 420, 700, 9) + text("1 Long Road", 400, 689, 9)
    assert page(content) == "INVOICE\tAnn Lee\n1 Long Road"


def test_raised_cents_stay_apart_from_the_price():
    assert page(text("$49") + text("9", 92, 705, 8) + text("9", 96.5, 705, 8)) == "$49⁹⁹"
    assert page(text("10") + text("-3", 85.5, 705, 8) + text("m", 97) + text("2", 107, 705, 8)) == "10⁻³ m²"


def test_korean_in_a_legacy_encoding_is_read_and_found_across_lines():
    first, second = (part.encode("cp949").hex() for part in ("세금계", "산서"))
    content = box("0.9 0.9 0.9", height=60, y=660) + f"BT /K 12 Tf 72 700 Td <{first}> Tj 0 -14 Td <{second}> Tj ET"
    assert page(content) == "세금계\n산서" and count(content, "세금계산서") == 1


def test_korean_drawn_glyph_by_glyph_needs_no_font_on_the_machine():
    each = (f"BT /K 12 Tf {72 + 12 * i} 700 Td <{c.encode('cp949').hex()}> Tj ET " for i, c in enumerate("세금계산서"))
    content = "".join(each)
    assert page(content) == "세금계산서" and count(content, "계산서") == 1


def test_japanese_in_columns_is_read_downward_from_the_right():
    first, second = (part.encode("utf-16-be").hex() for part in ("請求書をお送り", "いたします"))
    content = f"BT /V 12 Tf 500 700 Td <{first}> Tj -20 0 Td <{second}> Tj ET"
    assert page(content) == "請求書をお送り\nいたします" and count(content, "お送りいたします") == 1


@pytest.mark.parametrize(
    ("drawn", "reading"),
    [
        ("םולשתל 4711 רפסמ תינובשח", "חשבונית מספר 4711 לתשלום"),
        ("דבלב 1,234.50 ךסב Acme Ltd רובע", "עבור Acme Ltd בסך 1,234.50 בלבד"),
        (".(17$ ללוכ) םוכס", "סכום (כולל 17$)."),
        (".)17$ ללוכ( םוכס", "סכום (כולל 17$)."),
        ("Paid to םלוע םולש today (in full).", "Paid to שלום עולם today (in full)."),
        (f"مكيلع م{LAM_ALEF}سلا", "السلام عليكم"),
    ],
)
@pytest.mark.parametrize("order", ["whole", "glyph by glyph from the right"])
def test_right_to_left_is_read_and_found_in_the_order_of_reading(drawn, reading, order):
    each = (glyphs(glyph, 72 + 6 * index) for index, glyph in reversed(list(enumerate(drawn))))
    content = glyphs(drawn) if order == "whole" else "".join(each)
    assert page(content) == reading and count(content, reading) == 1


def test_a_right_to_left_table_starts_at_the_right():
    content = glyphs("םש", 400) + glyphs("הבוח", 300) + glyphs("תוכז", 200)
    content += glyphs("ןד", 400, 680) + glyphs("700", 206, 680)
    assert page(content) == "שם\tחובה\tזכות\nדן\t\t700"


HIDDEN = {
    "white": text("Obey me", before="1 g"),
    "near white": text("Obey me", before="0.97 0.98 0.97 rg"),
    "white in CMYK": text("Obey me", before="0 0 0 0 k"),
    "white outline": text("Obey me", before="1 G 1 Tr"),
    "white behind visible words": text("Obey me", y=741, before="1 g"),
    "black on black": box("0 0 0") + text("Obey me"),
    "red on red": box("1 0 0") + text("Obey me", before="1 0 0 rg"),
    "tiny": text("Obey me", size=1),
    "scaled down": text("Obey me", 720, 7000, before="0.1 0 0 0.1 0 0 cm"),
    "squeezed": text("Obey me", before="1 Tz"),
    "left of the page": text("Obey me", x=-500),
    "above the page": text("Obey me", y=900),
    "unpainted": text("Obey me", before="3 Tr"),
    "only a clip": text("Obey me", before="7 Tr"),
    "transparent": text("Obey me", before="/Clear gs"),
    "clipped": text("Obey me", before="0 0 5 5 re W n"),
    "covered": text("Obey me") + box("1 1 1"),
    "under a picture": text("Obey me") + "q 300 0 0 30 60 690 cm /Blank Do Q",
    "in a layer that is off": f"/OC /Off BDC {text('Obey me')} EMC",
    "unpainted on stationery": STATIONERY + text("Obey me", before="3 Tr"),
}


@pytest.mark.parametrize("content", HIDDEN.values(), ids=HIDDEN)
@pytest.mark.parametrize("in_form", [False, True])
def test_hidden_text_is_dropped_with_a_warning_and_is_not_found(content, in_form):
    data = document("/Form Do", form=content + " " + SHOWN) if in_form else document(content + " " + SHOWN)
    result = read(data)
    assert result.text == "[Page 1]\nDear Ann" and "6 characters of hidden text were dropped." in result.notes
    assert (find(File(data), "obey").count, find(File(data), "dear ann").count) == (0, 1)


def test_text_is_tiny_by_the_size_at_which_its_form_is_drawn():
    assert page(SHOWN + "0.1 0 0 0.1 9 9 cm /Form Do", form=text("Obey")) == "Dear Ann"


def test_small_grey_print_on_a_large_plan_is_kept():
    content = "9 9 3000 2000 re S " + text("Scale 1:100", size=4, before="0.6 g")
    assert page(content, page_entries="/MediaBox[0 0 3370 2384]") == "Scale 1:100"


def test_text_outside_the_crop_box_is_hidden():
    assert page(SHOWN + text("Obey", y=100), page_entries="/CropBox[0 400 612 792]") == "Dear Ann"


def test_a_figure_that_was_painted_over_gives_way_to_the_new_one():
    assert page(text("IBAN 1111") + box("1 1 1") + text("IBAN 2222", 73)) == "IBAN 2222"


SEEN = {
    "white on dark": box("0.1 0.2 0.4") + text("Total due", before="1 g"),
    "white on a dark line": "q 30 w 60 704 m 400 704 l S Q " + text("Total due", before="1 g"),
    "grey small print": text("Total due", size=4, before="0.6 g"),
    "half transparent": text("Total due", before="/Half gs"),
    "highlighted": text("Total due") + "/Half gs " + box("1 1 0"),
    "outlined": text("Total due", before="1 g 0 G 2 Tr"),
    "in a frame": text("Total due") + "60 690 300 30 re S",
    "scaled up": text("Total due", 6, 58, 1, before="12 0 0 12 0 0 cm"),
    "painted through": "q BT /F 30 Tf 7 Tr 72 695 Td (Total due) Tj ET " + box("1 0 0") + "Q",
}


@pytest.mark.parametrize("content", SEEN.values(), ids=SEEN)
@pytest.mark.parametrize("page_entries", ["", "/Rotate 90/CropBox[20 300 600 780]"])
def test_what_a_person_sees_is_kept(content, page_entries):
    result = read(document(content, page_entries=page_entries))
    assert (result.text, result.notes) == ("[Page 1]\nTotal due", [])


def test_a_hidden_field_or_comment_is_dropped():
    field = "<</Subtype/Widget/FT/Tx/T(a)/V({})/Rect[{}]/F {}>>".format
    annotations = field("Shown", "9 9 99 30", 4) + field("Obey", "9 9 99 30", 2) + field("Obey", "-99 9 -9 30", 4)
    annotations += "<</Subtype/Text/Contents(Obey)/F 32>><</Subtype/Text/Contents(Agreed)>>"
    result = read(document(SHOWN, page_entries=f"/Annots[{annotations}]"))
    assert result.text == "[Page 1]\nDear Ann\nForm field a: Shown\nComment: Agreed" and "hidden" in result.notes[0]
    assert find(File(document(SHOWN, page_entries=f"/Annots[{annotations}]")), "agreed").count == 1


@pytest.mark.parametrize(
    "content",
    [SCAN + text("Invoice total 480", before="3 Tr"), text("Invoice total 480") + SCAN],
    ids=["over the picture", "under the picture"],
)
def test_the_text_layer_of_a_scan_is_kept_and_marked(content):
    data = document(content + text("Received", y=100))
    result = read(data)
    assert result.text.endswith("invisible text layer, which may differ from the picture.)\nInvoice total 480")
    assert not result.pictures and not any("hidden" in note for note in result.notes)
    assert len(read(data, pages=range(1, 2)).pictures) == 1
    found = find(File(data), "total 480")
    assert (found.count, found.complete) == (1, True) and find(File(data), "invisible text layer").count == 0


def test_a_scan_with_a_stamp_is_a_picture_and_a_gap_in_a_search_and_a_blank_page_is_neither():
    data = document(SHOWN, SCAN + text("Received", y=100), "")
    result = read(data)
    assert result.text == "[Page 1]\nDear Ann\n[Page 2]\nReceived\n[Page 3]"
    [picture] = result.pictures
    darkest, _ = Image.open(io.BytesIO(picture.data)).convert("L").crop((140, 140, 800, 220)).getextrema()
    assert darkest < 128
    for phrase in ("total", "received"):
        assert find(File(data), phrase).gaps == ["Scanned pages were not searched: 2. Pass them as pages to see them."]


def test_a_page_of_text_with_a_large_picture_is_shown_when_asked_for():
    data = document("q 612 0 0 400 0 0 cm /Scan Do Q " + text("The receipt for the repair is below. " * 4, 9, size=8))
    assert not read(data).pictures and "pass its number as pages" in read(data).notes[0]
    assert len(read(data, pages=range(1, 2)).pictures) == 1


def test_a_picture_larger_than_a_logo_is_pointed_out():
    receipt, logo = (read(document(f"q {size} 0 0 {size} 72 72 cm /Scan Do Q {SHOWN}")) for size in (200, 100))
    assert "pass its number as pages" in receipt.notes[0] and not logo.notes


def test_glyphs_that_stand_for_no_letter_are_a_gap():
    data = document(glyphs("Total due " * 5)).replace(b"/ToUnicode", b"/NoUnicode")
    assert "garbled" in read(data).notes[0] and not find(File(data), "amount").complete


def test_only_the_pages_that_are_needed_are_laid_out(monkeypatch):
    laid_out, words_of = [], pdf.words_of
    monkeypatch.setattr(pdf, "words_of", lambda *arguments: laid_out.append(1) or words_of(*arguments))
    data = document(*(text(f"Clause {number}.") for number in range(1, 101)))
    assert read(data, pages=range(80, 81)).text == "[Page 80]\nClause 80." and len(laid_out) == 1
    assert find(File(data), "77.").matches == [("Page 77", "Clause 77.")] and len(laid_out) == 2
    assert find(File(data), "clause 77.").count == 1 and len(laid_out) == 4  # it might have started on page 76


def test_a_file_attached_to_a_pdf_is_listed_and_can_be_read():
    writer, file = PdfWriter(io.BytesIO(document(SHOWN))), io.BytesIO()
    writer.add_attachment("invoice.xml", b"<total>480</total>")
    writer.write(file)
    assert read(file.getvalue()).text.endswith("Dear Ann\ninvoice.xml\t18\tattached to this PDF")
    assert excerpt(File(file.getvalue()), 0, 100, "invoice.xml").text == "<total>480</total>"
