"""The messages that come closest, when none has all the bare words of a query, or has them only by chance.

Each word is searched for alone, which also shows how rare it is. The best candidates by that are then read, and ranked
by the words that they really show: a rare word counts for more, as does a whole word, the subject, and a short mail.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from gateway.content.body import Body
from gateway.content.pacing import pace, paced
from gateway.imap.search import SearchRefused
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.search.candidates import FEW_MESSAGES, Asking, Candidates, ask
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.find import SearchPage
from gateway.mailbox.search.hits import STRUCTURE, Copies, Hit, with_structures
from gateway.mailbox.search.local_filter import shown_bodies, text_size
from gateway.mailbox.search.matching import ROW_HEADERS, Evidence, row_items
from gateway.mailbox.search.query import ALL_FIELDS, Condition, Phrase, Query

_MOST_WORDS = 8
_ROWS_WITH_CLOSEST = 10
_FEWEST_READ, _MOST_READ, _MOST_BYTES = 20, 200, 6 * 1024 * 1024
_SHARE_FOR_READING = 0.25  # of the call's time
_ANY_WORD = 3.0  # what the commonest word weighs; its rarity is added
_INSIDE_A_WORD, _IN_THE_SUBJECT = 0.5, 1.15
_USUAL_LENGTH, _LENGTH_MATTERS = 1500, 0.15

_Key = tuple[Opened, int, int]  # a folder, its rank and a UID


async def with_closest(
    mailbox: Mailbox, query: Query, limit: int, exact: SearchPage, headers: Sequence[str]
) -> SearchPage:
    """The first page of a search, with the closest messages if it needs them."""
    words, room = len(query.bare_words), min(limit, _ROWS_WITH_CLOSEST) - len(exact.hits)
    if exact.found_nothing and words >= 2:
        hits = await _ranked(mailbox, query, limit, exact, headers)
        if complete := [hit for hit in hits if not hit.lacks]:  # markup hid a word from the server
            return replace(exact, total=None, hits=sorted(complete, key=lambda hit: hit.place, reverse=True)[:limit])
        return replace(exact, total=None, hits=hits[:limit], approximate=True) if hits else exact
    if words >= 3 and room > 0 and not exact.end and all(hit.scattered for hit in exact.hits):
        hits = await _ranked(mailbox, query, limit, exact, headers)
        return replace(exact, closest=[hit for hit in hits if len(hit.lacks) == 1][:room])
    return exact


async def _ranked(mailbox: Mailbox, query: Query, limit: int, exact: SearchPage, headers: Sequence[str]) -> list[Hit]:
    """Messages with some of the bare words, best first."""
    rest = replace(query, conditions=tuple(each for each in query.conditions if not _is_bare(each)))
    found = await _search_each_word(mailbox, rest, query.bare_words, exact)
    messages = sum(folder.exists for folder in exact.searched.folders)
    counts = {word: found[word].count if word in found else messages for word in query.bare_words}
    weights = {word: _ANY_WORD + math.log((messages + 1) / (count + 1)) for word, count in counts.items()}

    scores: Counter[_Key] = Counter()
    for word, each in found.items():
        scores.update(dict.fromkeys(_keys(each), round(100 * weights[word])))
        await pace()
    if messages <= FEW_MESSAGES:
        best = list(_keys(await ask(mailbox, rest, Narrowing.NONE, Asking())))
    else:
        best = await paced(10 * len(scores), heapq.nlargest, _MOST_READ, scores, key=lambda key: (scores[key], key[1:]))
        contenders = best[: 2 * limit + _FEWEST_READ]
        best = [key for key in best if scores[key] >= scores[contenders[-1]]]

    hits = await _load(mailbox, query, {key: scores[key] for key in best}, headers)
    ranked = []
    for hit, body in zip(hits, await shown_bodies(mailbox, hits), strict=True):
        if score := await paced(hit.row.length + len(body.text) // 20, _score, hit, body, rest.condition, weights):
            ranked.append((not hit.lacks, score, hit.place, hit))
    ranked.sort(key=lambda entry: entry[:3], reverse=True)
    return list(filter(Copies().is_first, (hit for *_, hit in ranked)))


async def _search_each_word(
    mailbox: Mailbox, rest: Query, words: Sequence[Phrase], exact: SearchPage
) -> dict[Phrase, Candidates]:
    """The candidates for the longest words, as many as there is time for. `exact.skipped` says if that was not all."""
    deadline, found = mailbox.deadline, {}
    took = deadline.seconds - deadline.seconds_left
    for word in sorted(words, key=lambda word: -len(word.text))[:_MOST_WORDS]:
        left = deadline.seconds_left
        if left - took < _SHARE_FOR_READING * deadline.seconds:
            exact.skipped.append("There was no time to seek the closest messages by every word. Narrow the search.")
            break
        narrowing = Narrowing.WORDS if word.text.isascii() else min(exact.narrowing, Narrowing.WORDS)
        with suppress(SearchRefused):
            found[word] = await ask(mailbox, replace(rest, conditions=(*rest.conditions, word)), narrowing, Asking())
        took = left - deadline.seconds_left
    return found


def _is_bare(condition: Condition) -> bool:
    return isinstance(condition, Phrase) and condition.bare


def _keys(found: Candidates) -> Iterator[_Key]:
    return ((one.folder, one.rank, uid) for one in found.folders for uid in one.uids)


async def _load(mailbox: Mailbox, query: Query, scores: dict[_Key, int], headers: Sequence[str]) -> list[Hit]:
    """The candidates with their structures, as far as their bodies fit the budget: the best, then the shortest."""
    session = await mailbox.imap()
    items = (*row_items(session, query, (*ROW_HEADERS, *headers)), STRUCTURE)
    answers = {
        folder: fetch_in(session, folder, [uid for place, _, uid in scores if place == folder], *items)
        for folder in dict.fromkeys(folder for folder, _, _ in scores)
    }
    rows = {folder: await answer for folder, answer in answers.items()}
    hits = [Hit(folder, rows[folder][uid], rank) for folder, rank, uid in scores if uid in rows[folder]]
    sizes = {hit: await paced(hit.row.length, text_size, hit) for hit in await with_structures(mailbox, hits)}
    room, chosen = min(_MOST_BYTES, session.bytes_left // 2), []
    for hit in sorted(sizes, key=lambda hit: (-scores[hit.folder, hit.rank, hit.uid], sizes[hit])):
        if sizes[hit] <= room:
            room -= sizes[hit]
            chosen.append(hit)
    return chosen


def _score(hit: Hit, body: Body, required: Condition, weights: dict[Phrase, float]) -> float:
    """0 for a message that has none of the words, or fails the rest of the query. Sets `lacks` and `snippet`."""
    evidence = Evidence(hit, body)
    if not evidence.satisfies(required):
        return 0
    score, shown = 0.0, [word for word in weights if evidence.satisfies(word)]
    for word in shown:
        fields = [field for field in ALL_FIELDS if evidence.text(field).has_word(word.folded)]
        score += weights[word] * (_IN_THE_SUBJECT if "subject" in fields else 1 if fields else _INSIDE_A_WORD)
    hit.lacks = [word.text for word in weights if word not in shown]
    hit.snippet = evidence.snippet(shown)
    return score / (1 + _LENGTH_MATTERS * math.log1p(len(body.text) / _USUAL_LENGTH))
