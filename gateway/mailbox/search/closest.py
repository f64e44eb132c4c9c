"""The messages that come closest, when none has all the bare words of a query, or has them only by chance.

Each word is searched for alone, which also shows how rare it is. The best candidates by that are then read, and ranked
by the words that they really show: a rare word counts for more, as does a whole word, the subject, and a short mail.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gateway.content.body import Body
from gateway.content.pacing import pace, paced
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, fetch_in
from gateway.mailbox.search.candidates import Asking, Candidates, ask
from gateway.mailbox.search.criteria import Narrowing
from gateway.mailbox.search.find import SearchPage
from gateway.mailbox.search.hits import STRUCTURE, Copies, Hit, with_structures
from gateway.mailbox.search.local_filter import shown_bodies, text_size
from gateway.mailbox.search.matching import ROW_HEADERS, Evidence, row_items
from gateway.mailbox.search.query import ALL_FIELDS, All, Phrase, Query

_MOST_WORDS = 8
_ROWS_WITH_CLOSEST = 10
_FEWEST_READ, _MOST_READ, _MOST_BYTES = 20, 200, 6 * 1024 * 1024
_SHARE_FOR_READING = 0.4  # of the call's time
_ANY_WORD = 3.0  # what the commonest word weighs; its rarity is added
_INSIDE_A_WORD, _IN_THE_SUBJECT = 0.5, 1.15
_USUAL_LENGTH, _LENGTH_MATTERS = 1500, 0.15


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
    words = sorted(query.bare_words, key=lambda word: -len(word.text))[:_MOST_WORDS]
    others = tuple(each for each in query.conditions if not (isinstance(each, Phrase) and each.bare))
    found: dict[Phrase, Candidates] = {}
    for word in words:
        if mailbox.deadline.seconds_left > _SHARE_FOR_READING * mailbox.deadline.seconds:
            narrowing = (
                Narrowing.WORDS if word.text.isascii() or exact.narrowing > Narrowing.HALVES else Narrowing.HALVES
            )
            found[word] = await ask(mailbox, replace(query, conditions=(*others, word)), narrowing, Asking())
    messages = sum(folder.exists for folder in exact.searched.folders)
    weights = {
        word: _ANY_WORD + math.log((messages + 1) / (found[word].count + 1 if word in found else messages + 1))
        for word in query.bare_words
    }
    scores: Counter[tuple[Opened, int, int]] = Counter()
    if few := any(each.few_messages for each in found.values()):
        everything = await ask(mailbox, replace(query, conditions=others), Narrowing.NONE, Asking())
        scores.update({(one.folder, one.rank, uid): 0 for one in everything.folders for uid in one.uids})
    for word, each in found.items():
        for one in each.folders:
            scores.update(dict.fromkeys(((one.folder, one.rank, uid) for uid in one.uids), round(100 * weights[word])))
            await pace()
    best = await paced(10 * len(scores), heapq.nlargest, _MOST_READ, scores, key=lambda key: (scores[key], key[1:]))
    least = scores[best[: 2 * limit + _FEWEST_READ][-1]] if best else 0
    best = [key for key in best if scores[key] >= least or few]

    hits = await _load(mailbox, query, best, headers)
    ranked = []
    for hit, body in zip(hits, await shown_bodies(mailbox, hits), strict=True):
        if score := await paced(hit.row.length + len(body.text) // 20, _score, hit, body, All(others), weights):
            ranked.append((not hit.lacks, score, hit.place, hit))
    ranked.sort(key=lambda entry: entry[:3], reverse=True)
    return list(filter(Copies().is_first, (hit for *_, hit in ranked)))


async def _load(
    mailbox: Mailbox, query: Query, best: Sequence[tuple[Opened, int, int]], headers: Sequence[str]
) -> list[Hit]:
    """The candidates with their structures, best first, as far as their bodies fit the budget."""
    session = await mailbox.imap()
    items = (*row_items(session, query, (*ROW_HEADERS, *headers)), STRUCTURE)
    answers = {
        folder: fetch_in(session, folder, [uid for place, _, uid in best if place == folder], *items)
        for folder in dict.fromkeys(folder for folder, _, _ in best)
    }
    rows = {folder: await answer for folder, answer in answers.items()}
    hits = [Hit(folder, rows[folder][uid], rank) for folder, rank, uid in best if uid in rows[folder]]
    room, chosen = min(_MOST_BYTES, session.bytes_left // 2), []
    for hit in await with_structures(mailbox, hits):
        if room > 0:
            room -= text_size(hit)
            chosen.append(hit)
    return chosen


def _score(hit: Hit, body: Body, required: All, weights: dict[Phrase, float]) -> float:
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
