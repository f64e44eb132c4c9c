from datetime import UTC, datetime, timedelta

import pytest

from gateway.cli.demo.sample_files import pdf, spreadsheet
from tests.servers.dovecot import EXTENSIONS
from tests.support.messages import message

on_dovecot = pytest.mark.servers("dovecot")
with_real_folders = pytest.mark.servers("embedded", "dovecot", "cyrus", "courier", "stalwart")
INVITE = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nUID:1\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"


def day(number):
    return datetime(2026, 1, 1, 12, tzinfo=UTC) + timedelta(days=number)


def subjects(result):
    return [row["subject"] for row in result.data["messages"]]


def every_page(client, between=lambda: None, **arguments):
    found, cursor = [], None
    while True:
        result = client.call("search", cursor=cursor, **arguments)
        found += subjects(result)
        if not (cursor := result.data.get("next_cursor")):
            return found
        between()


@pytest.mark.servers("dovecot", "cyrus")
def test_a_row(client, user):
    mail = message("Grüße", attachments=[("a.txt", "x")], from_="Zoë <zoe@example.org>", date=day(0), x_priority="1")
    uid = user.append(mail, flags=r"\Flagged \Answered \Deleted Taxes")
    data = client.call("search").data
    assert datetime.fromisoformat(data.pop("now")).utcoffset() == timedelta(0)
    assert len(data.pop("mark")) < 24
    assert data == {
        "folder": "INBOX",
        "uidvalidity": user.uidvalidity(),
        "total": 1,
        "messages": [
            {
                "uid": uid,
                "date": "2026-01-01T12:00:00+00:00",
                "from": "Zoë <zoe@example.org>",
                "subject": "Grüße",
                "size": len(mail),
                "has_attachments": True,
                "files": ["a.txt"],
                "deleted": True,
                "important": True,
                "keywords": ["Taxes"],
                "unseen": True,
                "flagged": True,
                "answered": True,
            }
        ],
    }


@with_real_folders
def test_each_filter(client, user):
    user.append(message("Plan", "The budget.", from_="cy@corp.example"), flags=r"\Seen", date=day(0))
    user.append(message("Budget", to="dee@example.org"), flags=r"\Flagged \Seen", date=day(1))
    user.append(message("Grüße", "Schöne Tage", attachments=[("a.txt", "x")]), date=day(2))
    for arguments, expected in [
        ({"from": "CY@corp.example"}, ["Plan"]),
        ({"from": "Cy <cy@corp.example>"}, ["Plan"]),
        ({"to": "dee@example.org"}, ["Budget"]),
        ({"subject": "budget"}, ["Budget"]),
        ({"text": "budget"}, ["Budget", "Plan"]),
        ({"subject": "Grüße"}, ["Grüße"]),
        ({"text": "schöne"}, ["Grüße"]),
        ({"since": "2026-01-02"}, ["Grüße", "Budget"]),
        ({"before": "2026-01-02"}, ["Plan"]),
        ({"unseen": True}, ["Grüße"]),
        ({"flagged": "true"}, ["Budget"]),
        ({"has_attachments": True}, ["Grüße"]),
        ({"text": "budget", "flagged": True}, ["Budget"]),
        ({"subject": "Straße"}, []),
        ({"unseen": False, "subject": "", "since": None}, ["Grüße", "Budget", "Plan"]),
    ]:
        result = client.call("search", **arguments)
        assert (subjects(result), result.data["total"]) == (expected, len(expected)), arguments
        assert "skipped" not in result.data


@pytest.mark.parametrize("term", ['say "hi"', "C:\\dir\\", "{5}", "a) OR (ALL", "100% *"])
def test_syntax_in_a_term_is_text(client, user, term):
    user.append(message(f"x {term} y"))
    user.append(message("Other"))
    assert subjects(client.call("search", subject=term)) == [f"x {term} y"]


@on_dovecot
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"since": "2026-02-30"}, "YYYY-MM-DD"),
        ({"before": "01/02/2026"}, "YYYY-MM-DD"),
        ({"since": "2026-01-02", "before": "2026-01-02"}, "later"),
        ({"limit": 101}, "limit"),
        ({"words": "x"}, "attachment_text"),
        ({"subject": "a\r\nA1 LOGOUT"}, "one line"),
        ({"folder": "a\nb"}, "one line"),
        ({"cursor": "junk"}, "next_cursor"),
    ],
)
def test_bad_input_names_the_fix_without_a_login(client, user, arguments, named):
    result = client.call("search", **arguments)
    assert (result.code, user.login_attempts) == ("INVALID_ARGUMENT", 0)
    assert named in result.text


@on_dovecot
def test_a_cursor_belongs_to_its_search_and_its_folder(client, user, connect, new_user):
    def fill():
        user.create("Box")
        return [user.append(message(), "Box") for _ in range(2)]

    fill()
    cursor = client.call("search", folder="Box", limit=1).data["next_cursor"]
    assert client.call("search", folder="Box", cursor=cursor, unseen=True).code == "INVALID_ARGUMENT"
    assert connect(new_user()).call("search", folder="Box", cursor=cursor).code == "INVALID_ARGUMENT"
    user.remove("Box")
    fill()
    assert client.call("search", folder="Box", cursor=cursor).code == "STALE_UID"


@pytest.mark.parametrize("folder", ["INBOX", "archive", "*"])
def test_paging_skips_and_repeats_nothing_while_mail_comes_and_goes(client, user, folder):
    place = "INBOX" if folder == "INBOX" else "Archive"
    uids = [user.append(message(f"No. {number}", date=day(number // 3)), place) for number in range(9)]

    def churn():
        user.append(message("New", date=day(50)), place)
        shown = [uids.pop(), uids.pop()]
        client.call("delete", folder=user.folder(place), uids=shown, uidvalidity=user.uidvalidity(place))

    assert every_page(client, churn, folder=folder, limit=2) == [f"No. {number}" for number in range(8, -1, -1)]


def file_out_of_order(user):
    for number in (3, 0, 5, 1, 4):
        user.append(message(f"Day {number}", date=day(number)), "Archive")
    user.append(message("Day 2", date=datetime(2099, 1, 1, tzinfo=UTC)), "Archive", date=day(2))
    user.append(message("Day 6", date=None), "Archive", date=day(6))
    return [f"Day {number}" for number in range(6, -1, -1)]


def test_outside_inbox_the_date_decides_and_a_forged_one_does_not(client, user):
    expected = file_out_of_order(user)
    assert every_page(client, folder="archive", limit=2) == subjects(client.call("search", folder="*")) == expected


@on_dovecot
def test_the_same_order_without_sort(connect, new_user, dovecot):
    user = new_user(imap=dovecot(hide=EXTENSIONS))
    expected = file_out_of_order(user)
    assert every_page(connect(user), folder="archive", limit=2) == expected


@on_dovecot
def test_a_scan_of_dates_that_is_cut_short_says_so(connect, new_user, dovecot):
    user = new_user(imap=dovecot(hide=EXTENSIONS))
    user.append(message(), "Archive")
    for _ in range(11):
        user.imap.select("Archive")
        user.imap.uid("COPY", "1:*", "Archive")
    result = connect(user).call("search", folder="archive")
    assert result.data["total"] == 2048
    assert "2000" in result.data["skipped"]


@with_real_folders
def test_every_folder_merged_with_each_message_once(client, user):
    twice = message("Twice", date=day(2), message_id="<twice@example.org>")
    for mail, folder in [
        (message("Filed", date=day(3)), user.create("Projects")),
        (twice, "Archive"),
        (twice, "INBOX"),
        (message("Borrowed id", date=day(1), message_id="<twice@example.org>"), "INBOX"),
        (message("Mine", date=day(0)), "Sent"),
        (message("Binned"), "Trash"),
        (message("Spam"), "Junk"),
    ]:
        user.append(mail, folder)
    result = client.call("search", folder="*")
    rows = result.data["messages"]
    assert subjects(result) == every_page(client, folder="*", limit=1) == ["Filed", "Twice", "Borrowed id", "Mine"]
    assert [row["folder"] for row in rows] == [user.folder("Projects"), "INBOX", "INBOX", user.folder("Sent")]
    assert (result.data["total"], rows[0]["uidvalidity"]) == (4, user.uidvalidity("Projects"))
    assert ["to" in row for row in rows] == [False, False, False, True]


def test_one_call_triages_an_inbox(client, user):
    page = "<div style='display:none'>Hidden</div><p>Big <a href='https://shop.example/x'>sale</a> today</p>"
    for _ in range(17):
        user.append(message("A subject of the usual length, or so", "Some words. " * 100))
    user.append(message("News", None, html=page, list_unsubscribe="<mailto:no@example.org>"))
    user.append(message("Meet", "Come", attachments=[("invite.ics", INVITE, "text/calendar")]))
    user.append(message("Ask", "Can you\nsign?", to=user.address.upper()))
    result = client.call("search", unseen=True, preview=150)
    seen = [(row["preview"], {"to_me", "bulk", "invite"} & row.keys()) for row in result.data["messages"]]
    assert seen[:3] == [("Can you sign?", {"to_me"}), ("Come", {"invite"}), ("Big sale today", {"bulk"})]
    assert len(seen) == 20
    assert len(result.text) < 8000
    assert client.call("search", unseen=True).data["total"] == 20


@on_dovecot
def test_rows_that_do_not_fit_go_on_the_next_page(client, user):
    for number in range(30):
        user.append(message(f"No. {number}", "Some words. " * 200))
    result = client.call("search", limit=30, preview=2000)
    assert len(result.text) < 48_000
    assert "next_cursor" in result.data["skipped"]
    assert every_page(client, limit=30, preview=2000) == [f"No. {number}" for number in range(29, -1, -1)]


def test_words_inside_attachments(client, user):
    user.append(
        message("Bill", attachments=[("a.png", b"x"), ("b.pdf", pdf(["Cover"], ["Invoice 4711 due"]))]), "Archive"
    )
    user.append(message("Sums", attachments=[("c.xlsx", spreadsheet("Q1", [["invoice 4711", 5]]))], date=day(0)))
    user.append(message("Invoice 4711", attachments=[("d.pdf", pdf(["Invoice 4712"]))]))
    result = client.call("search", folder="*", attachment_text="invoice 4711")
    assert subjects(result) == ["Bill", "Sums"]
    [in_pdf], [in_sheet] = (row["matches"] for row in result.data["messages"])
    assert (in_pdf["index"], in_pdf["name"], in_pdf["snippet"]) == (1, "b.pdf", "Invoice 4711 due")
    assert "2" in in_pdf["where"]
    assert "Q1" in in_sheet["where"]
    assert "skipped" not in result.data


@on_dovecot
def test_an_attachment_search_fetches_only_candidates_and_names_what_it_could_not_read(connect, user, relay, imap):
    user.append(message("Photo", attachments=[("a.jpg", b"x" * 500_000)]))
    broken = user.append(message("Broken", attachments=[("b.pdf", b"%PDF-1.4 junk")]))
    wire = relay(imap)
    result = connect(user.via(imap=wire)).call("search", attachment_text="4711")
    assert f"uid {broken} index 0" in result.data["skipped"]
    assert "total" not in result.data
    assert wire.bytes_down < 20_000


@on_dovecot
def test_an_attachment_search_goes_on_where_its_budget_ended(gateway, user):
    user.append(message("Wanted", attachments=[("a.txt", "Invoice 4711")]))
    for _ in range(60):
        user.append(message(attachments=[("a.txt", "filler\n" * 5000)]))
    client = gateway("--max-message-mb", "2").client(user)
    first = client.call("search", attachment_text="4711").data
    assert (first["messages"], "total" in first) == ([], False)
    assert "budget" in first["skipped"]
    assert every_page(client, attachment_text="4711") == ["Wanted"]


@on_dovecot
@pytest.mark.parametrize(
    ("arguments", "trips"),
    [({}, 3), ({"from": "bob"}, 3), ({"preview": 100}, 4), ({"folder": "archive"}, 3), ({"folder": "*"}, 4)],
)
def test_round_trips_with_the_login(counting, user, relay, imap, arguments, trips):
    for folder in ("INBOX", "Archive", "Sent") * 3:
        user.append(message(), folder)
    wire = relay(imap, delay=0.02)
    assert counting(user.via(imap=wire)).call("search", **arguments).data["messages"]
    assert wire.round_trips <= trips + 1  # LOGOUT, which nobody waits for
    assert bool(arguments.keys() - {"preview"}) == (b"SEARCH" in wire.sent or b"SORT" in wire.sent)


@on_dovecot
def test_an_attachment_search_looks_inside_mail_and_says_what_it_left_closed(client, user):
    inner = message("Inner", attachments=[("b.pdf", pdf(["Invoice 4711"]))])
    user.append(message("Forward", attachments=[("a.eml", inner, "application/octet-stream")]))
    user.append(message("Packed", attachments=[("a.7z", b"7z")]))
    user.append(message("Scan", attachments=[("a.jpg", b"x")]))
    result = client.call("search", attachment_text="4711")
    assert subjects(result) == ["Forward"]
    assert "in 2 message(s) were not searched" in result.data["skipped"]


@on_dovecot
def test_huge_structures_fail_no_search_and_no_reading(gateway, user):
    part = b"--b\r\nContent-Description: %s\r\n\r\nText\r\n" % (b"d" * 900)
    mail = b"Subject: Huge\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n%s--b--\r\n" % (part * 2000)
    user.append(message("Usual"))
    uids = [user.append(mail) for _ in range(3)]
    client = gateway("--max-message-mb", "2").client(user)
    assert subjects(client.call("search", preview=10)) == ["Huge", "Huge", "Huge", "Usual"]
    result = client.call("read_message", uid=uids[0])
    assert result.texts[0].startswith("Text")
    assert "too many parts" in result.data["warnings"][0]


@on_dovecot
def test_a_preview_is_the_senders_own_words(client, user):
    user.append(message(body="On 1 March 2026, Ann wrote:\n> Is 12 May good?\n\n12 May is fine."))
    assert client.call("search", preview=True).data["messages"][0]["preview"] == "12 May is fine."


@on_dovecot
def test_a_scan_of_all_folders_goes_on_past_thousands_in_one(client, user):
    user.append(message(date=day(5)), "Archive")
    for _ in range(12):
        user.imap.select("Archive")
        user.imap.uid("COPY", "1:*", "Archive")
    user.append(message("Filed", date=day(4), attachments=[("a.txt", "x")]), "Archive")
    user.append(message("Older", date=day(3), attachments=[("a.txt", "x")]))
    assert every_page(client, folder="*", has_attachments=True) == ["Filed", "Older"]


@on_dovecot
def test_a_large_file_of_no_stated_type_is_downloaded_only_if_its_start_is_readable(connect, user, relay, imap):
    unknown = user.append(message("Data", attachments=[("a.bin", bytes(range(256)) * 12_000)]))
    user.append(message("Log", attachments=[("b.bin", b"filler\n" * 120_000 + b"4711")]))
    wire = relay(imap)
    result = connect(user.via(imap=wire)).call("search", attachment_text="4711")
    assert subjects(result) == ["Log"]
    assert f"uid {unknown} index 0" in result.data["skipped"]
    assert wire.bytes_down < 1_300_000
