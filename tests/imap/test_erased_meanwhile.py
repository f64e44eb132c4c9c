"""Another mail program erases a message after a call has opened its folder."""

import pytest

from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def erasing(connect, user, imap, scripted):
    """erasing(command): a client of three messages, whose second goes just before that command."""

    def start(command, body="Lunch"):
        doomed = [[user.append(message(body=body, attachments=[("a.txt", "Soup")])) for _ in range(3)][1]]

        def erase_first(line):
            if doomed and command in line:
                user.add_flags(doomed.pop(), r"\Deleted")
                user.imap.select("INBOX")
                user.imap.expunge()
            return line

        return connect(user.via(imap=scripted(upstream=imap.plain, rewrite_command=erase_first)))

    return start


@pytest.mark.parametrize("arguments", [{}, {"preview": 20}, {"folder": "*"}, {"attachment_text": "soup"}])
def test_a_search_shows_no_row_for_it(erasing, arguments):
    rows = erasing(b"FETCH").call("search", **arguments).data["messages"]
    assert [row["uid"] for row in rows] == [3, 1]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("read_message", {}), ("read_attachment", {"index": 0}), ("read_message", {"thread": True})],
)
def test_it_is_not_read_as_an_empty_message(erasing, tool, arguments):
    assert erasing(b"FETCH").call(tool, uid=2, **arguments).code == "MESSAGE_NOT_FOUND"


@pytest.mark.parametrize("arguments", [{"action": "archive"}, {"action": "flag", "add": "seen"}])
def test_organize_reports_it_missing(erasing, user, arguments):
    done = erasing(b"FETCH").call("organize", uids=[1, 2, 3], uidvalidity=user.uidvalidity(), **arguments).data
    assert (done["done"], done["missing"], done.get("warning")) == ([1, 3], [2], None)


def test_a_move_that_the_server_refuses_for_it_says_why(erasing, user):
    result = erasing(b"MOVE").call("organize", action="archive", uids=[1, 2, 3], uidvalidity=user.uidvalidity())
    assert (result.code, user.uids()) == ("MESSAGE_NOT_FOUND", [1, 3])


def test_a_body_that_goes_between_two_fetches_is_said_to_be_missing(erasing):
    result = erasing(b"PEEK[1]", body="A line.\n" * 20_000).call("read_message", uid=2)
    assert "moved or erased" in result.data["warnings"][0]
