"""The encoder, the framer and the parser: no I/O."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.imap.encode import Literal, decode_folder, encode, encode_folder, uid_sets
from gateway.imap.fetch import Row
from gateway.imap.framer import MAX_LINE, MAX_STRUCTURE, Framer, LineTooLong, NotImap, OverBudget
from gateway.imap.responses import expand_set, parse_values

PIECES = [
    b"* ",
    b"1 ",
    b"FETCH ",
    b"OK ",
    b"(",
    b")",
    b'"',
    b"\\",
    b"{3}",
    b"{0}",
    b"\r\n",
    b"\n",
    b"BODY[",
    b"]",
    b"NIL",
]
NOISE = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=60).map(b"".join)
NESTED = st.recursive(st.binary() | NOISE, st.lists, max_leaves=12)


def frame(*chunks, budget=10**8):
    framer = Framer(budget)
    return [(tag, response.kind, response.values) for chunk in chunks for tag, response in framer.feed(chunk)]


@given(st.lists(NESTED, min_size=1))
def test_any_value_stays_one_value_of_one_command(values):
    assert frame(b"* " + b"".join(encode(["X", *values], set()))) == [("*", "X", values)]


@given(NOISE, st.integers(1, 9))
def test_any_bytes_frame_alike_however_they_are_cut(data, size):
    with contextlib.suppress(NotImap, OverBudget):
        assert frame(*(data[start : start + size] for start in range(0, len(data), size))) == frame(data)


@given(st.text())
def test_folder_names_survive_utf7(name):
    assert encode_folder(name).isascii()
    assert decode_folder(encode_folder(name)) == name


@given(st.sets(st.integers(1, 50) | st.integers(1, 2**32 - 1)))
def test_uid_sets_name_exactly_the_uids(uids):
    assert [uid for part in uid_sets(uids) for uid in expand_set(part.encode(), 10**6)] == sorted(uids)


def test_long_uid_sets_are_split():
    assert max(map(len, uid_sets(range(10**9, 10**9 + 2000, 2), room=900))) <= 900
    assert uid_sets([*range(1, 6), 9], most=2) == ["1:2", "3:4", "5,9"]


def test_the_example_of_rfc_3501():
    assert encode_folder("~peter/mail/台北/日本語") == b"~peter/mail/&U,BTFw-/&ZeVnLIqe-"


@pytest.mark.parametrize("syntax", ["a\r\nb LOGOUT", 'a"b', "{3}", "é", ""])
def test_text_is_not_taken_as_syntax(syntax):
    with pytest.raises(ValueError, match="syntax"):
        encode(["X", syntax], set())


@pytest.mark.parametrize(
    ("capability", "size", "pieces"), [("", 1, 2), ("LITERAL+", 5000, 1), ("LITERAL-", 4096, 1), ("LITERAL-", 4097, 2)]
)
def test_a_literal_waits_only_where_it_must(capability, size, pieces):
    assert len(encode(["X", Literal(b"x" * size)], {capability})) == pieces


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (b'("5 * 3" "sad :(" NIL "NIL")', [[b"5 * 3", b"sad :(", None, b"NIL"]]),
        (b'(BODY[HEADER.FIELDS (TO CC)]<0> "a\\"b")', [[b"BODY[HEADER.FIELDS (TO CC)]<0>", b'a"b']]),
        (b'() "/" [Gmail]/Sent', [[], b"/", b"[Gmail]/Sent"]),
        (b"((a", [[[b"a"]]]),
        (b"a)) b", [b"a", b"b"]),
    ],
)
def test_values(line, values):
    assert parse_values(line, []) == values


def test_what_follows_absurd_nesting_is_still_read():
    assert parse_values(b"(" * 100_000 + b")" * 100_000 + b" UID", [])[1:] == [b"UID"]


def test_a_status_line_that_ends_in_braces_has_no_literal():
    assert [tag for tag, *_ in frame(b"* OK see {5}\r\nA1 NO no {5}\r\nA2 OK\r\n")] == ["*", "A1", "A2"]


def test_bounds():
    with pytest.raises(LineTooLong):
        frame(b"* OK ", *[b"x" * 65536] * (MAX_LINE // 65536))
    with pytest.raises(OverBudget):
        frame(b"* 1 FETCH (BODY[] {9999999999}\r\n")
    with pytest.raises(OverBudget):
        frame(b"* OK\r\n" * 1000, budget=100_000)
    assert len(expand_set(b"1:4294967295", 10)) == 10


@pytest.mark.parametrize("chunk", [997, 10**7])
@pytest.mark.parametrize(
    "value",
    [
        *(b'"%s"' % (b"x" * (MAX_STRUCTURE - short)) for short in range(0, 100, 3)),
        b'"%s"' % (b"BODY[] {3}" * 100_000),
        b"{600000}\r\n" + b"* 9 BYE \r\n" * 60_000,
        b" ".join([b"{1000}\r\n" + b"BODY[] {\r\n" * 100] * 600),
    ],
    ids=len,
)
def test_an_overlong_structure_is_cut_and_all_else_arrives(value, chunk):
    stream = b"* 1 FETCH (UID 7 BODYSTRUCTURE ((%s)) BODY[1]<0> {9}\r\n* 9 BYE\r\n)\r\n* 2 EXISTS\r\n" % value
    framer = Framer(2 * MAX_STRUCTURE)
    responses = [found for at in range(0, len(stream), chunk) for _, found in framer.feed(stream[at : at + chunk])]
    *fetched, last = responses
    assert ({(found.number, found.kind) for found in fetched}, last.kind) == ({(1, "FETCH")}, "EXISTS")
    assert fetched[0].values[0][:2] == [b"UID", b"7"]
    assert fetched[-1].values[0][-2:] == [b"BODY[1]<0>", b"* 9 BYE\r\n"]
    assert framer.empty


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        (b" 2-MAR-2026 09:30:00 -0130", "2026-03-02T09:30:00-01:30"),
        (b"12-Dec-2026 23:59:59 +0000", "2026-12-12T23:59:59+00:00"),
        (b"30-Feb-2026 09:30:00 +0000", None),
        (b"01-Foo-2026 09:30:00 +0000", None),
        (None, None),
    ],
)
def test_arrival(text, moment):
    arrived = Row(1, 1, {"INTERNALDATE": text}, 0).arrived
    assert (arrived and arrived.isoformat()) == moment
