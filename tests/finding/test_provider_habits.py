"""Providers' reported habits, imitated by a script in front of Dovecot."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from gateway.mailbox.opening import Opened
from gateway.mailbox.search import scope
from gateway.mailbox.search.query import Query
from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
NON_ASCII_SEARCH = r"(?s)SEARCH.*[^\x00-\x7f]"


@pytest.fixture
def user(new_user, dovecot):
    return new_user(imap=dovecot(hide=EXTENSIONS))


@pytest.fixture
def through(connect, scripted):
    def start(user, script=None, **options):
        server = scripted(script, upstream=user.server.plain, **options)
        return connect(user.via(imap=server)), server

    return start


def announcing(capability):
    return lambda response: response.replace(b"CAPABILITY IMAP4rev1", b"CAPABILITY IMAP4rev1 " + capability)


def subjects(result):
    return [row["subject"] for row in result.data["messages"]]


@pytest.mark.parametrize(
    "reply", ["$tag NO [BADCHARSET (US-ASCII)] Not supported", "$tag BAD Command Error", ["* SEARCH", "$tag OK"]]
)
def test_non_ascii_terms_are_matched_here_where_the_server_cannot(through, user, reply):
    user.append(message("Grüße aus Köln", from_="Jürgen <j@example.org>"))
    user.append(message("Other", "Viele GRÜSSE"), "Archive")
    user.append(message("Grüße again"))
    user.append(message("Unrelated"))
    client, _ = through(user, {NON_ASCII_SEARCH: reply})
    assert subjects(client.call("search", from_="jürgen", subject="aus")) == ["Grüße aus Köln"]
    assert sorted(subjects(client.call("search", folder="*", text="grüße"))) == [
        "Grüße again",
        "Grüße aus Köln",
        "Other",
    ]
    first = client.call("search", subject="Grüße", limit=1)
    second = client.call("search", subject="Grüße", limit=1, cursor=first.data["next_cursor"])
    assert subjects(first) + subjects(second) == ["Grüße again", "Grüße aus Köln"]


def test_a_refused_search_is_an_error_and_not_an_empty_list(through, user):
    client, _ = through(user, {"SEARCH": "$tag NO Search is off"})
    assert client.call("search", folder="*", subject="x").code == "INVALID_ARGUMENT"


def test_a_folder_that_will_not_open_is_named(through, user):
    user.append(message())
    client, _ = through(user, {'^EXAMINE "Archive"': "$tag NO [NOPERM] No"})
    result = client.call("search", folder="*")
    assert subjects(result) == ["Hello"]
    assert "Archive" in result.data["skipped"]


def test_gmail_is_searched_once_and_archives_to_all_mail(through, new_user):
    user = new_user()
    uid = user.append(message("Labelled"))
    user.append(message("Archived"), user.create("[Gmail]/Alle Nachrichten"))

    def as_gmail(response):
        return announcing(b"X-GM-EXT-1")(re.sub(rb"LIST \(.*\)(.*Alle Nachrichten)", rb"LIST (\\All)\1", response))

    client, server = through(
        user, rewrite_reply=as_gmail, rewrite_command=lambda line: line.replace(b" X-GM-LABELS", b"")
    )
    assert subjects(client.call("search", folder="*")) == ["Archived"]
    assert [command for command in server.commands if "EXAMINE" in command] == ['EXAMINE "[Gmail]/Alle Nachrichten"']
    assert "whole words" in client.call("search", subject="zzz").data["skipped"]
    client.call("organize", action="archive", uids=uid, uidvalidity=user.uidvalidity())
    assert len(user.uids("[Gmail]/Alle Nachrichten")) == 2


def test_icloud_sends_no_search_line_and_no_rfc822(through, user):
    uid = user.append(message(body="Here"))
    client, server = through(user, rewrite_reply=lambda response: b"" if response == b"* SEARCH\r\n" else response)
    assert client.call("search", subject="zzz").data["total"] == 0
    assert client.call("read_message", uid=uid).texts[0].strip() == "Here"
    assert not any(re.search(r"RFC822(?!\.SIZE)", command) for command in server.commands)


def test_yahoo_sends_small_parts_as_quoted_strings(through, user):
    uid = user.append(message(attachments=[("a.bin", b"x" * 100_000), ("b.txt", "Hi")]))
    client, _ = through(user, rewrite_reply=lambda response: response.replace(b"{6}\r\nSGk=\r\n", b'"SGk="'))
    assert client.call("read_attachment", uid=uid, index=1).texts == ["Hi"]


@pytest.mark.parametrize(("exists", "noted"), [(9999, False), (10_000, True)])
def test_yahoo_shows_only_the_newest_of_a_folder(exists, noted):
    mailbox = SimpleNamespace(server=SimpleNamespace(host="imap.mail.yahoo.com"))
    searched = scope.Searched([Opened("INBOX", b"INBOX", exists, 1)], None)
    assert bool(asyncio.run(scope.provider_limits(mailbox, Query(), searched, True))) == noted


def test_netease_wants_id_and_a_charset(through, user):
    user.append(message("发票"))

    def examine(talk):
        introduced = any(command.startswith("ID (") for command in talk.server.commands)
        return talk.forward() if introduced else "$tag NO Unsafe Login"

    client, server = through(user, {"^EXAMINE": examine}, rewrite_reply=announcing(b"ID"))
    assert subjects(client.call("search", subject="发票")) == ["发票"]
    assert any("SEARCH CHARSET UTF-8" in command for command in server.commands)


def test_one_folder_that_refuses_a_search_leaves_the_others_searched(through, user):
    user.append(message("Grüße"))
    user.append(message("Grüße too"), "Archive")
    opened = []

    def refuse_in_archive(pattern):
        def rewrite(command):
            opened.extend(re.findall(rb"EXAMINE \"?(\w+)", command))
            refused = opened[-1:] == [b"Archive"] and re.search(pattern, command)
            return command.replace(b"SEARCH", b"SEARCH NONSENSE") if refused else command

        return through(user, rewrite_command=rewrite)[0]

    result = refuse_in_archive(b"SEARCH").call("search", folder="*", subject="Gr")
    assert (subjects(result), "Archive" in result.data["skipped"]) == (["Grüße"], True)
    result = refuse_in_archive(b"CHARSET").call("search", folder="*", subject="Grüße")
    assert (subjects(result), "skipped" in result.data) == (["Grüße", "Grüße too"], False)
