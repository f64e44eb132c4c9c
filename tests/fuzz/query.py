"""A query is refused with the place of its fault, or becomes IMAP search keys in which its text is only ever text."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from gateway.address import parse_address
from gateway.errors import Code, GatewayError
from gateway.imap.encode import MAX_COMMAND, encode
from gateway.mailbox.search.criteria import KEYWORD, Narrowing, Translator, arguments, fitting
from gateway.mailbox.search.query import All
from gateway.mailbox.search.syntax import Asker, parse_query

SEEDS = [
    b'roof "leak in the" -storm (a OR b) {c d}',
    'from:"Jürgen Müller" to:me subject:(a OR -b) filename:*.pdf “café”'.encode(),
    b"after:2026-03-02T09:30+01:00 before:0001/1/1 newer_than:9999y older_than:2h after:9999-12-31T23:59",
    b'larger:5M smaller:0 has:invite is:direct is:important is:needs-reply in:anywhere label:$Work label:"a) (ALL"',
]
WORDS = [
    *(f"{name}:".encode() for name in ("from", "cc", "subject", "after", "older_than", "larger", "label", "in", "is")),
    *(word.encode() for word in (" OR ", " AND ", "NOT ", "me", "unread", "2026-03-02", "T23:59", *'-(){}"“”\\\r\n')),
]
_ASKER = Asker((parse_address("ann@example.org"),), datetime(2026, 3, 31, tzinfo=UTC), ZoneInfo("Asia/Tokyo"))
_TAKE_ONE = {"SUBJECT", "BODY", "TEXT", "FROM", "TO", "CC", "X-GM-LABELS"}
_TAKE_AN_ATOM = {"SINCE", "SENTSINCE", "BEFORE", "SENTBEFORE", "LARGER", "SMALLER", "KEYWORD"}
_TAKE_NONE = {"ALL", "SEEN", "UNSEEN", "FLAGGED", "UNFLAGGED", "ANSWERED", "UNANSWERED"}


def check(data):
    try:
        condition = All(tuple(parse_query(data.decode(errors="replace"), _ASKER)))
    except GatewayError as error:
        assert error.code is Code.INVALID_ARGUMENT and "▶" in error.quoted
        return
    for translator in (Translator(narrowing, gmail) for narrowing in Narrowing for gmail in (False, True)):
        for keys in (translator.possible(condition), translator.certain(condition)):
            command = arguments(fitting(keys))
            assert sum(map(len, encode(command, set()))) < MAX_COMMAND
            _check_keys(list(command))


def _check_keys(words):
    while words:
        _take_key(words)


def _take_key(words):
    key = words.pop(0)
    if isinstance(key, list):
        assert key
        _check_keys(list(key))
    elif key in ("NOT", "OR"):
        for _ in range(1 + (key == "OR")):
            _take_key(words)
    elif key == "HEADER":
        assert words.pop(0) in ("Importance", "X-Priority", "Content-Type") and isinstance(words.pop(0), bytes)
    elif key in _TAKE_ONE:
        assert isinstance(words.pop(0), bytes)
    elif key in _TAKE_AN_ATOM:
        assert KEYWORD.fullmatch(str(words.pop(0)))
    else:
        assert key in _TAKE_NONE
