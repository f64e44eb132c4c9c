"""Asks the server which messages may match a query, and chooses how far to rely on its search for text.

| When | Narrowing |
|---|---|
| Usually | WORDS |
| For text in the body, if the server takes the keys | SPLIT_WORDS |
| The folders hold little mail, or the server refuses the words | NONE: the gateway reads it all |
| The words are so common that the candidates could never be read | PHRASES, and `skipped` says so |
| Nothing was found | HALVES, in case an entity or several tags split a word, or the server cannot match its letters |
"""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from gateway.content.pacing import paced
from gateway.imap.search import SearchRefused, search, sort_by_date
from gateway.imap.select import select
from gateway.imap.session import Pending, Session
from gateway.mailbox.folders import GMAIL
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, open_with
from gateway.mailbox.search import scope
from gateway.mailbox.search.criteria import Keys, Narrowing, Translator, arguments, fitting
from gateway.mailbox.search.local_filter import MOST_BODIES
from gateway.mailbox.search.query import EVERYWHERE, Among, Phrase, Query, Trait, evaluate
from gateway.mailbox.search_each import search_each

FEW_MESSAGES = 100
_BY_WORDS = (Narrowing.WORDS, Narrowing.SPLIT_WORDS)
_SHARE_FOR_A_SECOND_TRY = 0.6  # of the call's time must be left


@dataclass(slots=True)
class InOneFolder:
    folder: Opened
    rank: int
    uids: list[int]
    """The likeliest to be newest last."""
    doubtful: Collection[int]
    """Those that must be looked at before they may be counted."""


@dataclass(slots=True)
class Candidates:
    searched: scope.Searched
    narrowing: Narrowing
    folders: list[InOneFolder]

    @property
    def count(self) -> int:
        return sum(len(each.uids) for each in self.folders)

    @property
    def few_messages(self) -> bool:
        return sum(folder.exists for folder in self.searched.folders) <= FEW_MESSAGES


@dataclass(frozen=True, slots=True)
class Asking:
    """How the server is asked, besides what for."""

    uidvalidity: int | None = None
    by_date: bool = False
    counting: bool = False
    """Whether to find out which candidates are certain. Otherwise all are doubtful."""
    bound: Keys = None
    """Further keys, on a later page, which must narrow as the first did."""


class Outcome(Protocol):
    @property
    def narrowing(self) -> Narrowing: ...

    @property
    def found_nothing(self) -> bool: ...


R = TypeVar("R", bound=Outcome)


async def loosening(mailbox: Mailbox, query: Query, attempt: Callable[[Narrowing], Awaitable[R]]) -> R:
    """Run a search, and again with less narrowing if the server refuses its text or may have missed it."""
    foreign = [letter for text in query.texts for letter in text if not letter.isascii()]
    gmail = GMAIL in (await mailbox.imap()).capabilities
    try:
        first = await _by_words(query, gmail, attempt)
    except SearchRefused:
        if not query.texts and Trait("important") not in query.terms:
            raise
        return await attempt(Narrowing.HALVES if foreign else Narrowing.NONE)
    if not first.found_nothing or first.narrowing not in _BY_WORDS or gmail:
        return first
    has_time = mailbox.deadline.seconds_left > _SHARE_FOR_A_SECOND_TRY * mailbox.deadline.seconds
    letters = [letter for letter in foreign if letter.isalnum()]
    if (has_time and _may_be_split(query)) or (letters and not await _knows_letter(mailbox, query, letters[-1])):
        return await attempt(Narrowing.HALVES)
    return first


async def _by_words(query: Query, gmail: bool, attempt: Callable[[Narrowing], Awaitable[R]]) -> R:
    """Gmail searches the text that is shown, in which no word is split. So does Yahoo, which refuses HEADER."""
    if query.wanted_phrases and not gmail:
        with suppress(SearchRefused):
            return await attempt(Narrowing.SPLIT_WORDS)
    return await attempt(Narrowing.WORDS)


def _may_be_split(query: Query) -> bool:
    """Whether HALVES could find a word that markup splits. Of several bare words, the closest messages cover that."""
    none, halves, words = (Translator(each).possible(query.condition) for each in list(Narrowing)[:3])
    return query.needs_body and halves not in (none, words) and len(query.bare_words) < 2


async def _knows_letter(mailbox: Mailbox, query: Query, letter: str) -> bool:
    """Whether the server finds this letter in any subject. Some find nothing outside ASCII, and do not say so."""
    probe = replace(query, conditions=(Phrase(("subject",), letter),))
    return (await ask(mailbox, probe, Narrowing.WORDS, Asking())).count > 0


async def candidates(mailbox: Mailbox, query: Query, narrowing: Narrowing, asking: Asking) -> Candidates:
    """The candidates of a first page. For words in the body, their number may change the narrowing."""
    found = await ask(mailbox, query, narrowing, asking)
    if not query.needs_body or narrowing is Narrowing.NONE:
        return found
    if found.few_messages:
        if found.count == sum(folder.exists for folder in found.searched.folders):
            return replace(found, narrowing=Narrowing.NONE)
        return await ask(mailbox, query, Narrowing.NONE, asking)
    has_phrase = any(" " in phrase.folded for phrase in query.wanted_phrases)
    if narrowing in _BY_WORDS and has_phrase and found.count > MOST_BODIES:
        as_typed = await ask(mailbox, query, Narrowing.PHRASES, asking)
        if 0 < as_typed.count < found.count:
            as_typed.searched.skipped.append(
                f"{found.count} messages hold these words, too many to read, so the phrase was missed wherever a line "
                "break or markup parts it. Narrow with other filters."
            )
            return as_typed
    return found


async def ask(mailbox: Mailbox, query: Query, narrowing: Narrowing, asking: Asking) -> Candidates:
    """Search the query's folders, in one round trip once they are known."""
    session = await mailbox.imap()
    translator = Translator(narrowing, GMAIL in session.capabilities)
    if fitting(possible := translator.possible(query.condition)) != possible:
        possible = fitting(replace(translator, brief=True).possible(query.condition))
    certain = translator.certain(query.condition) if asking.counting and not query.attachment_text else None
    if fitting(certain) != certain:
        certain = None
    criteria = arguments(possible) + arguments(asking.bound or [])
    lister = sort_by_date if asking.by_date and "SORT" in session.capabilities else search

    def job(session: Session) -> Pending[tuple[list[int], Collection[int]]]:
        listing, confirming = lister(session, criteria), None
        if certain is not None and certain != possible and session.selected:
            select(session, session.selected)  # keeps the replies of the two searches apart
            confirming = search(session, arguments(certain))

        async def read() -> tuple[list[int], Collection[int]]:
            uids = await listing
            if confirming:
                return uids, set(uids).difference(await confirming)
            return uids, uids if certain is None else ()

        return Pending(read)

    if query.folder == EVERYWHERE:
        folders = await mailbox.folders()
        places = {place.wire: place for place in scope.everywhere(folders, query.also_in)}
        # A folder that refuses a word may yet be searched without it, but a later page cannot change its narrowing.
        partly = narrowing < Narrowing.WORDS or all(map(str.isascii, query.texts)) or asking.bound is not None
        found = await search_each(session, list(places.values()), job, partly=partly)
        searched = scope.Searched([folder for folder, _ in found.uids], None, found.skipped)
        each = [InOneFolder(folder, scope.rank(folders, places[folder.wire]), *own) for folder, own in found.uids]
    else:
        if query.folder != "INBOX":
            mailbox.ask_for_folders(session)  # rows need the roles
        folder, own = await open_with(mailbox, query.folder, asking.uidvalidity, job)
        searched, each = scope.Searched([folder], folder), [InOneFolder(folder, 0, *own)]
    if any(isinstance(term, Among) for term in query.terms):
        for one in each:
            one.uids = one.doubtful = await paced(10 * len(one.uids), _not_ruled_out, query, one)
    each = [one for one in each if one.uids]
    if len(each) > 1:  # any may be a copy of another
        for one in each:
            one.doubtful = one.uids
    return Candidates(searched, narrowing, each)


def _not_ruled_out(query: Query, found: InOneFolder) -> list[int]:
    def may_match(uid: int) -> bool:
        wire = found.folder.wire
        verdict = evaluate(query.condition, lambda term: term.holds(wire, uid) if isinstance(term, Among) else None)
        return verdict is not False

    return list(filter(may_match, found.uids))
