import pytest

from tests.setup.accounts import entry, write_accounts
from tests.support.messages import message


def fill(user, count, folder="INBOX"):
    return [user.append(message(f"No. {number}"), folder) for number in range(count)]


def subjects(user, folder="INBOX"):
    return sorted(mail["Subject"] for mail in user.messages(folder))


def organize(client, user, action, uids, **more):
    return client.call("organize", action=action, uids=uids, uidvalidity=user.uidvalidity(), **more)


def undo(client, result):
    for arguments in result.data["undo"]:
        assert "missing" not in client.call("organize", **arguments).data


@pytest.mark.servers("embedded", "dovecot", "cyrus", "courier", "stalwart")  # test_gmail.py has Gmail's
@pytest.mark.parametrize(("action", "folder"), [("archive", "Archive"), ("trash", "Trash"), ("move", "Junk")])
def test_a_move_and_its_undo(client, user, action, folder):
    first, second, _ = fill(user, 3)
    user.append(message("Was there"), folder)
    result = organize(client, user, action, [second, first, 9999], destination="junk" if action == "move" else None)
    assert (result.data["done"], result.data["missing"]) == ([first, second], [9999])
    assert (subjects(user), subjects(user, folder)) == (["No. 2"], ["No. 0", "No. 1", "Was there"])
    undo(client, result)
    assert (subjects(user), subjects(user, folder)) == (["No. 0", "No. 1", "No. 2"], ["Was there"])


def test_a_copy_has_no_undo(client, user):
    result = organize(client, user, "copy", fill(user, 1), destination="archive")
    assert "undo" not in result.data
    assert subjects(user) == subjects(user, "Archive") == ["No. 0"]


@pytest.mark.servers("dovecot", "cyrus")
def test_the_undo_of_flags_restores_each_message(client, user):
    read, starred = user.append(message(), flags=r"\Seen"), user.append(message(), flags=r"\Flagged")
    result = organize(client, user, "flag", [read, starred], add=["Seen", "Invoice"], remove="flagged")
    assert user.flags(read) == user.flags(starred) == {r"\Seen", "Invoice"}
    undo(client, result)
    assert (user.flags(read), user.flags(starred)) == ({r"\Seen"}, {r"\Flagged"})


@pytest.mark.servers("dovecot", "cyrus")
def test_folders_are_created_renamed_and_deleted(client, user):
    name = client.call("organize", action="create_folder", destination="Büro & Co").data["created"]
    assert name == user.folder("Büro & Co")
    user.append(message(), name)
    renamed = client.call("organize", action="rename_folder", folder=name, destination="Office")
    assert subjects(user, "Office") == ["Hello"]
    undo(client, renamed)
    assert client.call("organize", action="create_folder", folder=name).code == "INVALID_ARGUMENT"
    assert client.call("delete", folder=name, expect_messages=0).code == "INVALID_ARGUMENT"
    assert client.call("delete", folder=name, expect_messages=1).data == {"deleted_folder": name}
    assert name not in user.folders()


def test_inbox_role_folders_and_parents_are_protected(client, user):
    parent = user.create("Projects")
    user.create("Projects/2027")
    before = user.folders()
    for folder in ("inbox", "sent", user.folder("Trash"), parent):
        assert client.call("organize", action="rename_folder", folder=folder, destination="X").code == "NOT_ALLOWED"
        assert client.call("delete", folder=folder, expect_messages=0).code == "NOT_ALLOWED"
    assert user.folders() == before


def test_delete_erases_only_what_it_names(client, user):
    doomed, flagged = user.append(message("Doomed")), user.append(message("Flagged"), flags=r"\Deleted")
    result = client.call("delete", uids=[doomed, 9999], uidvalidity=user.uidvalidity())
    assert result.data == {"done": [doomed], "missing": [9999]}
    assert user.uids() == [flagged]


@pytest.mark.servers("dovecot")
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"action": "trash", "uidvalidity": None}, "INVALID_ARGUMENT"),
        ({"action": "trash", "uidvalidity": 1}, "STALE_UID"),
        ({"action": "trash", "uids": list(range(1, 1002))}, "INVALID_ARGUMENT"),
        ({"action": "trash", "uids": "1:*"}, "INVALID_ARGUMENT"),
        ({"action": "trash", "destination": "Junk"}, "INVALID_ARGUMENT"),
        ({"action": "move", "destination": "inbox"}, "INVALID_ARGUMENT"),
        ({"action": "move", "destination": "Nowhere"}, "FOLDER_NOT_FOUND"),
        ({"action": "move", "destination": "Junk\r\nA1 EXPUNGE"}, "INVALID_ARGUMENT"),
        ({"action": "flag"}, "INVALID_ARGUMENT"),
        ({"action": "flag", "add": "\\DELETED"}, "INVALID_ARGUMENT"),
        ({"action": "flag", "add": "a \\Deleted"}, "INVALID_ARGUMENT"),
    ],
)
def test_bad_input_changes_nothing(client, user, arguments, code):
    [uid] = fill(user, 1)
    assert client.call("organize", **{"uids": [uid], "uidvalidity": user.uidvalidity()} | arguments).code == code
    assert (user.uids(), user.flags(uid)) == ([uid], set())


@pytest.mark.servers("dovecot")
class TestOnLesserServers:
    def test_without_move_other_deleted_mail_survives(self, connect, new_user, dovecot, relay):
        user = new_user(imap=dovecot(hide=("MOVE",)))
        wire = relay(user.server)
        client = connect(user.via(imap=wire))
        bystander = user.append(message("Bystander"), flags=r"\Deleted")
        result = organize(client, user, "archive", fill(user, 2))
        assert (user.uids(), subjects(user, "Archive")) == ([bystander], ["No. 0", "No. 1"])
        undo(client, result)
        assert subjects(user) == ["Bystander", "No. 0", "No. 1"]
        assert b"MOVE" not in wire.sent
        assert wire.sent.count(b"EXPUNGE") == wire.sent.count(b"UID EXPUNGE") == 2

    def test_without_move_and_uidplus_nothing_is_risked(self, connect, new_user, dovecot):
        user = new_user(imap=dovecot(hide=("MOVE", "UIDPLUS")))
        uids = fill(user, 1)
        assert organize(connect(user), user, "trash", uids).code == "NOT_ALLOWED"
        assert connect(user).call("delete", uids=uids, uidvalidity=user.uidvalidity()).code == "NOT_ALLOWED"
        assert (user.uids(), user.flags(uids[0]), user.uids("Trash")) == (uids, set(), [])

    @pytest.mark.parametrize("reply", ["$tag OK Copied, take my word", "$tag OK [COPYUID 1 1 1] Half", "$tag NO Full"])
    def test_an_unconfirmed_copy_erases_nothing(self, connect, new_user, dovecot, scripted, reply):
        user = new_user(imap=dovecot(hide=("MOVE",)))
        uids = fill(user, 2)
        client = connect(user.via(imap=scripted({"^UID COPY": reply}, upstream=user.server.plain)))
        assert organize(client, user, "trash", uids).code == "CONNECTION_FAILED"
        assert [user.flags(uid) for uid in uids] == [set(), set()]

    def test_a_missing_trash_is_an_error_and_a_missing_archive_is_made(self, connect, new_user, dovecot):
        user = new_user(imap=dovecot(folders=()))
        uids = fill(user, 1)
        assert organize(connect(user), user, "trash", uids).code == "FOLDER_NOT_FOUND"
        assert organize(connect(user), user, "archive", uids).data["done"] == uids
        assert subjects(user, "Archive") == ["No. 0"]

    @pytest.mark.parametrize("after", [False, True])
    @pytest.mark.parametrize("step", [b"SELECT", b"UID MOVE", b"UID COPY", b"UID STORE", b"UID EXPUNGE"])
    def test_a_cut_at_any_step_loses_nothing(self, connect, new_user, dovecot, relay, step, after):
        user = new_user(imap=dovecot() if step == b"UID MOVE" else dovecot(hide=("MOVE",)))
        wire = relay(user.server)
        uids = fill(user, 2)
        cut = wire.cut(step, after=after)
        assert organize(connect(user.via(imap=wire)), user, "archive", uids).code == "CONNECTION_FAILED"
        assert cut.fired
        assert wire.connections == 1
        assert set(subjects(user) + subjects(user, "Archive")) == {"No. 0", "No. 1"}


@pytest.mark.servers("dovecot")
def test_removals_are_limited_by_every_route(gateway, user):
    client = gateway("--allow-organize", "--allow-delete", "--removals-per-hour", "2").client(user)
    uids = fill(user, 4)
    fill(user, 1, user.create("Old"))
    assert organize(client, user, "trash", uids[:2]).code is None
    refused = [
        organize(client, user, "move", uids[2:], destination="Trash"),
        organize(client, user, "move", uids[2:], destination=user.create("Trash/Inner")),
        client.call("organize", action="rename_folder", folder="Old", destination="Trash/Old"),
        client.call("delete", uids=uids[2:], uidvalidity=user.uidvalidity()),
        client.call("delete", folder="Old", expect_messages=1),
    ]
    assert {result.code for result in refused} == {"RATE_LIMIT_EXCEEDED"}
    assert organize(client, user, "archive", uids[2:]).code is None


@pytest.mark.servers("dovecot")
def test_a_thousand_scattered_messages_move_in_three_round_trips(counting, user, relay, imap):
    fill(user, 1)
    for _ in range(11):
        user.imap.select("INBOX")
        user.imap.uid("COPY", "1:*", "INBOX")
    wire = relay(imap, delay=0.02)
    result = organize(counting(user.via(imap=wire)), user, "archive", user.uids()[:2000:2])
    assert (result.data["undo"][0]["uids"], len(user.uids("Archive"))) == ("1:1000", 1000)
    assert (wire.sent.count(b"UID MOVE"), max(map(len, wire.sent.splitlines(True))) <= 1000) == (5, True)
    assert wire.round_trips <= 4  # with LOGOUT, which nobody waits for


@pytest.mark.servers("dovecot")
def test_flags_may_come_as_one_text(client, user):
    [uid] = fill(user, 1)
    organize(client, user, "flag", [uid], add="seen, flagged")
    assert user.flags(uid) == {r"\Seen", r"\Flagged"}


@pytest.mark.servers("dovecot")
def test_an_undo_stays_in_its_account(stdio, user, new_user, tmp_path):
    default = new_user()
    default.create("New"), user.create("Old")
    accounts = write_accounts(tmp_path, entry("default", default), entry("other", user))
    client = stdio("--allow-organize", "--accounts", accounts)
    undo(client, client.call("organize", action="rename_folder", folder="Old", destination="New", account="other"))
    undo(client, organize(client, user, "trash", fill(user, 1), account="other"))
    assert "Old" in user.folders() and "New" in default.folders() and len(user.uids()) == 1


@pytest.mark.servers("dovecot")
@pytest.mark.parametrize("name", ["50% off", "a*b", " spaced "])
def test_the_undo_of_a_rename_brings_back_any_name(client, user, name):
    user.create(name)
    undo(client, client.call("organize", action="rename_folder", folder=name, destination="Other"))
    assert name in user.folders()


@pytest.mark.servers("dovecot", "cyrus")
def test_no_rename_or_undo_fills_the_outbox(client, user):
    filled = user.create("Filled")
    assert client.call("organize", action="rename_folder", folder=filled, destination="Outbox").code == "NOT_ALLOWED"
    outbox, own = user.create("Outbox"), user.create("Filled/Outbox")
    chosen = {"folder": outbox, "uids": fill(user, 1, outbox), "uidvalidity": user.uidvalidity(outbox)}
    moved = client.call("organize", action="move", **chosen, destination=own).data
    assert moved["done"] == chosen["uids"] and "undo" not in moved and "no undo" in moved["warning"]
