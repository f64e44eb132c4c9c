"""Any bytes can be read as headers, and each value comes out as one line."""

from gateway.content.headers import Headers, show_person
from gateway.content.parameters import parse_field

SEEDS = [
    b'From: "Lee, Ann" <ann@example.org>\r\nTo: Team: a@b (A), Doe, Jane <@x:j@d>;\r\n\r\nBody',
    b"Subject: =?utf-8?b?w6Q=?=\r\n =?iso-8859-1*de?q?a_=E4?= \xe4\nSubject: =?utf-7?q?+AGE-?=\n\n",
    b"Date: Mon, 2 Mar 2026 09:30:00 +0100 (CET)\r\nReferences: <a@b>\r\n <c@d>\r\n",
    b'Content-Type: text/plain; name*0*=utf-8\'\'%C3; name*1="a\\"b"; charset=x\r\n',
]
WORDS = [
    *b'=? ?= ?q? ?b? =0A =00 < > ( ) " \\ , ; : @ *0* 9999 -2359 utf-16 utf-7 iso-2022-jp idna punycode'.split(),
    *(b"\r\n ", b"\r\nTo:", b"\x1b$B", b"\xef\xbb\xbf", b"\xff\xfe"),
]


def check(data):
    headers = Headers(data)
    people = headers.people("from") + headers.people("to")
    for text in (headers.text("subject"), *headers.all("subject"), *map(show_person, people)):
        assert "\n" not in text and "\r" not in text
    assert all(":" in line for line in headers.listing().splitlines())
    if date := headers.date():
        assert date.astimezone().timestamp() == date.timestamp()
    assert all(found.isascii() and found.isprintable() for found in headers.message_ids("references"))
    assert "\n" not in parse_field(headers.raw("content-type"))[1].get("name", "")
