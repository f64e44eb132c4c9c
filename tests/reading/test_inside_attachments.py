"""`read_attachment` inside a file: find, pages, sheets, rows, members, scans and HEIC."""

import base64
import io
import struct
import zipfile
from pathlib import Path

import docx
import pptx
import pytest
from openpyxl import Workbook
from PIL import Image

from gateway.cli.demo.sample_files import pdf
from gateway.content.documents.finding import find
from gateway.content.documents.output import File
from tests.reading import files, pdfs
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

HEIC = Path(__file__).with_name("turned.heic").read_bytes()
"""128 by 64, red on the left and blue on the right, and to be turned clockwise."""


@pytest.fixture
def attach(client, user):
    """Attaches a file to a new message, and gives a function that reads it."""

    def attach(name, data):
        uid = user.append(message(attachments=[(name, data)]))
        return lambda **arguments: client.call("read_attachment", uid=uid, index=0, **arguments)

    return attach


def places(result):
    return [match["where"] for match in result.data.get("matches", [])]


def workbook():
    book = Workbook()
    book.active.title = "Summary"
    book.active.append(["Total", 7])
    orders = book.create_sheet("Orders 2026")
    for row in [["All orders"], [], ["Order", "Customer", "Amount"]]:
        orders.append(row)
    for row in range(4, 501):
        orders.append([f"A-{row}", "Acme" if row == 300 else "Other", row])
    return files.saved(book)


def nested_zip(depth):
    data = files.zipped({"core.txt": "The core"})
    for _ in range(depth):
        data = files.zipped({"in.zip": data})
    return data


def with_field(archive, offset, form, value):
    """The archive with a field of its first entry changed in the central directory."""
    changed = bytearray(archive)
    struct.pack_into(form, changed, changed.index(b"PK\1\2") + offset, value)
    return bytes(changed)


def test_pages_of_a_pdf(attach):
    read = attach("long.pdf", pdf(*([f"Clause {page}"] for page in range(1, 101))))
    assert read(max_chars=20).data["page_count"] == 100 and "page_count" not in read(offset=20).data
    for pages in ("80", 80, " 80 - 80 "):
        assert read(pages=pages).texts == ["[Page 80]\nClause 80"]
    for pages in ("99-100", "99\u2013500", "99-"):
        assert read(pages=pages).texts == ["[Page 99]\nClause 99\n[Page 100]\nClause 100"]
    assert "1 to 100" in read(pages="101").text
    wrong = [{"pages": pages} for pages in ("101", "0", "5-3", "two")]
    wrong += [{"rows": "3"}, {"sheet": "A"}, {"member": "a"}, {"pages": "1", "format": "base64"}]
    assert [read(**arguments).code for arguments in wrong] == ["INVALID_ARGUMENT"] * len(wrong)


def test_pages_of_a_deck(attach):
    deck = pptx.Presentation()
    for title in ("One", "Two", "Three"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    result = attach("deck.pptx", files.saved(deck))(pages="2")
    assert (result.texts, result.data["page_count"]) == (["[Slide 2]\nTwo"], 3)


def test_sheets_and_rows(attach):
    read = attach("orders.xlsx", workbook())
    assert read(max_chars=10).data["sheets"] == [{"name": "Summary", "rows": 1}, {"name": "Orders 2026", "rows": 500}]
    assert read(sheet="summary").texts == ["[Sheet Summary]\nTotal\t7"]
    rows = "[Sheet Orders 2026]\n3\tOrder\tCustomer\tAmount\n300\tA-300\tAcme\t300\n301\tA-301\tOther\t301"
    assert read(rows="300-301").texts == read(sheet="Orders 2026", rows="300-301").texts == [rows]
    assert read(sheet="Orders 2026", rows="3-4").texts[0].count("Customer") == 1
    assert read(find="acme").data["matches"] == [{"where": "Sheet Orders 2026, row 300", "snippet": "A-300 Acme 300"}]
    assert read(find="acme", sheet="Summary").data["match_count"] == 0
    unknown, past = read(sheet="Costs"), read(rows="900")
    assert unknown.code == past.code == "INVALID_ARGUMENT"
    assert "Summary\nOrders 2026" in unknown.text and "last row is 500" in past.text


@pytest.mark.parametrize(("separator", "start", "line_end"), [(",", "", "\n"), (";", "\ufeffsep=;\r\n", "\r\n")])
def test_a_csv_file_counts_as_a_sheet(attach, separator, start, line_end):
    rows = ["name,note", f'Ann,"two{line_end}lines"', "", "Bob,late", "Cy,paid"]
    read = attach("LIST.CSV", (start + line_end.join(rows).replace(",", separator)).encode())
    assert read().data["sheets"] == [{"name": "LIST.CSV", "rows": 5}]
    assert read(rows="4").texts == [f"1\tname{separator}note\n4\tBob{separator}late"]
    assert places(read(find="paid")) == ["row 5"]


@pytest.mark.parametrize("cell", ["a, b, c, d, e, f", "a\tb"])
def test_separators_within_a_cell_do_not_make_its_row_the_header(attach, cell):
    read = attach("orders.csv", f'Order,Note\nA-1,"{cell}"\nA-2,Late')
    assert read(rows="3").texts == ["1\tOrder,Note\n3\tA-2,Late"]


def test_a_number_is_found_however_its_thousands_are_parted(attach):
    book = Workbook()
    for row in range(1, 3001):
        book.active.cell(row, 1, row * 1000.5).number_format = "#,##0.00"
    assert places(attach("sums.xlsx", files.saved(book))(find="2001000.00")) == ["Sheet Sheet, row 2000"]
    assert places(attach("sums.pdf", pdf(["112,006 12,0060"], ["Total 12.006,00"]))(find="12006")) == ["Page 2"]


def test_find_names_the_members_that_it_could_not_search(attach):
    read = attach("all.zip", files.zipped({"scan.pdf": pdfs.document("", pdfs.SCAN), "a.bin": bytes(99), "a.txt": "A"}))
    assert read(find="total").data["not_searched"] == ["scan.pdf, Page 2", "a.bin"]
    assert read(member="scan.pdf", pages="1").data["note"] == "That part of the file holds no text."


def test_find_counts_every_match_and_lists_them_in_turn(attach, client):
    read = attach("long.pdf", pdf(*(["The late FEE is a late", "fee."] for _ in range(30))))
    first = read(find="late fee")
    assert first.texts == [] and first.data["match_count"] == 60
    assert client.call("search", attachment_text="late fee").data["messages"][0]["match_count"] == 60
    seen, offset = [], 0
    while offset is not None:
        result = read(find="late fee", offset=offset)
        seen, offset = seen + places(result), result.data.get("next_offset")
    assert seen == [f"Page {page}" for page in range(1, 31) for _ in range(2)]
    assert read(find="late fee", pages="3-4").data["match_count"] == 4
    assert len(places(read(find="late fee", max_chars=150))) == 2


def test_find_falls_back_on_the_words_unless_they_are_quoted(attach):
    read = attach("a.pdf", pdf(["The roof is fine"], ["A leak in the roof"]))
    result = read(find="roof leak")
    assert places(result) == ["Page 2"] and "phrase is not in it" in result.data["note"]
    assert read(find='"roof leak"').data["match_count"] == 0 and places(read(find='"the roof"')) == ["Page 1", "Page 2"]


def test_a_long_text_is_counted_exactly_across_the_stretches_in_which_it_is_searched():
    assert find(File(("fee. Größe late\n" * 60_001).encode(), "a.txt"), "late fee").count == 60_000


def test_scans_come_as_pictures_a_few_a_call(attach):
    read = attach("scan.pdf", pdfs.document(*[pdfs.SCAN] * 4, pdfs.text("Typed"), pdfs.SCAN))
    first = read()
    second = read(offset=first.data["next_offset"])
    assert [len(result.images) for result in (first, second)] == [3, 2] and "next_offset" not in second.data
    assert "1, 2, 3" in first.data["note"] and "4, 6" in second.data["note"] and "Typed" in second.texts[0]
    [picture] = read(pages="4").images
    assert picture.mime_type == "image/jpeg" and 1500 < Image.open(io.BytesIO(picture.data)).height <= 1568
    assert "not searched: 1, 2, 3, 4, 6" in read(find="total").data["note"]


def test_a_scan_pasted_into_a_document_can_be_seen_and_is_a_gap_in_a_search(attach):
    document = docx.Document()
    for size, inches in [(600, 6), (60, 1)]:
        document.add_picture(io.BytesIO(files.picture((size, size))), width=docx.shared.Inches(inches))
    read = attach("scan.docx", files.saved(document))
    [listed] = read().texts
    assert listed.startswith("image1.png\t") and "image2" not in listed
    assert len(read(member="image1.png").images) == 1
    assert "picture in it was not read" in read(find="total").data["note"]


def test_a_slide_that_is_only_a_picture_is_a_scan(attach):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(io.BytesIO(files.picture((600, 400))), 0, 0)
    read = attach("scan.pptx", files.saved(deck))
    assert len(read().images) == 1 and "not searched: 1." in read(find="total").data["note"]


def test_every_page_of_a_fax_can_be_seen(attach):
    first, *rest = (Image.new("L", (40, 60), shade) for shade in (0, 120, 250))
    file = io.BytesIO()
    first.save(file, "TIFF", save_all=True, append_images=rest)
    result = attach("fax.tif", file.getvalue())(pages="2")
    assert result.data["page_count"] == 3
    assert Image.open(io.BytesIO(result.images[0].data)).getpixel((9, 9)) == (120, 120, 120)


def test_a_heic_photo_comes_upright_as_a_jpeg(attach):
    [picture] = attach("IMG_1.HEIC", HEIC)().images
    image = Image.open(io.BytesIO(picture.data))
    assert (picture.mime_type, image.size) == ("image/jpeg", (64, 128))
    assert image.getpixel((32, 20))[0] > 200 and image.getpixel((32, 100))[2] > 200


def test_a_photo_that_is_scaled_down_is_turned_upright_too(attach):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (3136, 1000)).save(file, "JPEG", exif=exif)
    assert Image.open(io.BytesIO(attach("a.jpg", file.getvalue())().images[0].data)).size == (500, 1568)


def test_hostile_heic_files(attach):
    size = HEIC.index(b"ispe") + 8
    huge = attach("a.heic", HEIC[:size] + struct.pack(">II", 30_000, 30_000) + HEIC[size + 8 :])()
    assert huge.code == "TOO_LARGE" or "damaged" in huge.data["note"]
    assert "damaged" in attach("b.heic", HEIC[:-60])().data["note"]


def test_a_scan_of_an_enormous_page_is_drawn_small(attach):
    data = pdfs.document("100 0 0 100 0 0 cm " + pdfs.SCAN, page_entries="/MediaBox[0 0 61200 79200]")
    assert max(Image.open(io.BytesIO(attach("a.pdf", data)().images[0].data)).size) <= 1568


def test_files_inside_a_zip_are_listed_read_and_searched(attach, client):
    invoice = pdf(["Cover"], ["Total 480"])
    inner = files.zipped({"orders.xlsx": workbook()})
    entries = {"Q1/März.pdf": invoice, "Q1/more.zip": inner, "photo.png": files.picture((8, 8)), "__MACOSX/._a": "x"}
    read = attach("invoices.zip", files.zipped(entries))
    assert [line.split("\t")[0] for line in read().texts[0].split("\n")] == ["Name", *list(entries)[:3]]
    for name in ("Q1/März.pdf", "q1\\Ma\u0308rz.PDF", "März.pdf"):
        assert read(member=name, pages="2").texts == ["[Page 2]\nTotal 480"]
    assert read(member="Q1/more.zip/orders.xlsx", rows="300").texts[0].endswith("300\tA-300\tAcme\t300")
    assert read(member="photo.png").images[0].mime_type == "image/png"
    assert base64.b64decode(read(member="März.pdf", format="base64").texts[0]) == invoice
    assert places(read(find="acme")) == ["Q1/more.zip/orders.xlsx, Sheet Orders 2026, row 300"]
    assert places(read(find="total 480", member="März.pdf")) == ["Page 2"]
    [row] = client.call("search", attachment_text="total 480").data["messages"]
    assert row["matches"][0]["where"] == "Q1/März.pdf, Page 2"
    unknown = read(member="April.pdf")
    assert unknown.code == "INVALID_ARGUMENT" and "Q1/more.zip" in unknown.text


def test_files_inside_an_attached_message_are_members_even_under_one_name(attach):
    inner = [("a.txt", "First"), ("a.txt", "Second"), ("b.zip", files.zipped({"c.txt": "Third"}))]
    read = attach("saved.eml", message(attachments=inner))
    assert "[Attachment a.txt (2)]" in read().texts[0] and "b.zip/c.txt\t5" in read().texts[0]
    texts = [read(member=name).texts for name in ("a.txt", "a.txt (2)", "b.zip/c.txt")]
    assert texts == [["First"], ["Second"], ["Third"]]


def test_a_member_is_saved_inside_the_workspace_whatever_its_path(user, stdio, tmp_path):
    uid = user.append(message(attachments=[("a.zip", files.zipped({"../../evil.txt": "Fine"}))]))
    client = stdio("--workspace", str(tmp_path), env=user.env)
    result = client.call("read_attachment", uid=uid, index=0, member="../../evil.txt", format="save")
    assert Path(result.data["path"]).parent == tmp_path and Path(result.data["path"]).read_text() == "Fine"


def test_a_zip_bomb_is_not_unpacked_and_hides_nothing_beside_it(attach):
    read = attach("a.zip", files.zipped({"zeros.txt": bytes(60_000_000), "b.txt": "Needle"}))
    found = read(find="needle")
    assert places(found) == ["b.txt"] and "too much" in found.data["note"]
    assert read(member="zeros.txt").code == "TOO_LARGE"


def test_zips_within_zips_share_one_limit():
    inner = files.zipped({"spaces.txt": b"x" * 30_000_000})
    found = find(File(files.zipped({f"{number}.zip": inner for number in range(20)})), "needle")
    assert found.gaps == ["A file inside unpacks to too much, and was not read."]


def test_hostile_zips(attach):
    assert places(attach("a.zip", nested_zip(3))(find="the core")) == ["in.zip/in.zip/in.zip/core.txt"]
    deep = attach("b.zip", nested_zip(50))
    assert "nested too deeply" in deep(find="the core").data["note"]
    assert "nested too deeply" in deep(member="in.zip/" * 50 + "core.txt").text
    lying = with_field(files.zipped({"a.txt": b"x" * 20_000_000}), 24, "<I", 10)
    assert "damaged" in attach("c.zip", lying)(member="a.txt").text
    locked = attach("d.zip", with_field(files.zipped({"a.txt": "Secret"}), 8, "<H", 1))
    for result in (locked(), locked(member="a.txt"), locked(find="secret")):
        assert "password-protected" in result.text and "Secret" not in result.text


def test_a_zip_of_very_many_files_of_one_name(attach):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, pytest.warns(UserWarning, match="Duplicate"):
        for number in range(1, 5001):
            archive.writestr("a.txt", f"File {number}")
    assert attach("a.zip", file.getvalue())(member="a.txt (5000)").texts == ["File 5000"]
