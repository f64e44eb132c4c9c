"""Finds each thread's last word, from the headers of the mail in every folder but Drafts.

Rules:
- Message-ID, In-Reply-To and References join messages, wherever they are filed.
- A message that names no parent joins one only if that leaves no doubt: its subject is the parent's behind a prefix
  such as `Re:`, each was written to the other's sender, it came within two months, and no other thread fits.
- A bounce or an automatic answer is nobody's last word. It is noted on the mail that it answers.
- The person's answer to an invitation awaits no reply.
- The person's forward answers nobody. A message flagged as answered has been, even if the reply was not kept.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from gateway.accounts.login import is_own
from gateway.address import Address
from gateway.content.pacing import pace, paced
from gateway.errors import Code, GatewayError
from gateway.imap.fetch import peek
from gateway.imap.listing import Listed
from gateway.imap.search import imap_date, search
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.search import scope
from gateway.mailbox.search.hits import IDENTITY_HEADERS, ROW_BYTES, Hit, flag_items, header_item
from gateway.mailbox.search.matching import BULK_HEADERS, is_bulk
from gateway.mailbox.search.thread import LINK_HEADERS, identifiers
from gateway.mailbox.search_each import Found, search_each

Answer = Literal["bounced", "auto_reply"]

_MOST_MESSAGES = 6000
_WINDOWS = (365, 90, 30, 7, 2)  # days, tried in turn where there is more mail than that
_DAY = 86_400
_LONGEST_WAIT, _CLOCK_ERROR = 60 * _DAY, 300  # between a mail and a reply that does not name it
_MOST_COMPARED = 200  # of the person's mails and others with one subject
_MOST_BOUNCES, _BOUNCE_BYTES = 200, 32 * 1024
_AUTOMATIC_HEADERS = ("X-Autoreply", "X-Autorespond", "X-Failed-Recipients", "Content-Type")
_ITEMS = (
    "INTERNALDATE",
    header_item(*IDENTITY_HEADERS, "To", "Cc", "Bcc", *LINK_HEADERS, *BULK_HEADERS, *_AUTOMATIC_HEADERS),
)
_REPLY = r"re|aw|sv|vs|antw|odp|res|r|rif|ynt|vá|ответ|отв|回复|回覆|答复|返信|회신"
_FORWARD = r"fwd?|wg|tr|rv|enc|i|doorst|vb|vl|转发|轉寄|転送|전달"
_AWAY = (
    r"auto(?:matic)?[- ]?(?:reply|response)|out of (?:the )?office(?: autoreply| re)?|automatische antwort"
    r"|abwesend|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica|automatisch antwoord"
)
_PREFIX = re.compile(
    rf"\s*(?:(?:(?P<reply>{_REPLY})|(?P<forward>{_FORWARD})|(?P<away>{_AWAY}))(?:\[\d+\])? ?[:：]"
    r"|\[ext(?:ernal|ern)?\]:?)",
    re.IGNORECASE,
)
_RSVP = re.compile(
    r"(?:accepted|declined|tentative(?:ly accepted)?|zugesagt|angenommen|abgelehnt|mit vorbehalt|accepté|refusé) ?:"
)
_NOT_FAILED = re.compile(rb"^Action: *(?:delayed|delivered|relayed|expanded)", re.IGNORECASE | re.MULTILINE)
_FAILED = re.compile(rb"^Action: *failed", re.IGNORECASE | re.MULTILINE)
_RETURNED_ID = re.compile(rb"^Message-ID:\s*(<[!-;=?-~]{1,900}>)", re.IGNORECASE | re.MULTILINE)


@dataclass(slots=True)
class LastWords:
    """UIDs by folder. A message that lies in several folders is listed in each."""

    to_answer: dict[bytes, set[int]] = field(default_factory=dict)
    own: dict[bytes, set[int]] = field(default_factory=dict)
    answers: dict[tuple[bytes, int], set[Answer]] = field(default_factory=dict)
    """What came back to the person's own last words."""
    skipped: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Mail:
    copies: list[tuple[Opened, int]]
    seconds: int
    own_id: str
    parents: list[str]
    sender: str
    recipients: set[str]
    subject: str  # without its prefixes
    prefix: str  # "reply", "forward", "away" or ""
    kind: Literal["own", "direct", "other", "auto_reply", "bounced", "notice"]
    answered: bool
    leader: "_Mail | None" = None  # another of its thread, on the way to the one that stands for it

    @property
    def thread(self) -> "_Mail":
        mail = self
        while mail.leader:
            mail.leader, mail = mail.leader.leader or mail.leader, mail.leader
        return mail

    @property
    def is_automatic(self) -> bool:
        return self.kind in ("auto_reply", "bounced", "notice")

    def join(self, other: "_Mail") -> None:
        if (own := self.thread) is not (theirs := other.thread):
            own.leader = theirs


async def last_words(mailbox: Mailbox, own: Sequence[Address], since: float) -> LastWords:
    """Mail from before `since`, in seconds, is of no interest."""
    if not own:
        message = "The person's own address is not known. Set X-Mail-From or MAIL_FROM to ask what is unanswered."
        raise GatewayError(Code.INVALID_ARGUMENT, message)
    session, folders = await mailbox.imap(), await mailbox.folders()
    places = [place for place in scope.anywhere(folders) if not folders.is_under("drafts", place.name)]
    found = await _recent(session, places, since)
    await mailbox.memory.add(2 * ROW_BYTES * sum(len(uids) for _, uids in found.uids))
    items = (*flag_items(session), *_ITEMS)
    mails: dict[object, _Mail] = {}
    for folder, answer in [(folder, fetch_in(session, folder, uids, *items)) for folder, uids in found.uids if uids]:
        sent, junk = folders.is_under("sent", folder.name), folders.is_under("junk", folder.name)
        for uid, row in (await answer).items():
            if (hit := Hit(folder, row)).is_draft:
                continue
            mail = await paced(row.length, _describe, hit, own, sent or "\\Sent" in row.labels, junk)
            if (first := mails.setdefault(hit.identity or (folder, uid), mail)) is not mail:
                first.copies += mail.copies
                first.answered |= mail.answered
                first.kind = "own" if mail.kind == "own" else first.kind
    ordered = sorted(mails.values(), key=lambda mail: (mail.seconds, len(mail.parents)))
    await _read_bounces(session, [mail for mail in ordered if mail.kind == "bounced"][-_MOST_BOUNCES:])
    words = await paced(100 * len(ordered), _judge, ordered, own)
    words.skipped = found.skipped
    return words


async def _recent(session: Session, places: Sequence[Listed], since: float) -> Found[list[int]]:
    """All mail since then, or where that is too much, that of the longest window that is not."""
    now = time.time()
    for days in (None, *(days for days in _WINDOWS if now - days * _DAY > since)):
        start = min(now - days * _DAY if days else since, now) - _DAY
        day = imap_date(datetime.fromtimestamp(start, UTC)) if start > _DAY else ""
        criteria = ["SINCE", day, "NOT", "SENTBEFORE", day] if day else []
        found = await search_each(session, places, partial(search, criteria=criteria))
        if sum(len(uids) for _, uids in found.uids) <= _MOST_MESSAGES:
            break
    if days:
        found.skipped.append(f"The mailbox is large, so only the last {days} days were checked for what is unanswered.")
    return found


def _describe(hit: Hit, own: Sequence[Address], sent: bool, junk: bool) -> _Mail:
    headers = hit.headers
    sender = next((address.lower() for _, address in headers.people("from")), "")
    is_mine, bulk = sent or is_own(sender, own), is_bulk(headers)
    # Most mail is bulk, and whom that went to never matters.
    to, cc, bcc = (
        [address.lower() for _, address in headers.people(name)] if is_mine or not bulk else []
        for name in ("to", "cc", "bcc")
    )
    subject, prefix = headers.text("subject"), ""
    while found := _PREFIX.match(subject):
        subject, prefix = subject[found.end() :], prefix or found.lastgroup or ""
    own_id = "".join(headers.message_ids("message-id")[:1])
    parents = [each for each in identifiers(headers) if each != own_id]
    mail = _Mail(
        [(hit.folder, hit.uid)],
        hit.seconds,
        own_id,
        parents,
        sender,
        {*to, *cc, *bcc} - {""},
        subject.strip().casefold(),
        prefix,
        "other",
        "\\ANSWERED" in hit.row.flags,
    )
    content_type, automatic = headers.raw("content-type").lower(), headers.raw("auto-submitted").lower()
    is_report = content_type.startswith(b"multipart/report")
    from_the_system = sender.partition("@")[0] == "mailer-daemon" or (
        sender.startswith("postmaster@") and automatic.startswith(b"auto-")
    )
    if (is_report and b"delivery-status" in content_type) or headers.raw("x-failed-recipients") or from_the_system:
        mail.kind = "bounced"
    elif is_report:
        mail.kind = "notice"
    elif (
        prefix == "away"
        or automatic.startswith(b"auto-replied")
        or (automatic.startswith(b"auto-") and (parents or prefix == "reply"))
        or headers.raw("x-autoreply")
        or headers.raw("x-autorespond")
        or headers.raw("precedence").lower() == b"auto_reply"
    ):
        mail.kind = "notice" if is_mine else "auto_reply"
    elif is_mine and not junk:
        mail.kind = "own"
    elif any(is_own(address, own) for address in to) and not bulk:
        mail.kind = "direct"
    return mail


async def _read_bounces(session: Session, bounces: Sequence[_Mail]) -> None:
    """Learn from each report's text which mail it returns, and whether it is only about a delay."""
    by_folder: defaultdict[Opened, dict[int, _Mail]] = defaultdict(dict)
    for bounce in bounces:
        folder, uid = bounce.copies[0]
        by_folder[folder][uid] = bounce
    length = min(_BOUNCE_BYTES, session.bytes_left // (2 * len(bounces) + 1) + 1)
    answers = [fetch_in(session, folder, own, peek("TEXT", 0, length)) for folder, own in by_folder.items()]
    for own, answer in zip(by_folder.values(), answers, strict=True):
        for uid, row in (await answer).items():
            text = row.section("TEXT") or b""
            own[uid].parents[:0] = [found.decode() for found in _RETURNED_ID.findall(text)[:1]]
            if _NOT_FAILED.search(text) and not _FAILED.search(text):
                own[uid].kind = "notice"
            await pace()


def _judge(mails: list[_Mail], own: Sequence[Address]) -> LastWords:
    """`mails` are oldest first."""
    said = [mail for mail in mails if not mail.is_automatic]
    by_id = {mail.own_id: mail for mail in said if mail.own_id}
    _join_threads(said, own)
    threads: defaultdict[_Mail, list[_Mail]] = defaultdict(list)
    for mail in said:
        threads[mail.thread].append(mail)

    words = LastWords()
    for thread in threads.values():
        # Clocks differ, but a message that another names as its parent cannot be the last.
        replied = {mail.parents[0] for mail in thread if mail.parents and not _is_own_forward(mail)}
        open_ends = [mail for mail in thread if mail.own_id not in replied] or thread
        last = open_ends[-1]
        asks = last.kind == "own" and not _RSVP.match(last.subject)
        if asks and not all(is_own(address, own) for address in last.recipients or [""]):
            _note(words.own, last)
        last = next((mail for mail in reversed(open_ends) if not _is_own_forward(mail)), last)
        if last.kind == "direct" and not last.answered:
            _note(words.to_answer, last)

    written_to: defaultdict[str, list[_Mail]] = defaultdict(list)
    for mail in (mail for mail in said if mail.kind == "own"):
        for address in mail.recipients:
            written_to[address].append(mail)
    for mail in mails:
        if mail.kind in ("bounced", "auto_reply"):
            named = (by_id[parent] for parent in mail.parents if parent in by_id)
            if cause := next(named, None) or _cause_of(mail, written_to[mail.sender][-_MOST_COMPARED:]):
                for folder, uid in cause.copies:
                    words.answers.setdefault((folder.wire, uid), set()).add(mail.kind)
    return words


def _join_threads(mails: Iterable[_Mail], own: Sequence[Address]) -> None:
    first_to_name: dict[str, _Mail] = {}
    by_subject: defaultdict[str, list[_Mail]] = defaultdict(list)
    for mail in mails:
        for identifier in filter(None, (mail.own_id, *mail.parents)):
            mail.join(first_to_name.setdefault(identifier, mail))
        by_subject[mail.subject].append(mail)
    by_subject.pop("", None)
    for alike in by_subject.values():
        for position, mail in enumerate(alike):
            if mail.prefix == "reply" and not mail.parents:
                nearby = alike[max(0, position - _MOST_COMPARED) : position]
                parents = {other.thread: other for other in nearby if _answers(mail, other, own)}
                if len(parents) == 1:
                    mail.join(*parents.values())


def _answers(reply: _Mail, earlier: _Mail, own: Sequence[Address]) -> bool:
    """Whether the people and the times fit a reply. Only a reply from or to the person matters."""
    if reply.seconds - earlier.seconds > _LONGEST_WAIT or (reply.kind == "own") == (earlier.kind == "own"):
        return False
    mine, theirs = (reply, earlier) if reply.kind == "own" else (earlier, reply)
    return theirs.sender in mine.recipients and (
        mine is reply or not theirs.recipients or any(is_own(address, own) for address in theirs.recipients)
    )


def _cause_of(automatic: _Mail, written_to_its_sender: Sequence[_Mail]) -> _Mail | None:
    """The person's mail that an automatic answer follows: with the same subject, else the last within a day."""
    earlier = [mail for mail in written_to_its_sender if -_CLOCK_ERROR <= automatic.seconds - mail.seconds < _DAY]
    return max(reversed(earlier), key=lambda mail: mail.subject == automatic.subject, default=None)


def _is_own_forward(mail: _Mail) -> bool:
    return mail.kind == "own" and mail.prefix == "forward"


def _note(uids: dict[bytes, set[int]], mail: _Mail) -> None:
    for folder, uid in dict(mail.copies).items():
        uids.setdefault(folder.wire, set()).add(uid)
