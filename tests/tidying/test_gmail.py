"""Tidying where folders are labels."""

import pytest

from tests.support.messages import message
from tests.tidying.test_organize import undo

pytestmark = pytest.mark.servers("gmail")

ALL_MAIL = "[Gmail]/All Mail"
START = [{"\\Inbox"}, {"\\Inbox", "Bills"}, {"Bills"}, {"Read", "Büro 2"}, {"\\Sent"}]


@pytest.fixture
def labels(user, imap):
    """Files five messages as in START, and gives a function that returns their labels."""
    for name in ("Bills", "Read", "Büro 2"):
        user.create(name)
    for number, own in enumerate(START):
        uid = user.append(message(str(number)), "Archive")
        user.imap.select(f'"{ALL_MAIL}"')
        spelled = " ".join(label if label[0] == "\\" else f'"{label}"' for label in own).replace("ü", "&APw-")
        user.imap.uid("STORE", str(uid), "+X-GM-LABELS", f"({spelled})")

    def by_subject():
        places = [(uid, folder) for folder in (ALL_MAIL, "Trash") for uid in user.uids(folder)]
        mails = [*user.messages(ALL_MAIL), *user.messages("Trash")]
        found = {mail["Subject"]: imap.labels(user, *place) for mail, place in zip(mails, places, strict=True)}
        return [found[subject] for subject in sorted(found)]

    return by_subject


def organize(client, user, folder, **arguments):
    return client.call(
        "organize",
        folder=user.folder(folder),
        uids=user.uids(folder),
        uidvalidity=user.uidvalidity(folder),
        **arguments,
    )


@pytest.mark.parametrize(
    ("folder", "action", "destination", "after"),
    [
        (ALL_MAIL, "archive", None, [own - {"\\Inbox"} for own in START]),
        (ALL_MAIL, "move", "Read", [own - {"\\Inbox"} | {"Read"} for own in START]),
        (ALL_MAIL, "move", "inbox", [own | {"\\Inbox"} for own in START]),
        (ALL_MAIL, "trash", None, [{"\\Trash"}] * 5),
        ("INBOX", "archive", None, [own - {"\\Inbox"} for own in START]),
        ("INBOX", "move", "Bills", [{"Bills"}, {"Bills"}, *START[2:]]),
        ("INBOX", "trash", None, [{"\\Trash"}, {"\\Trash"}, *START[2:]]),
        ("Bills", "archive", None, [{"\\Inbox"}, {"Bills"}, *START[2:]]),
        ("Bills", "move", "archive", [{"\\Inbox"}, {"\\Inbox"}, set(), *START[3:]]),
        ("Sent", "move", "Bills", [*START[:4], {"\\Sent", "Bills"}]),
    ],
)
def test_a_move_does_what_gmail_would_and_its_undo_restores_every_label(
    client, user, labels, folder, action, destination, after
):
    result = organize(client, user, folder, action=action, destination=destination)
    assert (labels(), result.data.get("warning")) == (after, None)
    undo(client, result)
    assert labels() == START


def test_a_mail_that_was_found_in_every_folder_is_archived(client, user):
    user.append(message())
    found = client.call("search", folder="*").data
    where = found | found["messages"][0]
    place = {"folder": where["folder"], "uids": where["uid"], "uidvalidity": where["uidvalidity"]}
    assert client.call("organize", action="archive", **place).data["done"] == [where["uid"]]
    assert user.uids() == []


def test_flag_sets_labels(client, user, labels):
    result = organize(client, user, "INBOX", action="flag", add=["büro 2", "New one", "seen"], remove="Bills")
    assert (labels()[:2], user.flags(1)) == ([{"\\Inbox", "Büro 2", "New one"}] * 2, {"\\Seen"})
    undo(client, result)
    assert (labels(), user.flags(1)) == (START, set())


@pytest.mark.parametrize("name", ["Trash", "[Gmail]/Spam", "drafts", "label:\\Trash", "Outbox", "Bin"])
def test_no_label_does_what_a_move_is_limited_in(client, user, labels, name):
    assert organize(client, user, ALL_MAIL, action="flag", add=name).code in ("NOT_ALLOWED", "INVALID_ARGUMENT")
    assert labels() == START


def test_a_copy_is_no_way_into_the_trash(client, user, labels):
    assert (organize(client, user, "INBOX", action="copy", destination="trash").code, labels()) == (
        "INVALID_ARGUMENT",
        START,
    )


@pytest.mark.parametrize(("folder", "left"), [("INBOX", START[2:]), (ALL_MAIL, [])])
def test_delete_erases_and_does_not_just_archive(client, user, labels, folder, left):
    uids = user.uids(folder)
    assert client.call("delete", folder=folder, uids=uids, uidvalidity=user.uidvalidity(folder)).data == {"done": uids}
    assert labels() == left


def test_a_label_never_stands_in_for_a_trash_that_is_hidden_from_imap(connect, scripted, imap, user, labels):
    user.create("Deleted Items")
    hiding = scripted(upstream=imap.plain, rewrite_reply=lambda line: b"" if b"\\Trash)" in line else line)
    client = connect(user.via(imap=hiding))
    place = {"uids": user.uids(), "uidvalidity": user.uidvalidity()}
    for result in (client.call("delete", **place), client.call("organize", action="trash", **place)):
        assert result.code == "FOLDER_NOT_FOUND" and "Show in IMAP" in result.text
    assert labels() == START


@pytest.mark.parametrize("status", ["NO [OVERQUOTA] Account exceeded command or bandwidth limits.", "OK Success"])
def test_a_delete_that_ends_in_the_trash_says_so(connect, scripted, imap, user, labels, status):
    client = connect(user.via(imap=scripted({"EXPUNGE": f"$tag {status}"}, upstream=imap.plain)))
    result = client.call("delete", uids=user.uids(), uidvalidity=user.uidvalidity())
    assert "went to Trash" in result.text and (result.code or not result.data.get("done"))
    assert labels() == [{"\\Trash"}] * 2 + START[2:]
