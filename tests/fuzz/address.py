"""An address is refused with ValueError, or every other program reads it as exactly that one address."""

import email.policy
from datetime import UTC, datetime
from email.utils import getaddresses

import aiosmtplib.email

from gateway.address import addr_spec, parse_address, split_addresses
from gateway.content.compose.outgoing_headers import OutgoingHeaders, header_block
from gateway.content.headers import Headers

SEEDS = [
    b"ann@example.org",
    b"Ann Lee <ann.lee+tag@Example.ORG>; bob@example.org",
    b'"Lee, \\"Ann\\" <eve@evil.example>" <o\'neil@example.org>',
    "Jürgen <jürgen@bücher.example>".encode(),
    b"=?utf-8?q?a=40b?= <a@xn--bcher-kva.example>",
]
WORDS = [
    *(word.encode() for word in ("=?", "?=", "?q?", "?b?", "utf-8", "xn--", *'<>()[]"\\@,;:.%! ')),
    *(letter.encode() for letter in "ßİKſ。＠٣א\xa0\x85\u0301\u200d\u202e\u3000"),
]


def check(data):
    text = data.decode(errors="surrogateescape")
    for item in {text, *split_addresses(text)}:
        try:
            address = parse_address(item)
        except ValueError:
            continue
        _check_accepted(address)


def _check_accepted(address):
    bare, spec = address.bare, addr_spec(address.bare)
    assert parse_address(bare) == parse_address(spec) == address
    assert aiosmtplib.email.quote_address(spec) == f"<{spec}>"
    block = header_block(OutgoingHeaders(address, to=(address,)), "<id@example.org>", datetime(2026, 3, 2, tzinfo=UTC))
    mail = email.message_from_string(block.decode(), policy=email.policy.default)
    assert mail.keys() == ["Date", "From", "To", "Message-ID", "X-Mailer", "MIME-Version"]
    assert [read.addr_spec for read in mail["To"].addresses] == [bare]
    assert [read for _, read in getaddresses([dict(mail.raw_items())["To"]])] == [spec]
    if bare.isascii():  # the reader guesses the charset of other bytes
        assert [read for _, read in Headers(block).people("to")] == [spec]
