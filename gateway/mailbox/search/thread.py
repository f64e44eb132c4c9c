"""The conversation that a message belongs to, found by following its identifiers through every folder but Drafts.

Each round asks which mail names the identifiers that the round before brought, since many replies name only their
parent. A subject alone never joins two messages.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.content.headers import Headers
from gateway.content.pacing import pace
from gateway.imap.listing import Listed
from gateway.imap.search import SearchRefused, search
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in, refusal_notes
from gateway.mailbox.search import scope
from gateway.mailbox.search.criteria import arguments, either
from gateway.mailbox.search.hits import IDENTITY_HEADERS, Hit, flag_items, header_item
from gateway.mailbox.search_each import Found, search_each

LINK_HEADERS = ("Message-ID", "In-Reply-To", "References")

_MAX_MESSAGES = 50
_MAX_CANDIDATES = 500
_MAX_ROUNDS = 30
_SHARE_OF_DEADLINE = 0.4
_MAX_KEYS = 3000  # bytes; most servers take a command of 4 KB, and those that take less refuse HEADER too
_MAX_REFERENCES = 20
_ITEMS = ("INTERNALDATE", header_item(*LINK_HEADERS, *IDENTITY_HEADERS))

_Key = tuple[bytes, int]  # a folder and a UID


@dataclass(frozen=True, slots=True)
class Member:
    folder: Opened
    uid: int
    seconds: int
    identity: bytes
    identifiers: list[str]


@dataclass(slots=True)
class Thread:
    members: list[Member]
    """Oldest first: the message that was asked for, and the newest of the others."""
    total: int
    """How many were found, listed or not."""
    skipped: list[str]


async def find_thread(mailbox: Mailbox, folder: Opened, uid: int, headers: Headers) -> Thread:
    """`headers` are those of the message that the caller named."""
    session = await mailbox.imap()
    folders = await mailbox.folders()
    # What is only drafted was never said. The named message's own folder counts, whichever it is.
    places = [place for place in scope.anywhere(folders) if not folders.is_under("drafts", place.name)]
    places += [place for place in folders.selectable if place.wire == folder.wire and place not in places]
    places.sort(key=lambda place: -scope.rank(folders, place))

    named = folder.wire, uid
    candidates: dict[_Key, Member | None] = {}
    members: dict[_Key, Member] = {}
    known = dict.fromkeys(identifiers(headers))
    asked: set[str] = set()
    skipped: list[str] = []
    stop_at = mailbox.deadline.seconds_left * (1 - _SHARE_OF_DEADLINE)
    for _ in range(_MAX_ROUNDS):
        batch = _one_commands_worth(identifier for identifier in known if identifier not in asked)
        try:
            found, by_subject = await _naming(session, places, batch), False
        except SearchRefused:
            found, by_subject = await _with_subject(session, places, headers), True
        skipped += found.skipped
        candidates |= await _fetch_new(session, [(folder, [uid]), *found.uids], candidates, named)
        # The server matches substrings, or nothing at all, so each link is checked here.
        while linked := {
            key: candidate
            for key, candidate in candidates.items()
            if candidate and key not in members and (key == named or known.keys() & candidate.identifiers)
        }:
            members |= linked
            known |= dict.fromkeys(identifier for member in linked.values() for identifier in member.identifiers)
            await pace()
        asked.update(known if by_subject else batch)
        if known.keys() <= asked or len(candidates) >= _MAX_CANDIDATES or mailbox.deadline.seconds_left < stop_at:
            break
    if known.keys() - asked or len(candidates) >= _MAX_CANDIDATES:
        skipped.append("The conversation was not followed to its end. Search by subject for the rest.")

    own = members.get(named)
    ordered = _oldest_first([*filter(None, [own]), *members.values()])
    shown = ordered[-_MAX_MESSAGES:]
    if own and own not in shown:
        shown[0] = own
    return Thread(shown, len(ordered), list(dict.fromkeys(skipped + refusal_notes(session))))


def identifiers(headers: Headers) -> list[str]:
    """A message's own, its parent's, the most recent others, and the conversation's first."""
    references = headers.message_ids("references")
    own_and_parent = headers.message_ids("message-id")[:1] + headers.message_ids("in-reply-to")[:1]
    return list(dict.fromkeys(own_and_parent + references[::-1][:_MAX_REFERENCES] + references[:1]))


async def _naming(session: Session, places: Sequence[Listed], wanted: list[str]) -> Found[list[int]]:
    """The mail that names one of these identifiers. They go without brackets, which some senders leave out."""
    if not wanted:
        return Found()
    keys = either([["HEADER", name, identifier[1:-1].encode()]] for identifier in wanted for name in LINK_HEADERS)
    return await search_each(session, places, partial(search, criteria=arguments(keys)))


async def _with_subject(session: Session, places: Sequence[Listed], headers: Headers) -> Found[list[int]]:
    """The mail with the longest words of this subject, for a server that refuses SEARCH HEADER, as Yahoo does."""
    words = re.findall(r"[A-Za-z0-9]{1,40}", headers.text("subject").rpartition(":")[2])
    criteria = arguments([["SUBJECT", word.encode()] for word in sorted(words, key=len)[-3:]])
    found = await search_each(session, places, partial(search, criteria=criteria))
    found.skipped.append("This server cannot search by reference, so replies under another subject are missing.")
    return found


async def _fetch_new(
    session: Session, found: Sequence[tuple[Opened, list[int]]], have: Mapping[_Key, object], named: _Key
) -> dict[_Key, Member | None]:
    """The candidates not yet at hand. A draft, as in Trash or in Gmail's All Mail, is None."""
    room = _MAX_CANDIDATES - len(have)
    answers = []
    for folder, uids in found:
        if room > 0 and (new := [uid for uid in uids[-_MAX_CANDIDATES:] if (folder.wire, uid) not in have][-room:]):
            answers.append((folder, fetch_in(session, folder, new, *flag_items(session), *_ITEMS)))
            room -= len(new)
    fetched: dict[_Key, Member | None] = {}
    for folder, answer in answers:
        for uid, row in (await answer).items():
            hit, key = Hit(folder, row), (folder.wire, uid)
            said = not hit.is_draft or key == named
            fetched[key] = Member(folder, uid, hit.seconds, hit.identity, identifiers(hit.headers)) if said else None
            await pace()
    return fetched


def _one_commands_worth(wanted: Iterable[str]) -> list[str]:
    batch: list[str] = []
    size = 0
    for identifier in wanted:
        size += len(LINK_HEADERS) * (len(identifier) + len('OR HEADER In-Reply-To "" '))
        if batch and size > _MAX_KEYS:
            break
        batch.append(identifier)
    return batch


def _oldest_first(members: Iterable[Member]) -> list[Member]:
    """Each message once, as its first copy. Within one second, a reply has more references than what it answers."""
    unique: dict[object, Member] = {}
    for member in members:
        unique.setdefault(member.identity or (member.folder.wire, member.uid), member)
    return sorted(unique.values(), key=lambda member: (member.seconds, len(member.identifiers), member.uid))
