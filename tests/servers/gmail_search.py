"""Searching as Gmail does it: by whole words, in the decoded text and not the markup. IMAP's keys and X-GM-RAW."""

import datetime
import html
import operator
import re

from tests.support.user import from_utf7

FLAG_KEYS = ("SEEN", "ANSWERED", "FLAGGED", "DELETED", "DRAFT")
FIELDS = ("FROM", "TO", "CC", "BCC", "SUBJECT")
DAY_TESTS = {"BEFORE": operator.lt, "ON": operator.eq, "SINCE": operator.ge}
SYSTEM_LABELS = {"inbox": "\\Inbox", "sent": "\\Sent", "drafts": "\\Draft", "important": "\\Important"}
RAW_TOKEN = re.compile(r'[(){}]|-(?=\S)|\w+:(?=\S)|"[^"]*"?|[^\s(){}"]+')
IDEOGRAPH = "\u3040-\u30ff\u3400-\u9fff"


def words(text):
    return " ".join(re.findall(rf"[{IDEOGRAPH}]|[^\W{IDEOGRAPH}]+", text.casefold()))


def has_words(text, wanted):
    return f" {words(wanted)} " in f" {words(text)} "


def header(mail, *names):
    return " ".join(str(value) for name in names for value in mail.parsed.get_all(name, []))


def file_names(mail):
    return " ".join(filter(None, (part.get_filename() for part in mail.parsed.walk())))


def body(mail):
    texts = []
    for part in mail.parsed.walk():
        if part.get_content_maintype() == "text":
            text = part.get_payload(decode=True).decode(part.get_content_charset("utf-8"), "replace")
            texts.append(html.unescape(re.sub(r"<[^>]*>", " ", text)) if part.get_content_subtype() == "html" else text)
    return " ".join([*texts, file_names(mail)])


def everything(mail):
    return f"{header(mail, *FIELDS)} {body(mail)}"


def in_set(text, number, highest):
    spans = ([highest if end == "*" else int(end) for end in span.split(":")] for span in text.split(","))
    return any(min(span) <= number <= max(span) for span in spans)


def matches(keys, mail, uid, view):
    """Whether `mail`, which has `uid` in a folder whose UIDs are `view`, meets all these search keys."""
    keys = list(keys)

    def take():
        key = keys.pop(0)
        if isinstance(key, list):
            return matches(key, mail, uid, view)
        match key := key.upper():
            case "ALL" | "OLD":
                return True
            case "NOT":
                return not take()
            case "OR":
                return any([take(), take()])
            case "UID":
                return in_set(keys.pop(0), uid, view[-1])
            case "BODY" | "TEXT":
                return has_words(body(mail) if key == "BODY" else everything(mail), keys.pop(0))
            case "HEADER":
                name, wanted = keys.pop(0), keys.pop(0)
                return has_words(header(mail, name), wanted) if wanted else name in mail.parsed
            case "KEYWORD" | "UNKEYWORD":
                return mail.has_flag(keys.pop(0)) == (key == "KEYWORD")
            case "LARGER" | "SMALLER":
                return (operator.gt if key == "LARGER" else operator.lt)(len(mail.raw), int(keys.pop(0)))
            case "X-GM-RAW":
                return _raw(RAW_TOKEN.findall(keys.pop(0)), mail)
            case "X-GM-LABELS":
                return mail.has_label(from_utf7(keys.pop(0)))
            case "X-GM-MSGID" | "X-GM-THRID":
                return int(keys.pop(0)) == (mail.id if key == "X-GM-MSGID" else mail.thread)
        if key in FIELDS:
            return has_words(header(mail, key), keys.pop(0))
        if key.removeprefix("UN") in FLAG_KEYS:
            return mail.has_flag("\\" + key.removeprefix("UN")) != key.startswith("UN")
        if test := DAY_TESTS.get(key.removeprefix("SENT")):
            sent = getattr(mail.parsed["date"], "datetime", None) if key.startswith("SENT") else None
            return test((sent or mail.arrived).date(), datetime.datetime.strptime(keys.pop(0), "%d-%b-%Y").date())
        return in_set(key, view.index(uid) + 1, len(view))

    results = []
    while keys:
        results.append(take())
    return all(results)


def _raw(tokens, mail, field="", combine=all):
    """Uses up `tokens`, as far as the bracket that closes this group."""

    def take(field):
        match token := tokens.pop(0):
            case "-":
                return not take(field)
            case "(" | "{":
                return _raw(tokens, mail, field, all if token == "(" else any)
        if re.fullmatch(r"\w+:", token):
            return take(token[:-1].lower())
        return _term(mail, field, token.strip('"'))

    results = []
    while tokens and tokens[0] not in ")}":
        if tokens[0] == "OR" and results and len(tokens) > 1:
            tokens.pop(0)
            results[-1] |= take(field)
        else:
            results.append(take(field))
    del tokens[:1]
    return combine(results)


def _term(mail, field, value):
    match field, value.lower():
        case "has", "attachment":
            return bool(file_names(mail))
        case "is", "read" | "unread" as state:
            return mail.has_flag("\\Seen") == (state == "read")
        case "is", "starred":
            return mail.has_flag("\\Flagged")
        case "in", "anywhere":
            return True
        case "in" | "is" | "label", name:
            spelled = {re.sub(r"[ /]", "-", label.lower()) for label in mail.labels}
            return mail.has_label(SYSTEM_LABELS.get(name, name)) or name in spelled
        case "filename", _:
            return has_words(file_names(mail), value)
        case "rfc822msgid", _:
            return header(mail, "message-id").strip("<> ") == value.strip("<>")
        case "larger" | "smaller", size:
            limit = int(size.rstrip("km")) * {"k": 2**10, "m": 2**20}.get(size[-1], 1)
            return len(mail.raw) > limit if field == "larger" else len(mail.raw) < limit
        case "after" | "before", day:
            moment = int(day) if day.isdigit() else datetime.datetime(*map(int, re.split("[/-]", day))).timestamp()
            return (mail.arrived.timestamp() >= moment) == (field == "after")
    if field.upper() in FIELDS:
        return has_words(header(mail, field), value)
    return has_words(everything(mail), f"{field} {value}")  # an operator that Gmail lacks is just words
