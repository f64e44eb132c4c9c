"""`organize` with `query` and `expect`, and UIDs as ranges."""

import pytest

from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
NOTICES = "from:ci@example.org"


def fill(user, doublings):
    """As many notices as other mails, in turn."""
    user.append(message("Build passed", from_="ci@example.org"))
    user.append(message("Lunch"))
    user.imap.select("INBOX")
    for _ in range(doublings):
        user.imap.uid("COPY", "1:*", "INBOX")
    return 2**doublings


@pytest.mark.servers("dovecot", "cyrus", "gmail")
def test_archive_by_query_and_undo(client, user):
    for subject in ("Build passed", "Build failed", "Lunch"):
        user.append(message(subject))
    result = client.call("organize", action="archive", query="subject:build -failed", expect=1).data
    assert (result["count"], [mail["subject"] for mail in user.messages()]) == (1, ["Build failed", "Lunch"])
    for undo in result["undo"]:
        assert client.call("organize", **undo).code is None
    assert len(user.uids()) == 3


def test_thousands_have_a_short_undo(client, user):
    count = fill(user, 11)
    result = client.call("organize", action="archive", query=f"in:inbox {NOTICES}", expect=count)
    assert (result.data["count"], len(user.uids()), len(result.text) < 500) == (count, count, True)
    back = client.call("organize", **result.data["undo"][0])
    assert (back.data["count"], user.uids("Archive"), len(back.text) < 500) == (count, [], True)


def test_flags_by_query_are_restored_one_by_one(client, user):
    count = fill(user, 6)
    user.add_flags(1, r"\Seen")
    [undo] = client.call("organize", action="flag", add="seen", query=NOTICES, expect=count).data["undo"]
    assert client.call("search", query="is:read").data["total"] == count
    client.call("organize", **undo)
    assert [row["uid"] for row in client.call("search", query="is:read").data["messages"]] == [1]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"query": NOTICES, "expect": 3}, "expect=2"),
        ({"query": NOTICES, "expect": 0}, "expect=2"),
        ({"query": "build passed yesterday", "expect": 2}, "0 messages match"),
        ({"query": NOTICES}, "needs expect"),
        ({"query": NOTICES, "expect": 2, "uids": [1]}, "takes no uids"),
        ({"query": NOTICES, "expect": 2, "folder": "*"}, "one folder"),
        ({"query": f"{NOTICES} in:anywhere", "expect": 2}, "one folder"),
        ({"query": NOTICES, "expect": 10_001}, "10000"),
        ({"uids": "1:4000000000", "uidvalidity": 1}, "10000"),
    ],
)
def test_nothing_changes_unless_it_is_as_expected(client, user, arguments, named):
    fill(user, 1)
    result = client.call("organize", action="trash", **arguments)
    assert (result.code, named in result.text, len(user.uids())) == ("INVALID_ARGUMENT", True, 4)


def test_an_incomplete_search_changes_nothing(client, user):
    user.append(message(body="needle"))
    user.append(message(body="Filler text.\n" * 100_000 + "needle"))
    result = client.call("organize", action="trash", query="needle", expect=1)
    assert (result.code, "incomplete" in result.text, len(user.uids())) == ("INVALID_ARGUMENT", True, 2)


def test_the_guards_and_rates_hold(gateway, user):
    count, client = fill(user, 2), gateway(*ALLOW_ALL, "--removals-per-hour", "3").client(user)
    matches = {"query": NOTICES, "expect": count}
    assert client.call("organize", action="trash", **matches).code == "RATE_LIMIT_EXCEEDED"
    assert client.call("organize", action="move", destination="drafts", **matches).code == "NOT_ALLOWED"
    assert client.call("organize", action="archive", uidvalidity=1, **matches).code == "STALE_UID"
    assert len(user.uids()) == 2 * count
