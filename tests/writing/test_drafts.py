"""Saving, updating and sending drafts, those of other mail programs too."""

import pytest

from tests.support.messages import message

BOB, EVE = "bob@example.org", "eve@evil.test"
on_dovecot = pytest.mark.servers("dovecot")


def saved(result):
    return {"draft_uid": result.data["uid"], "uidvalidity": result.data["uidvalidity"]}


def foreign(user, extra=b"", **headers):
    raw = extra + message("Mine", "Written by me.", **{"from_": user.address, "to": BOB} | headers)
    return {"draft_uid": user.append(raw, "Drafts", r"\Draft"), "uidvalidity": user.uidvalidity("Drafts")}


def test_update_keeps_what_was_not_given(client, user):
    original = user.append(message("Plan", "The question.", html="<p>The question.</p>", message_id="<q@example.org>"))
    file = {"name": "a.txt", "text": "A"}
    first = client.call("draft", in_reply_to=original, bcc="cy@example.org", body="One", attachments=[file])
    second = client.call("draft", **saved(first), body="Two")
    third = client.call("draft", **saved(second), cc="dee@example.org")

    [mail] = user.messages("Drafts")
    assert user.uids("Drafts") == [third.data["uid"]] and len(user.uids("Trash")) == 2
    assert user.flags(third.data["uid"], "Drafts") == {r"\Draft", r"\Seen"}
    assert third.data["recipients"] == [BOB, "dee@example.org", "cy@example.org"] and "warning" not in third.data
    assert (mail["Subject"], mail["In-Reply-To"], mail["Bcc"]) == ("Re: Plan", "<q@example.org>", "cy@example.org")
    for kind in ("plain", "html"):
        text = mail.get_body((kind,)).get_content()
        assert "Two" in text and "One" not in text and text.count("The question.") == 1
    assert [part.get_filename() for part in mail.iter_attachments()] == ["a.txt"]
    assert user.flags(original) == set()

    sent = client.call("send", **saved(third))
    assert sent.data["recipients"] == third.data["recipients"] and "warning" not in sent.data
    assert b"cy@example.org" not in user.deliveries[0].data
    assert (user.uids("Drafts"), len(user.uids("Sent")), user.flags(original)) == ([], 1, {r"\Answered"})
    assert client.call("send", **saved(third)).data == sent.data | {"duplicate": True}


@on_dovecot
def test_empty_lists_clear(client, user):
    file = {"name": "a.txt", "text": "A"}
    first = client.call("draft", to=BOB, cc="cy@example.org", subject="S", body="*Body*", attachments=file)
    client.call("draft", **saved(first), cc=[], attachments=[])

    [mail] = user.messages("Drafts")
    assert (mail["To"], mail["Cc"], list(mail.iter_attachments())) == (BOB, None, [])
    assert "<em>Body</em>" in mail.get_body(("html",)).get_content()


@on_dovecot
def test_an_update_can_keep_one_of_the_drafts_attachments(client, user):
    first = client.call("draft", attachments=[{"name": name, "text": name} for name in ("a.txt", "b.txt")])
    assert user.append(message(attachments=[("no.txt", "")] * 2)) == first.data["uid"]
    client.call("draft", **saved(first), attachments=[{"uid": first.data["uid"], "index": 1}])
    assert [part.get_content() for part in user.messages("Drafts")[0].iter_attachments()] == ["b.txt"]


@on_dovecot
def test_drafts_folder_is_created(connect, new_user, dovecot):
    user = new_user(imap=dovecot(folders=("Trash",)))
    assert "Drafts" not in user.folders()
    assert connect(user).call("draft", subject="Idea").data["folder"] == user.folder("Drafts")
    assert [mail["Subject"] for mail in user.messages("Drafts")] == ["Idea"]


@on_dovecot
def test_draft_warns_of_what_send_would_refuse(client, user):
    result = client.call("draft", to=[BOB, EVE], body="Hi")
    assert EVE in result.data["warning"] and BOB not in result.data["warning"]

    refused = client.call("send", **saved(result))
    assert refused.code == "NOT_ALLOWED" and EVE in refused.text
    assert (user.deliveries, len(user.uids("Drafts"))) == ([], 1)


@on_dovecot
def test_a_foreign_draft_gains_no_outside_recipient_even_in_two_steps(client, user):
    draft = foreign(user, cc="partner@elsewhere.test")
    assert client.call("draft", **draft, bcc=EVE).code == "NOT_ALLOWED"
    assert client.call("draft", **draft, reply_to=EVE).code == "NOT_ALLOWED"

    adopted = saved(client.call("draft", **draft, bcc="cy@example.org"))
    adopted = saved(client.call("draft", **adopted, body="Reworded"))
    assert client.call("draft", **adopted, bcc=EVE).code == "NOT_ALLOWED"
    assert (
        client.call("draft", **adopted, in_reply_to=user.append(message(cc=EVE)), reply_all=True).code == "NOT_ALLOWED"
    )
    assert user.messages("Drafts")[0]["Cc"] == "partner@elsewhere.test"


@on_dovecot
def test_a_foreign_draft_is_sent_as_written_without_its_other_headers(client, user):
    extra = (
        f"Resent-To: {EVE}\r\nSender: {EVE}\r\nDisposition-Notification-To: {EVE}\r\nTo: cy@example.org\r\n".encode()
    )
    draft = foreign(user, extra, html="<p>Wrïtten</p>", attachments=[("a.pdf", b"%PDF")], importance="high")
    written = user.raw(draft["draft_uid"], "Drafts")
    client.call("send", **draft)

    [delivery] = user.deliveries
    assert delivery.recipients == ["cy@example.org", BOB] and b"evil" not in delivery.data
    assert delivery.data.partition(b"\r\n\r\n")[2] == written.partition(b"\r\n\r\n")[2]
    assert (len(delivery.message.get_all("To")), delivery.message["Importance"]) == (1, "high")


@on_dovecot
def test_no_header_of_a_saved_draft_passes_the_policy(client, user):
    for line in [
        f"To: {EVE}",
        f"bcc : {EVE}",
        f"Cc: {BOB},\r\n {EVE}",
        f"Cc: friends: {BOB}, {EVE};",
        f"Cc: ({BOB}) {EVE}",
        f"Cc: <@example.org:{EVE}>",
        'Cc: "eve@evil.test"@example.org',
        "Cc: eve%evil.test@example.org",
        "Cc: =?utf-8?q?eve=40evil.test=2C_a?=@example.org",
        f"Reply-To: {EVE}",
        "From: ceo@example.org",
    ]:
        assert client.call("send", **foreign(user, f"{line}\r\n".encode())).code in (
            "NOT_ALLOWED",
            "INVALID_ARGUMENT",
        ), line
    assert not user.deliveries


@on_dovecot
@pytest.mark.parametrize("tool", ["draft", "send"])
def test_draft_uid_names_only_a_current_draft(client, user, tool):
    draft = foreign(user)
    assert client.call(tool, **draft | {"uidvalidity": draft["uidvalidity"] + 1}).code == "STALE_UID"
    user.add_flags(draft["draft_uid"], r"\Deleted", "Drafts")
    user.append(message(from_=user.address, to=BOB))
    assert client.call(tool, **draft, folder="INBOX").code == "MESSAGE_NOT_FOUND"


@on_dovecot
@pytest.mark.parametrize("hidden", [("MOVE",), ("UIDPLUS",), ("MOVE", "UIDPLUS")])
def test_servers_without_move_or_uidplus(connect, new_user, dovecot, hidden):
    user = new_user(imap=dovecot(hide=hidden))
    client = connect(user)
    bystander = user.append(message(), "Drafts", r"\Deleted")
    first = client.call("draft", to=BOB, body="One")
    second = client.call("draft", **saved(first), body="Two")
    sent = client.call("send", **saved(second))

    can_move = len(hidden) == 1
    assert user.uids("Drafts") == [bystander] + [first.data["uid"], second.data["uid"]] * (not can_move)
    assert ("warning" in second.data, "warning" in sent.data) == (not can_move, not can_move)
    assert client.call("send", **saved(second)).data["duplicate"] and len(user.deliveries) == 1


@on_dovecot
def test_the_only_copy_of_a_sent_draft_goes_to_trash(connect, new_user, dovecot):
    user = new_user(imap=dovecot(folders=("Trash",)))
    user.create("Drafts")
    result = connect(user).call("send", **foreign(user))
    assert "missing from Sent" in result.data["warning"]
    assert (user.uids("Drafts"), len(user.uids("Trash"))) == ([], 1)


@on_dovecot
@pytest.mark.parametrize("hidden", [(), ("MOVE",)])
@pytest.mark.parametrize("after", [False, True])
def test_a_cut_at_any_step_of_an_update_loses_nothing(connect, new_user, dovecot, relay, hidden, after):
    server = dovecot(hide=hidden)
    user, wire = new_user(imap=server), relay(server)
    client = connect(user.via(imap=wire))
    for step in (
        b"LIST",
        b"EXAMINE",
        b"APPEND",
        b"SELECT",
        *([b"COPY", b"STORE", b"EXPUNGE"] if hidden else [b"MOVE"]),
    ):
        old = step.decode()
        draft = foreign(user, x_priority=old)
        fault = wire.cut(rb"\b" + step + b" ", after=after)
        result = client.call("draft", **draft, subject=f"New {old}")

        def subjects(folder, old=old):
            return [mail["Subject"] for mail in user.messages(folder) if mail["X-Priority"] == old]

        assert fault.fired, step
        assert "Mine" in subjects("Drafts") + subjects("Trash"), step
        assert (f"New {old}" if result.code is None else "Mine") in subjects("Drafts"), step
        assert result.code == "CONNECTION_FAILED" or "old version" in result.data["warning"], step


@on_dovecot
def test_a_draft_with_a_line_too_long_for_smtp_is_encoded_anew(client, user):
    words = "word " * 400
    raw = f"From: {user.address}\r\nTo: {BOB}\r\nContent-Type: text/html\r\n\r\n<p>{words}</p>\r\n".encode()
    uid = user.append(raw, "Drafts")
    assert client.call("send", draft_uid=uid, uidvalidity=user.uidvalidity("Drafts")).data["sent"]
    assert f"<p>{words}</p>" in user.deliveries[0].message.get_body(("html",)).get_content()


@on_dovecot
def test_a_forward_added_to_a_reply_brings_its_text_once(client, user):
    question, figures = user.append(message(body="The question.")), user.append(message("Figures", "The figures."))
    result = client.call("draft", in_reply_to=question, body="See below.", format="Plain")
    for _ in range(2):
        result = client.call("draft", **saved(result), forward=figures)
    text = user.messages("Drafts")[0].get_content()
    assert [text.count(words) for words in ("See below.", "The question.", "The figures.")] == [1, 1, 1]


@on_dovecot
def test_an_attachment_may_bring_its_uidvalidity(client, user):
    file = {"uid": user.append(message(attachments=[("a.txt", "A")]), "Archive"), "index": 0, "folder": "archive"}
    current = user.uidvalidity("Archive")
    codes = [client.call("draft", attachments=file | {"uidvalidity": given}).code for given in (current, current + 1)]
    assert codes == [None, "STALE_UID"]
