"""Replaces the terms that only the mailbox can explain: folders, Gmail's labels, and what is unanswered."""

import re
from dataclasses import dataclass, field, replace

from gateway.imap.listing import Listed
from gateway.mailbox.folders import GMAIL, Folders
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.search import scope
from gateway.mailbox.search.query import (
    ANYWHERE,
    EVERYWHERE,
    All,
    Among,
    Condition,
    InFolder,
    Label,
    Query,
    Since,
    Term,
    Trait,
    Unanswered,
    replace_terms,
    terms_of,
)
from gateway.mailbox.search.unanswered import LastWords, last_words

_SYSTEM_LABELS = {"\\SENT": "\\Sent", "\\DRAFTS": "\\Draft", "\\IMPORTANT": "\\Important", "\\FLAGGED": "\\Starred"}


@dataclass(slots=True)
class Resolved:
    query: Query
    last_words: LastWords = field(default_factory=LastWords)


def with_folder(query: Query, default: str) -> Query:
    """For a call that names no folder: the one that the query requires with `in:`, else `default`."""
    required = [each for each in query.conditions if isinstance(each, InFolder)]
    if not any(isinstance(term, InFolder) for term in query.terms):
        return replace(query, folder=default)
    if len(required) == 1 and required[0].name != ANYWHERE:
        others = tuple(each for each in query.conditions if each not in required)
        return replace(query, folder=required[0].name, conditions=others)
    return replace(query, folder=EVERYWHERE)


async def resolve(mailbox: Mailbox, query: Query) -> Resolved:
    """It costs nothing for a query without such terms."""
    gmail = GMAIL in (await mailbox.imap()).capabilities

    def is_open(term: Term) -> bool:
        return isinstance(term, InFolder | Unanswered) or (
            gmail and (isinstance(term, Label) or term == Trait("important"))
        )

    if not any(map(is_open, query.terms)):
        return Resolved(query)
    folders = await mailbox.folders()
    single = None if query.folder == EVERYWHERE else folders.require(query.folder)
    words = LastWords()
    if any(isinstance(term, Unanswered) for term in query.terms):
        since = max((each.seconds for each in query.conditions if isinstance(each, Since)), default=0)
        words = await last_words(mailbox, query.own, since)

    def in_place_of(term: Term) -> Condition:
        match term:
            case Unanswered(own):
                return Among(words.own if own else words.to_answer)
            case InFolder(name) if name == ANYWHERE:
                return All()
            case InFolder(name):
                folder = folders.require(name)
                if gmail and not scope.is_discarded(folders, folder):
                    return _labelled(folder, single)
                return Among({folder.wire: None})
            case Label(name) if gmail and (labelled := _folder_of_label(folders, name)):
                return _labelled(labelled, single)
            case Trait("important") if gmail:
                return All() if single and "\\IMPORTANT" in single.attributes else Label("\\Important")
        return term

    named = [term.name for term, wanted in terms_of(query.condition) if wanted and isinstance(term, InFolder)]
    also_in = folders.selectable if ANYWHERE in named else [folders.require(name) for name in named]
    conditions = tuple(replace_terms(each, in_place_of) for each in query.conditions)
    return Resolved(replace(query, conditions=conditions, also_in=frozenset(each.wire for each in also_in)), words)


def _labelled(folder: Listed, searched: Listed | None) -> Condition:
    """On Gmail, the condition that a message shows in `folder`. Rows lack the label of the folder that is searched."""
    if folder == searched or "\\ALL" in folder.attributes:
        return All()
    system = (label for attribute, label in _SYSTEM_LABELS.items() if attribute in folder.attributes)
    return Label("\\Inbox" if folder.wire == b"INBOX" else next(system, folder.name))


def _folder_of_label(folders: Folders, name: str) -> Listed | None:
    """Gmail's own search writes the label `Work/To do` as `work-to-do`."""

    def spelled(label: str) -> str:
        return re.sub(r"[ /]", "-", label.casefold().lstrip("\\"))

    def names(folder: Listed) -> list[str]:
        return [folder.name, *(label for attribute, label in _SYSTEM_LABELS.items() if attribute in folder.attributes)]

    alike = (folder for folder in folders.selectable if spelled(name) in map(spelled, names(folder)))
    return folders.find(name) or next(alike, None)
