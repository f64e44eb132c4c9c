"""`read_attachment` against real servers."""

import base64
import io
import os

import pytest
from PIL import Image

from gateway.cli.demo.sample_files import pdf
from tests.reading import files
from tests.support.messages import message

dovecot_only = pytest.mark.servers("dovecot")


def all_pages(client, uid, **arguments):
    offset, seen = 0, []
    while offset is not None:
        result = client.call("read_attachment", uid=uid, index=0, offset=offset, **arguments)
        seen += result.texts
        offset = result.data.get("next_offset")
    return seen


def test_an_attachment_is_read_by_its_index(client, user):
    invoice = pdf(["Total 42"])
    uid = user.append(message(attachments=[("noise.bin", os.urandom(100_000)), ("invoice.pdf", invoice)]))
    result = client.call("read_attachment", uid=uid, index=1)
    described = {"index": 1, "name": "invoice.pdf", "content_type": "application/pdf", "size": len(invoice)}
    assert result.data == {"attachment": described, "page_count": 1, "has_text": True}
    assert result.texts == ["[Page 1]\nTotal 42"] and user.flags(uid) == set()
    unknown = client.call("read_attachment", uid=uid, index=0)
    assert unknown.texts == [] and "no reader" in unknown.data["note"]
    assert client.call("read_attachment", uid=uid, index=2).code == "INVALID_ARGUMENT"


@dovecot_only
@pytest.mark.parametrize(
    "data",
    [
        pdf(*([f"Page {page} line {line}" for line in range(30)] for page in range(5))),
        files.xlsx([f"näme\u200b {row}", row] for row in range(300)),
        "".join(f"{row},😀\r\n" for row in range(500)).encode(),
    ],
    ids=["pdf", "xlsx", "csv"],
)
def test_pages_lose_and_repeat_nothing(client, user, data):
    uid = user.append(message(attachments=[("file.dat", data)]))
    [whole], pieces = all_pages(client, uid), all_pages(client, uid, max_chars=333)
    assert "".join(pieces) == whole and len(pieces) == -(-len(whole) // 333)


@dovecot_only
def test_base64_pages_give_back_the_file(client, user):
    data = os.urandom(300_001)
    pieces = all_pages(client, user.append(message(attachments=[("a.bin", data)])), format="base64", max_chars=47_999)
    assert b"".join(map(base64.b64decode, pieces)) == data and max(map(len, pieces)) < 47_000


@dovecot_only
def test_pictures_come_back_as_images_scaled_if_need_be(client, user):
    small = files.picture((40, 30))
    pictures = [
        ("a", small),
        ("b.png", files.picture((4000, 2000), mode="RGBA")),
        ("c.bmp", files.picture((9, 9), "BMP")),
    ]
    uid = user.append(message(attachments=[*pictures, ("d.png", small[:50])]))
    kept, scaled, converted, damaged = (client.call("read_attachment", uid=uid, index=index) for index in range(4))
    assert kept.images == [("image/png", small)]
    assert Image.open(io.BytesIO(scaled.images[0].data)).size == (1568, 784) and "4000x2000" in scaled.data["note"]
    assert converted.images[0].mime_type == "image/jpeg"
    assert damaged.images == [] and "damaged" in damaged.data["note"]


@dovecot_only
def test_save_needs_a_workspace(client, user, stdio, tmp_path):
    uid = user.append(message(attachments=[("../a.bin", b"\0\1")]))
    assert client.call("read_attachment", uid=uid, index=0, format="save").code == "NOT_ALLOWED"
    saved = stdio("--workspace", str(tmp_path), env=user.env).call("read_attachment", uid=uid, index=0, format="save")
    assert saved.data["path"] == str(tmp_path / "a.bin") and (tmp_path / "a.bin").read_bytes() == b"\0\1"


@dovecot_only
def test_a_download_past_the_limit_is_refused_before_it_starts(gateway, user):
    client = gateway("--max-message-mb", "1").client(user)
    uid = user.append(message(attachments=[("big.pdf", b"x" * 3_000_000)]))
    result = client.call("read_attachment", uid=uid, index=0)
    assert result.code == "TOO_LARGE" and "--max-message-mb" in result.text
    assert client.call("read_message", uid=uid).texts == ["A short note."]


@dovecot_only
def test_a_long_csv_file_gives_its_extent_unless_it_is_too_large_to_download(client, gateway, user):
    uid = user.append(message(attachments=[("a.csv", "Order;Customer;Amount\n" * 100_000)]))
    assert client.call("read_attachment", uid=uid, index=0).data["sheets"] == [{"name": "a.csv", "rows": 100_000}]
    start = gateway("--max-message-mb", "1").client(user).call("read_attachment", uid=uid, index=0)
    assert len(start.texts[0]) == 20_000 and "sheets" not in start.data


@pytest.mark.servers("dovecot")
def test_a_long_text_file_is_downloaded_only_as_far_as_it_is_read(connect, user, relay, imap):
    text = "\n".join(f"{number};Grüße 😀😀😀😀😀😀😀😀" for number in range(50_000))
    uid = user.append(message(attachments=[("a.txt", text)]))
    wire = relay(imap)
    client = connect(user.via(imap=wire))
    assert client.call("read_attachment", uid=uid, index=0).texts == [text[:20_000]]
    assert wire.bytes_down < 800_000
    for offset in (20_000, 850_000, len(text) - 5):
        assert client.call("read_attachment", uid=uid, index=0, offset=offset).texts == [text[offset : offset + 20_000]]
