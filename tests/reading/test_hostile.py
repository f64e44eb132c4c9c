"""Files made to exhaust a parser get TOO_LARGE or a partial result, and the next call works."""

import asyncio
import struct
import threading
import zlib

import pytest
from openpyxl import Workbook

from gateway.content.pacing import paced
from tests.reading import files
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")


def nested_mail(depth):
    entity = "\r\nCore"
    for level in range(depth):
        entity = files.multipart("mixed", "\r\nLayer", entity, boundary=f"b{level}.")
    return files.mail(entity)


def many_parts():
    return files.mail(files.multipart("mixed", "\r\nHello", *["Content-Type: a/b; name=x.bin\r\n\r\nx"] * 10_000))


def huge_picture():
    data = files.picture((1, 1))
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def entity_bomb(level):
    entities = "".join(f'<!ENTITY e{step + 1} "{f"&e{step};" * 10}">' for step in range(9))
    parts = files.unzipped(files.ods([["Fine"]]))
    content = parts["content.xml"].decode().replace('"Data"', f'"&e{level};"')
    return files.zipped(parts | {"content.xml": f'<!DOCTYPE a [<!ENTITY e0 "laugh">{entities}]>{content}'})


@pytest.fixture
def attached(client, user):
    def read(data, name="file"):
        uid = user.append(message(attachments=[(name, data, "application/octet-stream"), ("ok.txt", "Fine")]))
        result = client.call("read_attachment", uid=uid, index=0)
        assert client.call("read_attachment", uid=uid, index=1).texts == ["Fine"]
        assert len(result.text) < 48_000
        return result

    return read


def test_a_zip_bomb(attached):
    assert attached(files.docx(" " * 60_000_000)).code == "TOO_LARGE"
    assert "zeros\t60000000" in attached(files.zipped({"zeros": bytes(60_000_000)})).texts[0]


def test_far_apart_cells(attached):
    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = "near", "far"
    assert attached(files.saved(book)).texts == ["[Sheet Sheet]\nnear\n[16383 empty columns]\tfar"]


def test_a_cell_repeated_a_billion_times(attached):
    cell = '<table:table-cell table:number-columns-repeated="1000000000"><text:p>x</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="1000000000">{cell}</table:table-row>'
    result = attached(files.open_document("spreadsheet", f"<table:table>{row}</table:table>"))
    assert result.data["next_offset"] == 20_000 and "repeats" in result.data["note"]


def test_pdfs_that_loop(attached):
    circle = files.raw_pdf(b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count 1/Kids[2 0 R]>>")
    for result in (attached(circle), attached(files.endless_pdf())):
        assert result.code == "TOO_LARGE" or (result.data["note"] and not result.texts)


def test_a_pdf_page_that_never_ends_leaves_the_pages_before_it(attached):
    result = attached(files.stuck_pdf())
    assert result.texts[0].startswith("[Page 1]\nStart") and "Only the start" in result.data["note"]


def test_a_huge_picture_and_an_entity_bomb(attached):
    assert attached(huge_picture()).code == "TOO_LARGE"
    assert attached(entity_bomb(0)).texts == ["[Sheet laugh]\nFine"]
    assert "damaged" in attached(entity_bomb(9)).data["note"]


def test_too_many_parts_and_too_deep_nesting(client, user, attached):
    for raw, start in [(many_parts(), "Hello"), (nested_mail(1000), "Layer")]:
        result = client.call("read_message", uid=user.append(raw))
        assert result.texts[0].startswith(start) and len(result.text) < 48_000
        assert "too many parts" in result.data["warnings"][0]
        assert "too many parts" in attached(raw, "saved.eml").data["note"]


def test_very_deep_html(client, user):
    result = client.call("read_message", uid=user.append(message(body=None, html="Start" + "<div>\n" * 200_000)))
    assert result.texts == ["Start"] and "deeply nested" in result.data["warnings"][0]


def test_html_that_multiplies_itself(client, user):
    """Each paragraph reopens every unclosed formatting element: 50 million nodes from 200 KB."""
    html = "<p>" + "".join(f"<b a={number}>\n" for number in range(2500)) + "<p>x\n" * 20_000
    uids = [user.append(message(body=None, html=html)), user.append(message(body="Fine"))]
    result = client.call("read_message", uids=uids)
    assert "too large" in result.data["messages"][0]["warnings"][0] and result.texts[1] == "Fine"


def test_a_bad_mail_costs_only_its_own_preview_and_the_result_says_so(client, user):
    html = "<p>" + "".join(f"<b a={number}>\n" for number in range(1500)) + "<p>x\n" * 6000
    for number in range(10):
        user.append(message(body=None, html=html if number == 4 else f"<p>Good mail {number}"))
    result = client.call("search", preview=150)
    assert result.text.count("Good mail") == 9 and "preview" in str(result.data["skipped"])


def test_large_input_is_decoded_off_the_event_loop():
    async def threads():
        return [await paced(size, threading.get_ident) for size in (1000, 100_000)]

    small, large = asyncio.run(threads())
    assert small == threading.get_ident() != large
