"""Reported habits of real servers, each imitated by a script in front of Dovecot."""

import re
from collections import Counter

import pytest

from gateway.imap.responses import expand_set
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
LOGIN = "^(LOGIN|AUTHENTICATE)"
NOTE = {"to": "bob@example.org", "subject": "Plan", "body": "Yes."}
SERVER_BUG = "$tag NO [SERVERBUG] UID SEARCH Server error - Please try again later"
GONE = "NO Some of the requested messages no longer exist."
DAMAGED = "NO [UNAVAILABLE] FETCH Server error while fetching messages"


@pytest.fixture
def through(connect, scripted, user):
    """through(script, ...): a client of `user`, with the script in front of the server. `.server` is the script."""

    def start(script=None, **options):
        server = scripted(script, upstream=user.server.plain, **options)
        client = connect(user.via(imap=server))
        client.server = server
        return client

    return start


def fill(user, count, folder="INBOX"):
    return [user.append(message(f"No. {number}", "Lunch"), folder) for number in range(1, count + 1)]


def uids(result):
    return sorted(row["uid"] for row in result.data["messages"])


def answer_in_part(talk, named, status):
    """Has the real server run the current command on only the messages `named`, and ends it with `status`."""
    if named:
        command = re.sub(rb"[\d:,]+", ",".join(map(str, named)).encode(), talk.command, count=1)
        talk.upstream.socket.sendall(b"part %b\r\n" % command)
        while not (response := talk.upstream.read_whole()).startswith(b"part "):
            talk.socket.sendall(response)
    return f"$tag {status}"


def named_in(talk):
    return sorted(expand_set(re.search(rb"[\d:,]+", talk.command)[0], 10_000))


@pytest.mark.servers("stalwart")
class TestStalwart:
    @pytest.mark.parametrize(
        ("tool", "arguments", "expected"),
        [
            ("search", {"folder": "*", "subject": "No."}, "No. 3"),
            ("read_message", {"uid": 1, "folder": "archive"}, "Lunch"),
        ],
    )
    def test_the_first_call_works_and_later_ones_are_not_refused(
        self, start_gateway, user, relay, imap, tool, arguments, expected
    ):
        fill(user, 1), fill(user, 3, "Archive")
        wire = relay(imap)
        client = start_gateway().client(user.via(imap=wire))
        results, sent = [], []
        for _ in range(3):
            wire.reset()
            results.append(client.call(tool, **arguments))
            sent.append(len(re.findall(rb"UID (SEARCH|SORT|FETCH)", wire.sent)))
        assert all(expected in result.text and "skipped" not in result.data for result in results)
        assert sent[0] > sent[1] == sent[2]


def test_a_refusal_that_comes_after_the_folder_has_opened_is_also_asked_again(through, user):
    [uid] = fill(user, 1)

    def examine(talk):
        talk.state["early"] = talk.has_more
        talk.forward()

    def fetch(talk):
        return "$tag BAD No mailbox is selected." if talk.state.pop("early", False) else talk.forward()

    assert "Lunch" in through({"^EXAMINE": examine, "FETCH": fetch}).call("read_message", uid=uid).text


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize(
    "structure",
    [
        b'("ALTERNATIVE" ("BOUNDARY" "b") NIL NIL)',
        b'(NIL "MIXED" ("BOUNDARY" "b") NIL NIL)',
        b'("multipart" "signed" ("micalg" "sha1") NIL NIL "7BIT" -1 NIL NIL NIL NIL)',
        b'(("ALTERNATIVE" ("BOUNDARY" "b") NIL NIL)("TEXT" "PLAIN" ("NAME" "a.txt") NIL NIL "BASE64" 8 1) "MIXED")',
    ],
)
def test_a_message_that_is_described_without_its_parts_is_parsed(through, user, structure, size):
    uid = user.append(message("Signed", "See the file", attachments=[("a.txt", "Soup " * size)]))

    def describe(response):
        return re.sub(rb'BODYSTRUCTURE \(\(.*?"mixed" \(.*?\) NIL NIL NIL\)', b"BODYSTRUCTURE " + structure, response)

    client = through(rewrite_reply=describe)
    read = client.call("read_message", uid=uid)
    assert (read.texts[0].strip(), [file["name"] for file in read.data["attachments"]]) == ("See the file", ["a.txt"])
    assert client.call("read_attachment", uid=uid, index=0).texts[0].startswith("Soup Soup")
    [row] = client.call("search", has_attachments=True, preview=50).data["messages"]
    assert row["preview"] == "See the file"
    assert any("BODY.PEEK[]<0." in command and "BODYSTRUCTURE" not in command for command in client.server.commands)


class TestExchange:
    def test_a_bare_copyuid_line_gives_the_undo(self, through, user):
        fill(user, 1)
        client = through(rewrite_reply=lambda response: re.sub(rb"^\* OK (\[COPYUID.*\]).*\r", rb"\1\r", response))
        [undo] = client.call("organize", action="archive", uids=1, uidvalidity=user.uidvalidity()).data["undo"]
        assert (client.call("organize", **undo).data["done"], user.uids()) == ([1], [2])

    def test_messages_that_no_longer_exist_are_missing(self, through, user):
        fill(user, 3)

        def fetch(talk):
            named = named_in(talk)
            return answer_in_part(talk, named[: named.index(2)], GONE) if 2 in named else talk.forward()

        client = through({"^UID FETCH": fetch})
        assert "No such message" in client.call("read_message", uid=2).text
        result = client.call("read_message", uids=[1, 2, 3])
        assert (uids(result), result.data["missing"], result.data.get("skipped")) == ([1, 3], [2], None)

    @pytest.mark.parametrize(
        ("folders", "searched"),
        [
            (["Calendrier", "Calendrier/Anniversaires", "Contacts", "Tâches", "Boîte d'envoi"], ["Boîte d'envoi"]),
            (["Calendar", "Contacts"], ["Calendar", "Contacts"]),  # with no Outbox, they are somebody's own
            (["Calendar", "Contacts", "Outbox", "Agenda", "Taken"], ["Agenda", "Outbox", "Taken"]),  # Dutch for two
        ],
    )
    def test_calendars_and_contacts_are_not_searched(self, client, user, folders, searched):
        for name in folders:
            user.append(message(name), user.create(name))
        assert sorted(row["subject"] for row in client.call("search", folder="*").data["messages"]) == searched

    def test_its_greeting_is_enough_to_know_a_calendar(self, through, user):
        for name in ("Calendar", "Contacts", "Projects"):
            user.append(message(name), user.create(name))
        client = through(greeting="* OK The Microsoft Exchange IMAP4 service is ready.")
        assert [row["subject"] for row in client.call("search", folder="*").data["messages"]] == ["Projects"]

    @pytest.mark.parametrize("status", [GONE, "NO [OVERQUOTA] Quota exceeded"])
    def test_a_move_that_stops_halfway_gives_its_undo_and_names_the_rest(self, through, user, status):
        place = {"uids": fill(user, 3), "uidvalidity": user.uidvalidity()}
        client = through({"MOVE 1:3": lambda talk: answer_in_part(talk, [1], status)})
        moved = client.call("organize", action="archive", **place).data
        assert (moved["done"], moved.get("missing"), user.uids()) == ([1], None, [2, 3])
        assert "not moved: uid 2, 3." in moved["warning"]
        assert (client.call("organize", **moved["undo"][0]).data["done"], user.uids()) == ([1], [2, 3, 4])

    def test_a_change_that_may_be_done_in_part_says_so(self, through, user):
        place = {"uids": fill(user, 2), "uidvalidity": user.uidvalidity()}
        client = through({"STORE": lambda talk: answer_in_part(talk, [1], GONE)})
        assert "may have been changed" in client.call("organize", action="flag", add="seen", **place).text

    @pytest.mark.parametrize("name", ["Boîte d'envoi", "Boîte d\N{RIGHT SINGLE QUOTATION MARK}envoi", "Postausgang"])
    def test_nothing_goes_into_an_outbox_in_another_language(self, client, user, name):
        place = {"uids": fill(user, 1), "uidvalidity": user.uidvalidity(), "destination": user.create(name)}
        assert (client.call("organize", action="move", **place).code, user.uids(name)) == ("NOT_ALLOWED", [])


class TestYahoo:
    @pytest.mark.parametrize("damaged", [{1}, {12}, {5, 6}, {30}])
    @pytest.mark.parametrize("arguments", [{}, {"folder": "*", "subject": "No."}])
    def test_a_damaged_message_costs_only_its_own_row(self, through, user, damaged, arguments):
        fill(user, 30)

        def fetch(talk):
            named = named_in(talk)
            stop = min(damaged.intersection(named), default=0)
            return answer_in_part(talk, named[: named.index(stop)], DAMAGED) if stop else talk.forward()

        client = through({r"FETCH \*": f"$tag {DAMAGED}", "FETCH": fetch})
        result = client.call("search", limit=50, **arguments)
        assert uids(result) == sorted(set(range(1, 31)) - damaged)
        assert f"uid {', '.join(map(str, sorted(damaged)))}." in result.data["skipped"]
        assert "damaged" in client.call("read_message", uid=min(damaged)).text

    def test_a_body_that_the_server_will_not_give_is_not_read_as_empty(self, through, user):
        uid = user.append(message(body="A line.\n" * 20_000))
        assert "may be damaged" in through({r"PEEK\[1\]": f"$tag {DAMAGED}"}).call("read_message", uid=uid).text

    def test_a_thread_goes_by_subject_where_headers_cannot_be_searched(self, through, user):
        user.append(message("Plan", "When?", message_id="<1@example.org>"), "Sent")
        uid = user.append(message("Re: Plan", "Soon.", in_reply_to="<1@example.org>"))
        client = through({"SEARCH.*HEADER": SERVER_BUG})
        assert [text.strip() for text in client.call("read_message", uid=uid, thread=True).texts] == ["When?", "Soon."]

    def test_no_line_is_longer_than_the_server_takes(self, through, user):
        fill(user, 3)
        client = through({"^.{990}": "$tag BAD Line too long"})
        scattered = [1, 3, *range(100_001, 101_000, 2)]
        moved = client.call("organize", action="archive", uids=scattered, uidvalidity=user.uidvalidity())
        assert moved.data["done"] == [1, 3]
        assert uids(client.call("search", query=" OR ".join(["lunch", *(f"word{n}" for n in range(20))]))) == [1, 2, 2]

    def test_a_server_that_is_down_is_not_taken_for_damaged_mail(self, through, user):
        fill(user, 3)
        client = through({"FETCH": "$tag NO [UNAVAILABLE] Please try again later"})
        assert client.call("search").code == "SERVER_BUSY"
        assert sum("FETCH" in command for command in client.server.commands) == 1

    def test_what_the_message_limit_cuts_off_is_asked_for(self, through, user):
        everything = fill(user, 12)

        def limited(talk):
            named = named_in(talk)
            return answer_in_part(talk, named[-5:], f"OK [MESSAGELIMIT 5 {named[-5]}]") if named[5:] else talk.forward()

        def search(talk):
            below = re.search(rb"UID 1:(\d+)", talk.command)
            reached = everything[: int(below[1]) if below else None][-5:]
            code = f"[MESSAGELIMIT 5 {reached[0]}]" if reached[0] > 1 else "Done"
            return [f"* SEARCH {' '.join(map(str, reached))}", f"$tag OK {code}"]

        script = {r"^(UID )?(FETCH|MOVE|STORE) \d": limited, "SEARCH.*No": search}
        client = through(script, rewrite_reply=lambda response: response.replace(b" SORT ", b" "))
        assert uids(client.call("search")) == uids(client.call("search", subject="No.")) == everything
        moved = client.call("organize", action="archive", uids=everything, uidvalidity=user.uidvalidity())
        assert (moved.data["done"], user.uids(), len(user.uids("Archive"))) == (everything, [], 12)

    def test_a_refused_header_search_stops_no_send(self, through, user):
        client = through({"SEARCH.*HEADER": SERVER_BUG})
        assert client.call("send", **NOTE, idempotency_key="a").data["sent"]
        assert (len(user.deliveries), len(user.uids("Sent"))) == (1, 1)


def test_icloud_is_asked_again_when_it_counts_matches_without_naming_them(through, user):
    fill(user, 2), fill(user, 1, "Archive")
    client = through(rewrite_reply=lambda response: re.sub(rb"(ESEARCH .* UID) ALL .*\r", rb"\1 COUNT 2\r", response))
    assert len(client.call("search", folder="*", subject="No.").data["messages"]) == 3


@pytest.mark.parametrize(
    ("command", "words", "code", "advice"),
    [
        ("EXAMINE", "NO [OVERQUOTA] Account exceeded command or bandwidth limits.", "SERVER_BUSY", "Wait"),
        ("EXAMINE", "BAD User is authenticated but not connected.", "SERVER_BUSY", "IMAP is turned off.*throttling"),
        (LOGIN, "NO User is authenticated but not connected.", "SERVER_BUSY", "IMAP is turned off.*throttling"),
        (LOGIN, "NO [ALERT] You are yet to enable IMAP for your account.", "AUTH_FAILED", "IMAP is turned off"),
        ("APPEND", "NO [OVERQUOTA] Quota exceeded (mailbox for user is full)", "TOO_LARGE", "free some space"),
        ("APPEND", "NO Quota exceeded", "TOO_LARGE", "free some space"),
    ],
)
def test_a_refusal_gets_the_advice_that_fits(through, command, words, code, advice):
    client = through({command: f"$tag {words}"})
    result = client.call("draft", **NOTE) if command == "APPEND" else client.call("search")
    assert (result.status, result.code) == (200, code) and re.search(advice, result.text)


@pytest.mark.parametrize(
    "words",
    [
        "[AUTHENTICATIONFAILED] LOGIN invalid credentials or IMAP is disabled",
        "[AUTHENTICATIONFAILED] Invalid credentials. Too many failures will lock the account.",
    ],
)
def test_a_wrong_password_is_one_whatever_else_the_server_says(through, words):
    client = through({LOGIN: f"$tag NO {words}"})
    assert ([client.call("search").status for _ in range(2)], client.server.connections) == ([401, 401], 1)


def test_the_time_that_dovecot_took_is_no_smtp_code(through):
    client = through({"^EXAMINE": "$tag NO Mailbox doesn't exist: nope (0.451 + 0.000 secs)."})
    assert client.call("search", folder="nope").code == "FOLDER_NOT_FOUND"


def test_a_folder_that_is_not_counted_for_throttling_is_not_missing(through, user):
    client = through({"^STATUS": "$tag NO [OVERQUOTA] Account exceeded command or bandwidth limits."})
    assert client.call("delete", folder=user.create("Old"), expect_messages=0).code == "SERVER_BUSY"


def test_mail_that_the_server_keeps_is_not_called_erased(through, user):
    place = {"uids": fill(user, 2), "uidvalidity": user.uidvalidity()}
    client = through({"EXPUNGE": lambda talk: answer_in_part(talk, [1], "OK Expunge ignored: Permission denied.")})
    erased = client.call("delete", **place).data
    assert (erased["done"], user.uids()) == ([1], [2]) and "not erased" in erased["warning"]


@pytest.mark.parametrize("folder", ["temporary", "Too many", "Überfällig, try again later", "quota exceeded"])
def test_our_own_words_in_a_refusal_are_not_judged(client, folder):
    assert client.call("search", folder=folder).code == "FOLDER_NOT_FOUND"


class TestSending:
    @pytest.mark.parametrize(
        ("reply", "status", "advice"),
        [
            (
                "535 5.7.139 Authentication unsuccessful, SmtpClientAuthentication is disabled",
                200,
                "Authenticated SMTP",
            ),
            ("535 5.7.139 User is locked by your organization's security defaults policy.", 200, "Authenticated SMTP"),
            ("535 5.7.0 (#AUTH005) Too many bad auth attempts.", 401, "app password"),
        ],
    )
    def test_a_refused_login_gets_its_remedy(self, client, smtp, reply, status, advice):
        smtp.fail("AUTH", reply)
        for result in (client.call("send", **NOTE), client.call("send", **NOTE)):  # the second is remembered
            assert result.status == status and advice in result.text

    def test_the_gateway_greets_with_a_real_name(self, client, smtp):
        assert client.call("send", **NOTE).data["sent"] and smtp.client_names[-1] == "example.org"

    def test_no_second_copy_is_filed_beside_the_servers_own(self, through, user):
        filed = []

        def as_davmail(command):
            filed.extend(user.append(delivery.data, "Sent") for delivery in user.deliveries[len(filed) :])
            return command

        client = through(rewrite_command=as_davmail)
        for subject in ("One", "Two"):
            assert client.call("send", **NOTE | {"subject": subject}).data["sent_folder"] == "Sent"
        assert [mail["Subject"] for mail in user.messages("Sent")] == ["One", "Two"]

    def test_a_copy_that_the_server_files_late_is_waited_for_once_that_is_known(self, through, user):
        filed, looks = [], Counter()

        def file_own_copies():
            filed.extend(user.append(delivery.data, "Sent") for delivery in user.deliveries[len(filed) :])

        def at_the_second_look(command):
            looks[len(user.deliveries)] += b"SEARCH" in command
            if looks[len(user.deliveries)] > 1:
                file_own_copies()
            return command

        client = through(rewrite_command=at_the_second_look)
        for subject in ("One", "Two", "Three"):
            assert client.call("send", **NOTE | {"subject": subject}).data["sent_folder"] == "Sent"
            file_own_copies()
        assert [mail["Subject"] for mail in user.messages("Sent")] == ["One", "One", "Two", "Three"]

    def test_a_login_whose_server_files_no_copy_is_looked_at_twice(self, through, user):
        client = through()
        for subject in ("One", "Two", "Three"):
            client.call("send", **NOTE | {"subject": subject})
        assert (len(user.uids("Sent")), sum("SEARCH" in command for command in client.server.commands)) == (3, 2)

    @pytest.mark.parametrize(
        ("words", "is_named"),
        [("OK <new@outlook.example> [Hostname=a.example]", True), ("<new@outlook.example>", False)],
    )
    def test_the_message_id_is_the_one_that_outlook_names(self, client, smtp, words, is_named):
        smtp.fail("ACCEPTED", f"250 2.0.0 {words}")
        for result in (client.call("send", **NOTE), client.call("send", **NOTE)):  # the second is a repeat
            assert (result.data["message_id"] == "<new@outlook.example>") == is_named

    def test_a_repeat_is_found_after_outlook_has_replaced_its_message_id(self, start_gateway, user):
        flags = ("--allow-send", "--send-allow", "*", "--no-sent-copy")
        assert start_gateway(*flags).client(user).call("send", **NOTE, idempotency_key="a").data["sent"]
        renamed = b"Message-ID: <new@outlook.example>\r\nX-Microsoft-Original-Message-ID:"
        user.append(user.deliveries[0].data.replace(b"Message-ID:", renamed), "Sent")
        again = start_gateway(*flags).client(user).call("send", **NOTE, idempotency_key="a")
        assert (again.data["duplicate"], len(user.deliveries)) == (True, 1)

    def test_a_server_that_matches_everything_makes_no_send_a_repeat(self, through, user):
        user.append(message("Earlier"), "Sent")
        client = through(rewrite_command=lambda command: re.sub(rb"(SINCE \S+ )?OR HEADER.*", b"ALL", command))
        assert "duplicate" not in client.call("send", **NOTE, idempotency_key="a").data
        assert (len(user.deliveries), len(user.uids("Sent"))) == (1, 2)
