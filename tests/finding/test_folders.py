import pytest

from gateway.imap.listing import Listed
from gateway.mailbox.roles import assign_roles
from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message


def by_name(result):
    return {folder.pop("name"): folder for folder in result.data["folders"]}


def test_roles_counts_and_names(client, user):
    name = user.create("Büro & 日本語")
    user.append(message(), name)
    user.append(message(), name, flags=r"\Seen")
    result = client.call("list_folders")
    folders = by_name(result)
    assert next(iter(folders)) == "INBOX"
    assert folders[name] == {"messages": 2, "unseen": 1}
    for role in ("drafts", "sent", "trash", "junk", "archive"):
        assert folders[user.folder(role.title())]["special_use"] == role
    assert result.data["account"] == user.address
    assert result.data["can"] == ["read", "draft", "send", "organize", "delete"]


def test_one_folder_with_its_newest_unread(client, user):
    user.append(message("Unread"), "Archive")
    user.append(message("Read"), "Archive", flags=r"\Seen")
    result = client.call("list_folders", folder="ARCHIVE")
    assert by_name(result) == {user.folder("Archive"): {"special_use": "archive", "messages": 2, "unseen": 1}}
    assert [row["subject"] for row in result.data["newest_unread"]] == ["Unread"]


def test_an_unknown_folder_gets_the_nearest_names(client, user):
    name = user.create("Invoices")
    result = client.call("search", folder=name.replace("oi", "io"))
    assert result.code == "FOLDER_NOT_FOUND"
    assert result.frames[0].content.splitlines()[0] == name


@pytest.mark.servers("dovecot")
class TestOnDovecot:
    def test_an_exact_name_wins_over_a_role(self, client, user):
        user.create("sent")
        assert client.call("search", folder="sent").data["folder"] == "sent"
        assert client.call("search", folder="SENT").data["folder"] == "Sent"

    def test_localized_names_under_a_prefix_with_no_flags(self, connect, new_user, dovecot):
        user = new_user(imap=dovecot(folders=(), special_use=False, prefix="INBOX."))
        sent = user.create("Éléments envoyés")
        user.append(message(), sent)
        client = connect(user)
        assert client.call("search", folder="sent").data["messages"][0]["to"] == "ann@example.org"
        assert client.call("draft", to="bob@example.org", subject="x", body="y").data["folder"] == "INBOX.Drafts"

    @pytest.mark.parametrize(("hide", "most_trips"), [((), 3), (EXTENSIONS, 4)])
    def test_counting_takes_the_same_trips_for_any_number(self, connect, new_user, dovecot, relay, hide, most_trips):
        user = new_user(imap=dovecot(hide=hide))
        for number in range(40):
            user.create(f"Folder {number}")
        wire = relay(user.server, delay=0.02)
        folders = by_name(connect(user.via(imap=wire)).call("list_folders"))
        assert [folder["messages"] for folder in folders.values()] == [0] * 46
        assert wire.round_trips <= most_trips  # with LOGOUT, which nobody waits for

    def test_a_list_too_long_for_one_result_goes_on(self, connect, user, scripted):
        names = [f"Project number {number:04}" for number in range(3000)]
        lines = "\r\n".join(f'* LIST () "/" "{name}"' for name in names)
        client = connect(user.via(imap=scripted({"^LIST": [lines, "$tag OK"], "^STATUS": "$tag NO"})))
        listed, offset = [], 0
        while offset is not None:
            result = client.call("list_folders", offset=offset)
            assert len(result.text) < 48_000
            listed += by_name(result)
            offset = result.data.get("next_offset")
        assert listed == names


@pytest.mark.parametrize(
    ("folders", "sent"),
    [
        ({"Sent": "", "Gesendet": "\\SENT"}, "Gesendet"),
        ({"Sent Messages": "", "Sent Items": ""}, "Sent Items"),
        ({"INBOX/sent": ""}, "INBOX/sent"),
        ({"已发送": ""}, "已发送"),
        ({"Projects/Sent": ""}, None),
        ({"Sent": "\\NOSELECT"}, None),
        ({"Sent": "\\TRASH"}, None),
    ],
)
def test_roles_go_by_flag_then_by_name(folders, sent):
    listed = [Listed(name.encode(), name, "/", frozenset({flag})) for name, flag in folders.items()]
    assert getattr(assign_roles(listed, labels=False).get("sent"), "name", None) == sent


@pytest.mark.servers("dovecot")
def test_another_providers_name_points_to_the_folder_of_that_role(client):
    result = client.call("search", folder="spam")
    assert (result.code, "Junk" in result.text, "Sent" in result.text) == ("FOLDER_NOT_FOUND", True, False)


@pytest.mark.servers("dovecot")
def test_one_folder_checks_a_uidvalidity(client, user):
    assert client.call("list_folders", folder="INBOX", uidvalidity=user.uidvalidity() + 1).code == "STALE_UID"
