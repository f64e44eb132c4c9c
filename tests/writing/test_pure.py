"""Tables for the pure parts of composing."""

import email
import email.policy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.content.compose.composer import compose
from gateway.content.compose.markup import from_markdown, sanitize
from gateway.content.compose.mime import Attachment, Body, entity
from gateway.content.compose.order import Order, Original
from gateway.content.compose.replies import references, reply_subject
from gateway.content.headers import Headers
from gateway.smtp.submit import wire_pieces


@pytest.mark.parametrize(
    "html",
    [
        '<img src="https://evil.test/a">',
        '<img src="cid:known" srcset="https://evil.test/a 2x">',
        '<image src="//evil.test/a">',
        '<noscript><img src="https://evil.test/a"></noscript>',
        '<table background="https://evil.test/a"><tr><td>x',
        '<p style="background:url(https://evil.test/a)">x',
        r'<p style="background:\75rl(//evil.test/a)">x',
        "<p style=\"background:image-set('//evil.test/a' 1x)\">x",
        "<p style=\"border-image:u/**/rl('//evil.test/a')\">x",
        '<style>@import "https://evil.test/a";</style>',
        '<link rel="stylesheet" href="https://evil.test/a"><base href="https://evil.test/">',
        '<meta http-equiv="refresh" content="0;url=https://evil.test/">',
        '<video poster="https://evil.test/a"></video><iframe src="https://evil.test/"></iframe>',
        '<svg><image href="https://evil.test/a"/></svg>',
        '<form action="https://evil.test/"><input type="image" src="https://evil.test/a"></form>',
        '<a href="javascript:evil.test" onclick="evil.test" ping="https://evil.test/">x</a>',
        '<!--[if mso]><img src="https://evil.test/a"><![endif]-->',
    ],
)
def test_cleaned_html_loads_nothing(html):
    assert "evil" not in sanitize(html, ["known"])


def test_cleaned_html_keeps_its_looks():
    kept = "color:rgb(1, 2, 3);background:#fff;font-family:'Segoe UI', sans-serif;padding:0 4px"
    cleaned = sanitize(f'<p style="{kept};position:fixed;margin-top:-90px"><a href="https://example.org/">x</a>')
    assert cleaned == f'<p style="{kept}"><a href="https://example.org/" rel="noopener noreferrer">x</a></p>'


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("a\nb", "a<br />\nb"),
        ("<b>x</b>", "&lt;b&gt;x&lt;/b&gt;"),
        ("![a][r]\n\n[r]: https://x.test/", '<a href="https://x.test/">a</a>'),
        ("[![a](https://x.test/)](https://y.test/)", '<a href="https://y.test/">a</a>'),
        ("![<i>](data:image/png;base64,AA)", "&lt;i&gt;"),
    ],
)
def test_markdown(source, html):
    assert from_markdown(source) == f"<p>{html}</p>\n"


@pytest.mark.parametrize(
    ("subject", "reply"),
    [
        ("Re: Re: x", "Re: x"),
        ("AW: RE : x", "Re: x"),
        ("回复：x", "Re: x"),
        ("Fwd: x", "Re: Fwd: x"),
        ("Real: x", "Re: Real: x"),
    ],
)
def test_reply_subjects(subject, reply):
    assert reply_subject(subject) == reply


def test_a_long_thread_keeps_its_root():
    chain = [f"<{number}@x>" for number in range(100)]
    headers = Headers(f"References: {' '.join(chain[:-1])}\r\nMessage-ID: {chain[-1]}\r\n\r\n".encode())
    assert references(headers) == (chain[0], *chain[-19:])


def test_the_signature_stands_once_between_text_and_quote():
    signature = "Ann\n<Sales>"
    content = compose(Order("Yes", "markdown", signature, original=Original(b"From: b@x\r\n\r\n", Body("Well?"))))
    text = content.shown.text
    assert text == "Yes\n\n-- \nAnn\n<Sales>\n\nb@x wrote:\n> Well?" and b"&lt;Sales&gt;" in content.entity
    assert compose(Order(text, "markdown", signature, draft=Body(text))).shown.text == text


@given(text=st.text(), name=st.text(min_size=1, max_size=400), data=st.binary(), line=st.integers(0, 2000))
def test_any_text_and_file_come_back_whole(text, name, data, line):
    text = f"{'x' * line}{text}."
    raw = entity(Body(text), [Attachment(name, "application/pdf", data)])

    body, file = email.message_from_bytes(raw, policy=email.policy.default).iter_parts()
    assert raw.isascii() and max(map(len, raw.split(b"\r\n"))) <= 998
    assert body.get_content() == re.sub("\r\n|\r|\n", "\r\n", text + "\n")
    assert (file.get_content(), len(file.keys())) == (data, 3)


@given(st.lists(st.sampled_from([b".", b"\r", b"\n", b"\r\n", b"a", b"x" * 40_000]), min_size=1).map(b"".join))
def test_nothing_on_the_wire_ends_the_message_early(data):
    *lines, rest = b"".join(wire_pieces(data)).split(b"\r\n")
    assert rest == b"" and b"." not in lines
    assert [line.removeprefix(b".") for line in lines] == data.splitlines()
