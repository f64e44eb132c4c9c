"""The forms in which models send arguments."""

import pytest

from gateway.arguments import parse_arguments
from gateway.errors import GatewayError
from gateway.tools.catalog import TOOLS

NOTE = {"to": "bob@example.org", "body": "Hi"}
FILE = {"name": "a.txt", "text": "x"}
FLAG = {"action": "flag", "uids": [7], "uidvalidity": 1, "add": ["seen"]}


def parsed(tool, given):
    return dict(parse_arguments(TOOLS[tool].arguments, given))


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("draft", NOTE | {"in_reply_to": "", "forward": 0, "rsvp": "", "draft_uid": False, "format": ""}, NOTE),
        ("draft", NOTE | {"attachments": ""}, NOTE | {"attachments": []}),
        ("draft", NOTE | {"attachments": '{"name": "a.txt", "text": "x"}'}, NOTE | {"attachments": [FILE]}),
        ("read_message", {"uid": 7, "uids": [], "max_chars": 0}, {"uid": 7}),
        ("read_message", {"uid": 0, "uids": "7, 8"}, {"uids": [7, 8]}),
        ("read_message", {"uid": ["7"]}, {"uid": 7}),
        ("search", {"unseen": "", "uidvalidity": ""}, {}),
        ("organize", FLAG | {"remove": "", "destination": ""}, FLAG),
    ],
)
def test_is_taken_as_meant(tool, given, meant):
    assert parsed(tool, given) == parsed(tool, meant)


def test_a_blank_that_means_something_is_kept():
    draft = parsed("draft", {"draft_uid": 7, "uidvalidity": 1, "cc": [], "subject": "", "quote": False})
    assert (draft["cc"], draft["subject"], draft["quote"]) == ((), "", False)


@pytest.mark.parametrize(
    ("tool", "given", "said"),
    [
        ("search", {"keywords": ""}, "keywords: unknown argument"),
        ("draft", NOTE | {"in_reply_to": "<1@example.org>"}, "not a Message-ID"),
        ("draft", {"draft_uid": 7, "uidvalidity": 0}, "needs the `uidvalidity`"),
        ("delete", {"folder": "Old", "uids": [], "uidvalidity": 1}, "either uids"),
        ("delete", {"folder": "Old", "uids": [7], "uidvalidity": 0}, "need the uidvalidity"),
        ("read_attachment", {"uid": 0, "index": 0}, "uid: Input should be greater"),
    ],
)
def test_is_refused(tool, given, said):
    with pytest.raises(GatewayError, match=said):
        parsed(tool, given)
