"""Headers, structure and body decisions: tables, and properties over arbitrary input."""

import base64
import quopri

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.content.alternatives import is_stub
from gateway.content.body import unflow
from gateway.content.charset import decode
from gateway.content.headers import Headers
from gateway.content.html.convert import html_to_text
from gateway.content.mime import MimeTree
from gateway.content.pages import conversation_pages, pages
from gateway.content.parameters import parse_field
from gateway.content.parts import attachments, body_parts, has_attachments, leaves
from gateway.content.sections import cut_sections
from gateway.content.transfer import decode_transfer
from gateway.content.warnings import header_warnings
from gateway.imap.bodystructure import to_part
from tests.reading.files import mail, multipart

TEXT, HTML = "Content-Type: text/plain\r\n\r\nHi", "Content-Type: text/html\r\n\r\n<p>Hi"
LOGO = "Content-Type: image/png; name=logo.png\r\n\r\nx"

PHOTO = "Content-Type: image/jpeg; name=IMG_1.jpeg\r\n\r\n" + "x" * 60_000


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=40).map(b"".join)


@pytest.mark.parametrize(
    ("text", "written_in", "label"),
    [
        ("“Grüße” €", "cp1252", "iso-8859-1"),
        ("Grüße", "utf-8", "iso-8859-1"),
        ("Grüße", "utf-8", "us-ascii"),
        ("It’s 5 € in Köln", "cp1252", "UTF-8"),
        ("It’s 5 € in Köln", "cp1252", "us-ascii"),
        ("“สวัสดี”", "cp874", "tis-620"),
        ("こんにちはｱ", "iso2022_jp_ext", "ISO-2022-JP"),
        ("Grüße", "utf-8", "zlib"),
        ("Grüße", "utf-16", "utf-8"),
        ("да", "koi8-r", "KOI8-R"),
        ("朱镕基", "gbk", "gb2312"),
        ("髙橋①", "cp932", "Shift_JIS"),
        ("1 +AOQ- 2", "ascii", ""),
        ("verzögert", "utf-7", "unicode-1-1-utf-7"),
        ("金額 €500", "cp950", "big5"),
        ("„Gruß“", "cp1252", "latin1"),
        ("Hello there", "ascii", "utf-16"),
        pytest.param("a;b\n" * 100_000 + "Grüße", "utf-8", "utf-8", id="ascii until the end"),
    ],
)
def test_charsets(text, written_in, label):
    assert decode(text.encode(written_in), label) == text


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Grüße aus Köln", "utf-8"),
        ("会議です", "shift_jis"),
        ("会議です", "iso-2022-jp"),
        ("金額", "big5"),
        ("안녕", "euc-kr"),
    ],
)
@pytest.mark.parametrize("stray", [b"\xe9", b"\x81", b"\xff"])
def test_one_stray_byte_costs_one_character(text, label, stray):
    before, _, after = decode(b"%b %b %b" % (text.encode(label), stray, text.encode(label)), label).rpartition(
        " " + text
    )
    assert (before[:-1], after) == (text + " ", "")


def test_iso_2022_jp_has_the_characters_that_windows_adds():
    assert decode(b"\x1b$B-!-j|b66\x1b(B", "iso-2022-jp") == "①㈱髙橋"


@pytest.mark.parametrize(
    ("written", "instant"),
    [
        ("Tue, 7 Oct 2025 09:00:00 +0200 (CEST)", "09:00:00+02:00"),
        ("Tue, 7 Oct 2025 09:00:00 CEST", "09:00:00+02:00"),
        ("7 Oct 25 9:00 jst", "09:00:00+09:00"),
        ("Tue, 7 Oct 2025 09:00:00 -0000", "09:00:00+00:00"),
        ("Tue, 7 Oct 2025 09:00:00 -0330", "09:00:00-03:30"),
        ("Tue, 7 Oct 2025 09:00:00 +05:30", "09:00:00+05:30"),
        ("Tue, 7 Oct 2025 09:00:00 GMT+2", "09:00:00+02:00"),
        ("Tue, 7 Oct 2025 09:00:00 -700", "09:00:00-07:00"),
        ("Tue, 7 Oct 2025 09:00:00 MET DST", "09:00:00+02:00"),
        ("Tue, 7 Oct 2025 9:00:00 PM -0400", "21:00:00-04:00"),
        ("Tue Oct 7 09:00:00 EDT 2025", "09:00:00-04:00"),
        ("Tue Oct 7 09:00:00 2025 +0200", "09:00:00+02:00"),
        ("Tue, 7 Oct 2025 09:00:00", None),
        ("Tue, 7 Oct 2025 09:00:00 IST", None),
        ("Tue, 7 Oct 2025 09:00:00 +9900", None),
        ("Tue, 7 Oct 2025 09:00:00 GMT Daylight Time", None),
    ],
)
def test_a_zone_is_never_made_up(written, instant):
    date = Headers(f"Date: {written}".encode()).date()
    assert (date and date.isoformat()) == (instant and f"2025-10-07T{instant}")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"a\r\n\tb", "a b"),
        (b"=?utf-8?q?Gr=C3?=\r\n =?utf-8?b?vMOfZQ?= x", "Grüße x"),
        (b"Re: =?iso-8859-1*de?Q?K=F6ln_?= =?koi8-r?B?xME=?=", "Re: Köln да"),
        (b"=?utf-8?q?a=0D=0ABcc:_x?=", "a Bcc: x"),
        ("Grüße".encode(), "Grüße"),
    ],
)
def test_header_text(value, text):
    assert Headers(b"SUBJECT: " + value + b"\r\n\r\nSubject: body").text("Subject") == text


@pytest.mark.parametrize(
    ("value", "people"),
    [
        (b'"Lee, Ann" <a@x.test>, b@x.test (Bob)', [("Lee, Ann", "a@x.test"), ("Bob", "b@x.test")]),
        (b"Lee, Ann <a@x.test>", [("Lee, Ann", "a@x.test")]),
        (b"Team: a@x.test, b@x.test;", [("", "a@x.test"), ("", "b@x.test")]),
        (b"undisclosed-recipients:;", []),
        (b"=?utf-8?q?e=40evil.test=2C?= <a@x.test>", [("e@evil.test,", "a@x.test")]),
        (b"=?utf-8?q?e=40evil.test=2C_a?=@x.test", [("", "=?utf-8?q?e=40evil.test=2C_a?=@x.test")]),
    ],
)
def test_people(value, people):
    assert Headers(b"To: " + value).people("to") == people


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (b"attachment; filename*0*=utf-8''%C3; filename*1*=%A4; filename*2=.txt; filename=x", "ä.txt"),
        (b'attachment; FILENAME="=?utf-8?b?w6Q=?=.txt"', "ä.txt"),
        (b"attachment; filename=my file.txt; size=3", "my file.txt"),
        (b'attachment; filename="a;\\"b\\".txt"', 'a;"b".txt'),
    ],
)
def test_file_names(value, name):
    assert parse_field(value)[1]["filename"] == name


@pytest.mark.parametrize(
    ("entity", "paper_clip"),
    [
        (multipart("alternative", TEXT, HTML, "Content-Type: text/calendar\r\n\r\nx"), False),
        (multipart("related", HTML, LOGO), False),
        pytest.param(multipart("related", HTML, PHOTO), True, id="a photo with a word"),
        pytest.param(multipart("related", HTML + "word " * 2000, PHOTO), False, id="a banner"),
        pytest.param(multipart("related", HTML + "word " * 2000, PHOTO + "x" * 400_000), True, id="a large photo"),
        (multipart("alternative", "\r\n", multipart("related", HTML, LOGO, boundary="in")), True),
        (multipart("signed", TEXT, "Content-Type: application/pgp-signature; name=s.asc\r\n\r\nx"), False),
        (multipart("mixed", TEXT, LOGO), True),
        (multipart("mixed", TEXT, "Content-Disposition: attachment\r\n\r\nx"), True),
    ],
)
def test_has_attachments(entity, paper_clip):
    root = MimeTree(mail(entity)).root
    assert has_attachments(root) is paper_clip and len(attachments(root)) == 1


@pytest.mark.parametrize(
    ("headers", "word"),
    [
        ("From: a@x.test\nReply-To: a@evil.test", "Reply-To"),
        ("From: a@x.test\nReply-To: a@evilx.test", "Reply-To"),
        ("From: a@news.x.test\nReply-To: b@X.test", None),
        ('From: "boss@x.test" <e@evil.test>', "poses"),
        ("From: boss@x.test <e@evil.test>", "poses"),
        ("From: boss＠x.test <e@evil.test>", "poses"),
        ('From: "A@x.test" <a@x.test>', None),
        (
            "Authentication-Results: mx; spf=pass;\n dmarc=fail (p=none)\nAuthentication-Results: mx; dmarc=pass",
            "DMARC",
        ),
        ("Authentication-Results: mx; dmarc=pass (; dmarc=fail)", None),
        ("Authentication-Results: bimi.icloud.com; bimi=none\nAuthentication-Results: mx; dmarc=fail", "DMARC"),
    ],
)
def test_header_warnings(headers, word):
    assert [word in warning for warning in header_warnings(Headers(headers.encode()))] == ([True] if word else [])


def test_a_padded_name_does_not_hide_the_sender():
    assert Headers(b"From: Bank" + b" ." * 900 + b" <e@evil.test>").people("from")[0][1] == "e@evil.test"


def test_flowed_text():
    assert unflow("one \ntwo\n> a \n> b\n>> c \n From\n-- \nAnn", delete_space=False) == (
        "one two\n> a b\n>> c \nFrom\n-- \nAnn"
    )
    assert unflow("lo \nng", delete_space=True) == "long"


@pytest.mark.parametrize(
    ("plain", "from_html", "stub"),
    [
        ("", "Hello", True),
        ("Your mail program cannot show HTML.", "Your order has shipped.", True),
        ("Read it at https://example.org/a/b/c", "news " * 50, True),
        ("Please send the HTML file.", "Please send the HTML file.", False),
        ("Yes", "Yes, with a signature", False),
        ("Hello", "", False),
    ],
)
def test_stubs(plain, from_html, stub):
    assert is_stub(plain, from_html) is stub


QUESTION = "Shall we meet on Monday at noon, in the small room?"
REWRAPPED = "> Shall we meet on Monday\n> at noon, in the small room?"
IN_THREE = REWRAPPED.replace("Shall ", "Shall\n> ")
HEADER_BLOCK = "-----Original Message-----\nFrom: Ann\nSent: Monday\nSubject: Lunch"


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (f"Yes.\n\nOn 2 March at 9:30 Ann <\nann@example.org> wrote:\n\n{REWRAPPED}\n>", "Yes.\n[quoted text removed]"),
        (f"Yes.\n{HEADER_BLOCK}\n\n{QUESTION}", "Yes.\n[quoted text removed]"),
        (f"> {QUESTION}\n{IN_THREE}\nYes.", f"[quoted text removed]\n{IN_THREE}\nYes."),
        (f"Yes.\n{REWRAPPED}\n> Bring 500 euros in cash.", None),
        (f"See this.\n{HEADER_BLOCK}\n\nSomething else entirely.", None),
        (f"Come at 10:30, see below:\n{REWRAPPED}", "Come at 10:30, see below:\n[quoted text removed]"),
        (QUESTION, None),
    ],
)
def test_a_conversation_loses_only_quotes_that_were_shown(reply, shown):
    assert [page.text for page in conversation_pages([QUESTION, reply], 1000, 1000)] == [QUESTION, shown or reply]


@given(st.lists(st.text("ab>\n ", max_size=200), min_size=1, max_size=5), st.integers(1, 100), st.integers(0, 300))
def test_pages_stay_within_their_room(texts, most, room):
    for cut in (pages(texts, 0, most, room), conversation_pages(texts, most, room)):
        assert sum(len(page.text) for page in cut) <= room and all(len(page.text) <= most for page in cut)


@given(st.binary(max_size=200), st.integers(0, 700))
def test_a_cut_off_part_decodes_to_the_start_of_the_whole(data, length):
    for encoding, encoded in [("base64", base64.encodebytes(data)), ("quoted-printable", quopri.encodestring(data))]:
        assert decode_transfer(encoded, encoding).startswith(decode_transfer(encoded[:length], encoding))


@given(soup(b"=?utf-8?q?", b"=?x?B?", b"?=", b"=0A", b'"', b"<", b">", b"(", b")", b"@", b",", b":", b";", b"\r\n "))
def test_any_header_reads_as_one_line(value):
    headers = Headers(b"To: " + value + b"\nDate: 1 Jan " + value + b"\nFrom: " + value)
    shown = [headers.text("to"), *(name for name, _ in headers.people("to")), *headers.message_ids("to")]
    assert not any("\n" in text or "\r" in text for text in shown)
    assert headers.date() is None or headers.date().tzinfo
    assert len(header_warnings(headers)) <= 1


@given(st.recursive(st.none() | soup(b"text", b"name*0*", b"filename", b"''%", b"12"), st.lists, max_leaves=30))
def test_any_bodystructure_gives_a_tree(value):
    root = to_part(value)
    sections = [part.section for part in leaves(root)]
    assert len(set(sections)) == len(sections) and all(sections)
    assert {*body_parts(root), *attachments(root)} <= set(leaves(root))


@given(st.lists(st.text("ab-\n", max_size=20), min_size=2, max_size=2), st.integers(0, 400))
def test_a_part_cut_from_a_piece_is_never_wrong(contents, length):
    one, two = ("\r\n" + content.replace("\n", "\r\n") for content in contents)
    raw = mail(multipart("mixed", multipart("alternative", one, HTML, boundary="in"), two, boundary="out"))
    tree = MimeTree(raw)
    assert cut_sections(tree.root, raw[:length], whole=False).items() <= tree.data.items()
    assert cut_sections(tree.root, raw, whole=True) == {part: tree.data[part] for part in leaves(tree.root)}


@given(
    soup(*b"<table> <tr> <td> <th> </table> <ol> <li> </ol> <a> <pre> <style> </style> { } : p <svg> <br> x".split())
)
def test_any_html_keeps_hidden_text_out(markup):
    assert "secret" not in html_to_text("<i hidden>secret</i>" + markup.decode("latin-1")).text
