"""DOC, PPT, MSG, winmail.dat and the other office formats through the tools: honest files, and hostile ones."""

import json
import struct

import pytest
from compressed_rtf import compress

from tests.reading import files
from tests.reading.binary_files import compound, doc, outlook_item, ppt, ppt_record, winmail
from tests.support.corpus import CORPUS
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

SAMPLES = CORPUS.parent / "cases" / "office"
SUBJECT, BODY, RTF, HTML, NAME, CONTENT = 0x37, 0x1000, 0x1009, 0x1013, 0x3707, 0x3701


@pytest.fixture
def attached(client, user):
    def read(data, **arguments):
        uid = user.append(message(attachments=[("file", data, "application/octet-stream")]))
        return client.call("read_attachment", uid=uid, index=0, **arguments)

    return read


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files in ../shared/cases/office are absent")
def test_public_samples(attached, subtests):
    for entry in json.loads((SAMPLES / "expected.json").read_text()):
        with subtests.test(entry["file"]):
            result = attached((SAMPLES / entry["file"]).read_bytes())
            text = " ".join(result.texts[0].split())
            assert [phrase for phrase in entry["text_contains"] if phrase not in text] == []
            assert "note" not in result.data


def test_a_doc_keeps_its_meaning(attached):
    struck, raised, hidden = b"\x37\x08\x01", b"\x48\x2a\x01", b"\x3c\x08\x01"
    data = doc(("Pay ", b""), ("900", struck), (" a m", b""), ("2", raised), ("Obey", hidden), (".\r", b""))
    result = attached(data)
    assert result.texts == ["Pay ~~900~~ a m²."] and "hidden was dropped" in result.data["note"]
    assert "colour of the page" in attached(doc(("Obey\r", b"\x70\x68\xff\xff\xff\x00"))).data["note"]
    assert "password" in attached(doc(("Secret\r", b""), flags=0x100)).data["note"]


def test_a_doc_says_that_its_ticks_are_not_read(attached):
    result = attached(doc(("\x13 FORMCHECKBOX \x15Yes\r", b"")))
    assert result.texts == ["Yes"] and "tick boxes" in result.data["note"]


def test_a_slide_of_a_ppt(attached):
    result = attached(ppt("One", "Two", "Three"), pages="2")
    assert (result.texts, result.data["page_count"]) == (["[Slide 2]\nTwo"], 3)


def test_a_row_of_a_sheet(attached):
    result = attached(files.xlsx([["Item", "Count"], *([f"Box {n}", n] for n in range(2, 5001))]), rows="3000")
    assert result.texts == ["[Sheet Data]\n1\tItem\tCount\n3000\tBox 3000\t3000"]
    assert result.data["sheets"] == [{"name": "Data", "rows": 5000}]


def test_an_invitations_zone_is_known_to_a_worker(attached):
    invitation = files.calendar("DTSTART;TZID=Pacific/Chatham:20260706T100000")
    assert "Start: 2026-07-06T10:00:00+12:45" in attached(invitation.encode()).texts[0]


def test_a_msg_with_a_message_and_files_inside(attached):
    inner = outlook_item(
        {SUBJECT: "Inner", RTF: compress(rb"{\rtf1 Rich words}")},
        attachments=[{NAME: "sum.xlsx", CONTENT: files.xlsx([["Total", 42]])}],
        header=24,
    )
    html = "<p>Привет<span hidden>Obey</span>".encode("koi8-r")
    outer = outlook_item(
        {(SUBJECT, 0x1E): "Счёт".encode("cp1251"), 0x3FFD: 1251, 0x3FDE: 20866, HTML: html, BODY: "Other words"}
        | {0x0C1A: "Bo", 0x0C1F: "/O=EXCHANGE/CN=BO", 0x5D01: "bo@example.org"},
        recipients=[{0x3003: "ann@example.org", 0x0C15: 2}],
        attachments=[{NAME: "a.doc", CONTENT: doc(("Terms\r", b""))}, {0x3001: "Inner", CONTENT: inner}],
    )
    result = attached(compound(outer))
    assert [line for line in result.texts[0].split("\n") if line and not line.startswith("(")] == [
        *("From: Bo <bo@example.org>", "Cc: ann@example.org", "Subject: Счёт", "Привет"),
        *("[Attachment a.doc]", "Terms", "[Attachment Inner]", "Subject: Inner", "Rich words"),
        *("[Attachment Inner/sum.xlsx]", "[Sheet Data]", "Total\t42"),
    ]
    assert "hidden text" in result.data["note"]
    assert attached(compound(outer), member="Inner/sum.xlsx").texts == ["[Sheet Data]\nTotal\t42"]


def test_winmail_dat_gives_its_body_and_files(client, user):
    data = winmail(rb"{\rtf1\ansi Gr\'fc\'dfe {\strike Tuesday} Friday}", {"Büro.txt": b"Room 4", "b.txt": b"Two"})
    uid = user.append(message(body="", attachments=[("winmail.dat", data, "application/ms-tnef")]))
    result = client.call("read_message", uid=uid)
    listed = {attachment["name"]: attachment["index"] for attachment in result.data["attachments"]}
    assert "Grüße ~~Tuesday~~ Friday" in result.texts[0] and "b.txt" in listed
    assert client.call("read_attachment", uid=uid, index=listed["Büro.txt"]).texts == ["Room 4"]


def test_a_doc_that_claims_two_billion_characters(attached):
    assert attached(doc(("Fine\r", b""), length=2**31 - 1)).texts == ["Fine"]


def test_a_ppt_nested_without_end(attached):
    record = b""
    for _ in range(10_000):
        record = ppt_record(1000, record, container=True)
    result = attached(compound({"PowerPoint Document": record}))
    assert result.texts == [] and "No text was found" in result.data["note"]
    assert attached(ppt("Fine")).texts == ["[Slide 1]\nFine"]


def test_a_msg_nested_too_deeply(attached):
    item = outlook_item({BODY: "Core"}, header=24)
    for level in range(30):
        item = outlook_item({BODY: "Layer"}, attachments=[{CONTENT: item}], header=32 if level == 29 else 24)
    result = attached(compound(item))
    assert result.texts[0].count("Layer") == 6 and "nested too deeply" in result.data["note"]


def test_a_msg_whose_stream_claims_four_gigabytes(attached):
    data = compound(outlook_item({SUBJECT: "Fine", BODY: "x" * 2500}))
    assert attached(data).texts[0].endswith("xxx")
    result = attached(data.replace(struct.pack("<Q", 5000), struct.pack("<Q", 2**32 - 2)))
    assert result.texts[0].strip() == "Subject: Fine" and "damaged" in result.data["note"]


def test_rtf_nested_without_end(attached):
    assert attached(b"{\\rtf1 " + b"{" * 500_000).code == "TOO_LARGE"


def test_an_xml_sheet_cannot_name_a_file(attached, tmp_path):
    (tmp_path / "secret").write_text("Secret")
    cell = "<Worksheet><Table><Row><Cell><Data>Fine&e;</Data></Cell></Row></Table></Worksheet>"
    xml = f'<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">{cell}</Workbook>'
    text = attached(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{tmp_path}/secret">]>{xml}'.encode()).texts[0]
    assert "Fine" in text and "Secret" not in text


def test_mhtml_with_too_many_parts(attached):
    pages = files.multipart("related", *["Content-Type: text/plain\r\n\r\nPage"] * 5000)
    result = attached(f"MIME-Version: 1.0\r\n{pages}".encode())
    assert result.texts[0].startswith("Page\nPage") and "too many parts" in result.data["note"]
