"""Turns conditions into IMAP search keys, by which the server narrows a search.

A server's search is not the gateway's. It compares days in a zone of its own, and looks for substrings in a message's
source, where a line break, a tag or an entity may part a phrase. So a condition has two translations: `possible`
finds at least its matches, and `certain` finds nothing else.

Users' text is passed as bytes, which the encoder quotes. A keyword cannot be quoted, so only an atom is sent.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import IntEnum
from html.entities import codepoint2name
from typing import TypeAlias

from gateway.imap.encode import MAX_COMMAND, Argument, encode, encode_folder
from gateway.imap.search import imap_date
from gateway.mailbox.search.query import (
    All,
    Condition,
    Either,
    FiledAfter,
    Flag,
    Label,
    Larger,
    Not,
    Own,
    Person,
    Phrase,
    Since,
    Term,
    Trait,
)

Keys: TypeAlias = "list[list[Argument]] | None"
"""Search keys that must all hold. An empty list finds every message, and None finds none."""

KEYWORD = re.compile(r"[A-Za-z0-9$_.:/+#&@!-]{1,64}")

_WORD = re.compile(r"[^\W_]+")
_ASCII_RUN = re.compile(r"[A-Za-z0-9]{3,}")
_HEADER_WORD = re.compile(r"[\w@.+-]+")
# What a reader is shown though the source may lack it: our marks, whole or in part, list numbers and raised figures.
_NOT_IN_THE_SOURCE = re.compile(
    r"\[long(?: link(?: to)?)?|^(?:link )?to (?=\S+\])|\(image:|\[attached(?: file:)?|^file: |<mailto:\S+"
    r"|(?<!\S)[0-9]{1,2}\.(?!\S)|[²³¹\u2070-\u208e]"
)
_MOST_WORDS, _LONGEST_WORD = 4, 40  # of one phrase
_TELLING, _RARE = 4, 7  # letters that little mail has by chance: beside a tag, and anywhere
_SHORTEST_HALF = 3
_FARTHEST_ZONE, _DAY = 14 * 3600, 86_400
_FIRST_DAY, _LAST_DAY = 3 * _DAY, 4 * 10**9  # servers refuse days that a 32-bit clock cannot count
_ROOM = MAX_COMMAND - 150  # beside the command's name, its options and a cursor's dates
_LARGEST = 2**32 - 1


class Narrowing(IntEnum):
    """How much of a query's text is put to the server. The more, the fewer candidates there are to download."""

    NONE = 0
    HALVES = 1  # either half of it, in ASCII: for a word that markup splits, and servers that take no other letters
    WORDS = 2
    SPLIT_WORDS = 3  # each word whole, or with a tag inside it
    PHRASES = 4  # as typed, which misses a phrase across a line break


@dataclass(frozen=True, slots=True)
class Translator:
    narrowing: Narrowing
    gmail: bool = False
    brief: bool = False
    """Whether to use fewer keys for SPLIT_WORDS, which then find more, so that those of many words fit in a command."""

    def possible(self, condition: Condition) -> Keys:
        match condition := _not_moved_in(condition):
            case Not(inner):  # a server may match more text than we do, so it never rules a message out by a match
                return _negated(replace(self, narrowing=Narrowing.NONE).certain(inner))
            case All(conditions):
                return _all(map(self.possible, conditions))
            case Either(conditions):
                return either(map(self.possible, conditions))
            case Since(seconds):
                return _since("SINCE", seconds - _FARTHEST_ZONE)
            case Phrase(fields, text) if "body" in fields:
                return self._in_body(text, everywhere=len(fields) > 2)
            case Phrase(("subject",), text):
                return self._in_header("SUBJECT", text)
            case Person(field, text):
                return self._in_header(field.upper(), text)
            case Trait("important") if self.narrowing >= Narrowing.WORDS:  # Yahoo refuses HEADER, and gets NONE
                marks = [("Importance", b"high"), ("X-Priority", b"1"), ("X-Priority", b"2")]
                in_a_header = either([["HEADER", name, value]] for name, value in marks)
                return either([[["KEYWORD", "$Important"]], in_a_header])
            case Own(field, addresses) if not self.gmail:
                return either(self._in_header(field.upper(), address.local) for address in addresses)
            case Own("from", addresses):
                return either(self._in_header("FROM", address.bare) for address in addresses)
        return self._exact(condition) or []

    def certain(self, condition: Condition) -> Keys:
        match condition := _not_moved_in(condition):
            case Not(inner):
                return _negated(self.possible(inner))
            case All(conditions):
                return _all(map(self.certain, conditions))
            case Either(conditions):
                return either(map(self.certain, conditions))
            case Since(seconds, arrival):
                keys = ("SINCE",) if arrival else ("SINCE", "SENTSINCE")
                return _all(_since(key, seconds + _FARTHEST_ZONE + _DAY) for key in keys)
            case Phrase(("subject",), text) if self.narrowing >= Narrowing.WORDS:
                return [["SUBJECT", _sent(text)]]
            case Person(field, text, exact=False) if self.narrowing >= Narrowing.WORDS:
                return [[field.upper(), _sent(text)]]
        return self._exact(condition)

    def _exact(self, term: Term) -> Keys:
        """The keys for a term that the server judges just as the gateway does, else None."""
        match term:
            case Flag(name):
                return [[name]]
            case Larger(size):
                return [["LARGER", min(size, _LARGEST - 1)]] if size > 0 else None
            case FiledAfter(uid):
                return [["UID", f"{min(uid + 1, _LARGEST)}:{_LARGEST}"]]
            case Label(name):
                keyword: Keys = [["KEYWORD", name]] if KEYWORD.fullmatch(name) else None
                return either([[["X-GM-LABELS", encode_folder(name)]], keyword]) if self.gmail else keyword
        return None

    def _in_header(self, key: str, text: str) -> Keys:
        if self.narrowing >= Narrowing.WORDS:
            words = _whole_words(text) if self.gmail else _HEADER_WORD.findall(_composed(text))
        else:
            words = _ASCII_RUN.findall(text) if self.narrowing and not self.gmail else []
        return [[key, _sent(word)] for word in _longest(words)]

    def _in_body(self, text: str, *, everywhere: bool) -> Keys:
        def holding(*pieces: str) -> Keys:
            sent = [_sent(piece) for piece in pieces]
            return [["TEXT", piece] if everywhere else ["OR", "SUBJECT", piece, "BODY", piece] for piece in sent]

        if self.narrowing is Narrowing.PHRASES:
            return holding(text)
        text = _NOT_IN_THE_SOURCE.sub(" ", text)
        if self.gmail:  # it looks for whole words, in the text as it is shown
            return holding(*_longest(_whole_words(text))) if self.narrowing is Narrowing.WORDS else []
        if self.narrowing is Narrowing.HALVES:
            return either(holding(*_longest(half)) for half in _halves(_ASCII_RUN.findall(text)))

        def holding_word(word: str) -> Keys:
            split = _split_by_a_tag(word, self.brief) if self.narrowing is Narrowing.SPLIT_WORDS else None
            return either([*(holding(*form) for form in _forms(word)), split])

        words = _WORD.findall(_composed(text)) if self.narrowing else []
        return _all(holding_word(word[:_LONGEST_WORD]) for word in _longest(words))


def arguments(keys: Keys) -> list[Argument]:
    """The keys as the arguments of a command."""
    return ["NOT", "ALL"] if keys is None else [argument for key in keys for argument in key]


def fitting(keys: Keys) -> Keys:
    """Without the longest keys, if the command would be too long for some servers. It then finds more, never less."""
    keys = keys and list(keys)
    while keys and _length(arguments(keys)) > _ROOM:
        keys.remove(max(keys, key=_length))
    return keys


def either(alternatives: Iterable[Keys]) -> Keys:
    """A balanced tree of OR, since servers limit how deep a search may nest."""
    found = [keys for keys in alternatives if keys is not None]
    if len(found) <= 1 or [] in found:
        return min(found, key=len, default=None)
    half = len(found) // 2
    return [["OR", *_as_one(either(found[:half])), *_as_one(either(found[half:]))]]


def _length(key: list[Argument]) -> int:
    return sum(map(len, encode(key, set())))


def _all(parts: Iterable[Keys]) -> Keys:
    keys = []
    for part in parts:
        if part is None:
            return None
        keys += part
    return keys


def _not_moved_in(condition: Condition) -> Condition:
    """A negated group as a group of negations."""
    match condition:
        case Not(Not(inner)):
            return _not_moved_in(inner)
        case Not(All(conditions)):
            return Either(tuple(map(Not, conditions)))
        case Not(Either(conditions)):
            return All(tuple(map(Not, conditions)))
    return condition


def _negated(keys: Keys) -> Keys:
    return [] if keys is None else either([_opposite(key)] for key in keys)


def _opposite(key: list[Argument]) -> list[Argument]:
    """Without NOT where IMAP has a word for it. Dovecot merges two negated sizes into the wrong one."""
    match key:
        case ["SEEN" | "FLAGGED" | "ANSWERED" as flag]:
            return [f"UN{flag}"]
        case ["SINCE" | "SENTSINCE" as since, day]:
            return [since.replace("SINCE", "BEFORE"), day]
        case ["LARGER", int(size)]:
            return ["SMALLER", size + 1]
    return ["NOT", *key]


def _as_one(keys: Keys) -> list[Argument]:
    return keys[0] if keys and len(keys) == 1 else [arguments(keys)]


def _since(key: str, seconds: float) -> Keys:
    if not _FIRST_DAY < seconds < _LAST_DAY:
        return [] if seconds <= _FIRST_DAY else None
    return [[key, imap_date(datetime.fromtimestamp(seconds, UTC))]]


def _forms(word: str) -> list[list[str]]:
    """The ways in which a word may stand in a message's source, each as the pieces that are then there."""
    if word.isascii():
        return [[word]]
    runs = _ASCII_RUN.findall(word)
    if sum(map(len, runs)) >= 4:
        return [[word], runs]
    named = "".join(f"&{codepoint2name[ord(c)]};" if ord(c) in codepoint2name else c for c in word)
    numbered = "".join(c if c.isascii() else f"&#{ord(c)};" for c in word)
    return [[form] for form in dict.fromkeys((word, named, numbered))]


def _split_by_a_tag(word: str, brief: bool) -> Keys:
    """Keys for `in<b>voice`. Each is a pass over a message, so those that rule out most mail stand first."""

    def body(*pieces: str) -> Keys:
        return [["BODY", _sent(piece)] for piece in pieces]

    def cut_at(end: int) -> Keys:
        pieces = sorted((f"{word[:end]}<", f">{word[end:]}"), key=len, reverse=True)
        return body(*pieces[: 1 if len(pieces[0]) > _TELLING else 2])

    half = len(word) // 2
    if half >= (_SHORTEST_HALF if brief else _RARE):
        ways = [body(word[:half]), body(word[half:])]
    elif half:
        ways = [
            _all([body(word[:half]), either(map(cut_at, range(half, len(word))))]),
            _all([body(word[half:]), either(map(cut_at, range(1, half)))]),
        ]
    else:
        return None
    return _all([[["NOT", "HEADER", "Content-Type", b"text/plain"]], either(ways)])


def _halves(runs: list[str]) -> list[list[str]]:
    """Groups of pieces, of which one break leaves at least one whole."""
    if len(runs) != 1:
        return [runs[: len(runs) // 2], runs[len(runs) // 2 :]]
    if len(word := runs[0]) >= 2 * _SHORTEST_HALF:
        return [[word[: len(word) // 2]], [word[len(word) // 2 :]]]
    # Half of a short word is in every mail, unless it is sought beside a tag.
    return [[word], *([f"{word[:end]}<", f">{word[end:]}"] for end in range(1, len(word)))]


def _whole_words(text: str) -> list[str]:
    return [word.strip(",") for word in text.split() if _WORD.search(word)]


def _longest(words: Sequence[str]) -> list[str]:
    """The few that are likeliest to be rare. Each costs the server another pass over the mail."""
    return sorted(dict.fromkeys(words), key=len, reverse=True)[:_MOST_WORDS]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _sent(text: str) -> bytes:
    return _composed(text).encode(errors="replace")
