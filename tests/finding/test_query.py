"""The `query` argument, the closest messages, `group_by`, and dates in the caller's zone."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.errors import GatewayError
from gateway.mailbox.search.syntax import Asker, parse_query
from tests.fuzz import query as fuzz_target
from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")
NOW = datetime(2026, 3, 31, 12, tzinfo=UTC)


def subjects(result):
    return [row["subject"] for row in result.data["messages"]]


def parse(text):
    return parse_query(text, Asker((), NOW, UTC))


def multiply(user, content, doublings, folder="INBOX", **options):
    """File 2**doublings copies."""
    first = user.append(content, folder, **options)
    user.imap.select(folder)
    for _ in range(doublings):
        user.imap.uid("COPY", f"{first}:*", folder)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a b OR c", "a (b OR c)"),
        ("a AND b", "a b"),
        ("{a b}", "a OR b"),
        ("NOT a", "-a"),
        ("from:ann or from:bob and is:read", "(from:ann OR from:bob) is:read"),
        ("to:a@x.example,b@x.example", "to:a@x.example OR to:b@x.example"),
        ("is:sent in:starred", "in:sent is:starred"),
        ("FROM: ann", "from:ann"),
        ("from:(ann OR bob)", "from:ann OR from:bob"),
        ("subject:(a b)", "subject:a subject:b"),
        ('from:"Ann <ann@example.org>"', "from:ann@example.org"),
        ("subject:Re:plan", 'subject:"Re:plan"'),
        ("“a b”", '"a b"'),
        ("roof, leak?", "roof leak"),
        ("filename:*.pdf", "filename:.pdf"),
        ("from:*@corp.example subject:invoice*", "from:@corp.example subject:invoice"),
        ("from:'Maria Garcia' 'roof leak'", 'from:"Maria Garcia" "roof leak"'),
        ("is:UNSEEN is:needs_reply", "-is:read is:needs-reply"),
        ("after:2026/3/2", "after:2026-03-02T01:00+01:00"),
        ("newer_than:36h", "after:2026-03-30"),
        ("older_than:1y", "before:2025-03-31T12:00Z"),
        ("larger:1.5MB", "larger:1536k"),
    ],
)
def test_two_ways_to_write_it(typed, meant):
    assert parse(typed) == parse(meant)


@pytest.mark.parametrize(
    "word", ["https://example.org/a?b=c", "10:30", "e-mail", "ORDER", "NOTE", "C:\\dir", "a|b", "don't"]
)
def test_a_word_that_only_looks_like_syntax(word):
    assert [condition.text for condition in parse(word)] == [word]


@pytest.mark.parametrize(
    ("text", "marked", "advice"),
    [
        ('roof "leak', 'roof ▶"leak', "partner"),
        ("(roof leak", "(roof leak▶", "closing bracket"),
        ("roof) leak", "roof▶) leak", "out of place"),
        ("roof OR", "roof OR▶", "It ends"),
        ("a category:social", "a ▶category:social", "newer_than:"),
        ("roof AROUND 5 leak", "roof ▶AROUND", "newer_than:"),
        ("is:muted", "is:▶muted", "needs-reply"),
        ("has:pdf", "has:▶pdf", "filename:"),
        ("after:03/02/2026", "after:▶03/02/2026", "2026-03-02"),
        ("larger:big", "larger:▶big", "5M"),
        ("to:me", "to:▶me", "X-Mail-From"),
        ('a ""', 'a ▶""', "nothing"),
        ("(" * 400 + "a" + ")" * 400, "((((((((▶(", "8 deep"),
        ("a " * 41, "a ▶a", "40 terms"),
        ("a" * 1001, "a▶a", "1000 characters"),
    ],
)
def test_an_error_shows_where(text, marked, advice):
    with pytest.raises(GatewayError) as refused:
        parse(text)
    assert marked in refused.value.quoted
    assert advice in refused.value.message


def test_the_fuzz_seeds():
    for seed in fuzz_target.SEEDS:
        fuzz_target.check(seed)


def test_a_bad_query_costs_no_login(client, user):
    result = client.call("search", query="roof (leak")
    assert (result.code, user.login_attempts, "roof (leak▶" in result.text) == ("INVALID_ARGUMENT", 0, True)


def test_imap_syntax_in_a_query_stays_text(client, user):
    multiply(user, message("Other"), 7)
    user.append(message("x) OR (ALL {5} \\"))
    for operator, found in [("", 1), ("subject:", 1), ("from:", 0), ("label:", 0)]:
        assert client.call("search", query=f'{operator}"x) OR (ALL {{5}} \\"').data["total"] == found


def test_a_large_folder_is_searched_by_what_is_shown(connect, user, relay, imap):
    multiply(user, message("Filler", "Nothing. " * 500), 7)
    page = "<p style='font-family:Calibri'>The roof&nbsp;<b>leaks</b> at R&amp;D, "
    page += "said Herr M&uuml;ller. Insur<i>ance</i> <b>P</b>aid"
    user.append(message("Page", None, html=page))
    user.append(
        message("Marks", None, html=f"<ol><li>CO<sub>2</sub> <a href='https://a.example/{'x' * 100}'>offer</a>")
    )
    user.append(message("Reply", "> Please send the signed\n> contract by Friday."))
    wire = relay(imap)
    client = connect(user.via(imap=wire))
    for text, expected in [
        ("roof leaks at R&D", ["Page"]),
        ("herr müller", ["Page"]),
        ("insurance", ["Page"]),
        ("1. CO₂ offer [long link", ["Marks"]),
        ("paid", ["Page"]),
        ("Calibri", []),
        ("signed contract", ["Reply"]),
        ("signed\n> contract", ["Reply"]),
    ]:
        result = client.call("search", text=text)
        assert (subjects(result), result.data["total"]) == (expected, len(expected)), text
    assert wire.bytes_down < 100_000
    assert "`query`" in client.call("search", text="leaks roof").data["skipped"]


@pytest.mark.servers("dovecot", "cyrus")
def test_a_word_that_markup_splits_is_found_beside_whole_ones(client, user):
    multiply(user, message("Filler"), 7)
    words = ["roof", "invoice", "reimbursement", "donaudampfschifffahrt"]
    user.append(message("Whole", " ".join(words)))
    for cut in (1, 2, 3, -2, -1):
        user.append(message("Split", None, html=" ".join(f"<b>{word[:cut]}</b>{word[cut:]}" for word in words)))
    for text in (*words, " ".join(words)):
        assert client.call("search", query=text).data["total"] == 6, text
        assert client.call("search", text=text).data["total"] == 6, text


@pytest.mark.servers("dovecot", "cyrus", "gmail")
def test_a_uuencoded_file_is_an_attachment(client, user):
    user.append(message("Script", "Report:\nbegin 644 sales.csv\n#0V%T\n`\nend\n"))
    user.append(message("Prose", "We begin 6 weeks from now, and end in May."))
    for text, expected in [("has:attachment", "Script"), ("filename:csv", "Script"), ("-has:attachment", "Prose")]:
        result = client.call("search", query=text)
        assert (subjects(result), result.data["total"]) == ([expected], 1), text
    assert client.call("search", has_attachments=True).data["messages"][0]["files"] == ["sales.csv"]


@pytest.mark.parametrize(("hidden", "doublings"), [((), 12), (EXTENSIONS, 9)], ids=["sort", "no sort"])
def test_a_large_import_does_not_bury_newer_mail(connect, new_user, dovecot, hidden, doublings):
    user = new_user(imap=dovecot(hide=hidden))
    for subject, days in [("Old", 900), ("Old", 900), ("Old", 900), ("Newest", 20)]:
        user.append(message(subject, date=NOW - timedelta(days=days)), date=NOW - timedelta(days=days))
    multiply(user, message("Imported", date=NOW - timedelta(days=400)), doublings)
    assert subjects(connect(user).call("search", limit=2)) == ["Newest", "Imported"]


@pytest.mark.servers("dovecot", "cyrus", "gmail")
def test_a_whole_address_is_not_part_of_another(client, user):
    for sender in (
        "Ann@example.org",
        "joann@example.org",
        "ann@example.org.example",
        '"ann@example.org" <x@y.example>',
    ):
        user.append(message(sender, from_=sender))
    result = client.call("search", query="from:ann@example.org")
    assert (subjects(result), result.data["total"]) == (["Ann@example.org"], 1)
    assert client.call("search", query="-from:ann@example.org").data["total"] == 3
    assert client.call("organize", action="flag", add="starred", query="from:ann@example.org", expect=1).code is None
    assert subjects(client.call("search", flagged=True)) == ["Ann@example.org"]


@pytest.mark.servers("dovecot", "cyrus")
def test_a_folder_is_found_by_the_name_that_it_was_created_with(client, user):
    user.append(message("Plan"), user.create("Projects"))
    assert subjects(client.call("search", query="in:projects")) == ["Plan"]
    assert "use in:" in client.call("search", query="label:projects").data["skipped"]


def test_two_negated_sizes_which_dovecot_merges_wrongly(client, user):
    user.append(message("Middling", "x " * 500))
    for text, total in [
        ("-(larger:9000 larger:100)", 1),
        ("smaller:9000 smaller:100", 0),
        ("{smaller:9000 smaller:9}", 1),
    ]:
        assert client.call("search", query=text).data["total"] == total


def test_a_snippet_shows_the_match(client, user):
    user.append(message(body="Große Straße. " * 40 + "The roof has a\nleak again. " + "More words. " * 40))
    [row] = client.call("search", query="leak roof").data["messages"]
    assert "The roof has a leak again." in row["snippet"]
    assert len(row["snippet"]) < 150


def test_a_body_that_cannot_be_checked_is_named(gateway, user):
    uid = user.append(message(body="Filler text.\n" * 250_000 + "needle"))
    result = gateway("--max-message-mb", "2").client(user).call("search", query="needle")
    assert (subjects(result), "total" in result.data) == ([], False)
    assert f"INBOX uid {uid}" in result.data["skipped"]


@pytest.mark.parametrize("doublings", [2, 7])
def test_the_closest_messages(client, user, doublings):
    multiply(user, message("Filler", "A meeting in the office."), doublings)
    user.append(message("Rare", "The gutter."))
    user.append(message("Best", "A meeting about the gutter, in the office."), "Archive")
    user.append(message("Not hers", "A meeting about the gutter, in the office.", from_="cy@corp.example"))
    result = client.call("search", query="from:bob meeting gutter chimney", limit=3)
    assert (subjects(result), result.data["approximate"]) == (["Best", "Rare", "Filler"], True)
    assert (result.data["messages"][0]["lacks"], "total" in result.data) == (["chimney"], False)
    assert client.call("search", query="chimney attic").data["total"] == 0
    assert "approximate" not in client.call("search", query="meeting gutter").data


def test_a_miss_in_another_script_reads_no_mail_and_has_its_closest(client, user):
    multiply(user, message("Привет", "Как дела?"), 10)
    user.append(message("Крыша", "Крыша течёт над кухней."))
    data = client.call("search", query="чердака").data
    assert (data["total"], "skipped" in data) == (0, False)
    assert subjects(client.call("search", query="крыша течёт чердака")) == ["Крыша"]


def test_a_newsletter_that_has_every_word_by_chance_hides_nothing(client, user):
    user.append(message("Wanted", "The gutter leaks onto the terrace."))
    user.append(message("News", ("Filler text. " * 100).join(["Gutter ", "leaks ", "terrace ", "chimney"])))
    data = client.call("search", query="gutter leaks terrace chimney").data
    rows = [(row["subject"], row.get("approximate"), row.get("lacks")) for row in data["messages"]]
    assert rows == [("News", None, None), ("Wanted", True, ["chimney"])]
    assert (data["total"], "approximate" in data) == (1, False)
    assert "lacks" not in client.call("search", query="gutter leaks terrace").text
    assert client.call("organize", action="archive", query="gutter leaks terrace chimney", expect=1).data["count"] == 1
    assert [mail["subject"] for mail in user.messages("INBOX")] == ["Wanted"]


def test_who_it_is_for_and_where_it_lies(client, user):
    tagged = user.address.replace("@", "+shop@")
    user.append(message("Direct", to=tagged, importance="High"))
    user.append(message("Copy", cc=user.address))
    user.append(message("List", to=user.address, list_id="<a.example.org>"))
    user.append(message("Robot", to=user.address, from_="no-reply@shop.example"))
    user.append(message("Binned", from_=user.address, attachments=[("a.ics", "x", "text/calendar")]), "Trash")
    for text, expected in [
        ("is:direct", ["Direct"]),
        ("is:important", ["Direct"]),
        ("cc:me", ["Copy"]),
        ("is:bulk", ["Robot", "List"]),
        ("from:me", []),
        ("from:me in:anywhere", ["Binned"]),
        ("has:invite in:trash", ["Binned"]),
        ("in:trash OR is:direct", ["Direct", "Binned"]),
    ]:
        assert subjects(client.call("search", query=text)) == expected, text
    assert client.call("search", query="in:nowhere").code == "FOLDER_NOT_FOUND"


def test_important_mail_is_found_by_the_server_or_without_it(connect, user, relay, scripted, imap):
    multiply(user, message(), 7)
    user.append(message("Urgent", x_priority="2 (High)"))
    wire, yahoo = relay(imap), scripted({'HEADER X-Priority "': "$tag BAD No"}, upstream=imap.plain)
    for route in (wire, yahoo):
        assert subjects(connect(user.via(imap=route)).call("search", query="is:important")) == ["Urgent"]
    assert wire.bytes_down < 10_000


def test_days_are_those_of_the_callers_zone(client, user):
    for subject, hour in (("Evening", 14), ("Past midnight", 16)):
        moment = datetime(2026, 3, 2, hour, tzinfo=UTC)
        user.append(message(subject, date=moment), date=moment)
    tokyo = client.with_headers({"X-Mail-Timezone": "asia/tokyo"})
    for arguments in ({"since": "2026-03-03"}, {"query": "after:2026-03-03"}):
        result = tokyo.call("search", **arguments)
        assert [row["date"] for row in result.data["messages"]] == ["2026-03-03T01:00:00+09:00"]
        assert (result.data["total"], result.data["now"][-6:]) == (1, "+09:00")
        assert client.call("search", **arguments).data["total"] == 0
    assert "IANA" in client.with_headers({"X-Mail-Timezone": "../etc/passwd"}).call("search").text


def test_a_total_by_day_needs_only_the_mail_near_midnight(counting, user, relay, imap):
    multiply(user, message(date=NOW), 9, date=NOW)
    for hours in (-1, 1):
        user.append(message(), date=datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hours))
    wire = relay(imap, delay=0.02)
    assert counting(user.via(imap=wire)).call("search", since="2026-03-02").data["total"] == 513
    assert (wire.round_trips <= 4, wire.bytes_down < 30_000) == (True, True)


@pytest.mark.parametrize("hidden", [(), EXTENSIONS], ids=["sort", "no sort"])
def test_old_mail_that_is_moved_in_stays_below_todays(counting, new_user, dovecot, relay, hidden):
    user, today = new_user(imap=dovecot(hide=hidden)), datetime.now(UTC)
    multiply(user, message("Ancient", date=NOW - timedelta(days=900)), 8)
    user.append(message("Today", date=today))
    wire = relay(user.server, delay=0.02)
    client = counting(user.via(imap=wire))
    for arguments in ({}, {"unseen": True}):
        wire.reset()
        assert subjects(client.call("search", limit=2, **arguments)) == ["Today", "Ancient"]
        assert (wire.round_trips <= 4, wire.bytes_down < 25_000) == (True, True)  # with the login, and LOGOUT
    multiply(user, message("Moved back", date=NOW), 8)
    for arguments in ({}, {"unseen": True}):
        first = client.call("search", limit=2, **arguments)
        second = client.call("search", limit=1, cursor=first.data["next_cursor"], **arguments)
        assert subjects(first) + subjects(second) == ["Today", "Moved back", "Moved back"]


def test_a_copy_in_all_mail_is_shown_last(connect, user, scripted, imap):
    mail = message("Filed")
    for folder in (user.create("All Mail"), user.create("Projects"), "Archive"):
        user.append(mail, folder)

    def as_proton(reply):
        return reply.replace(b'(\\HasNoChildren) "/" "All Mail"', b'(\\All) "/" "All Mail"')

    client = connect(user.via(imap=scripted(upstream=imap.plain, rewrite_reply=as_proton)))
    data = client.call("search", folder="*").data
    assert (data["total"], data["messages"][0]["folder"] in ("Projects", "Archive")) == (1, True)


@pytest.mark.servers("gmail")
def test_gmail_labels_are_shown_and_searched(client, user):
    label = user.create("Work/To do")
    uid = user.append(message("Labelled"))
    user.append(message("Archived"), "Archive")
    where = {"uids": [uid], "uidvalidity": user.uidvalidity()}
    assert client.call("organize", action="flag", add=[label, "Important"], **where).code is None
    for arguments in (
        {"query": "label:work-to-do"},
        {"query": f'label:"{label}"', "folder": label},
        {"query": "is:important"},
        {"query": "in:inbox OR in:sent"},
    ):
        assert subjects(client.call("search", **arguments)) == ["Labelled"], arguments
    assert subjects(client.call("search", query="-in:inbox")) == ["Archived"]
    [row] = client.call("search", query="labelled").data["messages"]
    assert (sorted(row["keywords"]), row["important"]) == (["Inbox", label], True)


@pytest.mark.servers("dovecot", "cyrus", "gmail")
def test_group_by(client, user):
    news = [
        message(
            "News", from_="Shop <NEWS@shop.example>", date=NOW - timedelta(days=days), list_unsubscribe="<https://a>"
        )
        for days in (3, 1, 2)
    ]
    first, *_ = (user.append(mail, flags=flags) for mail, flags in zip(news, ("", "", r"\Seen"), strict=True))
    copies = user.create("Copies")
    user.imap.select("INBOX")
    user.imap.uid("COPY", str(first), copies)
    user.append(message(from_='"Garcia, Maria" <mg@corp.example>'), "Archive")
    user.append(message(to="Maria Garcia <mg@corp.example>, bob@example.org", cc="cy@corp.example"), "Sent")
    data = client.call("search", group_by="from", folder="*", limit=1).data
    assert data["groups"] == [
        {
            "address": "news@shop.example",
            "name": "Shop",
            "count": 3,
            "unseen": 2,
            "size": sum(map(len, news)),
            "last": "2026-03-30T12:00:00+00:00",
            "unsubscribe": True,
        }
    ]
    assert (data["total"], data["more_groups"]) == (5, 2)

    def addresses(**arguments):
        return sorted(group["address"] for group in client.call("search", **arguments).data["groups"])

    assert addresses(query="from:maria", group_by="from") == ["mg@corp.example"]
    assert addresses(query="to:maria", group_by="to") == ["mg@corp.example"]
    assert addresses(folder="sent", group_by="to") == ["bob@example.org", "cy@corp.example", "mg@corp.example"]
    assert addresses(query="from:nobody", group_by="from") == []


def test_group_by_covers_thousands_or_says_that_it_did_not(client, gateway, user):
    multiply(user, message(), 12)
    assert client.call("search", group_by="from").data["groups"][0]["count"] == 4096
    data = gateway("--max-message-mb", "2").client(user).call("search", group_by="from").data
    assert ("total" in data, "of 4096 messages" in data["skipped"]) == (False, True)


def test_matches_in_files_are_counted(client, user):
    user.append(message(attachments=[("a.txt", ("Invoice 4711.\n" + "filler " * 50) * 9)]))
    result = client.call("search", attachment_text="4711")
    [row] = result.data["messages"]
    assert (row["match_count"], len(row["matches"]), "read_attachment" in result.data["skipped"]) == (9, 5, True)
