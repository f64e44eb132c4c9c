"""What aioimaplib gets wrong by itself, and what servers do that it does not expect."""

import itertools

import pytest

from tests.servers.background import wait_until
from tests.servers.dovecot import EXTENSIONS
from tests.servers.scripted import DROP
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
LOGIN = "^(AUTHENTICATE|LOGIN)"


def opened(count):
    return [f"* {count} EXISTS", "* OK [UIDVALIDITY 7] Valid", "* OK [UIDNEXT 99999] Next", "$tag OK Done"]


def row(uid, subject, rest='BODYSTRUCTURE ("TEXT" "PLAIN" NIL NIL NIL "7BIT" 1 1) '):
    header = f"Subject: {subject}\r\n\r\n"
    return f"* {uid} FETCH (UID {uid} {rest}BODY[HEADER.FIELDS (SUBJECT)]<0> {{{len(header)}}}\r\n{header})"


def subjects(result):
    return [each.get("subject") for each in result.data["messages"]]


@pytest.mark.servers("embedded", "dovecot", "cyrus")
def test_text_that_looks_like_syntax_is_kept(client, user):
    written = ["5 * 3", "sad :(", 'a "b" \\ {5}', ") * 2 FETCH ("]
    for subject in written:
        user.append(message(subject, attachments=[(f"{subject}.txt", "x")]))
    assert subjects(client.call("search")) == written[::-1]


@pytest.mark.servers("embedded", "dovecot", "cyrus")
def test_a_folder_name_is_quoted_whole(client, user):
    user.create("My")
    user.append(message("Mine"), name := user.create("My Stuff"))
    assert subjects(client.call("search", folder=name)) == ["Mine"]


def test_thousands_of_rows(connect, user, scripted):
    rows = [row(uid, f"No. {uid}") for uid in range(1, 5001)]
    server = scripted({"^EXAMINE": opened(5000), "^FETCH": ["\r\n".join(rows), "$tag OK Done"], "SEARCH": "$tag OK"})
    assert subjects(connect(user.via(imap=server)).call("search", limit=2)) == ["No. 5000", "No. 4999"]


@pytest.mark.parametrize("security", ["tls", "starttls"])
@pytest.mark.parametrize("count", [600, 2000, 5000, 20000])
def test_a_long_reply_counts_though_the_server_then_hangs_up(connect, user, scripted, count, security):
    rows = [row(uid, f"No. {uid}") for uid in range(count, 0, -1)]  # the one that was asked for comes last
    script = {"^EXAMINE": opened(1), "^FETCH 1": ["\r\n".join([*rows, "$tag OK Done"]), DROP]}
    server = scripted(script, security=security)
    assert subjects(connect(user.via(imap=server)).call("search", limit=1)) == ["No. 1"]
    assert sum(command.startswith("FETCH 1") for command in server.commands) == 1


def test_a_long_reply_that_is_cut_off_fails(connect, user, scripted):
    rows = [row(uid, f"No. {uid}") for uid in range(1, 5001)]
    server = scripted({"^EXAMINE": opened(5000), r"^FETCH \d": ["\r\n".join(rows), DROP]})
    assert connect(user.via(imap=server)).call("search").code == "CONNECTION_FAILED"


def test_endless_rows_are_refused(connect, user, scripted):
    server = scripted({"^EXAMINE": itertools.repeat(b"* 1 EXISTS\r\n" * 100_000)})
    assert connect(user.via(imap=server)).call("search").code == "TOO_LARGE"
    wait_until(lambda: server.open_connections == 0)


def test_one_bad_row_does_not_fail_the_others(connect, user, scripted):
    bad = (
        'INTERNALDATE "99-Foo-99999 99:99:99 +9999" RFC822.SIZE x FLAGS 7 BODYSTRUCTURE ' + "(" * 900 + ")" * 900 + " "
    )
    noise = ["* 1 FETCH", "* 9 FETCH (FLAGS (\\Seen))", "* 3 EXISTS", "* XYZZY {2}\r\nab"]
    server = scripted({"^EXAMINE": opened(2), "^FETCH": [*noise, row(1, "Good"), row(2, "Odd", bad), "$tag OK Done"]})
    assert subjects(connect(user.via(imap=server)).call("search")) == ["Odd", "Good"]


def test_commands_may_finish_out_of_order(connect, user, scripted):
    def both(talk):
        second = talk.read_line().split()[0].decode()
        return ["* STATUS B (MESSAGES 2 UNSEEN 0)", f"{second} OK", "* STATUS A (UNSEEN 1 MESSAGES 1)", "$tag OK"]

    server = scripted({"^LIST": ['* LIST () "/" A', '* LIST () "/" B', "$tag OK"], "^STATUS": both})
    folders = connect(user.via(imap=server)).call("list_folders").data["folders"]
    assert [(folder["name"], folder["messages"]) for folder in folders] == [("A", 1), ("B", 2)]


@pytest.mark.parametrize(
    ("greeting", "script", "code"),
    [
        ("* BYE Going down", {}, "CONNECTION_FAILED"),
        ("* BYE Too many connections", {}, "SERVER_BUSY"),
        ("220 mail.example.org ESMTP", {}, "CONNECTION_FAILED"),
        ("* PREAUTH Come in", {}, "CONNECTION_FAILED"),
        (None, {LOGIN: DROP}, "CONNECTION_FAILED"),
        (None, {LOGIN: "X9 OK Not your tag"}, "CONNECTION_FAILED"),
        (None, {LOGIN: "$tag NO [AUTHENTICATIONFAILED] No"}, -32040),
        (None, {LOGIN: "$tag NO [UNAVAILABLE] Maximum number of connections exceeded"}, "SERVER_BUSY"),
        (None, {LOGIN: "$tag NO Request is throttled."}, "SERVER_BUSY"),
        (None, {LOGIN: "$tag NO [AUTHENTICATIONFAILED] 451 Already reached per-user limit"}, "SERVER_BUSY"),
        (None, {"^EXAMINE": "$tag BAD User is authenticated but not connected."}, "SERVER_BUSY"),
        (None, {"^EXAMINE": "* 1 FETCH (BODY[] {99999999999}"}, "TOO_LARGE"),
    ],
)
def test_a_failure_ends_the_call_with_its_code(connect, user, scripted, greeting, script, code):
    server = scripted(script, greeting=greeting)
    assert connect(user.via(imap=server)).call("search").code == code
    wait_until(lambda: server.open_connections == 0)


def test_a_refused_token_is_answered_so_that_the_server_can_say_no(connect, user, scripted):
    server = scripted({LOGIN: ["+ eyJzdGF0dXMiOiI0MDEifQ==", lambda talk: talk.read_line() and "$tag NO Invalid"]})
    result = connect(user.via(imap=server), {"X-Mail-Password": None, "X-Mail-Oauth-Token": "old"}).call("search")
    assert result.status == 401


@pytest.mark.parametrize(
    ("greeting", "script"),
    [
        ("* PREAUTH Come in", {}),
        (None, {"^STARTTLS": "$tag BAD Unknown"}),
        (None, {"^STARTTLS": "$tag OK Begin\r\n* CAPABILITY IMAP4rev1 INJECTED"}),
        (None, {"^STARTTLS": "* OK Wait\r\n" * 499 + "$tag OK Begin\r\n* CAPABILITY IMAP4rev1 INJECTED"}),
    ],
)
def test_starttls_is_never_skipped(connect, user, scripted, greeting, script):
    server = scripted(script, greeting=greeting, security="starttls")
    assert connect(user.via(imap=server)).call("search").code == "CONNECTION_FAILED"
    assert set(server.commands) <= {"STARTTLS"}


def test_capabilities_from_before_tls_are_forgotten(connect, user, scripted):
    server = scripted(
        {"^EXAMINE": opened(0)}, greeting="* OK [CAPABILITY IMAP4rev1 STARTTLS LOGINDISABLED] Hi", security="starttls"
    )
    assert connect(user.via(imap=server)).call("search").data["total"] == 0
    assert server.commands[:2] == ["STARTTLS", "CAPABILITY"]


def test_no_needless_command_and_one_session_that_is_closed(connect, user, relay, imap):
    wire = relay(imap, delay=0.02)
    user.append(message())
    connect(user.via(imap=wire)).call("search")
    wait_until(lambda: wire.open_connections == 0)
    assert b"CAPABILITY" not in wire.sent
    assert wire.sent.endswith(b"LOGOUT\r\n")
    assert (wire.connections, user.login_attempts) == (1, 1)


def test_a_server_with_no_extensions(connect, new_user, dovecot):
    user = new_user(password='pä"ss', imap=dovecot(hide=EXTENSIONS))
    user.append(message("Grüße"), "Archive")
    assert subjects(connect(user).call("search", folder="*", subject="grüße")) == ["Grüße"]


@pytest.mark.servers("embedded", "dovecot", "cyrus", "courier", "gmail", "stalwart")
def test_an_inbox_with_no_last_message_is_listed(client):
    assert client.call("search").data["total"] == 0


def test_digits_of_the_login_hide_no_status_code(connect, new_user, scripted):
    server = scripted({LOGIN: "$tag NO [AUTHENTICATIONFAILED] 451 Already reached per-user limit"})
    assert connect(new_user("u74519@example.org").via(imap=server)).call("search").code == "SERVER_BUSY"
