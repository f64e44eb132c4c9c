"""The send ledger outlives an upgrade, so a request keeps the fingerprint that 1.0.0 gave it."""

import pytest

from gateway.address import parse_address
from gateway.content.compose.mime import Attachment
from gateway.mailbox.writing.request import Request, fingerprint


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [
        ({"to": "Bob@example.org", "subject": " Grüße ", "body": "It's\r\nme"}, "2d2c9bcd15ba3709"),
        ({"in_reply_to": 7, "folder": "Archive", "reply_all": True, "body": "Yes", "cc": []}, "aca038542fe63a4e"),
        ({"draft_uid": 3, "uidvalidity": 9, "cc": [], "attachments": []}, "697df57798e7bb93"),
        (
            {
                "to": ["a@example.org"],
                "forward": 2,
                "attachments": [{"uid": 4, "index": 1, "name": "é.pdf"}, {"name": "a.txt", "text": "x"}],
            },
            "e19ce144f43a6d7f",
        ),
    ],
)
def test_a_request_has_its_stored_fingerprint(arguments, stored):
    request = Request.model_validate(arguments)
    files = [file if file.uid else Attachment(file.name, "text/plain", b"x", {}) for file in request.attachments or ()]
    assert fingerprint(request, parse_address("ann@example.org"), files)[:16] == stored
