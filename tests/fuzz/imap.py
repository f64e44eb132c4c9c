"""Whatever a server sends is framed alike however it is cut, and is then read without an exception."""

from datetime import datetime

from gateway.content import parts
from gateway.imap.bodystructure import to_part
from gateway.imap.encode import decode_folder
from gateway.imap.fetch import Row
from gateway.imap.framer import Framer, LineTooLong, NotImap, OverBudget
from gateway.imap.responses import expand_set, number, pairs

SEEDS = [
    b'* 1 FETCH (UID 7 FLAGS (\\Seen) INTERNALDATE " 2-Mar-2026 09:30:00 +0100" RFC822.SIZE 44)\r\nA1 OK done\r\n',
    b"* 2 FETCH (BODY[HEADER.FIELDS (TO)] {9}\r\nTo: a@b\r\n BODY[1]<0> ~{2}\r\nhi UID 8)\r\n",
    b'* 3 FETCH (BODYSTRUCTURE (("text" "plain" ("charset" "utf-8") NIL NIL "7bit" 5 1 NIL NIL NIL)'
    b'("application" "pdf" ("name" "=?utf-8?b?w6Q=?=") "<id>" NIL "base64" 90 NIL '
    b'("attachment" ("filename*0*" "utf-8\'\'%C3" "filename*1*" "%A4.pdf")) NIL) "mixed" ("boundary" "b") NIL))\r\n',
    b'* 4 FETCH (BODYSTRUCTURE ((("text" "html" NIL NIL NIL "8bit" 9 1)("image" "png" NIL "<a>" NIL "base64" 9 NIL '
    b'"inline; filename=a.png") "related")("text" "calendar" NIL NIL NIL "7bit" 9 1) "alternative"))\r\n',
    b'* LIST (\\Sent) "/" "&ZeVnLIqe-"\r\n* STATUS INBOX (MESSAGES 3 UNSEEN 1)\r\n',
    b'* OK [UIDVALIDITY 9] ok\r\n* ESEARCH (TAG "A2") UID ALL 1:3,9\r\n+ go\r\nA2 NO [THROTTLED] {5}\r\n',
]
WORDS = [
    *b'( ) " \\ [ ] <0> {0}\r\n {1} NIL BODY[ BINARY[ FETCH BODYSTRUCTURE INTERNALDATE 99999999999999999999'.split(
        b" "
    ),
    *b"=? ?= ?q? ?b? *0* '' utf-7 utf-16 iso-2022-jp multipart message rfc822 winmail.dat smime-type".split(),
    b"\r\n",
]


def check(data):
    responses, ending = _frame([data])
    size = len(data) % 7 + 1
    assert _frame([data[start : start + size] for start in range(0, len(data), size)]) == (responses, ending)
    for _, response in responses:
        assert len(expand_set(response.code[1] or response.text, 50)) <= 50
        for value in response.values:
            if isinstance(value, bytes):
                assert isinstance(decode_folder(value), str)
            else:
                _read_row(Row(response.number, number(pairs(value).get("UID")), pairs(value), 0))


def _frame(chunks):
    framer, responses = Framer(10**6), []
    try:
        for chunk in chunks:
            for response in framer.feed(chunk):
                responses.append(response)
    except (NotImap, LineTooLong, OverBudget) as refusal:
        return responses, type(refusal)
    return responses, framer.empty


def _read_row(row):
    assert row.uid >= 0 and row.size >= 0 and isinstance(row.flags, frozenset)
    assert isinstance(row.section("1"), bytes | None)
    if arrived := row.arrived:
        assert arrived.timestamp() == datetime.fromisoformat(arrived.isoformat()).timestamp()
    root = to_part(row.structure)
    leaves = list(parts.leaves(root))
    assert len({leaf.section for leaf in leaves}) == len(leaves) <= parts.MAX_PARTS
    assert all(leaf.name and leaf.decoded_size >= 0 for leaf in leaves)
    assert {*parts.body_parts(root), *parts.body_parts(root, html=True), *parts.attachments(root)} <= set(leaves)
    assert parts.attachments(root) or not parts.has_attachments(root)
