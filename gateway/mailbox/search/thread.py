"""The conversation that a message belongs to, found by following its identifiers through the folders.

Each round asks which mail names the identifiers that the round before brought, since many replies name only their
parent. A subject alone never joins two messages.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.content.headers import Headers
from gateway.content.pacing import pace
from gateway.imap.encode import Argument
from gateway.imap.listing import Listed
from gateway.imap.search import SearchRefused, search
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.search import scope
from gateway.mailbox.search.hits import header_item, headers_of, identity_of, seconds_of

_MAX_MESSAGES = 50
_MAX_CANDIDATES = 300
_MAX_ROUNDS = 30
_SHARE_OF_DEADLINE = 0.4
_MAX_COMMAND = 3000  # bytes; many servers cap a command near 4 KB
_MAX_REFERENCES = 20
_LINKS = ("Message-ID", "In-Reply-To", "References")
_ITEMS = ("INTERNALDATE", header_item(*_LINKS, "Date", "From", "Subject"))


@dataclass(frozen=True, slots=True)
class Member:
    folder: Opened
    uid: int
    seconds: int
    identity: bytes
    identifiers: list[str]


@dataclass(slots=True)
class Thread:
    members: list[Member]  # oldest first
    skipped: list[str]
    total: int  # of the conversation, which may be more than `members`


async def find_thread(mailbox: Mailbox, folder: Opened, uid: int, headers: Headers) -> Thread:
    """`headers` are those of the message that the caller named."""
    session = await mailbox.imap()
    folders = await mailbox.folders()
    # What is only drafted was never said. The named message's own folder counts, whichever it is.
    places = [place for place in scope.everywhere(folders) if not folders.is_under("drafts", place.name)]
    places += [place for place in folders.selectable if place.wire == folder.wire and place not in places]

    candidates: dict[tuple[bytes, int], Member] = {}
    members: dict[tuple[bytes, int], Member] = {}
    known = dict.fromkeys(_identifiers(headers))
    asked: set[str] = set()
    skipped: list[str] = []
    stop_at = mailbox.deadline.seconds_left * (1 - _SHARE_OF_DEADLINE)
    for _ in range(_MAX_ROUNDS):
        batch = _one_commands_worth(identifier for identifier in known if identifier not in asked)
        asked.update(batch)
        found = await _search(session, places, batch, headers)
        skipped += found.skipped
        candidates |= await _fetch_new(session, [(folder, [uid]), *found.uids], candidates)
        for key, candidate in candidates.items():  # the server matches substrings, so each link is checked here
            if key not in members and (key == (folder.wire, uid) or known.keys() & candidate.identifiers):
                members[key] = candidate
                known |= dict.fromkeys(candidate.identifiers)
        if known.keys() <= asked or len(candidates) >= _MAX_CANDIDATES or mailbox.deadline.seconds_left < stop_at:
            break
    if known.keys() - asked or len(candidates) >= _MAX_CANDIDATES:
        skipped.append("The conversation was not followed to its end. Search by subject for the rest.")

    ordered = _oldest_first(sorted(members.values(), key=lambda one: (one.folder.wire, one.uid) != (folder.wire, uid)))
    newest = ordered[-_MAX_MESSAGES:]
    if named := [one for one in ordered[:-_MAX_MESSAGES] if (one.folder.wire, one.uid) == (folder.wire, uid)]:
        newest[:1] = named
    return Thread(newest, list(dict.fromkeys(skipped)), len(ordered))


async def _search(session: Session, places: Sequence[Listed], identifiers: list[str], headers: Headers) -> scope.Found:
    if not identifiers:
        return scope.Found()
    tests = [("HEADER", name, identifier.encode()) for identifier in identifiers for name in _LINKS]
    try:
        return await scope.search_each(session, places, partial(search, criteria=_any_of(tests)))
    except SearchRefused:
        words = re.findall(r"[A-Za-z0-9]+", headers.text("subject").rpartition(":")[2])
        longest = max(words, key=len, default="").encode()
        found = await scope.search_each(session, places, partial(search, criteria=["SUBJECT", longest]))
        found.skipped.append("This server cannot search by reference, so replies under another subject are missing.")
        return found


async def _fetch_new(
    session: Session, found: Sequence[tuple[Opened, list[int]]], have: dict[tuple[bytes, int], Member]
) -> dict[tuple[bytes, int], Member]:
    room = _MAX_CANDIDATES - len(have)
    answers = []
    for folder, uids in found:
        if room > 0 and (new := [uid for uid in uids[-_MAX_CANDIDATES:] if (folder.wire, uid) not in have][-room:]):
            answers.append((folder, fetch_in(session, folder, new, *_ITEMS)))
            room -= len(new)
    fetched = {}
    for folder, answer in answers:
        for uid, row in (await answer).items():
            headers = headers_of(row)
            seconds = min(seconds_of(row, headers))
            fetched[folder.wire, uid] = Member(folder, uid, seconds, identity_of(headers), _identifiers(headers))
            await pace()
    return fetched


def _identifiers(headers: Headers) -> list[str]:
    """Its own, its parent's, the conversation's first, and the most recent others."""
    references = headers.message_ids("references")
    own_and_parent = headers.message_ids("message-id")[:1] + headers.message_ids("in-reply-to")[:1]
    return list(dict.fromkeys(own_and_parent + references[:1] + references[-_MAX_REFERENCES:]))


def _one_commands_worth(identifiers: Iterable[str]) -> list[str]:
    batch: list[str] = []
    size = 0
    for identifier in identifiers:
        size += len(_LINKS) * (len(identifier) + len('OR HEADER In-Reply-To "" '))
        if batch and size > _MAX_COMMAND:
            break
        batch.append(identifier)
    return batch


def _any_of(tests: Sequence[Sequence[Argument]]) -> list[Argument]:
    """A balanced tree of OR, since servers limit how deep a search may nest."""
    if len(tests) == 1:
        return list(tests[0])
    half = len(tests) // 2
    return ["OR", *_any_of(tests[:half]), *_any_of(tests[half:])]


def _oldest_first(members: Iterable[Member]) -> list[Member]:
    """Each message once. Within one second, a reply has more references than what it answers."""
    unique: dict[object, Member] = {}
    for member in members:
        unique.setdefault(member.identity or (member.folder, member.uid), member)
    return sorted(unique.values(), key=lambda member: (member.seconds, len(member.identifiers), member.uid))
