"""250 real newsletters: how much of what Chromium shows is lost, and what the rest costs."""

import email
import email.policy
import re
import time
import unicodedata

from gateway.content.charset import decode
from gateway.content.html.convert import html_to_text
from tests.benchmarks.real_mail import NEWSLETTERS, real_mail
from tests.benchmarks.report import Report
from tests.benchmarks.timing import WrongAnswer
from tests.support.browser import chromium, mail_page
from tests.support.rendering import texts_on_screen

TABLE, ROW = "Real newsletters", "All"
_NOT_TEXT = re.compile(r"<(?:https?://|ftp://|mailto:|tel:)[^<>\s]*>|\W", re.IGNORECASE)


def run(bench):
    mails = real_mail(bench, NEWSLETTERS)[:: 25 if bench.quick else 1]
    user = bench.user()
    client = bench.gateway(user).client(user)
    page = mail_page(bench.enter_context(chromium()))  # one for all: a new one costs more than drawing a mail
    sums = dict.fromkeys(["With HTML", "Letters visible", "Letters lost", "Characters", "With links=full"], 0)
    sums |= {"Warned that the forms disagree": 0}
    seconds = 0
    for mail in mails:
        uid = user.append(mail)
        brief, full = (client.call("read_message", uid=uid, max_chars=10**6, links=how) for how in ("short", "full"))
        if brief.code or full.code or "next_offset" in full.data:
            raise WrongAnswer(f"Newsletter {uid} was not read whole: {full.text[:200]}")
        sums["Characters"] += len(brief.texts[0])
        sums["With links=full"] += len(full.texts[0])
        sums["Warned that the forms disagree"] += "disagree" in str(brief.data.get("warnings"))
        if html := _html_of(mail):
            visible = [text for text, seen in texts_on_screen(page, html) if seen]
            sums["With HTML"] += 1
            sums["Letters visible"] += sum(len(_letters(text)) for text in visible)
            sums["Letters lost"] += sum(map(len, lost(visible, full.texts[0])))
            started = time.process_time()
            html_to_text(html)
            seconds += time.process_time() - started
    report = Report()
    for column, figure in {"Mails": len(mails), **sums, "CPU ms a page": 1000 * seconds / sums["With HTML"]}.items():
        report.add(TABLE, ROW, column, figure)
    report.at_most("Visible text lost", 100 * sums["Letters lost"] / sums["Letters visible"], 0, "%")
    return report


def lost(visible, read):
    """The visible texts that the body lacks. Each must come after the one before it."""
    read, position, missing = _letters(read), 0, []
    for text in map(_letters, visible):
        if (found := read.find(text, position)) < 0:
            missing.append(text)
        else:
            position = found + len(text)
    return missing


def _letters(text):
    return _NOT_TEXT.sub("", unicodedata.normalize("NFKC", text))


def _html_of(mail):
    """Found by the standard library, so that a part which the gateway overlooks counts as lost."""
    part = email.message_from_bytes(mail, policy=email.policy.default).get_body(["html"])
    return part and decode(part.get_payload(decode=True), part.get_content_charset())
