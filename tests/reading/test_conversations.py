"""What `read_message` leaves out of replies and threads, and what it never does."""

import html
import re
from datetime import timedelta

import pytest

from gateway.content.pages import conversation_pages
from gateway.content.quotes import early_end
from tests.support.messages import DATE, message

pytestmark = pytest.mark.servers("dovecot")

PEOPLE = ["Maria Garcia <maria.garcia@example.org>", "Tom Becker <tom.becker@example.com>", "Ann Lee <ann@example.org>"]
DISCLAIMER = (
    "This e-mail and any attachments are confidential and intended solely for the addressee. If you have received it "
    "in error, please tell the sender and delete it. Any other use, copying or disclosure is prohibited. {} is "
    "registered in England and Wales, and accepts no liability for damage that is caused by this message."
)
HISTORY = "\n".join(f"Point {number} of the plan stands as we agreed it." for number in range(200))
MARKED = "On 2 March 2026 Ann <ann@example.org> wrote:\n> " + HISTORY.replace("\n", "\n> ")
UNMARKED = f"From: Ann\nSent: Monday\nTo: Bob\nSubject: Plan\n\n{HISTORY}"


def footer(person):
    name, address = person.strip(">").split(" <")
    signature = f"Kind regards,\n\n{name}\nSenior Buyer\nTel +44 20 7946 0000\n{address}<mailto:{address}>"
    return f"{signature}\n[cid:image001.png@01DB0000.00000000]\n\n{DISCLAIMER.format(address.partition('@')[2])}"


def outlook_thread(user, count):
    """Each mail answers all, and quotes all before it. Gives their UIDs and what is new in each."""
    uids, news, history = [], [], ""
    for number in range(count):
        sender, date = PEOPLE[number % 3], DATE + timedelta(hours=number)
        others = [person for person in PEOPLE if person != sender]
        news.append("OK" if number % 10 == 4 else f"Lot {number} can leave the yard on day {number + 3} at the latest.")
        text, subject = (
            f"{news[-1]}\n\n{footer(sender)}\n{history}",
            "RE: " * bool(number) + "Delivery of the spring order",
        )
        page = "".join(f"<p class=MsoNormal>{html.escape(line) or '&nbsp;'}</p>" for line in text.split("\n"))
        mail = message(
            subject,
            text,
            html=re.sub(r"\[cid:(.*?)\]", r'<img src="cid:\1">', page),
            from_=sender,
            to=others[0],
            cc=others[1],
            date=date,
            message_id=f"<AM0PR07MB{number:040}@eurprd07.example.com>",
            in_reply_to=f"<AM0PR07MB{number - 1:040}@eurprd07.example.com>" if number else None,
            references=f"<AM0PR07MB{0:040}@eurprd07.example.com>" if number else None,
        )
        uids.append(user.append(mail))
        fields = (
            f"From: {sender}\nSent: {date:%A, %d %B %Y %H:%M}\nTo: {others[0]}\nCc: {others[1]}\nSubject: {subject}"
        )
        history = f"\n________________________________\n{fields}\n\n{text}"
    return uids, news


def test_a_thread_of_30_outlook_mails_takes_under_12000_characters(client, user):
    uids, news = outlook_thread(user, 30)
    result = client.call("read_message", uid=uids[12], thread=True)
    assert len(result.text) <= 12_000 and sum(map(len, news)) > 1300
    assert [text.partition("\n")[0] for text in result.texts] == news
    assert [result.text.count(f"{name}\nSenior Buyer") for name in ("Garcia", "Becker", "Lee")] == [1, 1, 1]
    assert [entry["uid"] for entry in result.data["messages"] if "next_offset" not in entry] == uids
    assert {entry["uidvalidity"] for entry in result.data["messages"]} == {user.uidvalidity("INBOX")}
    assert result.text.count("who may be anyone") == 1
    assert all(f"uid {uid}\n-----BEGIN" in block for uid, block in zip(uids, result.blocks[1:], strict=True))


def test_a_threads_headers_say_what_changes(client, user):
    ann, bob, eve = "ann@example.org", "bob@example.org", "eve@example.org"
    turns = [
        (ann, bob, None, "Plan"),
        (bob, ann, None, "Re: Plan"),
        (ann, bob, eve, "AW: Plan"),
        (bob, ann, None, "Cost"),
    ]
    for number, (sender, to, cc, subject) in enumerate(turns):
        links = {"message_id": f"<{number}@example.org>", "references": "<0@example.org>" if number else None}
        uid = user.append(message(subject, from_=sender, to=to, cc=cc, date=DATE + timedelta(hours=number), **links))
    entries = client.call("read_message", uid=uid, thread=True).data["messages"]
    assert [set(entry["headers"]) - {"date", "from"} for entry in entries] == [
        {"to", "subject", "message_id"},
        set(),
        {"to", "cc"},
        {"to", "subject"},
    ]


def test_a_thread_too_long_to_show_has_true_counts_and_the_message_asked_for(client, user):
    uids = [
        user.append(message(body=f"Turn {n}.", date=DATE + timedelta(hours=n), references="<0@example.org>"))
        for n in range(60)
    ]
    result = client.call("read_message", uid=uids[2], thread=True)
    assert "Turn 2." in result.texts and "Turn 59." in result.texts
    assert result.data["total"] == 60 and f"{len(result.texts)} of 60 messages" in result.data["skipped"]


SIGNATURE = "Ann Lee\nAcme Ltd\nTel +44 20 7946 0000"
LIST_FOOTER = "_______________________________________________\nPlans mailing list\nplans@example.org"
ASKED = "Shall we ship the whole order on Monday?"


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (f"One.\n\n{SIGNATURE}", f"Two.\n\n{SIGNATURE}", "Two.\n[repeated footer removed]"),
        (
            f"Hi Bob,\n\nApproved.\n\n{SIGNATURE}",
            f"Hi Eve,\n\nApproved.\n\n{SIGNATURE}",
            "Hi Eve,\n\nApproved.\n[repeated footer removed]",
        ),
        (f"{ASKED}\n{LIST_FOOTER}", f"Yes.\n> {ASKED}\n{LIST_FOOTER}", "Yes.\n[…]"),
        (ASKED, f"Yes.\n> {ASKED}\n-- \n{SIGNATURE}", f"Yes.\n[quoted text removed]\n-- \n{SIGNATURE}"),
        (f"One.\n\n{SIGNATURE}\nIBAN DE89 3704", f"Two.\n\n{SIGNATURE}\nIBAN DE89 9999", None),
        (f"One.\n\n{SIGNATURE}", f"Two.\n\n{SIGNATURE}\n\nPS: not on Friday.", None),
        (f"Lot 1:\n\n{ASKED}", f"Lot 2:\n\n{ASKED}", None),
        (ASKED, f"> {ASKED}\nThanks", None),
        (ASKED, "Changed.\n> " + ASKED.replace("Monday", "~~Monday~~"), None),
    ],
)
def test_only_a_footer_that_was_shown_is_dropped(first, second, shown):
    assert [page.text for page in conversation_pages([first, second], 1000, 2000)] == [first, shown or second]


QUESTIONS = [
    "Hi Bob,",
    "No news from the yard yet. Yes, that is fine by me, as I said.",
    "Can you ship the first lot before the end of the month?",
    "Is 1,500 EUR still the price?",
    "Can you ship the second lot along with the spare parts?",
]
OUTLOOK = "From: Ann\nSent: Monday\nTo: Bob\nSubject: Plan\n"


def second_of_thread(reply):
    return conversation_pages(["\n".join(QUESTIONS), reply], 5000, 10_000)[1].text


@pytest.mark.parametrize(
    "answer", ["No", "👍", "Yes, that is fine by me", "[long link to a.test]", "Is 15.00 EUR still"]
)
@pytest.mark.parametrize(("introduction", "mark"), [(OUTLOOK, ""), ("On 2 March 2026 Ann wrote:", "> ")])
def test_an_answer_typed_into_a_quote_stays_with_its_question(introduction, mark, answer):
    quote = [mark + line for line in (*QUESTIONS[:3], answer, *QUESTIONS[3:])]
    assert f"{QUESTIONS[2]}\n{mark}{answer}\n" in second_of_thread("\n".join(["Hello.", introduction, *quote]))


def test_a_forwarded_mail_that_only_opens_like_an_earlier_one_keeps_its_sender():
    reply = f"Look.\n\n{OUTLOOK.replace('Ann', 'Eve')}\nHi Bob,\n\nThe yard is closed."
    assert second_of_thread(reply) == reply


@pytest.mark.parametrize(
    ("introduction", "is_attribution"),
    [
        ("Am 02.03.2026 um 09:30 schrieb Ann <ann@example.org>:", True),
        ("Le 2 mars 2026 à 09:30, Ann <ann@example.org> a écrit :", True),
        ("Em seg., 2 de mar. de 2026 às 09:30, Ann <ann@example.org> escreveu:", True),
        ("Op 2 mrt 2026 om 09:30 heeft Ann het volgende geschreven:", True),
        ("Den mån 2 mars 2026 kl 09:30 skrev Ann:", True),
        ("пн, 2 мар. 2026 г. в 09:30, Ann <ann@example.org>:", True),
        ("2026年3月2日(月) 9:30 Ann <ann@example.org>:", True),
        ("Ann <ann@example.org> 于2026年3月2日周一 09:30写道：", True),
        ("What you wrote about lot 2 is wrong, so do not ship it:", False),
        ("Tom schrieb mir, dass Los 2 ausfällt:", False),
    ],
)
def test_only_an_attribution_goes_with_its_quote(introduction, is_attribution):
    shown = second_of_thread("\n> ".join([f"Hello.\n{introduction}", *QUESTIONS]))
    assert shown == "Hello.\n" + ("" if is_attribution else f"{introduction}\n") + "[quoted text removed]"


@pytest.mark.parametrize("history", [MARKED, UNMARKED, f"{MARKED}\n-- \nBob"], ids=["marked", "unmarked", "signed"])
def test_a_replys_first_page_ends_early_in_its_history(client, user, history):
    text = f"Agreed, go ahead.\n\n{history}"
    uid = user.append(message("RE: Plan", text))
    first = client.call("read_message", uid=uid)
    assert "Point 3 " in first.texts[0] and len(first.texts[0]) < 2200 and "quoted history" in first.data["note"]
    rest = client.call("read_message", uid=uid, offset=first.data["next_offset"])
    assert first.texts[0] + rest.texts[0] == text and "next_offset" not in rest.data
    assert client.call("read_message", uid=uid, max_chars=20_000).texts == [text]


@pytest.mark.parametrize("subject", ["Fwd: Plan", "WG: AW: Plan", "[EXTERNAL] FW: Plan"])
def test_a_forward_is_not_cut(client, user, subject):
    text = f"For you.\n\n{UNMARKED}"
    uid = user.append(message(subject, text, in_reply_to="<1@example.org>"))
    assert client.call("read_message", uid=uid).texts == [text]


@pytest.mark.parametrize(
    "reply",
    [
        f"{MARKED}\nYes to all.",
        f"Hello.\n{MARKED}\nBut not this one.\n> Ann",
        f"My answers are in red.\n\n{UNMARKED}",
        f"Siehe unten.\n\n{UNMARKED}",
        UNMARKED,
        f"Changed.\n\n{UNMARKED} ~~Friday~~",
        f"Look.\n\n---------- Forwarded message ---------\n{UNMARKED}",
        "Look.\n\nBegin forwarded message:\n\n> " + UNMARKED.replace("\n", "\n> "),
        "Voici.\n\nDébut du message réexpédié :\n\n> " + UNMARKED.replace("\n", "\n> "),
        f"インラインで回答します。\n\n{UNMARKED}",
        f"Thanks.\n\n{UNMARKED}\n[Tom] Not this one.\n{HISTORY}",
        f"Thanks.\n\n{UNMARKED} --> Not this one.\n{HISTORY}",
        f"Thanks.\n\n{MARKED}\n> TB: Not this one.",
        "Thanks.\n\n" + UNMARKED.replace("Point", "> Point") + "\nNot this one.",
        "The supplier sent this.\n\n" + UNMARKED.replace("Subject: Plan", "Subject: Prices"),
        f"Booked:\n\nFrom: London\nTo: Paris\nDate: 2 May\n\nFrom: Paris\nTo: London\nDate: 4 May\n\n{HISTORY}",
    ],
    ids=range(16),
)
def test_inline_answers_and_forwarded_text_are_never_cut_off(reply):
    assert early_end(reply, "Re: Plan") is None
