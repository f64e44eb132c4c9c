from datetime import UTC, datetime

import pytest

from tests.support.messages import message

QUESTION = "Shall we move the launch to March, given the delay at the printer?\nAnd who tells the customers about it?"
ANSWER = "March suits me, as long as the budget for the fair stays as it is."


def quoted(text):
    return "".join(f"> {line}\n" for line in text.splitlines())


def post(user, number, body, folder="INBOX", subject="Re: Launch", **headers):
    date = datetime(2026, 3, number, tzinfo=UTC)
    return user.append(message(subject, body, date=date, message_id=f"<{number}@example.org>", **headers), folder)


def numbers(result):
    return [int(entry["headers"]["date"][8:10]) for entry in result.data["messages"]]


def test_the_whole_conversation_across_folders(client, user):
    post(user, 1, QUESTION, "Archive", "Launch")
    second = f"{ANSWER}\n\nOn 1 March 2026, Bob wrote:\n{quoted(QUESTION)}"
    for folder in ("Sent", "Archive"):
        post(user, 2, second, folder, in_reply_to="<1@example.org>", references="<1@example.org>")
    inline = f"{quoted(QUESTION)}\nI will tell them.\n\n{quoted(ANSWER)}"
    uid = post(user, 3, inline, in_reply_to="<2@example.org>")
    post(user, 4, "Done.", user.create("Projects"), "Renamed", in_reply_to="<3@example.org>")
    post(user, 5, "Thanks.", in_reply_to="<4@example.org>")
    post(user, 6, "Same subject, another matter.")
    post(user, 7, "Not said yet.", "Drafts", in_reply_to="<5@example.org>")
    result = client.call("read_message", uid=uid, thread=True)
    assert numbers(result) == [1, 2, 3, 4, 5]
    assert "skipped" not in result.data
    assert ANSWER in result.texts[1]
    assert "printer" not in result.texts[1]
    assert "I will tell them." in result.texts[2]
    assert "budget" not in result.texts[2]


def test_a_message_without_identifiers_is_its_own_thread(client, user):
    uid = user.append(message(body="Alone", message_id=None))
    assert [text.strip() for text in client.call("read_message", uid=uid, thread=True).texts] == ["Alone"]


@pytest.mark.servers("dovecot")
@pytest.mark.parametrize("refusal", ["BAD Unknown key", "NO [SERVERBUG] SEARCH Server error - Please try again later"])
def test_a_server_that_cannot_search_headers(connect, user, scripted, imap, refusal):
    post(user, 1, QUESTION, "Archive", "Launch")
    post(user, 6, "Same subject, another matter.")
    uid = post(user, 2, ANSWER, references="<1@example.org>")
    server = scripted({"SEARCH.*HEADER": f"$tag {refusal}"}, upstream=imap.plain)
    result = connect(user.via(imap=server)).call("read_message", uid=uid, thread=True)
    assert numbers(result) == [1, 2]
    assert "cannot search by reference" in result.data["skipped"]


@pytest.mark.servers("dovecot")
def test_a_short_answer_typed_into_an_unmarked_quote_stays(client, user):
    question = "November is close, and the fair with it.\nDo you need a hotel room there?\n{}\nThanks\nAnn"
    history = "See below.\n\nFrom: Ann\nSent: Monday\nSubject: Launch\n\n"
    uid = post(user, 1, question.format(""))
    post(user, 2, history + question.format(""), in_reply_to="<1@example.org>")
    post(user, 3, history + question.format("No"), in_reply_to="<1@example.org>")
    _, unanswered, answered = client.call("read_message", uid=uid, thread=True).texts
    assert "hotel" not in unanswered
    assert "hotel room there?\nNo\n" in answered


def test_a_reply_in_trash_belongs_to_the_thread(client, user):
    uid = post(user, 1, QUESTION)
    post(user, 2, ANSWER, "Trash", in_reply_to="<1@example.org>")
    post(user, 3, "Never sent.", "Drafts", in_reply_to="<2@example.org>")
    post(user, 4, "Done.", in_reply_to="<2@example.org>")
    assert numbers(client.call("read_message", uid=uid, thread=True)) == [1, 2, 4]
