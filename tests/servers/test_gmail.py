"""The imitation of Gmail has the habits that it is there for."""

import pytest

from tests.support.messages import message

pytestmark = pytest.mark.servers("gmail")


def found(user, *keys):
    user.imap.select('"[Gmail]/All Mail"', readonly=True)
    status, [uids] = user.imap.uid("SEARCH", *keys)
    assert status == "OK"
    return [int(uid) for uid in uids.split()]


def test_all_mail_holds_all_but_the_trash_and_nothing_can_be_moved_out_of_it(user, imap):
    user.append(message("Binned"), "Trash")
    user.append(message("Sent"), "Sent")
    user.append(message("Received"))
    user.create("Bills")
    assert user.uids("Archive") == [1, 2]
    user.imap.select('"[Gmail]/All Mail"')
    user.imap.uid("MOVE", "2", "Bills")
    assert (user.uids("Archive"), imap.labels(user, 1, "Bills")) == ([1, 2], {"\\Inbox", "Bills"})
    user.imap.select("INBOX")
    assert user.imap.uid("FETCH", "1", "(X-GM-LABELS)")[1] == [b'1 (UID 1 X-GM-LABELS ("Bills"))']


def test_a_search_matches_whole_words(user):
    user.append(message("Roofing", "A leak in\nthe roof", attachments=[("quote.pdf", b"%PDF")]))
    user.append(message("Lunch", "Soup"), user.create("Work/Old mail"))
    assert (found(user, "SUBJECT", "roof"), found(user, "BODY", '"in the roof"')) == ([], [1])
    assert found(user, "X-GM-RAW", '"(roof OR soup) -has:attachment"') == [2]
    assert found(user, "X-GM-RAW", '"filename:pdf in:inbox is:unread"') == [1]
    assert found(user, "X-GM-RAW", '"label:work-old-mail"') == found(user, "X-GM-LABELS", '"Work/Old mail"') == [2]
