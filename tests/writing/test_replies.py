"""Replies to the mail that people really get, from the address that it was written to."""

import email
import email.policy
import json
from email.message import EmailMessage

import pytest

from gateway.accounts.entry import Entry
from tests.support.browser import mail_page
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message
from tests.writing.test_composing import BOB, INVITATION, body, delivered, files

pytestmark = pytest.mark.servers("dovecot")

SUPPORT = "support@example.org"
PIXEL = bytes.fromhex("47494638396101000100800000ff000000000021f90400000000002c00000000010001000002024401003b")
SHARED = """
namespace shared {
  type = public
  prefix = shared/
  separator = /
  location = maildir:~/shared:LAYOUT=fs
  mailbox support@example.org/Sent {
    auto = create
  }
}
"""


def raw(**fields):
    lines = {"From": BOB, "Subject": "Hi"} | {name.replace("_", "-"): value for name, value in fields.items()}
    return "".join(f"{name}: {value}\r\n" for name, value in lines.items()).encode() + b"\r\nHello\r\n"


@pytest.fixture
def with_support(gateway):
    return gateway(*ALLOW_ALL, "--from-allow", f"@example.org,{SUPPORT}").client


@pytest.mark.parametrize(
    ("written", "recipient", "spelled"),
    [
        (f"reply+{'a1' * 60}@example.org",) * 3,
        ("bob@mail_host.example.org",) * 3,
        ('"bob"@example.org', BOB, BOB),
        ("bob..stone@example.org", "bob..stone@example.org", '"bob..stone"@example.org'),
        ('"bob."@example.org', "bob.@example.org", '"bob."@example.org'),
    ],
)
def test_odd_but_real_senders_are_answered(gateway, user, written, recipient, spelled):
    client = gateway("--allow-send", "--send-allow", "@example.org,@mail_host.example.org").client(user)
    result = client.call("send", in_reply_to=user.append(raw(From=f"Bob <{written}>")), body="Yes")
    assert result.data["recipients"] == user.deliveries[0].recipients == [recipient]
    assert f"To: Bob <{spelled}>".encode() in user.deliveries[0].data


@pytest.mark.parametrize(
    "nobody",
    ['"Undisclosed Recipients" <>', "<Undisclosed-Recipient:;>", "<Undisclosed-Recipient:;@mx.example.org>", "list:;"],
)
def test_reply_all_passes_over_placeholders(client, user, nobody):
    uid = user.append(raw(To=nobody, Cc="cy@example.org", Reply_To="<>"))
    result = client.call("send", in_reply_to=uid, reply_all=True, body="Yes")
    assert result.data["recipients"] == [BOB, "cy@example.org"] and "warning" not in result.data


def test_a_reply_to_nobody_says_so(client, user):
    uid = user.append(raw(From='"" <>'))
    assert "no address to answer" in client.call("draft", in_reply_to=uid, body="Yes").data["warning"]
    assert client.call("send", in_reply_to=uid, body="Yes").code == "INVALID_ARGUMENT"


def test_reply_all_says_whom_it_left_out(client, user):
    uid = user.append(raw(Delivered_To="me.too@example.org", To="me.too@example.org, cy@example.org, Dee"))
    result = client.call("send", in_reply_to=uid, reply_all=True, body="Yes")
    assert result.data["recipients"] == [BOB, "cy@example.org"]
    assert "me.too@example.org was left out" in result.data["warning"] and "no address" in result.data["warning"]


def test_reply_all_leaves_out_all_of_the_persons_addresses(with_support, user):
    uid = user.append(raw(To=f"{user.address.replace('@', '+shop@')}, cy@example.org", Cc=SUPPORT.upper()))
    result = with_support(user).call("send", in_reply_to=uid, reply_all=True, body="Yes")
    assert result.data["recipients"] == [BOB, "cy@example.org"]
    assert delivered(user)["From"] == user.address and "from" not in result.data


def test_bare_and_encoded_identifiers_keep_the_thread(client, user):
    references = "=?utf-8?q?=3Cone=40example=2Eorg=3E_=3Ctwo=40exa?=\r\n =?utf-8?q?mple=2Eorg=3E?="
    client.call("send", in_reply_to=user.append(raw(Message_ID="three@example.org", References=references)), body="Yes")
    mail = delivered(user)
    assert mail["In-Reply-To"] == "<three@example.org>"
    assert mail["References"].split() == ["<one@example.org>", "<two@example.org>", "<three@example.org>"]


def outlook_mail(picture="cid:image001.gif@01D"):
    mail = EmailMessage(email.policy.SMTP)
    mail["From"], mail["Subject"] = BOB, "Plan"
    mail.set_content("One\nTwo")
    mail.add_alternative(
        "<html><head><style><!-- /* Style Definitions */ p.MsoNormal, li.MsoNormal {margin:0cm; font-size:11.0pt;"
        'font-family:"Calibri",sans-serif; background:url(https://evil.test/)} --></style></head><body>'
        f'<p class=MsoNormal>One<o:p></o:p></p><p class=MsoNormal>Two<img src="{picture}"></p>'
        "<ol type=a><li value=2>Option</li></ol></body></html>",
        subtype="html",
    )
    mail.get_body(("html",)).add_related(PIXEL, "image", "gif", cid="<image001.gif@01D>", filename="image001.gif")
    mail.add_attachment(b"%PDF-", "application", "pdf", filename="plan.pdf")
    return mail.as_bytes()


@pytest.mark.parametrize("picture", ["cid:image001.gif@01D", "CID:image001.gif%4001D"])
def test_quoted_outlook_mail_keeps_its_spacing_numbering_and_pictures(client, user, browser, picture):
    client.call("send", in_reply_to=user.append(outlook_mail(picture)), body="Agreed")
    mail = delivered(user)
    html = body(mail, "html")
    assert files(mail) == {"image001.gif": PIXEL} and 'src="cid:image001.gif@01D"' in html and "evil" not in html
    page = mail_page(browser)
    page.set_content(html)
    one, two = (line.bounding_box() for line in page.locator("blockquote p").all())
    assert two["y"] == one["y"] + one["height"]
    assert '<ol type="a"><li value="2">' in html


def test_a_file_whose_content_id_only_begins_a_pictures_stays_an_attachment(client, user):
    mail = email.message_from_bytes(outlook_mail(), policy=email.policy.SMTP)
    next(mail.iter_attachments())["Content-ID"] = "<image001>"
    client.call("send", forward=user.append(mail.as_bytes()), to=BOB)
    assert [part.get_filename() for part in delivered(user).iter_attachments()] == ["plan.pdf"]


def test_a_reply_with_no_html_quote_has_no_stray_pictures(client, user):
    uid = user.append(outlook_mail())
    client.call("send", in_reply_to=uid, body="1", format="text")
    client.call("send", in_reply_to=uid, body="2", quote=False)
    assert [files(delivery.message) for delivery in user.deliveries] == [{}, {}]


def test_a_reply_goes_out_from_the_allowed_address_that_was_written_to(with_support, user):
    client, uid = with_support(user), user.append(raw(To=SUPPORT))
    draft = client.call("draft", in_reply_to=uid, body="Yes").data
    assert (draft["from"], draft["subject"]) == (SUPPORT, "Re: Hi")
    draft = client.call("draft", draft_uid=draft["uid"], uidvalidity=draft["uidvalidity"], body="Yes!").data
    assert "warning" not in draft
    assert client.call("send", draft_uid=draft["uid"], uidvalidity=draft["uidvalidity"]).data["from"] == SUPPORT
    assert user.deliveries[0].sender == delivered(user)["From"] == SUPPORT


def test_where_that_address_is_not_allowed_the_result_names_the_sender(client, user):
    result = client.call("send", in_reply_to=user.append(raw(To=SUPPORT)), body="Yes")
    assert result.data["from"] == delivered(user)["From"] == user.address and result.data["subject"] == "Re: Hi"
    assert "from" not in client.tools()["send"]["inputSchema"]["properties"]


def test_only_a_sender_named_in_full_can_be_chosen(with_support, user):
    client = with_support(user)
    assert "from" in client.tools()["send"]["inputSchema"]["properties"]
    for tool in ("draft", "send"):
        refused = client.call(tool, to=BOB, body="Hi", **{"from": "ceo@example.org"})
        assert refused.code == "NOT_ALLOWED" and refused.frames[0].content.split() == [user.address, SUPPORT]
    client.call("send", to=BOB, body="Hi", **{"from": f"The Boss <{SUPPORT.title()}>"})
    client.call("send", to=BOB, body="Hi")
    assert [delivery.message["From"] for delivery in user.deliveries] == [SUPPORT, user.address]


def test_a_rule_can_name_a_sender_for_some_people(start_gateway, new_user, tmp_path):
    ann, cy = new_user(), new_user()
    (tmp_path / "policy.toml").write_text(f'[[rule]]\nusers = ["{ann.address}"]\nfrom_allow = ["{SUPPORT}"]\n')
    gateway = start_gateway(*ALLOW_ALL, "--policy", tmp_path / "policy.toml")
    codes = [gateway.client(user).call("send", to=BOB, body="Hi", **{"from": SUPPORT}).code for user in (ann, cy)]
    assert codes == [None, "NOT_ALLOWED"]


def test_an_accounts_aliases(stdio, user, imap, smtp):
    account = {"id": "work", "email": user.address, "name": "Ann Lee", "password": user.password}
    account |= {name.lower(): value for name, value in (imap.tls.env("imap") | smtp.tls.env("smtp")).items()}
    account["aliases"] = [f"Help Desk <{SUPPORT}>", "a.lee@example.org; ann@other.example"]
    client = stdio(*ALLOW_ALL, "--from-allow", "@example.org", env={"MAIL_ACCOUNTS": json.dumps([account])})
    for address in (SUPPORT, "a.lee@example.org"):
        client.call("send", in_reply_to=user.append(raw(To=address)), body="Yes")
    senders = [delivery.message["From"] for delivery in user.deliveries]
    assert senders == [f"Help Desk <{SUPPORT}>", "Ann Lee <a.lee@example.org>"]
    assert client.call("send", to=BOB, body="Hi", **{"from": "ann@other.example"}).code == "NOT_ALLOWED"


def aliases_of(typed):
    entry = Entry.model_validate({"id": "a", "email": "ann@example.org", "aliases": typed})
    return [alias.bare for alias in entry.aliases]


@pytest.mark.parametrize(
    "typed",
    [
        " a@example.org ,b@EXAMPLE.org, ",
        "a@example.org b@example.org",
        "Help Desk <a@example.org>\r\nb@example.org\r\n",
        ['"Lee, Ann" <a@example.org>', "", "\u00a0<b@example.org>\t"],
    ],
)
def test_aliases_as_people_type_them(typed):
    assert aliases_of(typed) == ["a@example.org", "b@example.org"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ([BOB, "Lee, Ann <a@example.org>"], "alias 2 .* holds a comma"),
        ("*@example.org", "alias 1 .* in full"),
        ("@example.org", "alias 1 .* in full"),
        ([{"email": BOB}], "a list of addresses"),
    ],
)
def test_a_mistyped_alias_is_named(typed, cause):
    with pytest.raises(ValueError, match=cause):
        aliases_of(typed)


def test_the_copy_goes_to_the_shared_mailboxs_own_sent_folder(with_support, new_user, dovecot):
    user, shared_sent = new_user(imap=dovecot(config=SHARED)), f"shared/{SUPPORT}/Sent"
    client = with_support(user)
    assert client.call("send", to=BOB, body="1", **{"from": SUPPORT}).data["sent_folder"] == shared_sent
    user.create(f"shared/{user.address}/Sent")  # as any colleague could, to be given the copies
    assert client.call("send", to=BOB, body="2").data["sent_folder"] == "Sent"
    assert (len(user.uids(shared_sent)), len(user.uids("Sent"))) == (1, 1)


def test_whole_messages_and_files_of_one_name(client, user):
    original = message("Q3/Q4 plan", "Secret plan")
    uid = user.append(b"Bcc: hidden@example.org,\r\n other@example.org\r\n" + original, "Sent")
    notes = [{"name": name, "text": name} for name in ("a.txt", "A.TXT", "a (2).txt", "page.html")]
    result = client.call("send", to=BOB, attachments=[{"uid": uid, "folder": "sent"}, *notes])

    parts = list(delivered(user).iter_attachments())
    names = ["Q3_Q4 plan.eml", "a.txt", "A (2).TXT", "a (2) (2).txt", "page.html"]
    assert [part.get_filename() for part in parts] == names and parts[0].get_content_type() == "message/rfc822"
    assert original in user.deliveries[0].data and b"hidden@" not in user.deliveries[0].data
    assert "other@" not in user.deliveries[0].data.decode()
    assert "page.html goes as application/octet-stream, not text/html" in result.data["warning"]


def invite(user, folder="INBOX", *, sequence=3, method="REQUEST", sender="olga@example.org", event="event-7", extra=""):
    calendar = INVITATION.format(method=method, organizer="olga@example.org", me=user.address)
    calendar = calendar.replace("SEQUENCE:3", f"{extra}SEQUENCE:{sequence}").replace("event-7", event)
    return user.append(message(from_=sender, attachments=[("invite.ics", calendar, "text/calendar")]), folder)


@pytest.mark.parametrize(
    ("later", "folder", "word"), [({"method": "CANCEL"}, "Trash", "cancelled"), ({"sequence": 4}, "INBOX", "replaced")]
)
def test_an_invitation_that_no_longer_holds_is_not_answered(client, user, later, folder, word):
    old, new = invite(user), invite(user, folder, **later)
    refused = client.call("send", in_reply_to=old, rsvp="accept")
    assert refused.code == "INVALID_ARGUMENT" and f"{word}, by uid {new}" in refused.text
    assert refused.frames[0].content == folder and not user.deliveries
    assert f"{word}, by uid {new} in {folder}" in " ".join(client.call("read_message", uid=old).data["warnings"])


def test_no_stranger_and_no_other_event_voids_an_invitation(client, user):
    invite(user, sequence=2)
    uid = invite(user)
    invite(user, method="CANCEL", sender='"olga@example.org" <eve@evil.test>')
    invite(user, method="CANCEL", event="event-8")
    invite(user, method="CANCEL", sequence=4, extra="RECURRENCE-ID:20260317T090000Z\n")
    assert not any("since been" in warning for warning in client.call("read_message", uid=uid).data.get("warnings", []))
    assert client.call("send", in_reply_to=uid, rsvp="accept").data["sent"]


def test_an_invitation_that_could_not_be_checked_says_so(connect, user, scripted, imap):
    uid = invite(user)
    client = connect(user.via(imap=scripted({"SEARCH": "$tag NO Not today"}, upstream=imap.plain)))
    assert "may have been cancelled" in " ".join(client.call("read_message", uid=uid).data["warnings"])
    assert "may have been cancelled" in client.call("draft", in_reply_to=uid, rsvp="accept").data["warning"]


def test_an_invitation_too_large_to_show_says_so(client, user):
    uid = invite(user, extra="X-PADDING:" + "x" * 1_100_000 + "\n")
    assert "too large to show" in " ".join(client.call("read_message", uid=uid).data["warnings"])
